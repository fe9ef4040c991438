package actors

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/status"
)

// reducer runs a [dataflow.Reducer], and answers queries from its state.
//
// It takes [dataflow.ShuffleBatch], a [message.Barrier] from each actor upstream, [message.Advance], and
// [inspect.Request].
type reducer struct {
	g         *generation
	plan      *job.Reducer
	self      message.Address
	recorder  *epoch.Recorder
	work      *dataflow.Reducer
	aligner   aligner
	sequencer *sequencer
	credit    *creditLine

	// progress is what the coordinator has said of the present epoch, and busy is the time spent on that epoch.
	progress *keyed.Progress
	busy     time.Duration

	// takesRetractions says that its input is another reducer's rows. In the middle of an epoch, the state may then have
	// lost an old row and not yet got the new one, so queries wait for the end.
	takesRetractions, isInFlux bool
	queries                    []query
}

type query struct {
	request inspect.Request
	sender  *actor.PID
}

func newReducer(g *generation, plan *job.Reducer, self message.Address, credit *creditLine) *reducer {
	a := &reducer{g: g, plan: plan, self: self, recorder: g.newRecorder(self), credit: credit}
	env := *g.dataflow
	env.Exchange = credit
	a.work = dataflow.NewReducer(&env, a.recorder, plan, self.Index)
	a.aligner = aligner{barriers: len(g.layout.Upstream(&plan.Stage)) + 1, take: a.take, end: a.endEpoch}
	a.sequencer = newSequencer(g, plan.InOrder, a.work.Apply)
	a.takesRetractions = slices.ContainsFunc(plan.Inputs, func(e *job.Edge) bool { return e.Identified })
	return a
}

// Receive implements [actor.Actor].
func (a *reducer) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		previous := a.g.host.states.take(a.g.id(), a.operatorID())
		fault.Must(a.work.Open(previous))
	case *dataflow.ShuffleBatch:
		a.accept(m.Epoch, m)
	case message.Barrier:
		a.accept(m.Epoch, m)
	case message.Advance:
		a.accept(m.Epoch, m)
	case inspect.Request:
		a.queries = append(a.queries, query{request: m, sender: c.Sender()})
		if !a.isInFlux {
			a.answerQueries()
		}
	case *actor.Stopped:
		a.work.Close()
		if kept, _ := a.work.State(); kept != nil {
			a.g.host.states.keep(a.g.id(), a.operatorID(), kept)
		}
	}
}

func (a *reducer) operatorID() operatorID {
	return operatorID{reducer: a.plan.Number, slot: a.g.Placement.slotName(a.self.Index)}
}

func (a *reducer) accept(e *epoch.Epoch, m any) {
	began := time.Now()
	a.aligner.accept(e, m)
	a.busy += time.Since(began) - a.credit.takeWaited()
}

func (a *reducer) take(m any) {
	switch m := m.(type) {
	case *dataflow.ShuffleBatch:
		a.isInFlux = a.takesRetractions
		a.sequencer.accept(m)
	case message.Advance:
		a.progress = m.Progress
	}
}

func (a *reducer) endEpoch(ended *epoch.Epoch) {
	a.sequencer.endEpoch()
	size := a.work.EndEpoch(ended, a.progress)
	a.isInFlux = false
	a.answerQueries()

	share := a.busy.Seconds() / float64(a.plan.Operators(a.g.layout.Cores))
	a.g.host.status.NoteFlow(a.plan.Step, func(f *status.Flow) { f.BusySeconds += share })
	a.busy = 0

	report := a.recorder.Take()
	report.State = size
	a.g.report(a.self, ended, report)
}

func (a *reducer) answerQueries() {
	shard := inspect.Shard{Plan: a.plan, Zone: a.g.layout.Plan.Zone}
	shard.State, shard.Watermarks = a.work.State()
	for _, q := range a.queries {
		a.g.host.system.Root.Send(q.sender, shard.Answer(q.request))
	}
	a.queries = nil
}
