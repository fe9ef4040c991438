// Package message has what a job's actors say to each other, and their addresses.
//
// Messages from one sender to one address arrive in order, or else the generation ends. There are two exceptions. A
// [Barrier] for another node waits for those of the sender's neighbours, and a [Report] for its segments to be durable,
// so later messages of other kinds may overtake them.
//
// Sending never waits: mailboxes have no bound, and credit keeps them short.
package message

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// From the job to the coordinator.
type (
	// Start comes once the actors on all nodes are there. Nothing moves before it.
	Start struct{}
	// Stop asks for a last commit, and for the sinks to finish.
	Stop struct{}
	// Abandon follows a Stop whose last commit a blocked step holds up. It gives up the epochs that are not fully
	// reported, and has the sinks finish with what is committed.
	Abandon struct{}
	// Handover asks for a last commit that ends no batch, because a new generation is to take over.
	Handover struct{}
	// Alarm only makes the coordinator look at the clock.
	Alarm struct{}
	// AwaitRest is a request, which is answered with Done once all that follows from the present time has happened.
	AwaitRest struct{}
)

// Done answers a request that needs no more of an answer.
type Done struct{}

// Between the coordinator and a receiver.
type (
	// Tick ends an epoch. Next is nil after the last.
	Tick struct{ Ending, Next *epoch.Epoch }
	// Pause stops or resumes reading.
	Pause struct{ Paused bool }
	// PositionsCommitted is about the oldest positions that the receiver has reported.
	PositionsCommitted struct{}
	// Acknowledged answers it, once the receiver has told its source.
	Acknowledged struct{}
	// InputEnded says that the receiver has read all that it ever will.
	InputEnded struct{ Receiver epoch.ReceiverID }
)

// Between a receiver and a range reader.
type (
	// RangeID names a range within a generation.
	RangeID struct {
		Receiver epoch.ReceiverID
		Number   uint64
	}
	// ReadRange is a request to call [spi.ReceiverPlan.ReadRange], and to keep the records.
	ReadRange struct {
		ID      RangeID
		Request []byte
	}
	// RangeRead answers it. Result is nil after a failure, and nothing is kept then.
	RangeRead struct {
		Result []byte
		// Bytes is the size of the data, and Cost is the credit that the range takes as a chunk.
		Bytes, Cost int
	}
	// DropRange frees the records of a range that no mapper is to get.
	DropRange struct{ ID RangeID }
)

// Along the stream, with [dataflow.ShuffleBatch].
type (
	// Chunk hands input to a mapper.
	Chunk struct {
		Epoch *epoch.Epoch
		ID    epoch.ChunkID
		Input *spi.Chunk
		// Range, if set, stands for the input's records, which a range reader on the mapper's node has left there.
		Range *RangeID
	}
	// Barrier says that the sender has nothing more for an epoch.
	Barrier struct{ Epoch *epoch.Epoch }
	// Credit gives bytes back to a receiver or a reducer once a shuffle batch has been applied.
	Credit struct{ Bytes int }
	// Mapped gives back a chunk's credit, less what its shuffle batches now hold. That may be below zero.
	Mapped struct{ Mapper, Credit int }
)

// Between the coordinator and the actors that take part in an epoch.
type (
	// Cut asks that an epoch end before its tick, because something is piling up.
	Cut struct{ Epoch uint64 }
	// Advance is the coordinator's barrier to a reducer or an outbox.
	Advance struct {
		Epoch *epoch.Epoch
		// Progress is set if a reducer is to emit.
		Progress *keyed.Progress
	}
	// Report hands in an actor's part of an epoch's commit.
	Report struct {
		Epoch uint64
		From  Address
		Part  epoch.Report
	}
)

// Between the coordinator and the committer, one at a time.
type (
	// Commit asks for one commit.
	Commit struct{ Changes []persistence.Change }
	// Committed answers it.
	Committed struct{}
)

// From a sink to the coordinator, beside the [delivery.Result] with which it answers each [delivery.Work]. A sink that
// is in the middle of its work cannot read its mailbox, so the last two are requests.
type (
	// LookDue asks that the sink be told to look at its destination once it has nothing to write.
	LookDue struct{ Sink int }
	// SinkCommit is answered with Done once the outcome and the change are committed.
	SinkCommit struct {
		Outcome delivery.Outcome
		Change  persistence.Change
	}
	// Looking is answered with Done if other work comes to wait for the look, and otherwise never.
	Looking struct{ Sink int }
)

// Barriers is how a [Barrier] or an [Advance] crosses nodes. It stands for one from each of so many senders, to each of
// a stage's actors on the node that gets it.
type Barriers struct {
	Stage     Stage
	Senders   int
	Epoch     *epoch.Epoch
	IsAdvance bool
	Progress  *keyed.Progress
}

// Failure tells the coordinator's node why another node's actors have stopped, and ends the generation as it arrives.
// While they run, the supervisor there gets their [status.News].
type Failure struct {
	Cause              string
	Fatal, Unavailable bool
	Loss               *checkpoint.SinkLoss
}
