package actors

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
)

// inputReported says whether every actor before a reducer has reported, so that where time stands for it is known.
func (c *coordinator) inputReported(e *endedEpoch, r *job.Reducer) bool {
	reported := func(from Address) bool { return e.reports[from].From == from }
	for _, source := range c.feeders(r.Sources...) {
		if !reported(source.address()) {
			return false
		}
	}
	for _, edge := range r.Inputs {
		for _, runner := range c.runners(edge.From) {
			if !reported(runner) {
				return false
			}
		}
	}
	return true
}

// sourcesAre reports whether what all of a producer's receivers said of an epoch passes a test.
func (c *coordinator) sourcesAre(e *endedEpoch, p *job.Producer, test func(r report) bool) bool {
	return !slices.ContainsFunc(c.feeders(p.Sources...), func(source feeder) bool { return !test(e.reports[source.address()]) })
}

// partsOf says of each part of a producer's input whether it had nothing unread in an epoch.
func (c *coordinator) partsOf(e *endedEpoch, p *job.Producer) map[string]bool {
	if p.Reducer != nil {
		return map[string]bool{"": c.sourcesAre(e, p, func(r report) bool { return r.CaughtUp })}
	}
	parts := map[string]bool{}
	for _, source := range c.feeders(p.Sources...) {
		for name, caughtUp := range e.reports[source.address()].Parts {
			if others, shared := parts[name]; !shared || others {
				parts[name] = caughtUp
			}
		}
	}
	return parts
}

// advance tells a reducer's actors where time stands at the end of an epoch.
func (c *coordinator) advance(e *endedEpoch, r *job.Reducer) {
	at := c.stages[r]
	p := plugin.Progress{Now: e.now, Drain: e.drain, MayDrop: true, Watermark: c.batches.PaneSpan(c.batches.Pane(e.now)).Start}
	if r.Clock == plugin.EventTime {
		p.Watermark = c.watermark(e, r.Clocks)
		p.MayDrop = c.sourcesAre(e, &r.Producer, func(r report) bool { return r.CaughtUp && r.Reachable })
	}
	p.Watermark = max(earlier(p.Watermark, r.Lag), at.Watermark)
	switch {
	case c.plan.Once:
		p.Watermark, p.Horizon, p.MayDrop = math.MaxInt64, math.MinInt64, false
	case r.Clock == plugin.EventTime:
		// No router has sent anything for a later epoch without knowing of this one's horizon, or a later.
		p.Horizon = e.Horizons[r.Index]
	default:
		p.Horizon = p.Watermark
	}
	message := advance{Epoch: e.Epoch}
	if e.endsBatch {
		at.Watermark, message.Progress = p.Watermark, &p
	} else if e.Number == 0 && c.followsAnew(r) {
		message.Progress = &plugin.Progress{Now: e.now, Watermark: at.Watermark, Horizon: at.Horizon}
	}
	c.stages[r], e.advanced[r] = at, at
	for _, to := range c.reducers(r) {
		c.send(to, message)
	}
}

// followsAnew reports whether a reducer has just been put after another. It emits in the first epoch, with time standing
// still, so that its rows reach a sink in the same commit as the removal of those that they replace.
func (c *coordinator) followsAnew(r *job.Reducer) bool {
	_, hasRun := c.progress.Stages[r.Number]
	return !hasRun && !c.plan.Once && slices.ContainsFunc(r.Inputs, func(e *job.Edge) bool { return e.Identified })
}

// watermark is that of the slowest clock that is not idle or, if all are, of the one that has run on furthest.
func (c *coordinator) watermark(e *endedEpoch, clocks []*job.Clock) int64 {
	slowest, furthest := int64(math.MaxInt64), int64(math.MinInt64)
	for _, plan := range clocks {
		if _, known := e.watermarks[plan]; !known {
			c.clocks[plan].advance(e.now, e.latest, func(p *job.Producer) map[string]bool { return c.partsOf(e, p) })
			e.watermarks[plan] = c.clocks[plan].save()
		}
		clock := e.watermarks[plan]
		if furthest = max(furthest, clock.Watermark); !clock.Idle {
			slowest = min(slowest, clock.Watermark)
		}
	}
	return min(slowest, furthest)
}

// earlier moves a watermark back, unless it is the one before all times.
func earlier(watermark int64, by time.Duration) int64 {
	return max(watermark, math.MinInt64+int64(by)) - int64(by)
}

// atMost lowers a saved watermark that is ahead of what the clock allows. Windows that may have been dropped stay closed.
func (at stageTime) atMost(r *job.Reducer, now int64) stageTime {
	if r.Clock != plugin.EventTime || at.Watermark == math.MaxInt64 {
		return at
	}
	ceiling := at.Horizon
	for _, clock := range r.Clocks {
		ceiling = max(ceiling, now-int64(clock.Disorder+r.Lag))
	}
	at.Watermark = min(at.Watermark, ceiling)
	return at
}
