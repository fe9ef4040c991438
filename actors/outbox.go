package actors

import (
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
	// These are indexed like a parcel's input: rows, then removals.
	pending [2][]byte
	rows    [2]int64
	pieces  [2][]outboxPiece
	bytes   int // written in this epoch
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
	if o.withdrawal != nil && p.Input == 0 {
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
	if len(o.pieces[0]) == 0 && len(o.pending[1]) > 0 {
		// A small batch is one delivery, so that a sink can write it at once.
		o.pending[0], o.pending[1] = o.pending[0][:0], append(o.pending[1], o.pending[0]...)
		o.rows = [2]int64{0, o.rows[0] + o.rows[1]}
	}
	o.write(1)
	o.write(0)
	o.tally.next.Output = append(o.pieces[1], o.pieces[0]...)
	o.g.send(coordinatorAddress, o.tally.report(ended))
	o.pieces, o.bytes = [2][]outboxPiece{}, 0
}
