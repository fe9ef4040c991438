package json

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/formats/internal/scan"
	"github.com/weir/weir/formats/internal/swar"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	// MostKeys is how many distinct member names a decoder caches.
	MostKeys       = 4096
	longestJSONKey = 256
)

// jsonKey is the bytes between one value of a record and the next, such as `,"host":`. Records mostly repeat them in
// one order, so each key remembers the one that followed it, and one comparison then replaces reading a name.
type jsonKey struct {
	words, masks [2]uint64 // the first 16 bytes of spelling
	spelling     string
	wanted       bool
	column       int
	next         *jsonKey
	name         string
}

type decoder struct {
	scan.Cursor
	scanner   scanner
	extent    extent
	maxRecord int
	inArray   bool
	oneLine   bool
	alone     bool // if oneLine, a record must have its line to itself
	nextLine  int  // where the line after the last invalid record starts, if oneLine

	all     bool
	fields  []string
	columns map[string]int
	members []record.Field // of the record just read, if all are wanted

	keys     map[string]*jsonKey
	first    jsonKey // its next opens a record
	spare    jsonKey // stands for a key that is not worth keeping
	borrowed bool    // spare has been used, so names may refer to the input
}

func newDecoder(projection spi.Projection, maxRecord int) *decoder {
	d := &decoder{maxRecord: maxRecord, all: projection.All, columns: map[string]int{}, keys: map[string]*jsonKey{}}
	for _, name := range projection.Fields {
		if _, repeated := d.columns[name]; !repeated && !d.all {
			d.columns[name], d.fields = len(d.fields), append(d.fields, name)
		}
	}
	return d
}

func (d *decoder) Start(data, dialect []byte) {
	d.Reset(data)
	d.scanner.input, d.inArray, d.oneLine = data, len(dialect) > 0, false
	d.nextLine = 0
}

func (d *decoder) StartLines(data []byte) {
	d.Start(data, nil)
	d.oneLine = true
}

func (d *decoder) RefuseCrowdedLines() { d.alone = true }

func (d *decoder) Next(reject scan.Reject) *record.Block {
	d.scanner.release()
	room, rows := d.OpenBlock(d.fields), 0
	for rows < room {
		start := skipBetween(d.Data, d.At, d.inArray)
		if d.At = start; start == len(d.Data) {
			break
		}
		end := d.afterRecord(start, d.readRecord(start, rows))
		if end == invalid {
			d.refuseRecord(start, reject)
			continue
		}
		if d.all {
			if !d.membersFit() {
				if rows > 0 {
					break
				}
				room = d.openForMembers()
			}
			for i, member := range d.members {
				d.Block.Columns[i][rows] = member.Value
			}
		}
		d.Starts[rows], d.At = start, end
		rows++
	}
	return d.CloseBlock(rows)
}

// readRecord reads the object at i into a row, or into members.
func (d *decoder) readRecord(i, row int) int {
	if strings.HasPrefix(d.Text[i:], "\uFEFF") { // files were joined together
		i += len("\uFEFF")
	}
	for _, column := range d.Block.Columns {
		column[row] = record.Value{}
	}
	d.members = d.members[:0]
	for key := &d.first; ; {
		if key, i = d.readForeseen(key, i, row); key != &d.first && d.scanner.byteAt(i) == '}' {
			return i + 1
		}
		if next := key.next; next != nil && strings.HasPrefix(d.Text[i:], next.spelling) {
			key, i = next, d.scanner.skipSpace(i+len(next.spelling))
		} else if key, i = d.readKey(i, key); key == nil {
			return i
		}
		var value record.Value
		if value, i = d.scanner.value(i, 1, key.wanted); i == invalid {
			return invalid
		}
		if key.wanted {
			d.keep(key, row, value)
		}
	}
}

// readForeseen reads members for as long as each has the foreseen key, and a short ASCII string or a small integer.
// It returns the last key that it read, and the place after its value.
func (d *decoder) readForeseen(previous *jsonKey, i, row int) (*jsonKey, int) {
	for data := d.Data; i+swar.WindowSize <= len(data); {
		w, key := (*swar.Window)(data[i:]), previous.next
		if key == nil || (w.Word(0)^key.words[0])&key.masks[0]|(w.Word(8)^key.words[1])&key.masks[1] != 0 {
			break
		}
		at := uint(len(key.spelling))
		if at > 16 && (at > 32 || string(w[:at]) != key.spelling) {
			break
		}
		word := w.Word(at)
		if byte(word) == '"' {
			end := at + 1
			stops := stringStops(w.Word(end))
			for ; stops == 0 && end < swar.WindowReach-8; stops = stringStops(w.Word(end)) {
				end += 8
			}
			if end += uint(swar.FirstByte(stops)); w[end] != '"' {
				break
			}
			if key.wanted {
				d.keep(key, row, record.Text(record.View(w[at+1:end])))
			}
			previous, i = key, i+int(end)+1
			continue
		}
		digits := swar.LeadingDigits(word)
		if digits == 0 || digits > 1 && byte(word) == '0' {
			break
		}
		more, rest := 0, uint64(0)
		if digits == 8 {
			rest = w.Word(at + 8)
			more = swar.LeadingDigits(rest)
		}
		end := at + uint(digits+more)
		if after := w[end]; after != ',' && after != '}' {
			break
		}
		if key.wanted {
			n := swar.DigitsValue(word, digits)
			if more > 0 {
				n = n*powersOfTen[more] + swar.DigitsValue(rest, more)
			}
			d.keep(key, row, record.Int(n))
		}
		previous, i = key, i+int(end)
	}
	return previous, i
}

