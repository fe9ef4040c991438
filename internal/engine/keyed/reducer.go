package keyed

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Reducer is a step that keeps state by key. It has two halves. Routers run where the records are, and turn them
// into messages to keys. Operators own ranges of key groups, and apply those messages to state that the engine commits.
type Reducer interface {
	PlanReducer(p *spi.Planner) (ReducerPlan, error)
}

// Joiner is a reducer with a second input.
type Joiner interface {
	Reducer
	// SecondInput returns the steps whose output is [spi.Planner.Second].
	SecondInput() spi.Steps
}

// ReducerPlan says how to run a reducer.
type ReducerPlan struct {
	// Reads has what the step looks at in each input.
	Reads [2]spi.Reads
	// Keys names the fields of each input that make its keys. Text in them is never taken for a time.
	Keys [2][]string
	// Output describes the rows that it emits.
	Output spi.Stream
	// Computes spells out everything on which the meaning of the saved state depends. An edit that changes it orphans
	// that state.
	Computes string
	// Parts spells out pieces of state that may be added to without harm to the others, such as aggregates.
	// [ReducerEnv.Slots] then numbers them.
	Parts []string
	// Shows spells out how rows are made from the state, where the Output's fields do not. An edit that changes it sends
	// the current rows again.
	Shows string
	// Clock is what the Times of a router's blocks, and the operator's watermark, go by. With ArrivalTime, rows that
	// have an event time get their arrival time in its place. With NoTime, blocks may have no Times. With MixedTime,
	// they keep whatever Times they have, and the watermark is that of arrival.
	Clock spi.TimeKind
	// Delay is how long after its time, by the watermark, a row may still come in due course. Later steps' windows wait
	// for that much longer.
	Delay time.Duration
	// Ordered asks that the messages to a key be applied in the order of their split. Routers then hold nothing back.
	Ordered bool
	// Serial asks for one operator that applies all messages in that order, for steps that pass records on.
	Serial bool
	// Replaces says that a row takes the place of the one with its ID under its key, and that removing a row which was
	// never sent does no harm. Where a row's key cannot change, the engine then need not send the old row back first.
	Replaces bool
	// Appends says that a row never changes once it is emitted. SkipsUnchanged says that the operator obeys
	// [ReducerEnv.SkipUnchanged]. Either spares the engine a copy of each row that a sink has been sent, if the step takes
	// plain records and its options are all that it is made from.
	Appends, SkipsUnchanged bool
	// Repeats says that the user has asked for rows that have not changed, which a sink otherwise does not get.
	Repeats bool
	// Finds lets a key's rows be looked up without going through all the others.
	Finds Finding

	// SpanOf, if set, gives the stretch of time that is dropped together with an emitted row: its window, or its pane.
	// The operator then calls [SpanForgetter.ForgetSpan], and not [Emitter.Forget].
	SpanOf func(block *record.Block, row int) (start, end int64)
	// GroupOf, if set, gives the key group of the state that a row comes from, in place of the first byte of its ID.
	GroupOf func(id string) uint8
	// Regroup, if set, gives the group in which an entry that was saved in format 1 now belongs. See [Migrator].
	Regroup func(table TableID, key Key) uint8

	// NewRouter makes a router for input 0 or 1. Each actor that feeds the step has its own.
	NewRouter func(env *ReducerEnv, input int) Router
	// NewOperator makes an operator over saved state, which it may read at once.
	NewOperator func(env *ReducerEnv, state State, out Emitter) Operator
}

// RowGroup returns the key group of the state from which the row with this ID comes.
func (p *ReducerPlan) RowGroup(id string) uint8 {
	if p.GroupOf != nil {
		return p.GroupOf(id)
	}
	return id[0] % KeyGroups
}

// Finding says where the entries are from which [Operator.Rows] makes the rows of one key, which is that of the Output's
// By fields.
type Finding uint8

// The findings.
const (
	Anywhere Finding = iota
	// InGroup means in that key's group.
	InGroup
	// UnderKey means under that very key, in each table that Rows loops over.
	UnderKey
)

