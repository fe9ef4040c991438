package plugin

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/weir/weir/record"
)

// Receiver is a step that brings records into a job.
type Receiver interface {
	PlanReceiver(p *Planner) (ReceiverPlan, error)
}

// ReceiverPlan says how to run a receiver. It has Open for input that can be read again from a position, or Listen
// for input that cannot, which the engine keeps in a spool.
type ReceiverPlan struct {
	// Source says what is read, such as a path or an address, without secrets. It tells receivers of one kind apart.
	Source string
	// Reading is how the bytes become records, from [ReadOptions.Plan].
	Reading *Reading
	// Reach says where in a cluster the receiver can run.
	Reach Reach

	// Open starts reading at the committed positions. After an error that is not [Fatal], here or from the reader,
	// the engine closes the reader, waits, and opens another at the positions of the last chunk that it was given.
	Open func(ctx context.Context, env *ReceiverEnv) (Reader, error)

	// Reread, if set, fills data with the bytes at an offset of a chunk's Source. It lets another node that sees the
	// same source take a Verbatim chunk from there, and not over the network. The engine checks what it gives.
	Reread func(source string, offset int64, data []byte) error

	// Listen writes to spool until ctx ends, and returns only when nothing of it writes there any more. It returns nil
	// when the input has ended for good. After an error that is not [Fatal], the engine shows it in the job's status,
	// waits, and calls Listen again.
	Listen func(ctx context.Context, env *ReceiverEnv, spool Spool) error
}

// Mode is how far a run reads.
type Mode uint8

// The modes.
const (
	// Follow reads until the job is stopped.
	Follow Mode = iota
	// Drain reads until the input has nothing more, and a later run goes on from there.
	Drain
	// Once reads until the input has nothing more, and no run follows.
	Once
)

// ReceiverEnv is what a running receiver is given.
type ReceiverEnv struct {
	Mode Mode
	Log  *slog.Logger
	// Stdin is the job's standard input.
	Stdin io.Reader
	// Positions has the last position of each split. The reader may keep the map.
	Positions map[string][]byte
	// Projection is to be passed to [Reading.NewCutter].
	Projection Projection
}

// ErrCaughtUp is returned by [Reader.Read] when nothing is unread for now.
var ErrCaughtUp = errors.New("nothing to read for now")

// Reader reads input that can be read again. Its methods are never called at the same time.
type Reader interface {
	// Read fills chunk, which is empty, with the next records. A chunk may hold positions alone. Read does not wait for
	// input: it returns [ErrCaughtUp], or [io.EOF] when the input has ended for good or, in a finite run, has nothing
	// more. With an error, the chunk is ignored.
	Read(ctx context.Context, chunk *Chunk) error
	// Wait follows ErrCaughtUp, and blocks until there may be more to read or ctx ends.
	Wait(ctx context.Context)
	Close() error
}

// ChunkBytes is the size that a chunk aims for: large enough to be worth a message, and small enough for a core's cache.
const ChunkBytes = 512 << 10

// Chunk is a run of whole records that are not decoded yet.
type Chunk struct {
	// Data holds the records as UTF-8. It arrives with spare capacity to append to, and belongs to the engine.
	Data []byte
	// Dialect is what a [Decoder] must know beyond the format's options, such as a header. It is never changed.
	Dialect []byte
	// Source names the file or peer, and Line is the number, from 1, of Data's first line there.
	Source string
	Line   int64
	// Verbatim says that Data is the very bytes at Offset in the source.
	Verbatim bool
	Offset   int64
	// Meta holds fields to add to each record, and is never changed.
	Meta []record.Field
	// Refused is input that cannot be a record, such as a line that is too long. Each becomes a dead letter.
	Refused []Refused
	// Positions is where reading goes on after this chunk, for the splits in which that has changed.
	Positions []Position
}

// Reset empties the chunk and keeps the memory of its data.
func (c *Chunk) Reset() { *c = Chunk{Data: c.Data[:0]} }

// Refused is input that could not be cut into records.
type Refused struct {
	Line int64
	// Bytes is the input, or its start if it is long.
	Bytes  []byte
	Reason string
}

// Position is a receiver's own note of how far it has read a split: a part of the input that has its own order.
type Position struct {
	Split string
	// Value is nil to forget the split. It is never changed.
	Value []byte
}

// Spool keeps input that cannot be read again until it is committed. Its methods may be called at the same time.
type Spool interface {
	// Copy cuts r into records and keeps them, until r ends; it then returns nil. It blocks while the spool is full. A
	// last record with no end counts if r ends with [io.EOF], and after any other error is a dead letter. Copy returns
	// once ctx ends even if r blocks.
	Copy(ctx context.Context, source string, r io.Reader) error
	// Sync returns when all that was kept so far is durable, so that it may be acknowledged.
	Sync() error
	// Up says that the source is reached, which ends an outage in the job's status.
	Up()
}
