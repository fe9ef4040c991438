package framing

import (
	"bytes"

	"github.com/weir/weir/plugin/spi"
)

// Where a record starts depends on all the bytes before it, but nearly always a line starts one, and finds the cutter
// in the same state as the lines before did. So later ranges of a split can be cut side by side on that guess, by
// [CutRange]. The split's own cutter then checks each guess when it gets there, in [Cutter.SkipRange]. A range that
// passes was cut just as after a restart at its first byte.

// RangeState returns the state in which the cutter expects to be at the start of later lines, or nil if it cannot tell.
func (c *Cutter) RangeState() []byte {
	isPlain := c.transcoder == nil && c.tidier.ends == endsAsWritten && c.lineEnd() == '\n'
	// A record that joins lines ends only with the line after it, which is in the next range.
	if !isPlain || c.joins || c.phase != atRecord {
		return nil
	}
	atLine := *c
	atLine.lines = 0
	atLine.tidier.first = afterLineEnd
	_, state := atLine.Position()
	return state
}

// standsIn reports whether the cutter has taken all that it has read, up to a line's end, and is in a range state.
func (c *Cutter) standsIn(state []byte) bool {
	return !c.Pending() && c.tidier.first == afterLineEnd && state != nil && bytes.Equal(c.RangeState(), state)
}

// RangeCut is what [CutRange] has found in a range.
type RangeCut struct {
	// Bytes and Lines measure the range, and Skipped counts its lines before the first record.
	Bytes, Lines, Skipped int64
}

// CutRange cuts some whole lines of a split as a cutter in a [Cutter.RangeState] would. The lines are chunk's Data,
// which it leaves with their records alone, and it sets the Dialect. It reports false, and the chunk is to be ignored,
// unless the lines are one run of records that leaves the cutter in that state again.
func CutRange(r *spi.Reading, projection spi.Projection, state []byte, chunk *spi.Chunk) (cut RangeCut, ok bool) {
	c, err := NewCutter(r, projection, 0, state)
	if err != nil {
		return cut, false
	}
	c.pending = chunk.Data
	var first, rest spi.Chunk
	records, _, err := c.frame(&first, false)
	if err != nil || len(records) == 0 {
		return cut, false
	}
	// A format may skip what follows its last record, such as the line's end.
	more, _, err := c.frame(&rest, false)
	if err != nil || len(more)+len(first.Refused)+len(rest.Refused) > 0 || !c.standsIn(state) {
		return cut, false
	}
	c.deliver(chunk, records)
	chunk.Dialect = first.Dialect
	return RangeCut{Bytes: c.offset, Lines: c.lines, Skipped: first.Line - 1}, true
}

// SkipRange moves the position past a range that starts right after the last byte that the cutter has read, and sets
// the Line of its chunk. If the range was cut from another state than the cutter's, SkipRange does nothing
// and reports false.
func (c *Cutter) SkipRange(state []byte, cut RangeCut, chunk *spi.Chunk) bool {
	if !c.standsIn(state) {
		return false
	}
	chunk.Line = c.lines + cut.Skipped + 1
	c.lines += cut.Lines
	c.offset += cut.Bytes
	return true
}
