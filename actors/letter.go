package actors

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

// A letter is an object with these members, and is stored with `reason`, `step` and `time` added.
const (
	letterOrigin = "origin"
	// letterRecord is the whole record, or the text of input that could not be read as one.
	letterRecord = "record"
	// letterAfter names the step that the record had just left, where a replay enters.
	letterAfter = "after"
	// letterBytes has unread input in base64 if it is not UTF-8.
	letterBytes = "bytes"

	// Users are not shown these: an encoded [resumption], and the number of the state that has dropped the window.
	letterResumption = "_resumption"
	letterDropped    = "_dropped"
)

// resumption is what a replay needs beside the record. The zero value is that of a letter which cannot be replayed.
type resumption struct {
	// producer names the receiver or reducer that the record came from, and is empty for a row that a sink refused.
	producer string
	// after names the step that gave it, and is empty for input that the receiver could not read.
	after   string
	dialect string
	// meta is the encoded object of the fields that the receiver adds to input which it could not read, if it adds any.
	meta string
	// id is the record's identity, and row that of the reducer's row which it was made from.
	id, row     string
	time, start int64
	// final says that the row's window had closed.
	timed, windowed, removed, final bool
}

// of adds what a block knows of one of its rows.
func (r resumption) of(block *record.Block, row int) resumption {
	if r.removed = block.Removed; block.IDs != nil {
		r.id = block.IDs[row]
	}
	if r.timed = block.Times != nil; r.timed {
		r.time = block.Times[row]
	}
	if r.windowed = block.Starts != nil; r.windowed {
		r.start = block.Starts[row]
	}
	return r
}

// block is the inverse of [resumption.of].
func (r resumption) block(whole record.Value) *record.Block {
	block := &record.Block{Len: 1, Removed: r.removed}
	for _, field := range whole.Fields() {
		block.Fields, block.Columns = append(block.Fields, field.Name), append(block.Columns, []record.Value{field.Value})
	}
	if r.id != "" {
		block.IDs = []string{r.id}
	}
	if r.timed {
		block.Times = []int64{r.time}
	}
	if r.windowed {
		block.Starts = []int64{r.start}
	}
	return block
}

func (r *resumption) texts() []*string {
	return []*string{&r.producer, &r.after, &r.dialect, &r.id, &r.row}
}
func (r *resumption) flags() []*bool { return []*bool{&r.timed, &r.windowed, &r.removed, &r.final} }

func (r resumption) field() record.Field {
	var flags byte
	for i, flag := range r.flags() {
		if *flag {
			flags |= 1 << i
		}
	}
	data := binary.AppendVarint(binary.AppendVarint([]byte{flags}, r.time), r.start)
	for _, text := range r.texts() {
		data = record.AppendBytes(data, *text)
	}
	data = append(data, r.meta...)
	return record.Field{Name: letterResumption, Value: record.Text(record.View(data))}
}

func resumptionOf(letter record.Value) (r resumption) {
	data, _ := letter.Get(letterResumption).AsText()
	reader := record.NewReader([]byte(data))
	flags := reader.Byte()
	for i, flag := range r.flags() {
		*flag = flags&(1<<i) != 0
	}
	r.time, r.start = reader.Varint(), reader.Varint()
	for _, text := range r.texts() {
		*text = reader.Text()
	}
	r.meta = string(reader.Rest())
	return r
}

func newLetter(from string, whole record.Value, resume resumption) record.Value {
	fields := []record.Field{{Name: letterOrigin, Value: record.Text(from)}, {Name: letterRecord, Value: whole}, resume.field()}
	if resume.after != "" {
		fields = append(fields, record.Field{Name: letterAfter, Value: record.Text(resume.after)})
	}
	return record.Object(fields)
}

func unreadLetter(from string, raw []byte, resume resumption) record.Value {
	fields := newLetter(from, record.Text(strings.ToValidUTF8(string(raw), "\uFFFD")), resume).Fields()
	if !utf8.Valid(raw) {
		fields = append(fields, record.Field{Name: letterBytes, Value: record.Text(base64.StdEncoding.EncodeToString(raw))})
	}
	return record.Object(fields)
}

// unreadBytes is the inverse of [unreadLetter].
func unreadBytes(letter record.Value) []byte {
	if encoded, binary := letter.Get(letterBytes).AsText(); binary {
		raw, _ := base64.StdEncoding.DecodeString(encoded)
		return raw
	}
	text, _ := letter.Get(letterRecord).AsText()
	return []byte(text)
}

func shownLetter(letter record.Value) record.Value {
	return record.Object(slices.DeleteFunc(slices.Clone(letter.Fields()), func(f record.Field) bool { return f.Name[0] == '_' }))
}
