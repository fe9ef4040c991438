package actors

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// generation is one life of a job's actors on one node, from a commit to the next fault or the end. Its actors and its
// link to other nodes are named after it, so no message of an earlier generation can reach it.
//
// Nothing but its ranges and the signals at its end change once its actors have been spawned.
type generation struct {
	Assignment
	host   *host
	name   string
	layout message.Layout
	ledger *persistence.Ledger
	// saved is the commit that it starts from.
	saved    *checkpoint.Checkpoint
	identity checkpoint.Identity
	dataflow *dataflow.Env
	// barriers is nil if no other node takes part.
	barriers *barrierMerger

	// creditLines has one for each of this node's reducers.
	creditLines map[message.Address]*creditLine

	// pids has every actor of the job, on whichever node.
	pids map[message.Address]*actor.PID
	// supervisor is this node's, once that is spawned. link is nil if no other node takes part.
	supervisor *actor.PID
	link       Link
	// ranges has the chunks that this node's range readers have read, by [message.RangeID].
	ranges sync.Map

	ctx    context.Context
	cancel context.CancelFunc
	// spawned is closed once this node's actors can take messages, and stopped once they have all stopped.
	spawned, stopped chan struct{}
	// begun ends when the first epoch is committed, and productive is set when a commit has got records through.
	begun      context.Context
	begin      context.CancelFunc
	productive atomic.Bool
	// ended takes the first reason to end, where nil means that the job has finished.
	ended chan error
}

