package spi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/weir/weir/record"
)

// Sink is a step that writes rows out of a job.
type Sink interface {
	PlanSink(p *Planner) (SinkPlan, error)
}

// EncodingSink is a sink that writes rows in a format, as one that embeds [WriteOptions] does.
type EncodingSink interface {
	// HasColumns reports whether the plan fixes the columns, with one for removals only if [Stream.Removes]. If rows are
	// removed all the same, the engine flushes the writer, plans the sink again with that set, and opens another.
	HasColumns(registry *Registry) bool
	// Picked returns the only fields that it writes, or nil for all.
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

// SectionField is the field, if a table's row has it, that names its part of the destination, such as a daily index.
const SectionField = "_section"

// Reach is where in a cluster a step does the same thing.
type Reach uint8

// The reaches.
const (
	// OneNode is that of a step that touches a local path or port.
	OneNode Reach = iota
	// EveryNode is that of a step that only talks to a server elsewhere.
	EveryNode
	// Console is that of a sink that writes to the job's standard output.
	Console
)

// SinkPlan says how to run a sink.
type SinkPlan struct {
	// Destination says where rows go, without secrets. With the step's name, it is what the sink is known by.
	Destination string
	Promise     Promise
	// Table says that the destination holds one row per identity.
	Table bool
	// Key has the fields by which such a table names a row, and is nil if it goes by the row's ID. An edit that changes it
	// is refused, since the rows that are there could no longer be named.
	Key []string
	// Expires says that a row lasts only so long after it was written, so that the sink needs unchanged rows too.
	Expires bool
	// Shows spells out the options that decide what the destination holds of a row. An edit that changes it, or the
	// Destination, sends the current rows again.
	Shows string
	// IgnoresIDs lets the engine leave the IDs out of the blocks that it keeps for this sink. A reducer's row that the
	// sink refuses then cannot be replayed, so it is only for a sink that refuses nothing but what it cannot encode.
	IgnoresIDs bool
	// Reach says where in a cluster the sink can run.
	Reach Reach
	// Required names fields that the sink's options refer to.
	Required []string
	// Through, if set, is the struct of options of a reducer that rows pass on their way to this sink alone. Its state
	// goes when the sink does.
	Through any

	// Before, if set, is called before the job reads anything or opens the sink, once in the life of the sink's state.
	// After, if set, is called at the end of a finite run, when all is durable and the writer is closed. Each is called
	// again after an error that is not [Fatal], and after a crash that came before its success was committed.
	Before, After func(ctx context.Context, env *SinkEnv) error

	// Verify, if set, looks at the destination before an edit is accepted, and changes nothing there. It returns a [Fatal]
	// error if the destination cannot take the job's rows. Any other error, such as an outage, refuses no edit.
	Verify func(ctx context.Context) error

	// Open makes a writer. After an error that is not [Fatal], here or from the writer, the engine shows it in the
	// job's status, closes the writer, waits, opens another, and delivers again all that is not durable.
	Open func(ctx context.Context, env *SinkEnv) (Writer, error)
}

// SinkEnv is what a running sink is given.
type SinkEnv struct {
	Log *slog.Logger
	// Stdout is the job's standard output. Each Write to it is kept apart from those of other sinks.
	Stdout io.Writer
	// Kept is the same output if that outlives the job's restarts, and otherwise nil.
	Kept KeptOutput
	// Step is how users name the step, as in `--reset STEP`.
	Step string
	// FirstStep is what Step was before any edit moved or renamed the step. See [SinkEnv.Owner].
	FirstStep string
	// Instance names this sink in this life of the job's state. It has only letters and digits.
	Instance string
	// Durable is the last sequence that a writer of this instance has called durable, or 0. A destination whose own
	// marker is below it has lost rows. The marker may be above it, and the deliveries in between then come again.
	Durable uint64
	// Note is what was last given to Commit, or nil.
	Note []byte
	// Inherited is set in a job that was restored from a backup which caught the earlier instance between a Commit and
	// the end of its write. It is that Commit's note. The deliveries come again, unless the writer commits them itself.
	Inherited []byte
	// Commit durably records that deliveries up to sequence need not come again, together with a note. It is for sinks
	// that finish a write in two steps, and may be called during Open, Write and Look. It must not cover a row whose
	// refusal the writer has yet to return, or to give to Refuse. The deliveries count as undelivered until that call
	// has succeeded, or a later one of Open, which must do the second step.
	Commit func(ctx context.Context, sequence uint64, note []byte) error
	// Refuse durably records which rows of the delivery in hand are left out, in place of what an earlier attempt at it
	// recorded. They become dead letters once the delivery is durable. It is for a writer that skips a delivery which it
	// has written before, and so could not return them again: that writer calls it before each write that moves its
	// marker, with no rows too, and leaves [Receipt.Refused] empty. It costs nothing while there are none.
	Refuse func(ctx context.Context, rows []RefusedRow) error
}

// Owner names the sink among those of its job, in all its instances and through all edits.
func (e *SinkEnv) Owner() string { return cmp.Or(e.FirstStep, e.Step) }

// Writer writes committed rows. Its methods are never called at the same time.
type Writer interface {
	Write(ctx context.Context, d *Delivery) (Receipt, error)
	// Close frees what the writer holds. What was not called durable will be delivered again.
	Close() error
}

// Looker is a [Writer] that can check its destination, so that an idle job notices an outage or a [Loss].
type Looker interface {
	// Look is called every few seconds while the sink gets no rows, and never at the same time as another method. A
	// writer that can lose rows must also check as it writes. ctx ends if the look takes long or holds up other work,
	// and Look must then return soon.
	//
	// After an error the engine closes the writer. Unless the error is a loss, it opens another and looks once more. A
	// second error shows in the job's status until a look or a write succeeds, and even a [Fatal] one does not end the job.
	Look(ctx context.Context) error
}

// Delivery is a part of a batch, of about a megabyte at most. It is valid during [Writer.Write].
type Delivery struct {
	// Sequence grows with each delivery that has rows. A sequence that comes again has the same rows. A new instance
	// starts at the clock's Unix time in microseconds, so it is above any earlier one's and can serve as a version.
	// A delivery with no rows repeats the last sequence.
	Sequence uint64
	// Blocks holds the rows in order. Within a batch, removals come first, and no identity comes twice. Every block
	// has Times unless its rows are running totals. After an edit, rows may be of the job as it was, so a writer goes by
	// what each block has, and not by its plan, for fields, Times, Starts and IDs.
	Blocks []*record.Block
	// Time is the end of the batch, in Unix nanoseconds.
	Time int64
	// EndsBatch says that this is the batch's last delivery. A batch with no rows is one such delivery, which is left
	// out while the sink is behind.
	EndsBatch bool
	// Behind says that the rest of a batch, or all of the next, follows at once, so that they may share a costly step.
	Behind bool
	// Flush asks that everything so far be made durable now, because the job is stopping or its outbox is full. Such
	// a delivery has no rows.
	Flush bool
}

// Receipt is a writer's answer to a delivery.
type Receipt struct {
	// Durable is the highest sequence up to which nothing need come again.
	Durable uint64
	// Refused lists rows that the destination can never take. Each becomes a dead letter.
	Refused []RefusedRow
}

// RefusedRow is a row of a delivery that was not written.
type RefusedRow struct {
	Block, Row int
	Reason     error
}

// Loss is the way in which a destination has lost rows that were durable there. Rows that expire, and single rows that
// others delete, are not a loss.
//
// If the job's state holds every row that was written, the engine makes the sink a new instance and sends them again.
// Otherwise the job fails, and names `--reset STEP`.
type Loss uint8

// The kinds of loss.
const (
	NoLoss Loss = iota
	// Lost means that the destination has none of the rows, as when a table was dropped or emptied.
	Lost
	// PartlyLost means that it may still hold some rows as they were last written, as when it has lost only its marker.
	// The new instance first gets the output that was undelivered, whose removals may be of those rows.
	PartlyLost
	// Reverted means that it has gone back to an earlier state, as after a restore from a snapshot. It may hold rows
	// that were removed since, so it is filled again only if the job has never removed one.
	Reverted
)

type lossError struct {
	error
	kind Loss
	own  bool
}

func (e lossError) Unwrap() error { return e.error }

// Wrap returns a [Fatal] error by which Open or a writer reports the loss. The engine adds what to do about it, so err
// says only what happened.
func (l Loss) Wrap(err error) error { return lossError{error: Fatal(err), kind: l} }

// WrapOwn is [Loss.Wrap] for a destination that still bears this instance's mark. It is then the one that was written
// to, or a copy of that, even if an edit has changed its address. Otherwise a loss after such an edit is taken to mean
// that the destination is a new one.
func (l Loss) WrapOwn(err error) error { return lossError{error: Fatal(err), kind: l, own: true} }

// IsOwnLoss reports whether err comes from [Loss.WrapOwn].
func IsOwnLoss(err error) bool {
	var loss lossError
	return errors.As(err, &loss) && loss.own
}

// LossOf returns the loss that err reports, or [NoLoss].
func LossOf(err error) Loss {
	loss, _ := errors.AsType[lossError](err)
	return loss.kind
}
