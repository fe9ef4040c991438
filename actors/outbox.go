package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
)

// outbox runs a [dataflow.Outbox]. It is an actor apart from its sink, so that a slow destination holds up no commit.
//
// It takes [dataflow.ShuffleBatch], a [message.Barrier] from each actor upstream, and [message.Advance].
type outbox struct {
	g         *generation
	self      message.Address
	recorder  *epoch.Recorder
	work      *dataflow.Outbox
	aligner   aligner
	sequencer *sequencer
}

func newOutbox(g *generation, plan *job.Sink) *outbox {
	a := &outbox{g: g, self: message.OutboxOf(plan)}
	a.recorder = g.newRecorder(a.self)
	a.work = dataflow.NewOutbox(g.dataflow, a.recorder, plan)
	a.aligner = aligner{barriers: len(g.layout.Upstream(&plan.Stage)) + 1, take: a.take, end: a.endEpoch}
	a.sequencer = newSequencer(g, true, a.work.Add)
	return a
}

// Receive implements [actor.Actor].
func (a *outbox) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *dataflow.ShuffleBatch:
		a.aligner.accept(m.Epoch, m)
	case message.Barrier:
		a.aligner.accept(m.Epoch, m)
	case message.Advance:
		a.aligner.accept(m.Epoch, m)
	}
}

func (a *outbox) take(m any) {
	if batch, isBatch := m.(*dataflow.ShuffleBatch); isBatch {
		a.sequencer.accept(batch)
	}
}

func (a *outbox) endEpoch(ended *epoch.Epoch) {
	a.sequencer.endEpoch()
	output := a.work.EndEpoch(ended)
	report := a.recorder.Take()
	report.Output = output
	a.g.report(a.self, ended, report)
}
