package actors

import (
	"slices"

	"github.com/weir/weir/internal/job"
)

// outbox writes what is meant for a sink into pieces, in order, for the next commit.
//
// It takes: start, parcel, barrier, advance.
type outbox struct {
	g    *generation
	plan *job.Sink

	inbox     inbox
	sequencer *sequencer
	tally     *tally
	// withdrawal is set in the first epoch, if an edit has taken inputs from the sink.
	withdrawal *withdrawal
	// These are indexed by putRows and removedRows.
	pending [2][]byte
	rows    [2]int64
	pieces  [2][]outboxPiece
	bytes   int // written in this epoch
	// hasRemoved says that the ledger knows of a removal.
	hasRemoved bool
}

// The kinds of rows that come to an outbox. The last are removals of rows from before an edit, which get deliveries of
// their own, and columns to match.
const (
	putRows = iota
	removedRows
	formerRows
)

// isFormer reports whether removals with these fields would mean nothing in a sink's present columns. named says that the
// fields which tell rows apart are as they were.
func isFormer(sink *job.Sink, fields []string, named bool) bool {
	return sink.Replan != nil && !named && !slices.Equal(fields, sink.Inputs[0].Fields)
}

const (
	deliveryBytes = 1 << 20
	// mostUncommitted is how much output ends an epoch early, so that delivery starts and the outbox's limit holds.
	mostUncommitted = 64 << 20
)

func (o *outbox) handle(message any) error {
	switch message := message.(type) {
	case start:
		o.tally = newTally(o.g, Address{RoleOutbox, o.plan.Index, 0})
		o.withdrawal = newWithdrawal(o)
		o.hasRemoved = hasFlag(o.g.view, o.plan, underRemoved)
		o.sequencer = newSequencer(o.g, true, o.add)
		o.inbox = inbox{barriers: o.g.barriers(&o.plan.Stage), finish: o.finish, take: func(message epochMessage) {
			if p, ok := message.(*parcel); ok {
				o.sequencer.accept(p)
			}
		}}
	case epochMessage:
		o.inbox.accept(message)
	}
	return nil
}

func (o *outbox) add(p *parcel) {
	if p.Input != putRows {
		o.noteRemoval()
	}
	if p.Input == formerRows {
		piece := outboxPiece{Piece: o.tally.write(p.Data), Bytes: int64(len(p.Data)), Rows: int64(p.Rows), Former: true}
		o.pieces[removedRows] = append(o.pieces[removedRows], piece)
		return
	}
	if o.withdrawal != nil && p.Input == putRows {
		o.withdrawal.spare(p.Data)
	}
	if len(o.pending[p.Input])+len(p.Data) > deliveryBytes {
		o.write(p.Input)
	}
	o.pending[p.Input] = append(o.pending[p.Input], p.Data...)
	o.rows[p.Input] += int64(p.Rows)
	if o.bytes += len(p.Data); o.bytes > mostUncommitted {
		o.bytes = 0
		o.g.send(coordinatorAddress, cut{p.Epoch.Number})
	}
}

func (o *outbox) write(kind int) {
	if data := o.pending[kind]; len(data) > 0 {
		o.pieces[kind] = append(o.pieces[kind], outboxPiece{Piece: o.tally.write(data), Bytes: int64(len(data)), Rows: o.rows[kind]})
		o.pending[kind], o.rows[kind] = data[:0], 0
	}
}

func (o *outbox) finish(ended *Epoch) {
	o.sequencer.reset()
	if o.withdrawal != nil {
		o.withdrawal.run(ended)
		o.withdrawal = nil
	}
	if len(o.pieces[putRows]) == 0 && len(o.pending[removedRows]) > 0 {
		// A small batch is one delivery, so that a sink can write it at once.
		o.pending[removedRows] = append(o.pending[removedRows], o.pending[putRows]...)
		o.rows[removedRows] += o.rows[putRows]
		o.pending[putRows], o.rows[putRows] = o.pending[putRows][:0], 0
	}
	o.write(removedRows)
	o.write(putRows)
	o.tally.next.Output = append(o.pieces[removedRows], o.pieces[putRows]...)
	o.g.send(coordinatorAddress, o.tally.report(ended))
	o.pieces, o.bytes = [2][]outboxPiece{}, 0
}
