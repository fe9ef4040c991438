package job

import (
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// SplitIDBytes is how much longer a row's ID gets at each step that may make several records of one.
const SplitIDBytes = 4

// IsResult reports whether the reducer's rows are among what the job gives.
func (r *Reducer) IsResult() bool {
	return !r.Derived && slices.ContainsFunc(r.Edges, func(e *Edge) bool { return e.Sink != nil || e.Reducer.Derived })
}

// Operators returns among how many operators the reducer's key groups are divided, on so many cores.
func (r *Reducer) Operators(cores int) int {
	if r.Serial {
		return 1
	}
	return cores
}

// OperatorEnv returns what an operator needs in order to list its rows. An operator that runs needs more.
func (r *Reducer) OperatorEnv(progress keyed.Progress) *keyed.ReducerEnv {
	return &keyed.ReducerEnv{Slots: r.Slots, Named: r.Root.Wanted.Fields, Progress: progress, Lowered: progress.Watermark}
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

// Filtered does nothing, for the same reason.
func (RowsTo) Filtered(int) {}
