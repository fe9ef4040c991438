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

// outputVolume counts the bytes that an edge has sent to its sink, in the present epoch and in the one before.
type outputVolume struct{ present, before int }

// isLarge reports whether the edge alone fills more than a segment in an epoch.
func (v *outputVolume) isLarge() bool { return max(v.present, v.before) > checkpoint.SegmentBytes }

func (v *outputVolume) endEpoch() { *v = outputVolume{before: v.present} }

// output packs rows of one kind for the edge's sink.
func (e *edge) output(block *record.Block, kind int) {
	batch := e.batch(kind)
	batch.Rows += block.Len
	batch.Data = record.AppendBlock(batch.Data, block)
	if len(batch.Data) >= fullOutputBytes && !e.ordered {
		e.post(kind, epoch.NoReceiver)
	}
}

// storeOutput writes a large batch for a sink as a segment, and leaves only the segment's description in the batch. A
// busy job's output is thus written on all cores, and the outbox only puts it in order. A small job's rows all go to the
// outbox, which makes one segment of them.
func (e *edge) storeOutput(batch *ShuffleBatch) {
	e.volume.present += len(batch.Data)
	// In the first epoch the outbox must see the rows, since they may spare others from a withdrawal.
	if !e.volume.isLarge() || len(batch.Data) < leastStoredBytes(e.Sink) || batch.Epoch.IsFirst() {
		return
	}
	batch.Stored = new(e.pipeline.recorder.WriteOutput(batch.Data, batch.Rows))
	batch.Data = batch.Data[:0]
}
