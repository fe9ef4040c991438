package actors

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
)

// creditLine is the [dataflow.Exchange] of one of a reducer's operators. It bounds the bytes that the operator has sent
// and that are not applied yet, by making the operator wait. An operator may emit all its state in one call, so it has
// to wait inside that call, and credit comes back to it past its mailbox.
//
// That cannot deadlock. Edges lead only away from the receivers, and an outbox never waits. A batch is held back at its
// end only while an earlier epoch is open there, for which its sender has sent everything.
type creditLine struct {
	exchange
	ctx    context.Context
	lender epoch.OperatorID

	credit atomic.Int64
	// refunded wakes the operator, and waited is how long that has waited for it.
	refunded chan struct{}
	waited   time.Duration
}

// leastOnCredit is the size below which a batch takes no credit. Only an epoch's last batches can be so small, so they
// are few, and short epochs cost no messages for credit.
const leastOnCredit = 32 << 10

func newCreditLines(g *generation) map[message.Address]*creditLine {
	lines := map[message.Address]*creditLine{}
	for _, r := range g.layout.Plan.Reducers {
		for _, operator := range g.layout.Operators(r) {
			if g.isLocal(operator) {
				lines[operator] = newCreditLine(g, operator)
			}
		}
	}
	return lines
}

func newCreditLine(g *generation, self message.Address) *creditLine {
	const least, most = 1 << 20, 16 << 20
	l := &creditLine{
		exchange: exchange{g},
		ctx:      g.ctx,
		lender:   epoch.OperatorID{Step: self.Step, Index: self.Index},
		refunded: make(chan struct{}, 1),
	}
	operators := int64(len(g.layout.Plan.Reducers) * g.host.config.Cores)
	l.credit.Store(min(max(g.host.config.Memory/16/operators, least), most))
	return l
}

// Send implements [dataflow.Exchange].
func (l *creditLine) Send(edge *job.Edge, operator int, batch *dataflow.ShuffleBatch) {
	if len(batch.Data) >= leastOnCredit {
		l.awaitCredit()
		l.credit.Add(-int64(batch.Cost()))
		batch.Lender = &l.lender
	}
	l.exchange.Send(edge, operator, batch)
}

func (l *creditLine) awaitCredit() {
	for l.credit.Load() <= 0 {
		began := time.Now()
		select {
		case <-l.refunded:
		case <-l.ctx.Done():
			panic(l.ctx.Err()) // The rest of the operator's rows would pile up, and nothing would take them.
		}
		l.waited += time.Since(began)
	}
}

// takeWaited returns how long the operator has waited since the last call.
func (l *creditLine) takeWaited() time.Duration {
	waited := l.waited
	l.waited = 0
	return waited
}

// MessagePosted implements [actor.MailboxMiddleware], and runs on the sender's goroutine.
func (l *creditLine) MessagePosted(m any) {
	if refund, isRefund := m.(message.Credit); isRefund {
		l.credit.Add(int64(refund.Bytes))
		signal(l.refunded)
	}
}

// MailboxStarted implements [actor.MailboxMiddleware].
func (*creditLine) MailboxStarted() {}

// MessageReceived implements [actor.MailboxMiddleware].
func (*creditLine) MessageReceived(any) {}

// MailboxEmpty implements [actor.MailboxMiddleware].
func (*creditLine) MailboxEmpty() {}
