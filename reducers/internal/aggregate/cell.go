package aggregate

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// cell is the [windows.Cell] of an aggregation: one key's accumulators over some records.
//
// Its frame is stored. After the length, it has:
//
//   - a byte for the kind of each of the key's values;
//   - only if the input has retractions, rows and nonText as varints;
//   - each accumulator's state as a sized value, by slot. A frame from before a measure was added just ends early.
//
// The number 7 and the text "7" are one key, which is emitted as a number only if it was one in every row. Without
// retractions, kinds falls back to text at the first difference. With them, the row that differed may be retracted, so
// kinds keeps the kind that is not text, and nonText counts the rows that had it.
type cell struct {
	kinds    []record.Kind
	rows     int64
	retracts bool
	bySlot   []keyed.Accumulator
	nonText  []int64 // empty without retractions
	// spacers keeps the neighbours of a scratch cell from being freed, and their memory from going to another core.
	spacers []*cell
}

func newCell(a *aggregation, slots []int) *cell {
	c := &cell{
		kinds:    make([]record.Kind, len(a.by)),
		retracts: a.window.Retracts,
		bySlot:   make([]keyed.Accumulator, len(slots)),
	}
	if c.retracts {
		c.nonText = make([]int64, len(a.by))
	}
	for i, m := range a.measures {
		c.bySlot[slots[i]] = m.New()
	}
	return c
}

// newScratchCell returns a cell for a hot loop. A cell's parts are tiny, and would share cache lines with those of
// another core's cell, which makes the loop several times slower. So it returns the middle one of many that are made in
// a row.
func newScratchCell(a *aggregation, slots []int) *cell {
	cells := make([]*cell, 33)
	for i := range cells {
		cells[i] = newCell(a, slots)
	}
	c := cells[len(cells)/2]
	c.kinds = make([]record.Kind, len(a.by), len(a.by)+128)
	c.spacers = cells
	return c
}

func (c *cell) reset() {
	clear(c.kinds)
	clear(c.nonText)
	c.rows = 0
	for _, accumulator := range c.bySlot {
		accumulator.Reset()
	}
}

// Empty implements [windows.Cell].
func (c *cell) Empty() bool { return c.retracts && c.rows == 0 }

// Load implements [windows.Cell].
func (c *cell) Load(frames, more []byte) {
	c.reset()
	if len(frames) > 0 {
		c.Merge(frames)
	}
	if len(more) > 0 {
		c.Merge(more)
	}
}

// Combine implements [windows.Cell].
func (c *cell) Combine(dst, frames, more []byte) []byte {
	c.reset()
	c.Merge(frames)
	c.Merge(more)
	return c.appendFrame(dst)
}

// Merge implements [windows.Cell].
func (c *cell) Merge(frames []byte) {
	for len(frames) > 0 {
		var frame []byte
		frame, frames = codec.CutSized(frames)
		if c.retracts {
			frame = c.mergeCounts(frame)
		} else {
			for i := range c.kinds {
				c.kinds[i] = keyed.MergeKind(c.kinds[i], record.Kind(frame[i]))
			}
			frame = frame[len(c.kinds):]
		}
		for slot := 0; len(frame) > 0; slot++ {
			var state []byte
			state, frame = codec.CutSized(frame)
			if len(state) > 0 {
				c.bySlot[slot].Merge(state)
			}
		}
	}
}

// mergeCounts merges the start of a frame whose input has retractions, and returns the accumulators' part.
func (c *cell) mergeCounts(frame []byte) []byte {
	for i := range c.kinds {
		c.kinds[i] = preferNonText(c.kinds[i], record.Kind(frame[i]))
	}
	frame = frame[len(c.kinds):]
	count, width := binary.Varint(frame)
	c.rows += count
	frame = frame[width:]
	for i := range c.nonText {
		count, width = binary.Varint(frame)
		c.nonText[i] += count
		frame = frame[width:]
	}
	return frame
}

func (c *cell) appendFrame(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, 0)
	for _, kind := range c.kinds {
		dst = append(dst, byte(kind))
	}
	if c.retracts {
		dst = binary.AppendVarint(dst, c.rows)
	}
	for _, count := range c.nonText {
		dst = binary.AppendVarint(dst, count)
	}
	for _, accumulator := range c.bySlot {
		at := len(dst)
		dst = accumulator.Append(append(dst, 0))
		dst = codec.SealSized(dst, at)
	}
	return codec.SealSized(dst, start)
}

// AppendResults implements [windows.Cell].
func (c *cell) AppendResults(dst []byte) []byte {
	for _, kind := range c.kinds {
		dst = append(dst, byte(kind))
	}
	for _, accumulator := range c.bySlot {
		dst = record.AppendValue(dst, accumulator.Result())
	}
	return dst
}

// appendKeyKinds appends the kinds with which the key's values are emitted.
func (c *cell) appendKeyKinds(dst []record.Kind) []record.Kind {
	start := len(dst)
	dst = append(dst, c.kinds...)
	for i, count := range c.nonText {
		if count != c.rows {
			dst[start+i] = record.KindText
		}
	}
	return dst
}

// addKeyKinds takes the kinds of a row's key into the kinds and nonText of a cell.
func addKeyKinds(keys *keyed.KeyReader, row int, weight int64, kinds []record.Kind, nonText []int64) {
	for i, column := range keys.Columns {
		kind := keyed.KeyKind(column[row])
		if len(nonText) == 0 {
			kinds[i] = keyed.MergeKind(kinds[i], kind)
			continue
		}
		kinds[i] = preferNonText(kinds[i], kind)
		if kind != record.KindText {
			nonText[i] += weight
		}
	}
}

// preferNonText returns whichever kind is not text. One key can have only one such kind.
func preferNonText(a, b record.Kind) record.Kind {
	if a == record.KindNull || a == record.KindText {
		return b
	}
	return a
}
