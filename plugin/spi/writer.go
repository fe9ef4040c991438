package spi

import (
	"context"

	"github.com/weir/weir/record"
)

// Writer writes committed rows. Its methods are never called at the same time.
type Writer interface {
	// Write writes or buffers a delivery, and reports how far the destination is durable. Deliveries come in order.
	// [SinkPlan.Open] says what follows an error.
	Write(ctx context.Context, d *Delivery) (Receipt, error)
	// Close frees what the writer holds. What was not called durable will be delivered again.
	Close() error
}

// Looker is a [Writer] that can check its destination, so that an idle job notices an outage or a [Loss].
type Looker interface {
	// Look is called every few seconds while the sink gets no rows, and never at the same time as another method. A
	// writer that can lose rows must also check as it writes. ctx ends if the look takes long or holds up other work,
	// and Look must then return soon.
	//
	// After an error the engine closes the writer. Unless the error is a loss, the engine opens a new writer and looks
	// once more. A second error shows in the job's status until a look or a write succeeds, and even a [Fatal] error
	// does not end the job.
	Look(ctx context.Context) error
}

// Delivery is a part of a batch, of about a megabyte at most. It is valid during [Writer.Write].
type Delivery struct {
	// Sequence grows with each delivery that has rows. A sequence that comes again has the same rows. A new instance
	// starts at the clock's Unix time in microseconds, so its sequences are above those of any earlier instance, and
	// can serve as a version. A delivery with no rows repeats the last sequence.
	Sequence uint64
	// Blocks holds the rows in order. Within a batch, removals come first, and no identity comes twice. Every block
	// has Times unless its rows are running totals. After an edit, rows may be of the job as it was, so a writer goes
	// by what each block has, and not by its plan, for fields, Times, Starts and IDs.
	Blocks []*record.Block
	// Prepared is set in place of Blocks only for a [LaneWriter], and only if that has said that it fits.
	Prepared []byte
	// Time is the end of the batch, in Unix nanoseconds.
	Time int64
	// EndsBatch says that this is the batch's last delivery. A batch with no rows is one such delivery, which is left
	// out while the sink is behind.
	EndsBatch bool
	// Behind is true when more output is already waiting: the rest of this batch, or all of the next. A sink may then
	// put off an expensive flush until Behind is false.
	Behind bool
	// Flush asks that everything so far be made durable now, because the job is stopping or its outbox is full. Such
	// a delivery has no rows.
	Flush bool
}

// Receipt is a writer's answer to a delivery.
type Receipt struct {
	// Durable is the highest sequence up to which nothing need come again.
	Durable uint64
	// Refused lists rows that the destination can never take. Each becomes a dead letter.
	Refused []RefusedRow
}

// RefusedRow is a row of a delivery that was not written.
type RefusedRow struct {
	Block, Row int
	Reason     error
}
