package actors

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// generation is one life of a job's actors, from a commit to the next fault or the end. Its fields do not change
// once it has started.
// Each has its own actors and transport, so no message of an earlier one can reach it.
type generation struct {
	layout
	job        *host
	identity   identity
	ledger     *persistence.Ledger
	view       *persistence.View // the commit that it starts from
	progress   progress          // as of that commit
	now        int64             // the arrival time at its start
	transport  Transport
	supervisor *actor.PID
	actors     []Address // on this node
	desk       desk
	// replay has the keys of the dead letters that its first epoch feeds in again.
	replay []string

	ctx    context.Context
	cancel context.CancelFunc
	// begun ends when its first epoch is committed.
	begun   context.Context
	begin   context.CancelFunc
	started chan struct{} // closed when every local actor has its address
	ended   chan error    // takes the first reason to end; nil means finished
	stopped chan struct{} // closed when every actor has stopped
}

// newGeneration returns a generation that starts from a ledger's last commit.
func (h *host) newGeneration(ledger *persistence.Ledger, placement Placement, now int64) *generation {
	view, release := ledger.View()
	release() // only this generation's commits delete pieces, and its actors have read theirs by then
	g := &generation{
		layout: layout{h.config.Plan, len(placement.Slots), placement}, job: h, ledger: ledger, view: view, now: now,
		identity: readJSON[identity](view.Get(keyIdentity)), progress: readJSON[progress](view.Get(keyProgress)),
		started: make(chan struct{}), ended: make(chan error, 1), stopped: make(chan struct{}),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.begun, g.begin = context.WithCancel(context.Background())
	return g
}

// spawn starts this node's actors, all but the coordinator.
func (g *generation) spawn(rereads bool) error {
	local := newLocalTransport(g.job.system)
	g.transport = local
	if peers := g.placement.others(g.job.node); len(peers) > 0 {
		g.transport = newClusterTransport(g, local, peers, rereads)
	}
	g.supervisor = g.job.system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return &supervisor{generation: g} }))
	if err := g.job.openSpools(g); err != nil {
		return err
	}
	<-g.started
	for _, self := range g.actors {
		if self != coordinatorAddress {
			g.send(self, start{})
		}
	}
	return nil
}

// stop ends this node's actors, and waits for them until patience ends.
func (g *generation) stop(patience context.Context) {
	g.cancel()
	g.transport.Close()
	g.job.system.Root.Stop(g.supervisor)
	select {
	case <-g.stopped:
	case <-patience.Done():
	}
}

func (g *generation) isLocal(a Address) bool { return g.placement.nodeOf(a) == g.job.node }

func (g *generation) send(to Address, message any) { g.transport.Send(to, message) }

func (g *generation) end(reason error) {
	select {
	case g.ended <- reason:
	default:
	}
}

func (g *generation) log(step *job.Step) *slog.Logger {
	return g.job.config.Log.With("step", step.Handle)
}

// pieceWriter names and writes one actor's pieces, which sort in the order written.
type pieceWriter struct {
	g       *generation
	self    Address
	written int
}

func (w *pieceWriter) write(data []byte) string {
	w.written++
	name := fmt.Sprintf("%08d-%s-%s-%010d", w.g.identity.Generation, w.g.identity.Instance, w.self, w.written)
	must(w.g.ledger.Put(name, data))
	return name
}

// must fails the actor, and so its generation, from code that has no way to return an error.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// layout says which actors a job has.
type layout struct {
	plan      *job.Plan
	cores     int // of all nodes
	placement Placement
}

func (l layout) operators(r *job.Reducer) int {
	if r.Serial {
		return 1
	}
	return l.cores
}

// groupsOf returns the key groups of one of n operators; ownerOf is its inverse.
func groupsOf(index, n int) state.Groups {
	return state.Groups{From: (index*plugin.KeyGroups + n - 1) / n, To: ((index+1)*plugin.KeyGroups + n - 1) / n}
}

func ownerOf(group uint8, n int) int { return int(group) * n / plugin.KeyGroups }

// feeders returns the actors of some receivers.
func (l layout) feeders(receivers ...*job.Receiver) (all []feeder) {
	for _, r := range receivers {
		for share := range max(1, len(l.placement.Shares[r.Index])) {
			all = append(all, feeder{r.Index, share})
		}
	}
	return all
}

func (l layout) mappers() []Address { return addresses(RoleMapper, 0, l.cores) }

