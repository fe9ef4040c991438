package coordinator

import (
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

func (c *Coordinator) sink(step int) *sinkQueue {
	return c.sinks[slices.IndexFunc(c.sinks, func(q *sinkQueue) bool { return q.plan.Index == step })]
}

func (c *Coordinator) takeResult(result delivery.Result) {
	q := c.sink(result.Outcome.Sink)
	q.activity = idle
	q.watcher = nil
	q.written = result.Written
	q.flushed = result.Flushed
	switch result.Hook {
	case delivery.BeforeHook:
		// No row is written until it is committed that the hook has run, since it must not run again after one.
		q.activity = writing
		next := c.commits.add(checkpoint.Flag(checkpoint.Prepared.Key(q.plan.Number)))
		next.prepared = append(next.prepared, q)
	case delivery.AfterHook:
		q.needsAfter = false
	}
	c.takeOutcome(result.Outcome)
}

func (c *Coordinator) takeSinkCommit(m message.SinkCommit, requester *actor.PID) {
	c.takeOutcome(m.Outcome)
	next := c.commits.add(m.Change)
	next.requesters = append(next.requesters, requester)
}

// takeOutcome commits that a sink needs some of its output no more, with the dead letters of the rows that it refused.
func (c *Coordinator) takeOutcome(outcome delivery.Outcome) {
	q := c.sink(outcome.Sink)
	q.refusing = outcome.Refusing
	trimmed, written := q.trim(outcome.Durable)
	var changes []persistence.Change
	if len(trimmed) > 0 {
		// This goes first, since the sink's own changes may hold a later sequence.
		changes = append(changes, checkpoint.Set(checkpoint.Durable.Key(q.plan.Number), outcome.Durable))
	}
	changes = slices.Concat(changes, c.commits.absorb(outcome.Report), trimmed)
	if outcome.Report.Counts != nil {
		written -= outcome.Report.Counts[outcome.Sink].Dead
	}
	c.commits.progress.Balance.Add(q.plan.Handle, checkpoint.Counts{Out: written})
	if len(changes) > 0 {
		c.commits.add(changes...)
	}
}

// deliver gives idle sinks their next work.
func (c *Coordinator) deliver() {
	if c.state == Failed {
		return
	}
	for _, q := range c.sinks {
		if q.needsBefore && (c.state != Delivering || len(q.segments) > 0) {
			c.call(q, delivery.BeforeHook)
		}
	}
	if c.holdsOutputBack() {
		return
	}
	isLast := c.state == Delivering
	for _, q := range c.sinks {
		c.deliverTo(q, isLast)
	}
	c.checkLimits()
}

// holdsOutputBack reports whether a batch job waits for a field that it names to turn up. Until then it may yet fail for
// a misspelling, and should have written nothing.
func (c *Coordinator) holdsOutputBack() bool {
	return c.plan.Once && !c.isDrained() && c.fields.hasUnseen()
}

// isDrained reports whether the end of the input is committed.
func (c *Coordinator) isDrained() bool { return c.state == Delivering && c.ending == Drained }

func (c *Coordinator) deliverTo(q *sinkQueue, isLast bool) {
	if work, hasWork := q.nextWork(isLast); hasWork {
		c.send(message.SinkOf(q.plan), work)
	}
	if q.activity == looking && q.watcher != nil && (len(q.segments) > 0 || isLast) {
		c.answer(q.watcher)
		q.watcher = nil
	}
	if q.needsAfter && c.isDrained() && len(q.segments) == 0 && c.commits.isIdle() {
		c.call(q, delivery.AfterHook)
	}
	if isLast && q.activity == idle && len(q.segments) > 0 {
		c.fail(spi.Fatal(fmt.Errorf("%s: the sink did not make its output durable when asked to", q.plan.Handle)))
	}
}

func (c *Coordinator) call(q *sinkQueue, hook delivery.Hook) {
	if q.activity == idle {
		q.activity = writing
		c.send(message.SinkOf(q.plan), delivery.Work{Hook: hook})
	}
}

// holdsUpEnd reports whether the generation has to wait for a sink. A stop does not wait for a look or a quiet batch,
// since the server may hang.
func (c *Coordinator) holdsUpEnd(q *sinkQueue) bool {
	if q.activity == idle {
		return false
	}
	return q.activity == writing || len(q.segments) > 0 || c.isDrained()
}
