package spi

import (
	"context"
	"log/slog"

	"github.com/weir/weir/record"
)

// Transform is a step that turns each record into none, one or several, and keeps no state between records.
type Transform interface {
	// PlanTransform checks the step's options against its input. It has no side effects.
	PlanTransform(p *Planner) (TransformPlan, error)
}

// TransformPlan says how to run a transform. The zero value of each field is safe for a step that gives at most one
// record for each; filling them in makes the job faster and its checks sharper.
type TransformPlan struct {
	Reads Reads
	// Writes names the fields that the step sets on every record, if Known.
	Writes []string
	// Known says that the step adds no fields but Writes, and passes on the others unchanged but for Drops.
	Known bool
	// Uniform says that the step adds the same fields to every record, though only running it shows which.
	Uniform bool
	// Drops names the fields that the step takes out.
	Drops []string
	// Copies maps each field of Writes that is an unchanged copy of an input field to that input field.
	Copies map[string]string
	// Trims maps each field of Writes that is a trimmed copy of an input field to that input field. A later use of the
	// copy counts as a use of both fields.
	Trims map[string]string
	// Numbers names the fields of Writes that the step computes as numbers which may have fractions. See
	// [Stream.Numbers].
	Numbers []string
	// ScaleOf, if set, returns what is proved of a field of Writes. See [Stream.Scale].
	ScaleOf func(field string) Scale
	// OnlyWrites says that the output has the fields in Writes and no others.
	OnlyWrites bool
	// KeepsAll says that no record is filtered out.
	KeepsAll bool
	// Pure says that what the step gives follows from the record and the step's options alone.
	Pure bool
	// Code stands for whatever decides the step's output and is not among its options, such as a function. When Code
	// changes, the current rows of a reducer before the step go through the step again.
	Code string
	// Splits says that one record may become several. A step that can do so must set Splits.
	Splits bool
	// Reach is the reach of the table that the step reads, if its options name a table.
	Reach Reach

	// New makes a mapper. Each actor that runs the step has its own mapper. An error fails the job if it is [Fatal],
	// and otherwise restarts the job from the last commit. ctx ends when the mapper is no longer used.
	New func(ctx context.Context, env *TransformEnv) (Mapper, error)
}

// TransformEnv is what a running transform is given.
type TransformEnv struct {
	Log *slog.Logger
	// Wanted is what later steps look at. A step that adds fields of its input's choosing may leave out the others.
	Wanted Projection
	// Outages is for [Outlast]. It is nil in a test of a job or of a step.
	Outages Outages
}

// Mapper runs a transform. It is used by one goroutine at a time. A mapper that is an io.Closer is closed afterwards.
type Mapper interface {
	// Map handles one block, which is never empty and holds no removals. A row that is neither emitted nor rejected is
	// filtered out. An error is not about a record, and is treated like an error from [TransformPlan.New].
	Map(in *record.Block, out Output) error
}

// Output takes what a mapper makes of a block.
type Output interface {
	// Emit passes a block on, and returns when later steps are done with it, so that its memory can be used again.
	// from[i] is the input row that row i came from; these numbers never go down, even across calls. from is nil if the
	// block has exactly the input's rows. The engine sets the block's Times, Starts and IDs, and changes nothing else
	// in it.
	Emit(block *record.Block, from []int32)
	// Reject makes a dead letter of an input row, which must not be emitted as well.
	Reject(row int, reason error)
}
