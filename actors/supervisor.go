package actors

import (
	"cmp"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/status"
)

// supervisor is the parent of a generation's actors on one node. It restarts none of them: an actor that has failed has
// lost a message, and with it part of the answer. The whole generation ends, and the next starts from the last commit.
//
// On the coordinator's node it takes [status.News] from the others.
type supervisor struct {
	g        *generation
	children []child
	// ready is closed when the children have been spawned.
	ready chan<- struct{}
}

// child is one of a job's actors, on any node.
type child struct {
	address message.Address
	produce actor.Producer
}

func (g *generation) children() []child {
	plan := g.layout.Plan
	all := []child{
		{message.Coordinator, func() actor.Actor { return &coordinatorActor{g: g} }},
		{message.Committer, func() actor.Actor { return &committer{g: g} }},
	}
	for _, r := range plan.Receivers {
		for _, id := range g.layout.Receivers(r) {
			all = append(all, child{message.ReceiverAt(id), func() actor.Actor { return newReceiver(g, r, id) }})
		}
	}
	for _, self := range g.layout.RangeReaders() {
		all = append(all, child{self, func() actor.Actor { return &rangeReader{g: g} }})
	}
	for _, self := range g.layout.Mappers() {
		all = append(all, child{self, func() actor.Actor { return newMapper(g, self) }})
	}
	for _, r := range plan.Reducers {
		for _, self := range g.layout.Operators(r) {
			all = append(all, child{self, func() actor.Actor { return newReducer(g, r, self, g.creditLines[self]) }})
		}
	}
	for _, s := range plan.Sinks {
		all = append(all,
			child{message.OutboxOf(s), func() actor.Actor { return newOutbox(g, s) }},
			child{message.SinkOf(s), func() actor.Actor { return &sink{g: g, plan: s} }},
		)
	}
	for _, self := range g.layout.Lanes() {
		all = append(all, child{self, func() actor.Actor { return &lane{work: delivery.NewLane(plan, g.saved)} }})
	}
	return all
}

// Receive implements [actor.Actor].
func (s *supervisor) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		if err := fault.Guard(func() error { return s.spawnChildren(c) }); err != nil {
			s.g.end(err)
		}
		close(s.ready)
	case status.News:
		s.g.host.status.TakeNews(m)
	case *actor.Stopped:
		close(s.g.stopped)
	}
}

func (s *supervisor) spawnChildren(c actor.Context) error {
	for _, child := range s.children {
		if !s.g.isLocal(child.address) {
			continue
		}
		var watchers []actor.MailboxMiddleware
		if credit := s.g.creditLines[child.address]; credit != nil {
			watchers = append(watchers, credit)
		}
		props := actor.PropsFromProducer(child.produce,
			actor.WithMailbox(actor.Unbounded(watchers...)),
			actor.WithDispatcher(newDispatcher(child.address, s.g.stopped)),
			actor.WithReceiverMiddleware(s.guard),
		)
		if _, err := c.SpawnNamed(props, child.address.String()); err != nil {
			return err
		}
	}
	return nil
}

// guard keeps the stack of a child's panic, which the library drops. It also spares a child the rest of its mailbox
// once the generation is over.
func (s *supervisor) guard(next actor.ReceiverFunc) actor.ReceiverFunc {
	return func(c actor.ReceiverContext, envelope *actor.MessageEnvelope) {
		_, isStopped := envelope.Message.(*actor.Stopped)
		if s.g.ctx.Err() != nil && !isStopped {
			return
		}
		fault.Must(fault.Guard(func() error {
			next(c, envelope)
			return nil
		}))
	}
}

// HandleFailure implements [actor.SupervisorStrategy].
func (s *supervisor) HandleFailure(
	_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any,
) {
	err, _ := reason.(error)
	s.g.end(cmp.Or(err, fmt.Errorf("%v", reason)))
	parent.StopChildren(child)
}
