package actors

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// sink runs a [delivery.Sink], and is its [delivery.Coordinator].
//
// It takes [delivery.Work].
type sink struct {
	g    *generation
	plan *job.Sink
	work *delivery.Sink
}

// Receive implements [actor.Actor].
func (a *sink) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		fault.Must(a.start())
	case delivery.Work:
		result, err := a.work.Do(m)
		fault.Must(err)
		a.g.send(message.Coordinator, result)
	case *actor.Stopped:
		if a.work != nil {
			a.work.Close()
		}
	}
}

func (a *sink) start() (err error) {
	h := a.g.host
	// A node's standard output outlives restarts.
	kept, _ := h.stdout.writer.(spi.KeptOutput)
	a.work, err = delivery.NewSink(delivery.Config{
		Context:     a.g.ctx,
		Plan:        a.plan,
		Saved:       a.g.saved,
		Recorder:    a.g.newRecorder(message.SinkOf(a.plan)),
		Coordinator: a,
		Status:      h.status,
		LookPause:   h.config.LookPause,
		Lanes:       newLanes(a.g, a.plan),
		Ahead:       a.g.segmentsAhead(),
		AheadBytes:  a.g.bytesAhead(),
		Log:         h.log(a.plan.Step),
		Stdout:      h.stdout,
		Kept:        kept,
	})
	return err
}

// Commit implements [delivery.Coordinator].
func (a *sink) Commit(outcome delivery.Outcome, change persistence.Change) error {
	_, err := a.g.request(a.g.ctx, message.Coordinator, message.SinkCommit{Outcome: outcome, Change: change})()
	return err
}

// AskForLook implements [delivery.Coordinator].
func (a *sink) AskForLook() { a.g.send(message.Coordinator, message.LookDue{Sink: a.plan.Index}) }

// WatchForWork implements [delivery.Coordinator].
func (a *sink) WatchForWork(ctx context.Context) func() bool {
	await := a.g.request(ctx, message.Coordinator, message.Looking{Sink: a.plan.Index})
	return func() bool {
		_, err := await()
		return err == nil
	}
}
