// Package epoch has the unit in which a job commits, and the report in which each actor hands in its part of one.
package epoch

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/persistence"
)

// Epoch is the input between two barriers. A batch is one epoch, or several if something piles up before its end.
// An Epoch is never changed once it has been sent.
type Epoch struct {
	Number uint64
	// Arrival is the start of the batch that the epoch is part of, and BatchEnd is the end of that batch.
	Arrival, BatchEnd int64
	// Expiry has each reducer's expiry watermark, by step. Routers refuse records for windows that end by then.
	Expiry []int64
}

// IsFirst reports whether this is a generation's first epoch, which has no input. Migrations, edits and replays take
// effect in it, and so in one commit.
func (e *Epoch) IsFirst() bool { return e.Number == 0 }

// ReceiverID names one actor of a receiver, by its step and its share of the splits.
type ReceiverID struct{ Step, Share int }

// OperatorID names one of a reducer's operators.
type OperatorID struct{ Step, Index int }

// NoReceiver stands where rows come from no chunk of input.
var NoReceiver = ReceiverID{Step: -1}

// ChunkID names a chunk of input within an epoch. Each receiver numbers its chunks from 0.
type ChunkID struct {
	Receiver ReceiverID
	Number   uint64
}

// Report is one actor's part of an epoch's commit. The segments that it names have been written already.
type Report struct {
	Changes []persistence.Change
	// Counts goes by step, and is nil if nothing was counted.
	Counts []checkpoint.Counts
	// Latest has the greatest event time that each part of the input has brought to each clock.
	Latest map[ClockInput]int64
	Fields []FieldSighting

	// Output is what an outbox has to add, in order.
	Output []checkpoint.OutputSegment
	// State is how much a reducer holds.
	State state.Size

	// CaughtUp says that a receiver had nothing unread at some time in the epoch, and Reachable that its source is up.
	CaughtUp, Reachable bool
	// Parts says of each part of a receiver's input whether it has nothing unread.
	Parts map[string]bool
}

// ClockInput names a `time` step and a producer by their steps, and a [spi.Part] if the producer has parts.
type ClockInput struct {
	Clock, Producer int
	Part            string
}

// FieldSighting says that a watched field was seen, or that records came without it.
type FieldSighting struct {
	// Watch is an index into [job.Plan.Watches].
	Watch int
	Seen  bool
	// Headed says that a header lacked the field, and Others lists fields that there were.
	Headed bool
	Others []string
}