// ErrDropped is the reason for refusing a record whose window is gone. A replay leaves its dead letter alone, since
// other windows may have taken the record.
var ErrDropped = errors.New("it is late for a window that has been dropped; `keep` on the time step says how long windows wait")

// ReducerEnv is what both halves of a running reducer are given.
type ReducerEnv struct {
	// Slots has a number for each of the plan's Parts, from 0 and without gaps, which stays with it across edits.
	Slots []int
	// Named has the fields that the steps after this one name. It is for operators.
	Named []string
	// Memory is roughly how many bytes a router may hold back.
	Memory int64
	// Progress has the present arrival time, and the watermarks of the last commit. It is for operators.
	Progress Progress
	// SkipUnchanged asks an operator not to emit a running total, or a row of a closed window, that is what it was at the
	// end of the last batch. After a restart it may.
	SkipUnchanged bool
	// Lowered is the watermark of the last commit if that was ahead of the clock, and Progress has a lower one. The windows
	// in between have been emitted, and are open again. Otherwise it is no higher than that of Progress.
	Lowered int64
	// Context ends when the operator is no longer used. It and Log are for operators, and are nil for one that is only
	// asked for its rows.
	Context context.Context
	Log     *slog.Logger
	// Outages is for an operator to give to [spi.Outlast]. It is nil where Context is, and in a test of a job or of a step.
	Outages spi.Outages
}

// Router turns records into messages. It is used by one goroutine at a time.
type Router interface {
	// Route handles one block, which is never empty. Each row is used, filtered or rejected. Where the input is Identified, a
	// replacement comes as a Removed block with the old row exactly as it came before, and then the new row; but see
	// [ReducerPlan.Replaces].
	Route(in *record.Block, out Shuffle)
	// Flush sends what the router has held back in order to combine it. It is called before each commit.
	Flush(out Shuffle)
}

// Shuffle takes a router's messages. The methods that name a row are for use during Route only.
type Shuffle interface {
	// Send copies a message to the operator that owns key.
	Send(key Key, payload []byte)
	// Reject makes a dead letter of a row.
	Reject(row int, reason error)
	// Filter counts a row as dropped on purpose.
	Filter(row int)
	// Expiry is the latest end of any window that an operator may have dropped by the time it gets the message.
	Expiry() int64
	// AppendProvenance appends what [Emitter.Reject] needs to make a dead letter of the row later, while the job runs. It
	// copies the record.
	AppendProvenance(dst []byte, row int) []byte
	// Order returns the place of the block's first row in its split; row i has Minor + i.
	Order() Order
}

// Order places a record among those of its split: by Major, then by Minor. It keeps growing across restarts.
type Order struct{ Major, Minor uint64 }

// Message is what a router sent. It is valid during [Operator.Apply].
type Message struct {
	Key     Key
	Payload []byte
}

// Operator applies messages to state. It is used by one goroutine at a time. Whatever it keeps outside [State] it
// must be able to work out again from there. One that is an io.Closer is closed after a run.
type Operator interface {
	// Apply handles messages from one input. Those from one router to one key come in the order sent.
	Apply(input int, messages []Message)
	// Advance is called once all of a batch's messages are applied. It emits what is due, and drops what has expired.
	// With nothing due, its cost must not grow with the size of the state.
	Advance(p Progress)
	// Rows emits every current row and changes nothing: those that it has emitted and not dropped and, if open is
	// set, those of open windows too. To read a large state in parts, the engine lets its loops over tables see one range
	// of hashes at a time, so each row must come from the entries of one hash, and any others by [Table.Get].
	Rows(open bool)
	// Floor returns a time below which no row that it has emitted will be replaced or removed. An operator that calls
	// [Emitter.Forget] for each row may return math.MinInt64.
	Floor() int64
}

// Progress says where time stands at the end of a batch. Times are Unix nanoseconds, and none of them goes back.
type Progress struct {
	// Now is the arrival time.
	Now int64
	// Watermark closes the windows that end at or before it, on the clock that the step's input follows.
	Watermark int64
	// Expiry allows closed windows that end at or before it to be dropped, if MayDrop, once they have gone the
	// input's Keep without a change.
	Expiry int64
	// MayDrop is false while input is unread or unreachable.
	MayDrop bool
	// Drain says that the input has ended for this run: open windows are emitted too, and stay open.
	Drain bool
}

