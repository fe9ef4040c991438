package actors

import (
	"sync"

	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// epoch is the stretch of input between two barriers. It is never changed once it has been sent.
type epoch struct {
	number uint64
	// arrival is the start of the batch that the epoch is part of, and batchEnd its end.
	arrival, batchEnd int64
	// horizons has, by step, the [plugin.Shuffle.Horizon] of each reducer.
	horizons []int64
}

// start is every actor's first message, which comes once they all have their addresses.
type start struct{}

// Messages from the coordinator.
type (
	// tick tells a receiver to end an epoch. next is nil after the last.
	tick struct{ ending, next *epoch }
	// pause stops or resumes a receiver's reading.
	pause struct{ paused bool }
	// trimSpool tells a receiver that a position is committed.
	trimSpool struct{ position []byte }
	// advance is the last barrier that a stage waits for.
	advance struct {
		*epoch
		// progress is nil if the epoch does not end a batch.
		progress *plugin.Progress
	}
	// commit asks the committer for one commit.
	commit struct{ changes []persistence.Change }
	// deliver hands a sink committed output. It gets no more until it has answered with delivered.
	deliver struct {
		pieces []outboxPiece
		// quietBatch is the end of a batch with no rows that comes after the pieces, or 0.
		quietBatch int64
		flush      bool
	}
)

// Messages along the stream.
type (
	// mapChunk hands a mapper the number'th chunk that a receiver read in an epoch.
	mapChunk struct {
		*epoch
		receiver int // its step
		number   uint64
		chunk    *plugin.Chunk
	}
	// parcel carries encoded messages to a reducer, or encoded blocks to an outbox.
	parcel struct {
		*epoch
		input int // for an outbox, 1 if the blocks are removals
		data  []byte
		// A parcel made of one chunk names it, and holds credit of its receiver until it has been applied.
		receiver int // its step, or noReceiver
		number   uint64
	}
	// barrier says that the sender has nothing more for an epoch.
	barrier struct{ *epoch }
	// credit gives bytes back to a receiver. From a mapper, which has passed the rest on, it may be negative.
	credit struct {
		bytes  int
		mapper int // or noMapper
	}
)

const (
	noReceiver = -1
	noMapper   = -1
)

// Messages to the coordinator.
type (
	// alarm is its own timer.
	alarm struct{}
	// cut asks that the epoch end before its tick, because something is piling up.
	cut struct{ epoch uint64 }
	// inputEnded says that a receiver has read all that it ever will.
	inputEnded struct{ receiver int }
	// stop asks for a last commit and for the sinks to finish.
	stop struct{}
	// committed is the committer's answer.
	committed struct{}
	// delivered is a sink's answer: it has been given everything up to written.
	delivered struct {
		sinkOutcome
		written uint64
		flushed bool
	}
	// sinkCommit is [plugin.SinkEnv.Commit]; done is closed once it is durable.
	sinkCommit struct {
		sinkOutcome
		note persistence.Change
		done chan struct{}
	}
)

// sinkOutcome says how far a sink's output is durable, with the dead letters up to there.
type sinkOutcome struct {
	sink    int
	durable uint64
	letters report
}

// report is an actor's part of an epoch's commit. Its pieces are written already.
type report struct {
	epoch   uint64
	from    Address
	changes []persistence.Change
	counts  []Counts // by step; nil if nothing was counted
	// latest has the greatest event time that each producer has brought to each clock.
	latest map[clockPart]int64
	fields []fieldSighting
	// output is what an outbox has to add, in order.
	output []outboxPiece
	// stateKeys is the number of entries that a reducer holds.
	stateKeys int64
	// From a receiver: whether it had nothing unread at some time in the epoch, and where its spool stands.
	caughtUp, reachable bool
	spooled             []byte
}

// clockPart names a clock and a producer by their steps.
type clockPart struct{ clock, producer int }

// fieldSighting says that a watched field was seen, or that records came without it.
type fieldSighting struct {
	watch int
	seen  bool
	// headed says that a header lacked it, and others lists fields that there were.
	headed bool
	others []string
}

// outboxPiece is one delivery. It is stored as JSON, but for its piece.
type outboxPiece struct {
	Piece     string `json:"-"`
	Sequence  uint64 `json:"sequence"`
	Bytes     int64  `json:"bytes"`
	Time      int64  `json:"time"`
	EndsBatch bool   `json:"ends_batch,omitempty"`
}

// Chunks and parcels are reused, so that a busy job leaves the garbage collector almost nothing to do.
var (
	chunkPool  = sync.Pool{New: func() any { return &plugin.Chunk{Data: make([]byte, 0, plugin.ChunkBytes)} }}
	parcelPool = sync.Pool{New: func() any { return new(parcel) }}
)

func (p *parcel) recycle() {
	*p = parcel{data: p.data[:0]}
	parcelPool.Put(p)
}

// cost is the credit that a chunk or parcel holds. Each counts for more than its bytes, which bounds their number.
func cost(data []byte) int { return len(data) + 2<<10 }