func (d *decoder) keep(key *jsonKey, row int, value record.Value) {
	if d.all {
		d.members = append(d.members, record.Field{Name: key.name, Value: value})
	} else {
		d.Block.Columns[key.column][row] = value
	}
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// readKey reads a key that was not foreseen. Where the object ends or is invalid instead, it returns none.
func (d *decoder) readKey(start int, previous *jsonKey) (*jsonKey, int) {
	first := previous == &d.first
	if first && d.scanner.byteAt(start) != '{' {
		return nil, invalid
	}
	i, more := d.scanner.nextMember(start, first, '}')
	if !more {
		return nil, i
	}
	name, i := d.scanner.name(i, true)
	if i == invalid {
		return nil, invalid
	}
	spelling := d.Text[start:i]
	key := d.keys[spelling]
	if key == nil {
		column, wanted := d.columns[name]
		wanted = wanted || d.all
		if len(d.keys) == MostKeys || len(spelling) > longestJSONKey {
			d.spare = jsonKey{name: name, wanted: wanted, column: column}
			d.borrowed = true
			return &d.spare, i
		}
		key = &jsonKey{spelling: strings.Clone(spelling), name: strings.Clone(name), wanted: wanted, column: column}
		for at, b := range d.Data[start:min(i, start+16)] {
			key.words[at/8] |= uint64(b) << (at % 8 * 8)
			key.masks[at/8] |= 0xff << (at % 8 * 8)
		}
		d.keys[key.spelling] = key
	}
	previous.next = key
	return key, i
}

// afterRecord checks that the object in data[start:end] is a record by itself, and returns where that ends.
func (d *decoder) afterRecord(start, end int) int {
	switch {
	case end == invalid || end-start > d.maxRecord || d.oneLine && strings.Contains(d.Text[start:end], "\n"):
		return invalid
	case d.inArray || end == len(d.Data):
		return end
	case d.Data[end] == '\n':
		return end + 1
	}
	switch next := skipBlanks(d.Data, end); {
	case next == len(d.Data) || d.Data[next] == '{' && (!d.alone || !d.oneLine):
		return next
	case d.Data[next] == '\n':
		return next + 1
	default:
		return invalid
	}
}

// refuseRecord rejects and passes the invalid record that starts at an offset.
func (d *decoder) refuseRecord(start int, reject scan.Reject) {
	d.At = start + d.sizeAt(start)
	if d.alone && d.oneLine && d.At < d.nextLine {
		d.At = d.nextLine
		reject(d.LinesBefore(start), d.Data[start:d.At], spi.ErrCrowdedLine)
		return
	}
	d.Refuse(reject, start, d.At, explainJSON(d.Text[start:d.At]))
}

// sizeAt returns the size of the invalid record that starts at an offset.
func (d *decoder) sizeAt(start int) int {
	data := d.Data[start:min(len(d.Data), start+d.maxRecord+1)]
	if d.oneLine {
		if start >= d.nextLine { // a line of many broken records is searched only once
			_, d.nextLine = d.LineAt(start)
		}
		data = d.Data[start:d.nextLine]
	}
	d.extent.reset()
	return d.extent.find(data, d.inArray, true, true)
}

// membersFit reports whether the record just read has the block's fields.
func (d *decoder) membersFit() bool {
	if d.membersAreFields() {
		return true
	}
	d.members = record.Unique(d.members)
	return d.membersAreFields()
}

func (d *decoder) membersAreFields() bool {
	if len(d.members) != len(d.fields) {
		return false
	}
	for i, field := range d.fields {
		// The two are mostly the same string, which is told without a call.
		name := d.members[i].Name
		if len(name) != len(field) || unsafe.StringData(name) != unsafe.StringData(field) && name != field {
			return false
		}
	}
	return true
}

// openForMembers starts a block with the fields of the record just read. Later steps may hold on to a list of fields,
// so it is never changed.
func (d *decoder) openForMembers() int {
	d.fields = make([]string, len(d.members))
	for i, member := range d.members {
		if d.fields[i] = member.Name; d.borrowed {
			d.fields[i] = strings.Clone(member.Name)
		}
	}
	return d.OpenBlock(d.fields)
}

func (d *decoder) Record(row int) (record.Value, int) {
	scanner := scanner{input: bytes.TrimPrefix(d.Data[d.Starts[row]:], []byte("\uFEFF"))}
	whole, _ := scanner.value(0, 0, true)
	return whole, d.Line(row)
}

func explainJSON(text string) error {
	value, err := record.ParseJSON(text)
	if err == nil {
		return fmt.Errorf("a JSON record is an object, and this is %s", value.Kind())
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	return fmt.Errorf("invalid JSON: %w", err)
}