// Emitter takes an operator's output.
type Emitter interface {
	// Emit passes rows on, and returns when the block's memory can be used again. Blocks have the Times, Starts and IDs
	// that the plan's Output promises. An identity is emitted at most once in a batch, always with the same time, and
	// begins with the [Key.Group] of the state that it comes from, as one byte, unless the plan has GroupOf. A Removed block needs only IDs and
	// Times, and removing a row that was never emitted does no harm.
	Emit(block *record.Block)
	// Forget says that an emitted row will not be replaced or removed any more.
	Forget(id string, time int64)
	// Reject makes a dead letter from what [Shuffle.AppendProvenance] gave.
	Reject(provenance []byte, reason error)
	// Filtered counts records that were dropped on purpose.
	Filtered(records int)
}

// PartialRemoval is a [Shuffle] that matters to a reducer with Parts, whose rows may have come before a part was added.
type PartialRemoval interface {
	// Slots is how many parts the block's rows count for: all, unless it removes rows that only the first few took in.
	Slots() int
}

// Migrator is an [Operator] whose state meant something else in format 1.
type Migrator interface {
	// Migrate brings such state up to date, before any other call. It may emit corrections.
	Migrate()
}

// Recoverable is a [Reducer] that can tell, from what format 1 saved of its [ReducerPlan], how to read that state. An
// edit that does away with the step needs this to remove its rows.
type Recoverable interface {
	Former(computes string, parts []string) (former FormerStep, ok bool)
}

// FormerStep is a step that gives the rows of an old state, with the clock of its input and, if that matters, its zone.
type FormerStep struct {
	spi.Step
	Clock spi.TimeKind
	Zone  string
}

// Settler is an [Operator] that holds messages back in order to apply many at once.
type Settler interface {
	// Settle applies them. It is called before each commit, and before Advance.
	Settle()
}

// BlockShuffle is what the engine's [Shuffle] offers a router that sends many rows in one message.
type BlockShuffle interface {
	// Owner returns the lowest key group of the operator that owns a group.
	Owner(group uint8) uint8
	// AppendProvenances is AppendProvenance for several rows, in rising order. What they share is written once.
	AppendProvenances(dst []byte, rows []int32) []byte
}

// SpanForgetter is the part of the engine's [Emitter] that goes with [ReducerPlan.SpanOf].
type SpanForgetter interface {
	// ForgetSpan says that the rows of a span are no longer in the state. With overlapping, that holds for every span that
	// shares some time with this one, all of which must have about one length.
	ForgetSpan(start, end int64, overlapping bool)
}

// EventTimer is what the engine's [Shuffle] offers a router whose rows have had their event times replaced by arrival.
type EventTimer interface {
	// EventTimes returns those of the block in hand, or nil if nothing was replaced.
	EventTimes() []int64
}

// InputRejecter is the part of the engine's [Emitter] for an operator that is sent whole records.
type InputRejecter interface {
	// RejectInput makes a dead letter of a block's one plain record, which is as it came to that input's router. It can be
	// replayed, but does not say where the record was read.
	RejectInput(input int, block *record.Block, reason error)
}

// BlockEmitter is the part of the engine's [Emitter] that matches [BlockShuffle].
type BlockEmitter interface {
	// RejectAmong makes a dead letter of one of the rows that were given to AppendProvenances, counted from 0.
	RejectAmong(provenance []byte, index int, reason error)
	// RejectValue makes a dead letter of something that did not come in as a record.
	RejectValue(v record.Value, reason error)
}

// RegisterReducer adds the reducer whose options are the struct T to [spi.Default]. It panics if the name is taken.
func RegisterReducer[T any, P interface {
	*T
	Reducer
}](name, summary string) {
	spi.Default.Add(spi.Entry{Name: name, Kind: spi.KindReducer, Summary: summary, New: func() any { return new(T) }})
}
