package dataflow

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/record"
)

// fullOutputBytes is the size at which a batch for a sink goes without waiting for more. It leaves room in the segment
// for the block that takes the batch past it.
const fullOutputBytes = checkpoint.SegmentBytes * 3 / 4

// leastStoredBytes returns the least that is worth a segment, and so a delivery, of its own. A delivery may cost a
// transaction, so only a batch that the outbox could not join with another like it is stored. A sink with lanes gains
// more from having its segments on all nodes.
func leastStoredBytes(sink *job.Sink) int {
	if sink.NewLane != nil {
		return checkpoint.SegmentBytes / 8
	}
	return checkpoint.SegmentBytes / 2
}

// output is what an edge to a sink gathers.
type output struct {
	// blocks has the encoded rows of each kind. They stay out of the batches, whose memory would grow to that of a
	// segment and then be passed round to all edges.
	blocks [kindsOfRows][]byte
	// sent counts the bytes of the present epoch, and sentBefore those of the one before.
	sent, sentBefore int
}

// isLarge reports whether the edge alone fills more than a segment in an epoch.
func (o *output) isLarge() bool { return max(o.sent, o.sentBefore) > checkpoint.SegmentBytes }

func (o *output) endEpoch() {
	o.sentBefore = o.sent
	o.sent = 0
}

// gather adds rows of one kind to the batch for the edge's sink.
func (e *edge) gather(block *record.Block, kind int) {
	e.batch(kind).Rows += block.Len
	e.output.blocks[kind] = record.AppendBlock(e.output.blocks[kind], block)
	if len(e.output.blocks[kind]) >= fullOutputBytes && !e.ordered {
		e.post(kind, epoch.NoReceiver)
	}
}

// fill gives a batch for a sink its rows. If they are many, it writes them as a segment and gives the batch only the
// description of that. A busy job's output is thus written on all cores, and the outbox only puts it in order. A small
// job's rows all go to the outbox, which makes one segment of them.
func (e *edge) fill(batch *ShuffleBatch, kind int) {
	blocks := e.output.blocks[kind]
	e.output.blocks[kind] = blocks[:0]
	e.output.sent += len(blocks)
	// In the first epoch the outbox must see the rows, since they may spare others from a withdrawal.
	if !e.output.isLarge() || len(blocks) < leastStoredBytes(e.Sink) || batch.Epoch.IsFirst() {
		batch.Data = append(batch.Data, blocks...)
		return
	}
	batch.Stored = new(e.pipeline.recorder.WriteOutput(blocks, batch.Rows))
}