func (l layout) reducers(r *job.Reducer) []Address {
	return addresses(RoleReducer, r.Index, l.operators(r))
}

func (l layout) targets(edge *job.Edge) []Address {
	if edge.Sink != nil {
		return addresses(RoleOutbox, edge.Sink.Index, 1)
	}
	return l.reducers(edge.Reducer)
}

// runners returns the actors that run a producer's nodes.
func (l layout) runners(p *job.Producer) []Address {
	if p.Reducer == nil {
		return l.mappers()
	}
	return l.reducers(p.Reducer)
}

// barriers is how many a stage's actor waits for in each epoch: one along each edge from each runner, and the
// coordinator's.
func (l layout) barriers(stage *job.Stage) int {
	n := 1
	for _, edge := range stage.Inputs {
		n += len(l.runners(edge.From))
	}
	return n
}

func addresses(role Role, step, n int) []Address {
	list := make([]Address, n)
	for i := range list {
		list[i] = Address{role, step, i}
	}
	return list
}

// behaviour is an actor without the library's plumbing. An error or a panic ends the generation, since an actor that
// has lost a message has lost part of the answer.
type behaviour interface {
	handle(message any) error
}

// supervisor is the parent of a generation's actors.
type supervisor struct{ *generation }

func (s *supervisor) Receive(c actor.Context) {
	switch c.Message().(type) {
	case *actor.Started:
		spawn := func(self Address, b behaviour) {
			if s.isLocal(self) {
				produce := func() actor.Actor { return &shell{b, s.generation} }
				s.transport.Bind(self, c.Spawn(actor.PropsFromProducer(produce, actor.WithDispatcher(newDispatcher(s.stopped)))))
				s.actors = append(s.actors, self)
			}
		}
		for _, r := range s.plan.Receivers {
			for _, self := range s.feeders(r) {
				spawn(self.address(), &receiver{g: s.generation, plan: r, self: self})
			}
		}
		for _, self := range s.mappers() {
			spawn(self, &mapper{g: s.generation, self: self})
		}
		for _, r := range s.plan.Reducers {
			for _, self := range s.reducers(r) {
				spawn(self, &reducer{g: s.generation, plan: r, self: self})
			}
		}
		for _, sink := range s.plan.Sinks {
			spawn(Address{RoleOutbox, sink.Index, 0}, &outbox{g: s.generation, plan: sink})
			woken := newClerk()
			spawn(Address{RoleSink, sink.Index, 0}, &sinkActor{g: s.generation, plan: sink, clerk: woken})
			spawn(Address{RoleClerk, sink.Index, 0}, woken)
		}
		spawn(deskAddress, &s.desk)
		spawn(committerAddress, &committer{g: s.generation})
		spawn(coordinatorAddress, &coordinatorActor{g: s.generation})
		close(s.started)
	case *actor.Stopped:
		close(s.stopped)
	}
}

// HandleFailure implements [actor.SupervisorStrategy]. No actor is restarted alone: the job is, from its last commit.
func (s *supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	err, _ := reason.(error)
	s.end(cmp.Or(err, fmt.Errorf("%v", reason)))
	parent.StopChildren(child)
}

// shell makes an actor of a behaviour.
type shell struct {
	behaviour
	g *generation
}

func (s *shell) Receive(c actor.Context) {
	switch message := c.Message().(type) {
	case *actor.Stopped:
		if closer, ok := s.behaviour.(interface{ close() }); ok {
			closer.close()
		}
	case actor.SystemMessage, actor.AutoReceiveMessage:
	default:
		if s.g.ctx.Err() == nil {
			must(guarded(func() error { return s.handle(message) }))
		}
	}
}

// guarded turns a panic into an error, with the stack if it comes from a bug and not from [must].
func guarded(call func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("panic: %w\n%s", cause, debug.Stack())
		case error:
			err = cause
		default:
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return call()
}

// committer makes commits, so that the coordinator need not wait for the disk.
type committer struct {
	g       *generation
	commits int
}

func (c *committer) handle(message any) error {
	m, ok := message.(commit)
	if !ok {
		return nil
	}
	c.commits++
	log := c.g.job.config.Log
	log.Debug("committing", "generation", c.g.identity.Generation, "commit", c.commits)
	if err := c.g.ledger.Commit(m.Changes); err != nil {
		return fmt.Errorf("cannot commit: %w", err)
	}
	log.Debug("committed", "generation", c.g.identity.Generation, "commit", c.commits)
	c.g.send(coordinatorAddress, committed{})
	return nil
}
