package keyed

import (
	"errors"

	"github.com/weir/weir/record"
)

// Operator applies messages to state. It is used by one goroutine at a time. Only the [State] survives a restart, so
// an operator must be able to rebuild from the state whatever else it keeps. An operator that is an io.Closer is closed
// after a run.
type Operator interface {
	// Apply handles messages from one input. The messages from one router to one key come in the order sent.
	Apply(input int, messages []Message)
	// Advance is called once all of a batch's messages are applied. It emits what is due, and drops what has expired.
	// With nothing due, its cost must not grow with the size of the state.
	Advance(p Progress)
	// Rows emits every current row, and changes nothing. The current rows are all that the operator has emitted and
	// not dropped and, if open is set, the rows of open windows too. Past [ReducerEnv.Memory], Rows may work in
	// tables of its own, which it drops before it returns.
	//
	// To read a large state in parts, the engine shows each loop over a table only one range of hashes. Each row must
	// therefore come from looping over the entries of one hash, and fetch any other entries with [Table.Get].
	Rows(open bool)
	// Floor returns a time below which no emitted row will be replaced or removed. An operator that calls
	// [Emitter.Forget] for each row may return math.MinInt64.
	Floor() int64
}

// Settler is an [Operator] that holds messages back in order to apply many at once.
type Settler interface {
	// Settle applies the messages that are held back. It is called before each commit, and before Advance.
	Settle()
}

// Message is what a router sent. It is valid during [Operator.Apply].
type Message struct {
	Key     Key
	Payload []byte
}

// Progress says where time stands at the end of a batch. Times are Unix nanoseconds, and none of them goes back.
type Progress struct {
	// Now is the arrival time.
	Now int64
	// Watermark closes the windows that end at or before it, on the clock that the step's input follows.
	Watermark int64
	// Expiry is the expiry watermark. If MayDrop is set, a closed window that ends at or before Expiry may be dropped
	// once the window has not changed for the input's Keep.
	Expiry int64
	// MayDrop is false while input is unread or unreachable.
	MayDrop bool
	// Drain says that the input has ended for this run: open windows are emitted too, and stay open.
	Drain bool
}

// ErrDropped is the reason for refusing a record whose window is gone. A replay leaves such a dead letter alone, since
// other windows may have taken the record.
var ErrDropped = errors.New(
	"it is late for a window that has been dropped; `keep` on the time step says how long windows wait")

// Emitter takes an operator's output.
//
// The engine's Emitter is also a [BlockEmitter], a [SpanForgetter] and an [InputRejecter].
type Emitter interface {
	// Emit passes rows on, and returns when the block's memory can be used again. The operator must see to it that:
	//
	//   - The block has the Times, Starts and IDs that the plan's Output promises. A Removed block needs only IDs and
	//     Times, and removing a row that was never emitted does no harm.
	//   - An ID is emitted at most once in a batch, and always with the same time.
	//   - The first byte of an ID is the [Key.Group] of the row's state, unless the plan has GroupOf.
	Emit(block *record.Block)
	// Forget says that an emitted row will not be replaced or removed any more.
	Forget(id string, time int64)
	// Reject makes a dead letter from what [Shuffle.AppendProvenance] gave.
	Reject(provenance []byte, reason error)
	// Filtered counts records that were dropped on purpose.
	Filtered(records int)
}

// BlockEmitter is the part of the engine's [Emitter] that matches [BlockShuffle].
type BlockEmitter interface {
	// RejectAmong makes a dead letter of one of the rows that were given to [BlockShuffle.AppendProvenances]. index
	// counts those rows from 0.
	RejectAmong(provenance []byte, index int, reason error)
	// RejectValue makes a dead letter of something that did not come in as a record.
	RejectValue(v record.Value, reason error)
}

// SpanForgetter is the part of the engine's [Emitter] that goes with [ReducerPlan.SpanOf].
type SpanForgetter interface {
	// ForgetSpan says that the rows of a span are no longer in the state. With overlapping, the same holds for every
	// span that overlaps the given span, and all spans must be about equally long.
	ForgetSpan(start, end int64, overlapping bool)
}

// InputRejecter is the part of the engine's [Emitter] for an operator that is sent whole records.
type InputRejecter interface {
	// RejectInput makes a dead letter of a block with one plain record, exactly as that input's router got it. The dead
	// letter can be replayed, but does not say where the record was read.
	RejectInput(input int, block *record.Block, reason error)
}
