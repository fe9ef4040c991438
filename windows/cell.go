package windows

import (
	"github.com/weir/weir/internal/engine/keyed"
)

// Cell is what one key holds in one pane or session, decoded. The operators of this package store cells, merge them and
// decide when to emit them, and never look inside.
//
// A cell's encoded form is a frame: a uvarint length, and then that many bytes. Frames that follow each other stand for
// their merge, so a stored cell can grow by an append. The result of merging must not depend on the order or the
// grouping of frames. A router sends an [Envelope] followed by one frame.
type Cell interface {
	// Load makes the cell the merge of two runs of frames. Either may be empty.
	Load(frames, more []byte)
	// Merge merges further frames into the cell.
	Merge(frames []byte)
	// Combine is Load, and then appends the cell to dst as one frame. dst may share memory with the frames.
	Combine(dst, frames, more []byte) []byte
	// Empty reports whether all the cell's rows have been retracted. It is false if the input has no retractions.
	Empty() bool
	// AppendResults appends bytes that are equal for two cells if the cells give the same row.
	AppendResults(dst []byte) []byte
}

// Output turns cells into rows. It may hold rows back until Flush, but must not keep a key or a cell.
type Output interface {
	// Emit writes a key's row in a window. If the cell is empty, it retracts the row.
	Emit(key keyed.Key, window Span, cell Cell)
	// Retract takes back a key's row in a window.
	Retract(key keyed.Key, window Span)
	// Forget tells the engine that a key's row in a session will never change again.
	Forget(key keyed.Key, window Span)
	// Flush emits the rows that are held back.
	Flush()
}

// Aggregation is what a step gives [Spec.NewOperator]. One operator owns it.
type Aggregation struct {
	// Scratch is the cell in which the operator does nearly all its merging.
	Scratch Cell
	// NewCell returns an empty cell, for a large entry that is worth keeping decoded.
	NewCell func() Cell
	Output  Output
	// AlwaysChanges is true if every record changes its row, as in a count. Looking for unchanged rows is then a waste.
	AlwaysChanges bool
}

// NewOperator returns the operator that keeps an aggregation's cells in this kind of window.
func (s *Spec) NewOperator(
	a Aggregation, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter,
) keyed.Operator {
	cells := newCellStore(s, a)
	switch s.Kind {
	case Sliding:
		return openSliding(cells, env, state, out)
	case Session:
		return openSessions(cells, env, state, out)
	default:
		return openTumbling(cells, env, state, out)
	}
}
