// Package dataflow moves records through a job's steps. It has the work of three kinds of actor, without their
// mailboxes:
//
//   - A [Mapper] decodes chunks of input, and runs the stateless steps on them.
//   - A [Reducer] applies records to keyed state, and runs the stateless steps on the rows that come out.
//   - An [Outbox] puts the rows that are meant for a sink in order, as segments.
//
// Each is used by one goroutine at a time, reaches the others only through an [Exchange], and puts its part of a commit
// into an [epoch.Recorder]. Steps call back into it and cannot take an error, so it fails by a panic for [fault.Guard].
package dataflow

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/plugin/spi"
)

// Env is what one generation of a job gives its dataflow. Nothing changes it.
type Env struct {
	// Context ends with the generation.
	Context  context.Context
	Plan     *job.Plan
	Exchange Exchange

	// Saved is the checkpoint that the generation starts from, and Progress is that checkpoint's.
	Saved      *checkpoint.Checkpoint
	Progress   checkpoint.Progress
	Generation uint64
	// Start is the arrival time at which the generation starts, and Now is the wall clock.
	Start int64
	Now   func() time.Time
	// Replay has the keys of the dead letters that the first epoch feeds in again.
	Replay []string

	// Cores counts those of all nodes, and LocalCores those that share this node's Memory.
	Cores, LocalCores int
	Memory            int64
	// Owners has the key groups of each core. See [Env.GroupsOf].
	Owners []state.Groups
	// Partials is nil unless the job has other nodes, and this one has several mappers.
	Partials *Partials

	Log *slog.Logger
	// Outages returns where one copy of a step reports that it waits for something outside the job.
	Outages func(*job.Step) spi.Outages
}

func (env *Env) log(step *job.Step) *slog.Logger { return env.Log.With("step", step.Handle) }

// Exchange carries what leaves an edge to the operators at its end. A sink has one operator, its outbox. What one
// caller sends to one operator arrives in order. Only a reducer's Send may wait, for credit.
type Exchange interface {
	// Send hands over a batch, which the caller no longer uses.
	Send(edge *job.Edge, operator int, batch *ShuffleBatch)
	// Barrier says that the caller has nothing more to send down an edge in an epoch.
	Barrier(edge *job.Edge, operator int, ended *epoch.Epoch)
	// Cut asks that an epoch end before its tick.
	Cut(open *epoch.Epoch)
}

// ShuffleBatch carries encoded messages to a reducer, or encoded blocks to an outbox.
type ShuffleBatch struct {
	Epoch *epoch.Epoch
	// Chunk names the chunk that the batch was made from, if it was made from one. The batch then holds credit of that
	// chunk's receiver until it has been applied.
	Chunk epoch.ChunkID
	// Lender is set if the batch holds credit of the operator that has sent it.
	Lender *epoch.OperatorID
	// Input is the reducer's input or, for an outbox, the kind of rows.
	Input int
	Data  []byte
	// Rows is counted only for an outbox.
	Rows int
	// Stored is set in place of Data if the sender has written the blocks as a segment.
	Stored *checkpoint.OutputSegment
}

// Batches are reused, so that a busy job leaves the garbage collector almost nothing to do.
var batchPool = sync.Pool{New: func() any { return new(ShuffleBatch) }}

// NewShuffleBatch returns an empty batch, whose Data may have room already.
func NewShuffleBatch() *ShuffleBatch { return batchPool.Get().(*ShuffleBatch) }

// Recycle ends the use of a batch.
func (b *ShuffleBatch) Recycle() {
	*b = ShuffleBatch{Data: b.Data[:0]}
	batchPool.Put(b)
}

// Cost returns the credit that a batch holds.
func (b *ShuffleBatch) Cost() int { return len(b.Data) + messageCost }

// ChunkCost returns the credit that a chunk holds. The dialect counts, since it has the meta values of messages.
func ChunkCost(c *spi.Chunk) int { return len(c.Data) + len(c.Dialect) + messageCost }

// messageCost makes credit bound the number of chunks and batches on their way, as well as their bytes.
const messageCost = 2 << 10
