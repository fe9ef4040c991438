// Package rows has what operators share for whole rows: writers that gather output rows into blocks, and lists that
// keep input rows in state.
package rows

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/windows"
)

// buffer is a block in the making.
type buffer struct {
	block         record.Block
	ids           []string
	times, starts []int64
	arena         []byte // holds the IDs, and whatever else must last until the block is emitted
}

// buffers is the part that the two writers share.
type buffers struct {
	out               keyed.Emitter
	rows, retractions buffer
	timed, windowed   bool
}

// label gives a buffer's next row its times, and the ID that the arena has from idStart on.
func (w *buffers) label(b *buffer, idStart int, span windows.Span) {
	b.ids = append(b.ids, record.View(b.arena[idStart:]))
	if w.timed {
		b.times = append(b.times, span.End-1)
	}
	if w.windowed {
		b.starts = append(b.starts, span.Start)
	}
}

// Fields returns the fields of the rows that are being written.
func (w *buffers) Fields() []string { return w.rows.block.Fields }

// SetFields starts a block of rows that have other fields.
func (w *buffers) SetFields(fields []string) {
	w.Flush()
	w.rows.block.Reset(fields)
}

// Flush emits the retractions, and then the rows.
func (w *buffers) Flush() {
	w.retractions.block.Removed = true
	w.retractions.flush(w.out)
	w.rows.flush(w.out)
}

func (b *buffer) flush(out keyed.Emitter) {
	if b.block.Len == 0 {
		return
	}
	b.block.IDs = b.ids
	b.block.Times = b.times
	b.block.Starts = b.starts
	out.Emit(&b.block)
	b.block.Reset(b.block.Fields)
	b.ids = b.ids[:0]
	b.times = b.times[:0]
	b.starts = b.starts[:0]
	b.arena = b.arena[:0]
}

// Writer writes rows whose fields and IDs are up to the caller. A row's time is the last instant of its span.
type Writer struct{ buffers }

// NewWriter returns a writer for a stream. The caller must call SetFields before the first row.
func NewWriter(out keyed.Emitter, stream spi.Stream) *Writer {
	return &Writer{buffers{out: out, timed: stream.Time != spi.NoTime, windowed: stream.Windowed}}
}

// Decode appends stored values to dst, in memory that lasts until the next row is emitted.
func (w *Writer) Decode(dst []record.Value, encoded []byte) []record.Value {
	start := len(w.rows.arena)
	w.rows.arena = append(w.rows.arena, encoded...)
	return codec.ReadValues(dst, w.rows.arena[start:])
}

// Put writes a row.
func (w *Writer) Put(id []byte, span windows.Span, values []record.Value) {
	w.rows.block.Append(values...)
	w.finish(&w.rows, id, span)
}

// Retract takes back a row.
func (w *Writer) Retract(id []byte, span windows.Span) {
	w.retractions.block.Len++
	w.finish(&w.retractions, id, span)
}

func (w *Writer) finish(b *buffer, id []byte, span windows.Span) {
	const mostBytes = 1 << 20
	start := len(b.arena)
	b.arena = append(b.arena, id...)
	w.label(b, start, span)
	if b.block.Len >= record.BlockRows || len(b.arena) >= mostBytes {
		w.Flush()
	}
}

// KeyWriter writes one row for each key and window: the key's values, some results, and then the window's bounds.
type KeyWriter struct {
	buffers
	values []record.Value
}

// NewKeyWriter returns a writer of rows with these fields, which end with the window's if it has any.
func NewKeyWriter(out keyed.Emitter, fields []string, window *windows.Spec) *KeyWriter {
	windowed := window.Kind != windows.Global
	w := &KeyWriter{buffers: buffers{out: out, timed: windowed, windowed: windowed}}
	w.SetFields(fields)
	return w
}

// Put writes the row of a key whose values had these kinds. The results must stay valid until Flush.
func (w *KeyWriter) Put(key keyed.Key, kinds []record.Kind, window windows.Span, results []record.Value) {
	id := w.identify(&w.rows, key, window)
	// The key's values share the copy of the key in the ID.
	w.values = record.KeyValues(w.values[:0], id[1:1+len(key.Text)], kinds)
	w.values = append(w.values, results...)
	if w.windowed {
		w.values = append(w.values, record.Time(window.Start), record.Time(window.End))
	}
	w.rows.block.Append(w.values...)
	if w.rows.block.Len >= record.BlockRows {
		w.Flush()
	}
}

// Retract takes back a key's row in a window.
func (w *KeyWriter) Retract(key keyed.Key, window windows.Span) {
	w.identify(&w.retractions, key, window)
	w.retractions.block.Len++
	if w.retractions.block.Len >= record.BlockRows {
		w.Flush()
	}
}

// Forget tells the engine that a key's row in a window will never change again.
func (w *KeyWriter) Forget(key keyed.Key, window windows.Span) {
	w.out.Forget(record.View(w.appendID(nil, key, window)), window.End-1)
}

// appendID appends a row's ID, which is stored: the key's group, the key, and the window if there is one.
func (w *KeyWriter) appendID(dst []byte, key keyed.Key, window windows.Span) []byte {
	dst = append(dst, key.Group())
	dst = append(dst, key.Text...)
	if w.windowed {
		dst = window.Append(dst)
	}
	return dst
}

func (w *KeyWriter) identify(b *buffer, key keyed.Key, window windows.Span) (id string) {
	start := len(b.arena)
	b.arena = w.appendID(b.arena, key, window)
	w.label(b, start, window)
	return b.ids[len(b.ids)-1]
}
