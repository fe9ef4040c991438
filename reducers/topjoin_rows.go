package reducers

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// A whole row is stored as its shape, which is the names of its fields, behind a length, and then their values.

func appendShape(dst []byte, fields []string) []byte {
	for _, name := range fields {
		dst = record.AppendBytes(dst, name)
	}
	return dst
}

func shapeFields(shape []byte) (fields []string) {
	for r := record.NewReader(shape); r.Len() > 0; {
		fields = append(fields, strings.Clone(r.Text()))
	}
	return fields
}

func appendWholeRow(dst, shape []byte, in *record.Block, row int) []byte {
	return appendRowValues(record.AppendBytes(dst, shape), in.Columns, row)
}

func appendRowValues(dst []byte, columns [][]record.Value, row int) []byte {
	for _, column := range columns {
		dst = record.AppendValue(dst, column[row])
	}
	return dst
}

func readRowValues(dst []record.Value, encoded []byte) []record.Value {
	for r := record.NewReader(encoded); r.Len() > 0; {
		dst = append(dst, r.Value())
	}
	return dst
}

// wholeRowWriter writes rows that bring their own fields and identity.
type wholeRowWriter struct {
	*rowWriter
	timed bool
}

func newWholeRowWriter(out operator.Emitter, stream spi.Stream) wholeRowWriter {
	return wholeRowWriter{&rowWriter{out: out, windowed: stream.Windowed}, stream.Time != spi.NoTime}
}

// turnTo comes before the values of a row with other fields than the last.
func (w wholeRowWriter) turnTo(fields []string) {
	w.flush()
	w.puts.Reset(fields)
}

// decode appends a row's values to dst, in memory that lasts until they are emitted.
func (w wholeRowWriter) decode(dst []record.Value, encoded []byte) []record.Value {
	start := len(w.puts.arena)
	w.puts.arena = append(w.puts.arena, encoded...)
	return readRowValues(dst, w.puts.arena[start:])
}

// write writes a row whose time is the last instant of span.
func (w wholeRowWriter) write(id []byte, span windows.Span, values []record.Value) {
	w.puts.Append(values...)
	w.label(&w.puts, id, span)
}

func (w wholeRowWriter) withdraw(id []byte, span windows.Span) {
	w.removals.Len++
	w.label(&w.removals, id, span)
}

func (w wholeRowWriter) label(b *rowBlock, id []byte, span windows.Span) {
	const mostBytes = 1 << 20
	b.arena = append(b.arena, id...)
	b.ids = append(b.ids, record.View(b.arena[len(b.arena)-len(id):]))
	if w.timed {
		b.times = append(b.times, span.End-1)
	}
	if w.windowed {
		b.starts = append(b.starts, span.Start)
	}
	if b.Len >= record.BlockRows || len(b.arena) >= mostBytes {
		w.flush()
	}
}

// rowList is some rows of one key, in a numbered slot each, so that a change costs the same however many there are
// and a loop over them touches no other key's. A row starts with its ID behind a length; one that has an ID can be
// removed by it. The owner stores the two counts.
type rowList struct {
	table operator.Table
	owner operator.Key
	// side tells apart the lists of one owner.
	side        byte
	slots, live int64
	scratch     *[]byte
}

// The first byte of the keys in a table of lists.
const (
	listSlot = iota
	listIndex
	listNote // an entry that is the owner's to use
)

// key returns a key that is valid until the next call.
func (l *rowList) key(what byte, number int64, id []byte) operator.Key {
	*l.scratch = append(append(binary.AppendVarint(append((*l.scratch)[:0], what, l.side), number), id...), l.owner.Text...)
	return operator.KeyIn(l.owner.Group(), record.View(*l.scratch))
}

func (l *rowList) slotKey(slot int64) operator.Key { return l.key(listSlot, slot, nil) }
func (l *rowList) indexKey(id []byte) operator.Key { return l.key(listIndex, int64(len(id)), id) }
func (l *rowList) noteKey() operator.Key           { return l.key(listNote, 0, nil) }

func (l *rowList) add(row []byte) {
	l.place(l.slots, row)
	l.slots++
	l.live++
}

func (l *rowList) place(slot int64, row []byte) {
	l.table.Put(l.slotKey(slot), row)
	if id, _ := cutSized(row); len(id) > 0 {
		key := l.indexKey(id)
		*l.scratch = binary.AppendVarint(*l.scratch, slot)
		l.table.Put(key, (*l.scratch)[len(key.Text):])
	}
}

func (l *rowList) find(id []byte) (slot int64, found bool) {
	if len(id) == 0 {
		return 0, false
	}
	stored, found := l.table.Get(l.indexKey(id))
	slot, _ = binary.Varint(stored)
	return slot, found
}

// remove takes out the row with an ID, and appends it to dst.
func (l *rowList) remove(dst, id []byte) (row []byte, slot int64, found bool) {
	if slot, found = l.find(id); !found {
		return dst, 0, false
	}
	l.table.Delete(l.indexKey(id))
	l.live--
	return l.take(dst, slot), slot, true
}

func (l *rowList) take(dst []byte, slot int64) []byte {
	key := l.slotKey(slot)
	if row, found := l.table.Get(key); found {
		dst = append(dst, row...)
		l.table.Delete(key)
	}
	return dst
}

// takeWithIndex takes out the row in a slot, if there is one, and returns a copy of it.
func (l *rowList) takeWithIndex(slot int64) []byte {
	row := l.take(nil, slot)
	if len(row) == 0 {
		return nil
	}
	l.live--
	if id, _ := cutSized(row); len(id) > 0 {
		l.table.Delete(l.indexKey(id))
	}
	return row
}

// between loops over the rows in slots [from, to).
func (l *rowList) between(from, to int64) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		for slot := from; slot < to; slot++ {
			if row, found := l.table.Get(l.slotKey(slot)); found && !yield(slot, row) {
				return
			}
		}
	}
}

// pack numbers the rows anew once most slots are empty, and reports whether it did.
func (l *rowList) pack() bool {
	if l.slots <= 2*l.live {
		return false
	}
	var row []byte
	for slot, next := int64(0), int64(0); next < l.live; slot++ {
		if row = l.take(row[:0], slot); len(row) > 0 {
			l.place(next, row)
			next++
		}
	}
	l.slots = l.live
	return true
}

func cloneKey(key operator.Key) operator.Key {
	return operator.Key{Text: strings.Clone(key.Text), Hash: key.Hash}
}

// listOwner returns the text of the owner's key in any key of a table of lists.
func listOwner(key operator.Key) string {
	owner, _, number := readSlotKey(key)
	if key.Text[0] == listIndex {
		return owner.Text[number:]
	}
	return owner.Text
}

// readSlotKey undoes [rowList.slotKey]. Of the owner's hash, only the group counts.
func readSlotKey(key operator.Key) (owner operator.Key, side int, slot int64) {
	slot, width := binary.Varint([]byte(key.Text[2:min(len(key.Text), 2+binary.MaxVarintLen64)]))
	return operator.Key{Text: key.Text[2+width:], Hash: key.Hash}, int(key.Text[1]), slot
}
