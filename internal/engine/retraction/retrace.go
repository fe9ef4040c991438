package retraction

import (
	"context"
	"log/slog"
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// retrace adds the rows that an edge did not cache, by running the steps that it had over the reducer's state. It
// leaves out the rows of windows that end after closedBy.
func (s *store) retrace(ctx context.Context, trace *job.Trace, at checkpoint.Watermarks, closedBy int64) error {
	first := job.RowsTo(func(block *record.Block) {
		for row := range block.Len {
			if !trace.Output.Windowed || block.Times[row] < closedBy {
				s.putRow(block, row)
			}
		}
	})
	for _, step := range slices.Backward(trace.Steps) {
		env := &spi.TransformEnv{Log: slog.New(slog.DiscardHandler), Wanted: spi.Projection{All: true}}
		mapper, err := step.New(ctx, env)
		if err != nil {
			return err
		}
		next := first
		first = func(block *record.Block) { fault.Must(mapper.Map(block, tracedOutput{in: block, next: next})) }
	}
	env := &keyed.ReducerEnv{Slots: trace.Slots, Progress: at.At(s.state.Now()), Lowered: at.Close}
	trace.NewOperator(env, s.state, first).Rows(true)
	return nil
}

// tracedOutput is the [spi.Output] of a step on a path. Such a step splits no row, so IDs stay as they are.
type tracedOutput struct {
	in   *record.Block
	next job.RowsTo
}

// Emit implements [spi.Output].
func (o tracedOutput) Emit(block *record.Block, from []int32) {
	source := record.Block{Times: o.in.Times, Starts: o.in.Starts, IDs: o.in.IDs}
	if from != nil {
		var kept record.Block
		kept.Take(&source, from)
		source = kept
	}
	out := *block
	out.Times = source.Times
	out.Starts = source.Starts
	out.IDs = source.IDs
	o.next.Emit(&out)
}

// Reject does nothing, since the row failed in the same way when it was to be sent.
func (tracedOutput) Reject(int, error) {}
