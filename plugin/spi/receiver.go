package spi

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strconv"

	"github.com/weir/weir/record"
	"github.com/zeebo/xxh3"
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
	// Spreads says that the input has splits which different nodes can read. Each then opens a reader, which takes the
	// splits of its [ReceiverEnv.Share].
	Spreads bool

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
	// Projection is to be passed to [framing.NewCutter].
	Projection Projection
	// Share says which splits are this reader's.
	Share Share
	// Dir is a folder on this node that is the receiver's own, and goes when its state does. It may not exist yet. It is
	// empty where no later run goes on from this one.
	Dir string
	// Trouble shows an outage in the job's status while the receiver goes on, and nil ends it. Any goroutine may call it.
	Trouble func(err error)
}

// Share is one of the equal parts into which a receiver's splits are dealt. The zero value has them all.
type Share struct{ Index, Count int }

// Has reports whether the share has the n'th split of a group, such as a topic's partition. Every reader is given all
// positions, but no two may write the position of one split.
func (s Share) Has(group string, n int) bool {
	return s.Count <= 1 || (int(uint32(xxh3.HashString(group))>>1)+n)%s.Count == s.Index
}

// Acknowledger is a [Reader] that tells its source how far the job has come.
type Acknowledger interface {
	// Committed is given the positions that a commit has changed. It must not block, and may be called during the
	// reader's other methods, but not during or after Close. A crash can leave a commit untold.
	Committed(positions []Position)
}

// Part is a part of the input that has its own event time, such as a partition. Windows wait for the slowest.
type Part struct {
	Name string
	// Unread is how much of it is left after the chunk, in records where the source can tell, and otherwise 1 for any.
	// Only a part with 0 can be idle.
	Unread int64
	// Gone says that it has ended for good.
	Gone bool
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
	// Filtered counts messages that hold no record, such as Kafka's tombstones, for the step's balance. A [Spool] does
	// not keep it.
	Filtered int64
	// Part names the part that Data is from. It is empty for a receiver that is one part.
	Part string
	// Parts has those that are new or have changed. A reader's first chunk lists all that it has, and a new part is
	// listed before any later record of another is given.
	Parts []Part
	// Unread is how many bytes of input are left after this chunk, where the reader can tell. It is only for display.
	Unread int64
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
	// Keep keeps a chunk that a [framing.Packer] has filled, whole or not at all. It blocks while the spool is full, and the
	// caller may use the chunk again afterwards.
	Keep(ctx context.Context, chunk *Chunk) error
	// Sync returns when all that was kept so far is durable, so that it may be acknowledged. In a cluster that means
	// committed, so that the loss of this node cannot lose it. Calls at the same time share the work.
	Sync(ctx context.Context) error
	// Up says that the source is reached, which ends an outage in the job's status.
	Up()
}

// Full reports whether a chunk of messages is large enough to hand over. Meta values and refusals count too.
func (c *Chunk) Full() bool {
	const mostRefused = 256
	return len(c.Data)+len(c.Dialect) >= ChunkBytes || len(c.Refused) >= mostRefused
}

// Origin names a record in a dead letter, by its chunk's Source and its line or message number.
func Origin(source string, line int64) string {
	if line == 0 {
		return source
	}
	return source + ":" + strconv.FormatInt(max(line, 0), 10)
}
