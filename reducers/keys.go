package reducers

import (
	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// mergeKinds takes the kinds of a row's key into kinds.
func mergeKinds(k *operator.KeyReader, kinds []record.Kind, row int) {
	for i, column := range k.Columns {
		kinds[i] = operator.MergeKind(kinds[i], operator.KeyKind(column[row]))
	}
}

// countKinds takes the kinds of a row's key into those of a [cell], which has typed counts if rows can be taken back.
func countKinds(k *operator.KeyReader, kinds []record.Kind, typed []int64, row int, weight int64) {
	if len(typed) == 0 {
		mergeKinds(k, kinds, row)
		return
	}
	for i, column := range k.Columns {
		kind := operator.KeyKind(column[row])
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
	out      operator.Emitter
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
func newRowWriter(out operator.Emitter, fields []string, window windowing) *rowWriter {
	w := &rowWriter{out: out, fields: fields, windowed: window.kind != windowAll}
	w.puts.Reset(fields)
	return w
}

// appendID appends the identity of a key's row in a window.
func (w *rowWriter) appendID(dst []byte, key operator.Key, window windows.Span) []byte {
	dst = append(append(dst, key.Group()), key.Text...)
	if w.windowed {
		dst = appendSpan(dst, window)
	}
	return dst
}

func (w *rowWriter) identify(b *rowBlock, key operator.Key, window windows.Span) string {
	start := len(b.arena)
	b.arena = w.appendID(b.arena, key, window)
	b.ids = append(b.ids, record.View(b.arena[start:]))
	if w.windowed {
		b.times, b.starts = append(b.times, window.End-1), append(b.starts, window.Start)
	}
	return b.ids[len(b.ids)-1]
}

// put writes the row of a key, whose values had these kinds. The results must stay valid until flush.
func (w *rowWriter) put(key operator.Key, kinds []record.Kind, window windows.Span, results []record.Value) {
	id := w.identify(&w.puts, key, window)
	w.values = append(record.KeyValues(w.values[:0], id[1:1+len(key.Text)], kinds), results...)
	if w.windowed {
		w.values = append(w.values, record.Time(window.Start), record.Time(window.End))
	}
	if w.puts.Append(w.values...); w.puts.Len >= record.BlockRows {
		w.flush()
	}
}

func (w *rowWriter) remove(key operator.Key, window windows.Span) {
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
