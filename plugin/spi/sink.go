package spi

import (
	"cmp"
	"context"
	"io"
	"log/slog"
)

// Sink is a step that writes rows out of a job.
type Sink interface {
	// PlanSink checks the step's options against its input. It has no side effects.
	PlanSink(p *Planner) (SinkPlan, error)
}

// EncodingSink is a sink that writes rows in a format, such as a sink that embeds [WriteOptions].
type EncodingSink interface {
	// HasColumns reports whether the plan fixes the columns. Such a plan has a column for removals only if the
	// input's Removes is set. If rows are removed all the same, the engine flushes the writer, plans the sink again
	// with Removes set, and opens a new writer.
	HasColumns(registry *Registry) bool
	// Picked returns the only fields that the sink writes, or nil for all.
	Picked() []string
}

// Promise is what a sink's destination holds after a crash.
type Promise string

// The promises.
const (
	ExactlyOnce Promise = "exactly once"
	// AtLeastOnce means that the last batch may be repeated.
	AtLeastOnce Promise = "at least once"
)

// SectionField is an optional field of a table's row. It names the part of the destination that holds the row, such as
// a daily index.
const SectionField = "_section"

// SinkPlan says how to run a sink.
type SinkPlan struct {
	// Destination says where rows go, without secrets. The sink is known by its step's name and its Destination.
	Destination string
	Promise     Promise
	// Table says that the destination holds one row per identity.
	Table bool
	// Key has the fields by which such a table names a row, and is nil if the table uses the row's ID. An edit that
	// changes Key is refused, since the rows that are there could no longer be named.
	Key []string
	// Expires says that a row lasts only so long after it was written, so that the sink needs unchanged rows too.
	Expires bool
	// Shows spells out the options that decide what the destination holds of a row. An edit that changes Shows or
	// Destination sends the current rows again.
	Shows string
	// IgnoresIDs lets the engine leave the IDs out of the blocks that it keeps for this sink. A reducer's row that the
	// sink refuses then cannot be replayed, so IgnoresIDs is only for a sink that refuses nothing but rows that it
	// cannot encode.
	IgnoresIDs bool
	// Reach says where in a cluster the sink can run.
	Reach Reach
	// Required names fields that the sink's options refer to.
	Required []string
	// Through, if set, is the struct of options of a reducer that rows pass on their way to this sink alone. The
	// reducer's state is deleted with the sink.
	Through any

	// Before, if set, is called before the job reads anything or opens the sink, once in the life of the sink's state.
	// After, if set, is called at the end of a finite run, when all is durable and the writer is closed. Each is called
	// again after an error that is not [Fatal], and after a crash that came before its success was committed.
	Before, After func(ctx context.Context, env *SinkEnv) error

	// Verify, if set, looks at the destination before an edit is accepted, and changes nothing there. It returns a
	// [Fatal] error if the destination cannot take the job's rows. Any other error, such as an outage, refuses no edit.
	Verify func(ctx context.Context) error

	// Open makes a writer. After an error that is not [Fatal], here or from the writer, the engine shows the error in
	// the job's status, closes the writer, waits, opens a new writer, and delivers again all that is not durable.
	Open func(ctx context.Context, env *SinkEnv) (Writer, error)
	// NewLane, if set, makes one of the lanes that work ahead of the writer, which must be a [LaneWriter]. It may be
	// called on any node, whatever Reach says.
	NewLane func() Lane
}

// SinkEnv is what a running sink is given.
type SinkEnv struct {
	Log *slog.Logger
	// Stdout is the job's standard output. Each Write to it is kept apart from the writes of other sinks.
	Stdout io.Writer
	// Kept is the same output if the output outlives the job's restarts, and otherwise nil.
	Kept KeptOutput
	// Step is how users name the step, as in `--reset STEP`.
	Step string
	// FirstStep is what Step was before any edit moved or renamed the step. See [SinkEnv.Owner].
	FirstStep string
	// Instance names this sink in this life of the job's state. It has only letters and digits.
	Instance string
	// Durable is the last sequence that a writer of this instance has called durable, or 0. A destination whose own
	// marker is below Durable has lost rows. The marker may be above Durable, and the deliveries in between then come
	// again.
	Durable uint64
	// Note is what was last given to Commit, or nil.
	Note []byte
	// Inherited is the note of an earlier instance's unfinished Commit. It is set in a job that was restored from a
	// backup taken between that Commit and the end of its write. The deliveries come again, unless the writer commits
	// them itself.
	Inherited []byte
	// Commit durably records that deliveries up to sequence need not come again, together with a note. It is for sinks
	// that finish a write in two steps, and may be called during Open, Write and Look. It must not cover a row whose
	// refusal the writer has yet to return, or to give to Refuse. The deliveries count as undelivered until the Open,
	// Write or Look that called Commit has succeeded. If that call fails, a later Open must do the second step.
	Commit func(ctx context.Context, sequence uint64, note []byte) error
	// Refuse durably records which rows of the current delivery are left out, and replaces what an earlier attempt at
	// the delivery recorded. The rows become dead letters once the delivery is durable.
	//
	// Refuse is for a writer that skips a delivery which it has written before, and so could not report the refused
	// rows a second time. Such a writer calls Refuse before each write that moves its marker, even with no rows, and
	// leaves [Receipt.Refused] empty. The call costs nothing while no row is refused.
	Refuse func(ctx context.Context, rows []RefusedRow) error
}

// Owner names the sink among the sinks of its job, in all its instances and through all edits.
func (e *SinkEnv) Owner() string { return cmp.Or(e.FirstStep, e.Step) }
