package delivery

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// refusals holds the rows that a destination has refused, in deliveries that may yet come again. They become dead
// letters in the commit that trims their delivery from the outbox, so that each does so exactly once.
type refusals struct {
	plan       *job.Sink
	recorder   *epoch.Recorder
	bySequence map[uint64]refusedRows
}

// refusedRows are the rows left out of one delivery.
type refusedRows struct {
	// encoded has a reason and a dead letter for each row.
	encoded []byte
	count   int64
	// stored says that they are in the checkpoint, because no writer will name them again.
	stored bool
}

func newRefusedRows(encoded []byte, stored bool) refusedRows {
	rows := refusedRows{encoded: encoded, stored: stored}
	for r := record.NewReader(encoded); r.Len() > 0; rows.count++ {
		r.Text()
		r.Value()
	}
	return rows
}

func (r *refusals) key(sequence uint64) string {
	return fmt.Sprint(checkpoint.Refused.Key(r.plan.Number), sequence)
}

func (r *refusals) load(saved *checkpoint.Checkpoint) error {
	for _, entry := range saved.Under(checkpoint.Refused.Key(r.plan.Number)) {
		encoded, err := saved.Segment(entry.Segment, nil)
		if err != nil {
			return err
		}
		r.bySequence[checkpoint.Decode[uint64](entry)] = newRefusedRows(encoded, true)
	}
	return nil
}

// encodeRefused returns a reason and a dead letter for each of some rows of a delivery.
func encodeRefused(plan *job.Sink, d *spi.Delivery, rows []spi.RefusedRow) []byte {
	var encoded []byte
	for _, row := range rows {
		block := d.Blocks[row.Block]
		info := deadletter.ReplayInfo{After: plan.Handle}.WithRow(block, row.Row)
		info.Final = info.Time < d.Time
		encoded = record.AppendBytes(encoded, row.Reason.Error())
		encoded = record.AppendValue(encoded, deadletter.New(plan.Destination, block.Record(row.Row), info))
	}
	return encoded
}

// add keeps the rows that a writer has named in its receipt.
func (r *refusals) add(d *spi.Delivery, rows []spi.RefusedRow) {
	if len(rows) > 0 {
		r.bySequence[d.Sequence] = newRefusedRows(encodeRefused(r.plan, d, rows), r.bySequence[d.Sequence].stored)
	}
}

// replace returns the change that stores some rows as all that is refused of a delivery, unless they are that already.
func (r *refusals) replace(sequence uint64, encoded []byte) (change persistence.Change, changed bool) {
	switch {
	case bytes.Equal(encoded, r.bySequence[sequence].encoded):
		return change, false
	case len(encoded) == 0:
		delete(r.bySequence, sequence)
		return checkpoint.Remove(r.key(sequence)), true
	}
	return r.store(sequence, encoded), true
}

func (r *refusals) store(sequence uint64, encoded []byte) persistence.Change {
	r.bySequence[sequence] = newRefusedRows(encoded, true)
	return checkpoint.SetSegment(r.key(sequence), r.recorder.WriteSegment(encoded), sequence)
}

// storeUpTo stores the refusals of the deliveries that will not be written again.
func (r *refusals) storeUpTo(durable uint64) {
	for sequence, rows := range r.bySequence {
		if sequence <= durable && !rows.stored {
			r.recorder.Change(r.store(sequence, rows.encoded))
		}
	}
}

// finishUpTo makes dead letters of the refusals that are now final.
func (r *refusals) finishUpTo(finished uint64) {
	for _, sequence := range slices.Sorted(maps.Keys(r.bySequence)) {
		if sequence > finished {
			return
		}
		rows := r.bySequence[sequence]
		for reader := record.NewReader(rows.encoded); reader.Len() > 0; {
			reason := errors.New(reader.Text())
			r.recorder.DeadLetter(r.plan.Step, reason, reader.Value())
		}
		if rows.stored {
			r.recorder.Change(checkpoint.Remove(r.key(sequence)))
		}
		delete(r.bySequence, sequence)
	}
}

// forgetAfter drops the refusals that the next writer will name again.
func (r *refusals) forgetAfter(finished uint64) {
	maps.DeleteFunc(r.bySequence, func(sequence uint64, rows refusedRows) bool {
		return sequence > finished && !rows.stored
	})
}

func (r *refusals) count() (count int64) {
	for _, rows := range r.bySequence {
		count += rows.count
	}
	return count
}
