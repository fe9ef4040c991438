package job

import (
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// SplitIDBytes is how much longer a row's ID gets at each step that may turn one record into several.
const SplitIDBytes = 4

// IsResult reports whether the author wrote the reducer, and its rows reach a sink without passing through another
// reducer that the author wrote.
func (r *Reducer) IsResult() bool {
	return !r.Derived && slices.ContainsFunc(r.Edges, func(e *Edge) bool { return e.Sink != nil || e.Reducer.Derived })
}

// Operators returns how many operators share the reducer's key groups in a job with the given number of cores.
func (r *Reducer) Operators(cores int) int {
	if r.Serial {
		return 1
	}
	return cores
}

// OperatorEnv returns what an operator needs in order to list its rows. An operator that takes input needs more.
func (r *Reducer) OperatorEnv(progress keyed.Progress) *keyed.ReducerEnv {
	return &keyed.ReducerEnv{
		Slots:    r.Slots,
		Named:    r.Root.Wanted.Fields,
		Progress: progress,
		Lowered:  progress.Watermark,
	}
}

// RowsTo is the [keyed.Emitter] of an operator that is only asked for [keyed.Operator.Rows].
type RowsTo func(block *record.Block)

// Emit passes on a block, unless it is empty or removes rows.
func (take RowsTo) Emit(block *record.Block) {
	if !block.Removed && block.Len > 0 {
		take(block)
	}
}

// Forget does nothing, since listing rows changes no state.
func (RowsTo) Forget(string, int64) {}

// Reject does nothing, since listing rows reads no record.
func (RowsTo) Reject([]byte, error) {}

// Filtered does nothing, since listing rows reads no record.
func (RowsTo) Filtered(int) {}
