package dataflow

import (
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/retraction"
	"github.com/weir/weir/record"
)

// The kinds of rows that come to an outbox.
const (
	putRows = iota
	removedRows
	// formerRows are [retraction.Removals.Former]. They get deliveries of their own, with columns to match.
	formerRows
	kindsOfRows
)

func kindOfRows(removed, former bool) int {
	switch {
	case former:
		return formerRows
	case removed:
		return removedRows
	}
	return putRows
}

// mostUncommitted is how much output ends an epoch early, so that delivery starts and the limit on undelivered output
// holds.
const mostUncommitted = 64 << 20

// Outbox lists the segments of one sink's rows for the next commit, and writes those that their senders have not.
// Within an epoch the removals come first, so that a row which is removed and put again stays.
type Outbox struct {
	env      *Env
	recorder *epoch.Recorder
	plan     *job.Sink

	removals, puts segmentWriter
	// uncommitted counts the bytes since the epoch began, or since it was last asked to end.
	uncommitted int
	// hasRetracted says that the checkpoint knows of a removal.
	hasRetracted bool
	// withdrawal is set in the first epoch, if an edit has taken inputs from the sink.
	withdrawal *retraction.Withdrawal
}

// NewOutbox returns an empty outbox.
func NewOutbox(env *Env, recorder *epoch.Recorder, plan *job.Sink) *Outbox {
	return &Outbox{
		env:          env,
		recorder:     recorder,
		plan:         plan,
		removals:     segmentWriter{recorder: recorder},
		puts:         segmentWriter{recorder: recorder},
		hasRetracted: env.Saved.Has(checkpoint.Retracted.Key(plan.Number)),
		withdrawal: retraction.NewWithdrawal(retraction.WithdrawalConfig{
			Plan:   env.Plan,
			Sink:   plan,
			Saved:  env.Saved,
			Log:    env.log(plan.Step),
			Memory: env.Memory / 4,
		}),
	}
}

// Add takes a batch of the present epoch.
func (o *Outbox) Add(batch *ShuffleBatch) {
	switch batch.Input {
	case putRows:
		if o.withdrawal != nil {
			o.withdrawal.Spare(batch.Data)
		}
		o.puts.add(batch)
	case removedRows:
		o.noteRetraction()
		o.removals.add(batch)
	case formerRows:
		o.noteRetraction()
		o.removals.addFormer(batch)
		return
	}
	o.uncommitted += len(batch.Data)
	if batch.Stored != nil {
		o.uncommitted += int(batch.Stored.Bytes)
	}
	if o.uncommitted > mostUncommitted {
		o.uncommitted = 0
		o.env.Exchange.Cut(batch.Epoch)
	}
}

func (o *Outbox) noteRetraction() {
	if !o.hasRetracted {
		o.hasRetracted = true
		o.recorder.Change(checkpoint.Flag(checkpoint.Retracted.Key(o.plan.Number)))
	}
}

// EndEpoch returns the epoch's segments, in the order in which they are to be delivered.
func (o *Outbox) EndEpoch(ended *epoch.Epoch) []checkpoint.OutputSegment {
	if o.withdrawal != nil {
		o.withdraw(ended)
	}
	if len(o.puts.segments) == 0 && len(o.removals.pending) > 0 {
		// A small batch is one delivery, so that a sink can write it at once.
		o.removals.absorb(&o.puts)
	}
	o.uncommitted = 0
	return slices.Concat(o.removals.take(), o.puts.take())
}

func (o *Outbox) withdraw(first *epoch.Epoch) {
	changes, err := o.withdrawal.Run(o.env.Context, func(removals retraction.Removals) {
		block := *removals.Block
		if o.plan.IgnoresIDs {
			block.IDs = nil
		}
		o.recorder.Count(o.plan.Step).In += int64(block.Len)
		kind := kindOfRows(true, removals.Former)
		o.Add(&ShuffleBatch{Epoch: first, Input: kind, Data: record.AppendBlock(nil, &block), Rows: block.Len})
	})
	fault.Must(err)
	o.recorder.Change(changes...)
	o.withdrawal = nil
}

// segmentWriter gathers encoded blocks into segments of about [checkpoint.SegmentBytes].
type segmentWriter struct {
	recorder *epoch.Recorder
	segments []checkpoint.OutputSegment
	// pending has the blocks that are in no segment yet, and rows counts their rows.
	pending []byte
	rows    int
}

func (w *segmentWriter) add(batch *ShuffleBatch) {
	if batch.Stored != nil {
		w.flush()
		w.segments = append(w.segments, *batch.Stored)
		return
	}
	if len(w.pending)+len(batch.Data) > checkpoint.SegmentBytes {
		w.flush()
	}
	w.pending = append(w.pending, batch.Data...)
	w.rows += batch.Rows
}

// addFormer gives a batch of former rows a segment of its own.
func (w *segmentWriter) addFormer(batch *ShuffleBatch) {
	segment := batch.Stored
	if segment == nil {
		segment = new(w.recorder.WriteOutput(batch.Data, batch.Rows))
	}
	segment.Former = true
	w.segments = append(w.segments, *segment)
}

// absorb moves another writer's pending blocks behind its own, whatever their size.
func (w *segmentWriter) absorb(other *segmentWriter) {
	w.pending = append(w.pending, other.pending...)
	w.rows += other.rows
	other.pending = other.pending[:0]
	other.rows = 0
}

func (w *segmentWriter) flush() {
	if len(w.pending) > 0 {
		w.segments = append(w.segments, w.recorder.WriteOutput(w.pending, w.rows))
		w.pending = w.pending[:0]
		w.rows = 0
	}
}

func (w *segmentWriter) take() []checkpoint.OutputSegment {
	w.flush()
	segments := w.segments
	w.segments = nil
	return segments
}