// newGeneration returns a generation that starts from a ledger's last commit, and has no actors yet.
func (h *host) newGeneration(ledger *persistence.Ledger, a Assignment) *generation {
	saved, release := checkpoint.Last(ledger)
	release() // Only this generation's commits delete segments, and only those that its actors have let go of.
	identity := saved.Identity()
	g := &generation{
		Assignment: a,
		host:       h,
		name:       fmt.Sprintf("%s-%d", identity.Instance, identity.Generation),
		layout:     message.Layout{Plan: h.config.Plan, Cores: len(a.Placement.Slots), Shares: a.Placement.Shares},
		ledger:     ledger,
		saved:      saved,
		identity:   identity,
		pids:       map[message.Address]*actor.PID{},
		spawned:    make(chan struct{}),
		stopped:    make(chan struct{}),
		ended:      make(chan error, 1),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.begun, g.begin = context.WithCancel(context.Background())
	g.dataflow = &dataflow.Env{
		Context:    g.ctx,
		Plan:       h.config.Plan,
		Exchange:   exchange{g},
		Saved:      saved,
		Progress:   saved.Progress(),
		Generation: identity.Generation,
		Start:      a.Now,
		Now:        h.config.Now,
		Replay:     a.Replay,
		Cores:      g.layout.Cores,
		LocalCores: h.config.Cores,
		Memory:     h.config.Memory,
		Owners:     a.Placement.owners(),
		Log:        h.config.Log,
		Outages:    g.outagesOf,
		Partials:   g.newPartials(),
	}
	g.creditLines = newCreditLines(g)
	return g
}

func (g *generation) newPartials() *dataflow.Partials {
	mappers := len(slices.DeleteFunc(g.layout.Mappers(), func(a message.Address) bool { return !g.isLocal(a) }))
	if mappers < 2 || mappers == g.layout.Cores {
		return nil
	}
	isRemote := func(r *job.Reducer, operator int) bool { return !g.isLocal(message.ReducerAt(r, operator)) }
	return &dataflow.Partials{Mappers: mappers, IsRemote: isRemote}
}

// spawn opens this node's spools and starts its actors. The generation must be stopped even if that fails.
func (g *generation) spawn() error {
	defer close(g.spawned)
	g.host.states.retain(g.id(), func(operator operatorID) bool { return g.Placement.hasSlot(operator.slot) })
	children := g.children()
	g.pids[message.Supervisor] = g.pidOf(message.Supervisor, g.name)
	for _, child := range children {
		g.pids[child.address] = g.pidOf(child.address, g.name+"/"+child.address.String())
	}
	g.connect()
	if err := g.host.spools.Arrange(g.layout.Plan, g.saved, g.useOfSpool); err != nil {
		return err
	}
	ready := make(chan struct{})
	props := actor.PropsFromProducer(func() actor.Actor { return &supervisor{g: g, children: children, ready: ready} })
	pid, err := g.host.system.Root.SpawnNamed(props, g.name)
	if err != nil {
		return err
	}
	g.supervisor = pid
	<-ready
	return nil
}

// useOfSpool says what this node does with a receiver's spool. The receiver listens in its first share.
func (g *generation) useOfSpool(r *job.Receiver) spool.Use {
	for _, id := range g.layout.Receivers(r) {
		switch {
		case g.host.config.ReadNothing || !g.isLocal(message.ReceiverAt(id)):
		case id.Share == 0:
			return spool.Listening
		default:
			return spool.ReadOnly
		}
	}
	return spool.Unused
}

// stop ends this node's actors, and waits for them until patience ends.
func (g *generation) stop(patience context.Context) {
	g.cancel()
	g.ledger.AbandonPuts()
	g.disconnect()
	if g.supervisor == nil {
		return
	}
	g.host.system.Root.Stop(g.supervisor)
	select {
	case <-g.stopped:
	case <-patience.Done():
	}
}

// end asks whoever attends the generation to stop it.
func (g *generation) end(reason error) {
	select {
	case g.ended <- reason:
	default:
	}
}

func (g *generation) id() generationID {
	return generationID{g.identity.Instance, g.identity.Generation}
}

func (g *generation) isLocal(a message.Address) bool { return g.Placement.nodeOf(a) == g.host.node }

func (g *generation) send(to message.Address, m any) {
	if g.barriers != nil {
		m = g.barriers.merge(to, m)
	}
	if m != nil {
		g.host.system.Root.Send(g.pids[to], m)
	}
}

// request sends a message at once. await returns the answer, or the error of ctx, which must end with the generation.
func (g *generation) request(ctx context.Context, to message.Address, m any) (await func() (any, error)) {
	const noTimeout = -1
	root := g.host.system.Root
	future := root.RequestFuture(g.pids[to], m, noTimeout)
	return func() (any, error) {
		detach := context.AfterFunc(ctx, func() { root.Stop(future.PID()) })
		// A future fails only if the actor has stopped, and then the generation is about to end too.
		if future.Wait() != nil || !detach() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return future.Result()
	}
}

// IsOutput reports whether a segment holds a sink's rows, and so is read once and deleted soon.
func IsOutput(segment string) bool {
	return strings.Contains(segment, epoch.OutputMark)
}

// newRecorder returns where an actor gathers its part of each commit.
func (g *generation) newRecorder(self message.Address) *epoch.Recorder {
	// A store that has lost its last commits gives a generation's number out again. The head has a random part, so a
	// node's copy of an old segment never passes for a new one.
	const unique = 1<<48 - 1
	prefix := fmt.Sprintf("%08d-%012x-%s", g.identity.Generation, xxh3.HashString(g.Head)&unique, self)
	return epoch.NewRecorder(epoch.RecorderConfig{
		Node:          g.host.node,
		Plan:          g.layout.Plan,
		Ledger:        g.ledger,
		SegmentPrefix: prefix,
		// A sink names its segments in results and requests, and has nothing to do until those are answered.
		AwaitsPuts:   self.Role == message.RoleSink,
		Now:          g.host.config.Now,
		OnDeadLetter: g.host.status.NoteDeadLetter,
	})
}

// report hands in an actor's part of an epoch once the segments that this node has put are durable. The actor goes on
// meanwhile, so its other messages may overtake the report.
func (g *generation) report(self message.Address, ended *epoch.Epoch, part epoch.Report) {
	report := message.Report{Epoch: ended.Number, From: self, Part: part}
	// A receiver puts no segments, and its reports stay in order with what else it tells the coordinator.
	if self.Role == message.RoleReceiver {
		g.send(message.Coordinator, report)
		return
	}
	g.ledger.AfterPuts(func(err error) {
		if err != nil {
			g.end(err)
			return
		}
		g.send(message.Coordinator, report)
	})
}

func (g *generation) outagesOf(step *job.Step) spi.Outages {
	if g.host.config.Stepped {
		return nil // The step then fails at once, and does not wait.
	}
	return g.host.status.Outages(g.ctx, step)
}

// exchange implements [dataflow.Exchange] with messages.
type exchange struct{ g *generation }

func (x exchange) Send(edge *job.Edge, operator int, batch *dataflow.ShuffleBatch) {
	x.g.send(message.EndOf(edge, operator), batch)
}

func (x exchange) Barrier(edge *job.Edge, operator int, ended *epoch.Epoch) {
	x.g.send(message.EndOf(edge, operator), message.Barrier{Epoch: ended})
}

func (x exchange) Cut(open *epoch.Epoch) {
	x.g.send(message.Coordinator, message.Cut{Epoch: open.Number})
}
