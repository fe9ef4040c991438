package spi

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/zeebo/xxh3"
)

// Receiver is a step that brings records into a job.
type Receiver interface {
	// PlanReceiver checks the step's options. It has no side effects.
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
	// Spreads says that the input has splits which different readers can read. Each node then opens a reader for every
	// few of its cores, which takes the splits of its [ReceiverEnv.Share].
	Spreads bool

	// Open starts reading at the committed positions. After an error that is not [Fatal], here or from the reader,
	// the engine closes the reader, waits, and opens a new reader at the positions of the last chunk that it got.
	Open func(ctx context.Context, env *ReceiverEnv) (Reader, error)

	// ReadRange, if set, serves [ReceiverEnv.Ranges]. It puts the records that a reader's request names into the Data,
	// Dialect and Refused of chunk, which is empty, and returns a result for that reader. It runs on several cores at
	// once and, where Reach or `node: any` allows, on other nodes than the reader's. After an error, that node is passed
	// over for a while.
	ReadRange func(ctx context.Context, request []byte, chunk *Chunk) (result []byte, err error)
	// RangesWait says that ReadRange mostly waits for a server, so that a core does not take one range at a time.
	RangesWait bool

	// Listen writes to spool until ctx ends, and returns only when none of its goroutines writes there any more. Listen
	// returns nil when the input has ended for good. After an error that is not [Fatal], the engine shows the error in
	// the job's status, waits, and calls Listen again.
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
	// Projection is to be passed to framing.NewCutter.
	Projection Projection
	// Share says which splits are this reader's.
	Share Share
	// Ranges is set if the plan has ReadRange, and the job has other cores that can run it.
	Ranges RangeReaders
	// Dir is a folder on this node that is the receiver's own, and is deleted with the receiver's state. The folder may
	// not exist yet. Dir is empty where no later run will resume from this run.
	Dir string
	// Trouble shows an outage in the job's status while the receiver goes on, and nil ends the outage. Any goroutine
	// may call Trouble.
	Trouble func(err error)
}

// Share is one of the equal parts into which a receiver's splits are dealt. The zero value has all the splits.
type Share struct{ Index, Count int }

// Has reports whether the share has the n'th split of a group, such as a topic's partition. Every reader is given all
// positions, but no two readers may write the position of one split.
func (s Share) Has(group string, n int) bool {
	return s.Count <= 1 || (int(uint32(xxh3.HashString(group))>>1)+n)%s.Count == s.Index
}

// Acknowledger is a [Reader] that tells its source how far the job has come.
type Acknowledger interface {
	// Committed is given the positions that a commit has changed. It must not block, and may be called during the
	// reader's other methods, but not during or after Close. After a crash, a commit may never be reported.
	Committed(positions []Position)
}

// Part is a part of the input that has its own event time, such as a partition. Windows wait for the slowest part.
type Part struct {
	Name string
	// Unread is how much of the part is left after the chunk: in records where the source can tell, and otherwise 1 if
	// anything is left. Only a part with 0 can be idle.
	Unread int64
	// Gone says that the part has ended for good.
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
	// Close frees what the reader holds. No other method is called afterwards.
	Close() error
}
