// Package deadletter has the format of dead letters, and reads them back to be listed or replayed.
//
// A dead letter is an object. [New] or [Unreadable] makes it where the record is at hand, and [Sealer.Seal] adds why
// and where the job refused the record. Members whose names start with an underscore are for replays, and users are not
// shown them. The names and the encodings of all members are stored.
package deadletter

import (
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

const (
	// originMember says where the record was read.
	originMember = "origin"
	// recordMember is the whole record, or the text of input that could not be read as one.
	recordMember = "record"
	// afterMember names the step that the record had just left, which is where a replay enters.
	afterMember = "after"
	// bytesMember has unreadable input in base64, if it is not UTF-8.
	bytesMember = "bytes"
	// columnsMember lists the columns that were read, where the record lacks the others.
	columnsMember = "columns"
	reasonMember  = "reason"
	stepMember    = "step"
	timeMember    = "time"

	// infoMember is an encoded [ReplayInfo], and scopeMember an encoded [Scope].
	infoMember  = "_resumption"
	scopeMember = "_place"
	// droppedMember is the number of the reducer that has dropped the record's window.
	droppedMember = "_dropped"
)

// New returns the dead letter of a record.
func New(origin string, whole record.Value, info ReplayInfo) record.Value {
	fields := []record.Field{
		{Name: originMember, Value: record.Text(origin)},
		{Name: recordMember, Value: whole},
		{Name: infoMember, Value: info.encode()},
	}
	if info.After != "" {
		fields = append(fields, record.Field{Name: afterMember, Value: record.Text(info.After)})
	}
	return record.Object(fields)
}

// Unreadable returns the dead letter of input that could not be read as a record.
func Unreadable(origin string, raw []byte, info ReplayInfo) record.Value {
	fields := New(origin, validText(string(raw)), info).Fields()
	if !utf8.Valid(raw) {
		encoded := base64.StdEncoding.EncodeToString(raw)
		fields = append(fields, record.Field{Name: bytesMember, Value: record.Text(encoded)})
	}
	return record.Object(fields)
}

// Origin returns where a dead letter's record was read.
func Origin(letter record.Value) string { return text(letter, originMember) }

func validText(s string) record.Value { return record.Text(strings.ToValidUTF8(s, "\uFFFD")) }

func text(letter record.Value, member string) string {
	s, _ := letter.Get(member).AsText()
	return s
}

// shown returns a dead letter without the members that are only for replays.
func shown(letter record.Value) record.Value {
	isHidden := func(f record.Field) bool { return f.Name[0] == '_' }
	return record.Object(slices.DeleteFunc(slices.Clone(letter.Fields()), isHidden))
}
