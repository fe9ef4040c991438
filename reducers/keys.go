package reducers

import (
	"slices"
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// keyReader makes the keys of a block's rows from their `by` fields.
type keyReader struct {
	by      []string
	zone    *time.Location
	columns [][]record.Value
	scratch [][]record.Value
	values  []record.Value
	arena   []byte
	keys    []string
	// allText says that the last block's keys hold nothing but text and nulls.
	allText bool
}

func newKeyReader(by []string, zone *time.Location) *keyReader {
	n := len(by)
	return &keyReader{
		by: by, zone: zone,
		columns: make([][]record.Value, n), scratch: make([][]record.Value, n), values: make([]record.Value, n),
	}
}

// read returns each row's key, valid until the next call and as long as the block.
func (k *keyReader) read(b *record.Block) []string {
	for i, name := range k.by {
		k.columns[i] = b.Column(name, &k.scratch[i])
	}
	k.keys, k.arena, k.allText = slices.Grow(k.keys[:0], b.Len)[:b.Len], k.arena[:0], true
	if len(k.by) != 1 {
		for row := range k.keys {
			k.keys[row] = k.build(row)
		}
		return k.keys
	}
	keys := k.keys
	for row, v := range k.columns[0][:len(keys)] {
		text, isText := v.AsText()
		if !isText {
			text = k.build(row)
		}
		keys[row] = text
	}
	return keys
}

func (k *keyReader) build(row int) string {
	for i, column := range k.columns {
		k.values[i] = column[row]
		k.allText = k.allText && keyKind(column[row]) == record.KindText
	}
	start := len(k.arena)
	k.arena = record.AppendKey(k.arena, k.zone, k.values...)
	return record.View(k.arena[start:])
}

func keyKind(v record.Value) record.Kind {
	if v.IsNull() {
		return record.KindText
	}
	return v.Kind()
}

// mergeKinds takes the kinds of a row's key into kinds.
func (k *keyReader) mergeKinds(kinds []record.Kind, row int) {
	for i, column := range k.columns {
		kinds[i] = mergeKind(kinds[i], keyKind(column[row]))
	}
}

// mergeKind decides how a key is written: as the kind that it always came in, and otherwise as text. That does not
// depend on which record came first. KindNull stands for none yet.
func mergeKind(a, b record.Kind) record.Kind {
	if a == record.KindNull || a == b {
		return b
	}
	return record.KindText
}

// countKinds takes the kinds of a row's key into those of a [cell], which has typed counts if rows can be taken back.
func (k *keyReader) countKinds(kinds []record.Kind, typed []int64, row int, weight int64) {
	if len(typed) == 0 {
		k.mergeKinds(kinds, row)
		return
	}
	for i, column := range k.columns {
		kind := keyKind(column[row])
		if kinds[i] = typedKind(kinds[i], kind); kind != record.KindText {
			typed[i] += weight
		}
	}
}

// typedKind prefers a kind other than text, of which one key can have only one.
func typedKind(a, b record.Kind) record.Kind {
	if a == record.KindNull || a == record.KindText {
		return b
	}
	return a
}

// rowWriter gathers an operator's rows into blocks.
type rowWriter struct {
	out      plugin.Emitter
	fields   []string
	windowed bool
	puts     rowBlock
	removals rowBlock
	values   []record.Value
}

type rowBlock struct {
	record.Block
	ids           []string
	times, starts []int64
	arena         []byte
}

// newRowWriter returns a writer of rows with these fields, which end with the window's if it has any.
func newRowWriter(out plugin.Emitter, fields []string, window windowing) *rowWriter {
	w := &rowWriter{out: out, fields: fields, windowed: window.kind != windowAll}
	w.puts.Reset(fields)
	return w
}

// appendID appends the identity of a key's row in a window.
func (w *rowWriter) appendID(dst []byte, key plugin.Key, window windows.Span) []byte {
	dst = append(append(dst, key.Group()), key.Text...)
	if w.windowed {
		dst = appendSpan(dst, window)
	}
	return dst
}

func (w *rowWriter) identify(b *rowBlock, key plugin.Key, window windows.Span) string {
	start := len(b.arena)
	b.arena = w.appendID(b.arena, key, window)
	b.ids = append(b.ids, record.View(b.arena[start:]))
	if w.windowed {
		b.times, b.starts = append(b.times, window.End-1), append(b.starts, window.Start)
	}
	return b.ids[len(b.ids)-1]
}

// put writes the row of a key, whose values had these kinds. The results must stay valid until flush.
func (w *rowWriter) put(key plugin.Key, kinds []record.Kind, window windows.Span, results []record.Value) {
	id := w.identify(&w.puts, key, window)
	w.values = append(record.KeyValues(w.values[:0], id[1:1+len(key.Text)], kinds), results...)
	if w.windowed {
		w.values = append(w.values, record.Time(window.Start), record.Time(window.End))
	}
	if w.puts.Append(w.values...); w.puts.Len >= record.BlockRows {
		w.flush()
	}
}

func (w *rowWriter) remove(key plugin.Key, window windows.Span) {
	w.identify(&w.removals, key, window)
	if w.removals.Len++; w.removals.Len >= record.BlockRows {
		w.flush()
	}
}

func (w *rowWriter) flush() {
	w.removals.Removed = true
	for _, b := range [...]*rowBlock{&w.removals, &w.puts} {
		if b.Len > 0 {
			b.IDs, b.Times, b.Starts = b.ids, b.times, b.starts
			w.out.Emit(&b.Block)
			b.Reset(b.Fields)
			b.ids, b.times, b.starts, b.arena = b.ids[:0], b.times[:0], b.starts[:0], b.arena[:0]
		}
	}
}
