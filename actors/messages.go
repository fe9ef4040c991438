package actors

import (
	"sync"

	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// Epoch is the stretch of input between two barriers. It is never changed once it has been sent.
type Epoch struct {
	Number uint64
	// Arrival is the start of the batch that the epoch is part of, and BatchEnd its end.
	Arrival, BatchEnd int64
	// Horizons has, by step, the [plugin.Shuffle.Horizon] of each reducer.
	Horizons []int64
}

// start is every actor's first message, which comes once they all have their addresses.
type start struct{}

// Messages from the coordinator.
type (
	// tick tells a receiver to end an epoch. Next is nil after the last.
	tick struct{ Ending, Next *Epoch }
	// pause stops or resumes a receiver's reading.
	pause struct{ Paused bool }
	// settled tells a receiver that the oldest positions which it has reported are committed. It answers acknowledged.
	settled struct{}
	// advance is the last barrier that a stage waits for.
	advance struct {
		*Epoch `cbor:"epoch"`
		// Progress is nil if the epoch does not end a batch.
		Progress *plugin.Progress
	}
	// commit asks the committer for one commit.
	commit struct{ Changes []persistence.Change }
	// deliver hands a sink committed output. It gets no more until it has answered with delivered.
	deliver struct {
		Pieces []outboxPiece
		// QuietBatch is the end of a batch with no rows that comes after the pieces, or 0.
		QuietBatch int64
		Flush      bool
		// Hook or Look, if set, stands alone.
		Hook hook
		Look bool
	}
	// hurryLook says that other work waits for a sink's look. It goes to the sink's clerk.
	hurryLook struct{}
	// sinkCommitted answers sinkCommit. It goes to the sink's clerk, since the sink itself is waiting in a write.
	sinkCommitted struct{}
)

// Messages along the stream.
type (
	// mapChunk hands a mapper the number'th chunk that a receiver read in an epoch.
	mapChunk struct {
		*Epoch   `cbor:"epoch"`
		Receiver feeder
		Number   uint64
		Chunk    *plugin.Chunk
		// Reread, if set, stands for the chunk's data, which the mapper is to read from the source itself.
		Reread *reread
	}
	// parcel carries encoded messages to a reducer, or encoded blocks to an outbox.
	parcel struct {
		*Epoch `cbor:"epoch"`
		Input  int // for an outbox, the kind of rows
		Data   []byte
		Rows   int // for an outbox
		// A parcel made of one chunk names it, and holds credit of its receiver until it has been applied.
		Receiver feeder // or noReceiver
		Number   uint64
	}
	// barrier says that the sender has nothing more for an epoch.
	barrier struct {
		*Epoch `cbor:"epoch"`
	}
	// credit gives bytes back to a receiver. From a mapper, which has passed the rest on, it may be negative.
	credit struct {
		Bytes  int
		Mapper int // or noMapper
	}
)

// feeder names a receiver's actor by its step and its share of the splits.
type feeder struct{ Step, Share int }

func (f feeder) address() Address { return Address{RoleReceiver, f.Step, f.Share} }

var noReceiver = feeder{Step: -1}

const noMapper = -1

// hook is one of a sink's calls at the ends of a job.
type hook uint8

const (
	noHook hook = iota
	beforeHook
	afterHook
)

// Messages to the coordinator.
type (
	// alarm is its own timer.
	alarm struct{}
	// cut asks that the epoch end before its tick, because something is piling up.
	cut struct{ Epoch uint64 }
	// inputEnded says that a receiver has read all that it ever will.
	inputEnded struct{ Receiver feeder }
	// acknowledged answers settled.
	acknowledged struct{}
	// stop asks for a last commit and for the sinks to finish.
	stop struct{}
	// abandon follows a stop whose last commit a blocked step holds up. It gives up the epochs that are not reported,
	// and has the sinks finish with what is committed.
	abandon struct{}
	// handover asks for a last commit that ends no batch, because the job is to be placed anew.
	handover struct{}
	// news is what another node has to add to the status, and failure the reason why its actors have stopped.
	news struct {
		Node       string
		Steps      map[int]nodeStatus
		FirstDead  []string
		Deliveries int64
	}
	failure struct {
		Cause                       string
		Fatal, Unavailable, Misread bool
		Loss                        *sinkLoss
	}
	// committed is the committer's answer.
	committed struct{}
	// delivered is a sink's answer: it has been given everything up to Written.
	delivered struct {
		Outcome sinkOutcome
		Written uint64
		Flushed bool
		// Hook is the one that has succeeded, if any.
		Hook hook
	}
	// lookDue asks that a sink be told to look at its destination once it has nothing to write.
	lookDue struct{ Sink int }
	// sinkCommit is [plugin.SinkEnv.Commit], which is answered with sinkCommitted.
	sinkCommit struct {
		Outcome sinkOutcome
		Note    persistence.Change
	}
)

// reread tells bytes that another node has read from any others.
type reread struct {
	Bytes int
	Hash  uint64
}

// sinkOutcome says how far a sink's output is durable, with the dead letters up to there.
type sinkOutcome struct {
	Sink    int
	Durable uint64
	Letters report
	// Refusing counts the rows that it has refused after that.
	Refusing int64
}

// report is an actor's part of an epoch's commit. Its pieces are written already.
type report struct {
	Epoch   uint64
	From    Address
	Changes []persistence.Change
	Counts  []Counts // by step; nil if nothing was counted
	// Latest has the greatest event time that each producer has brought to each clock.
	Latest map[clockPart]int64
	Fields []fieldSighting
	// Output is what an outbox has to add, in order.
	Output []outboxPiece
	// State is what a reducer holds.
	State stateSize
	// From a receiver: whether it had nothing unread at some time in the epoch, and can reach its source.
	CaughtUp, Reachable bool
	// Parts says of each part of a receiver's input whether it has nothing unread.
	Parts map[string]bool
}

type stateSize struct{ Keys, Bytes int64 }

// clockPart names a clock and a producer by their steps, and a [plugin.Part] if the producer has such.
type clockPart struct {
	Clock, Producer int
	Part            string
}

// fieldSighting says that a watched field was seen, or that records came without it.
type fieldSighting struct {
	Watch int
	Seen  bool
	// Headed says that a header lacked it, and Others lists fields that there were.
	Headed bool
	Others []string
}

// outboxPiece is one delivery. It is stored as JSON, but for its piece.
type outboxPiece struct {
	Piece     string `json:"-" cbor:"piece"`
	Sequence  uint64 `json:"sequence"`
	Bytes     int64  `json:"bytes"`
	Rows      int64  `json:"rows"`
	Time      int64  `json:"time"`
	EndsBatch bool   `json:"ends_batch,omitempty"`
	// Former says that it removes rows of the job as it was before an edit, which do not fit the sink's columns now.
	Former bool `json:"former,omitempty"`
}

// Chunks and parcels are reused, so that a busy job leaves the garbage collector almost nothing to do.
var (
	chunkPool  = sync.Pool{New: func() any { return &plugin.Chunk{Data: make([]byte, 0, plugin.ChunkBytes)} }}
	parcelPool = sync.Pool{New: func() any { return new(parcel) }}
)

func (p *parcel) recycle() {
	*p = parcel{Data: p.Data[:0]}
	parcelPool.Put(p)
}

// cost is the credit that a chunk or parcel holds. Each counts for more than its bytes, which bounds their number.
func cost(data []byte) int { return len(data) + 2<<10 }

// chunkCost counts the dialect too, which holds the meta values of messages.
func chunkCost(c *plugin.Chunk) int { return cost(c.Data) + len(c.Dialect) }
