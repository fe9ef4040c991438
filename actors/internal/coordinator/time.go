package coordinator

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

// timekeeper says where time stands for each reducer. A reducer has two watermarks:
//
//   - The closing watermark closes windows. It follows the reducer's event clocks, or arrival time.
//   - The expiry watermark follows behind it, and lets closed windows be dropped.
//
// Routers learn of an expiry watermark one epoch before operators act on it. So a record for a dropped window is refused
// before the shuffle, where it still has what a dead letter needs.
type timekeeper struct {
	layout     message.Layout
	plan       *job.Plan
	batches    windows.Grid
	clocks     map[*job.Clock]*windows.EventClock
	watermarks map[*job.Reducer]checkpoint.Watermarks
}

// clockReading is an event clock at the end of an epoch.
type clockReading struct {
	checkpoint.Clock
	isIdle bool
}

func newTimekeeper(layout message.Layout, saved checkpoint.Progress, now int64) timekeeper {
	plan := layout.Plan
	t := timekeeper{
		layout:     layout,
		plan:       plan,
		batches:    windows.New(plan.Batch, plan.Batch, plan.Zone),
		clocks:     map[*job.Clock]*windows.EventClock{},
		watermarks: map[*job.Reducer]checkpoint.Watermarks{},
	}
	for _, clock := range plan.Clocks {
		t.clocks[clock] = restoreClock(clock, saved.Clocks[clock.Handle], now)
	}
	for _, r := range plan.Reducers {
		t.watermarks[r] = saved.WatermarksOf(r.Number).Capped(r, now)
	}
	return t
}

// restoreClock keeps only the times that are of the same field, and from producers that still feed the clock.
func restoreClock(plan *job.Clock, saved checkpoint.Clock, now int64) *windows.EventClock {
	latest := map[string]int64{}
	for name, at := range saved.Latest {
		isOf := func(p *job.Producer) bool { return strings.HasPrefix(name, partName(p, "")) }
		if saved.Field == plan.Field && slices.ContainsFunc(plan.Parts, isOf) {
			latest[name] = at
		}
	}
	return windows.NewEventClock(plan.Disorder, plan.Idle, saved.Watermark, latest, now)
}

// partName is stored in [checkpoint.Clock.Latest].
func partName(producer *job.Producer, part string) string {
	return strconv.Itoa(producer.Number) + "/" + part
}

func (t *timekeeper) batchAt(now int64) windows.Span { return t.batches.PaneSpan(t.batches.Pane(now)) }

// batchEnd returns the end of the last batch that an epoch closes or, if it closes none, of the one that it is part of.
func (t *timekeeper) batchEnd(e *endedEpoch) int64 {
	return max(e.BatchEnd, t.batchAt(e.endedAt).Start)
}

// newEpoch also moves the expiry watermarks, which the epoch carries to the routers.
func (t *timekeeper) newEpoch(number uint64, now int64) *epoch.Epoch {
	batch := t.batchAt(now)
	expiry := slices.Repeat([]int64{math.MinInt64}, len(t.plan.Steps))
	for r, at := range t.watermarks {
		if r.Clock == spi.EventTime && !t.plan.Once {
			at.Expiry = max(at.Expiry, min(at.Close, now-int64(r.Keep+r.Lag)))
			t.watermarks[r] = at
			expiry[r.Index] = at.Expiry
		}
	}
	return &epoch.Epoch{Number: number, Arrival: batch.Start, BatchEnd: batch.End, Expiry: expiry}
}

// advance moves a reducer to the end of an epoch, and returns what it is to emit by, or nil.
//
// A reducer that follows another anew emits in the first epoch, with time standing still. Its rows then reach a sink in
// the same commit as the removal of those that they replace.
func (t *timekeeper) advance(e *endedEpoch, r *job.Reducer, followsAnew bool) *keyed.Progress {
	at := t.watermarks[r]
	progress := t.progressAt(e, r)
	if e.endsBatch {
		at.Close = progress.Watermark
	}
	t.watermarks[r] = at
	e.watermarks[r] = at
	switch {
	case e.endsBatch:
		return &progress
	case e.IsFirst() && followsAnew:
		return new(at.At(e.endedAt))
	}
	return nil
}

func (t *timekeeper) progressAt(e *endedEpoch, r *job.Reducer) keyed.Progress {
	p := keyed.Progress{Now: e.endedAt, Drain: e.ending == Drained, MayDrop: true, Watermark: t.batchAt(e.endedAt).Start}
	if r.Clock == spi.EventTime {
		p.Watermark = t.eventWatermark(e, r.Clocks)
		p.MayDrop = t.allSources(e, &r.Producer, func(r epoch.Report) bool { return r.CaughtUp && r.Reachable })
	}
	p.Watermark = max(earlier(p.Watermark, r.Lag), t.watermarks[r].Close)
	switch {
	case t.plan.Once:
		p.Watermark = math.MaxInt64
		p.Expiry = math.MinInt64
		p.MayDrop = false
	case r.Clock == spi.EventTime:
		// Whatever a router has sent for a later epoch, it sent knowing of this expiry watermark or a later one.
		p.Expiry = e.Expiry[r.Index]
	default:
		p.Expiry = p.Watermark
	}
	return p
}

// earlier moves a watermark back, unless it is the one before all times.
func earlier(watermark int64, by time.Duration) int64 {
	return max(watermark, math.MinInt64+int64(by)) - int64(by)
}

// eventWatermark is that of the slowest clock that is not idle or, if all are, of the one that has run on furthest.
func (t *timekeeper) eventWatermark(e *endedEpoch, clocks []*job.Clock) int64 {
	slowest, furthest := int64(math.MaxInt64), int64(math.MinInt64)
	for _, clock := range clocks {
		reading := t.read(e, clock)
		furthest = max(furthest, reading.Watermark)
		if !reading.isIdle {
			slowest = min(slowest, reading.Watermark)
		}
	}
	return min(slowest, furthest)
}

// read moves a clock to the end of an epoch, once for all the reducers that go by it.
func (t *timekeeper) read(e *endedEpoch, plan *job.Clock) clockReading {
	if reading, isRead := e.clocks[plan]; isRead {
		return reading
	}
	fresh := map[string]int64{}
	var parts []windows.Part
	for _, producer := range plan.Parts {
		addEventTimes(fresh, e, plan, producer)
		for name, caughtUp := range t.partsOf(e, producer) {
			// A reader that has not opened yet counts as one part with no name.
			isUnlisted := name == "" && !caughtUp
			parts = append(parts, windows.Part{Name: partName(producer, name), CaughtUp: caughtUp, Unlisted: isUnlisted})
		}
	}
	clock := t.clocks[plan]
	clock.Advance(e.endedAt, fresh, parts)
	saved := checkpoint.Clock{Field: plan.Field, Watermark: clock.Watermark(), Latest: clock.Latest()}
	e.clocks[plan] = clockReading{Clock: saved, isIdle: clock.IsIdle()}
	return e.clocks[plan]
}

// addEventTimes adds the greatest event time that each of a producer's parts has brought to a clock in an epoch.
func addEventTimes(fresh map[string]int64, e *endedEpoch, clock *job.Clock, producer *job.Producer) {
	for _, report := range e.reports {
		for input, at := range report.Latest {
			if input.Clock != clock.Index || input.Producer != producer.Index {
				continue
			}
			name := partName(producer, input.Part)
			if known, isKnown := fresh[name]; !isKnown || at > known {
				fresh[name] = at
			}
		}
	}
}

// partsOf says of each part of a producer's input whether it had nothing unread in an epoch.
func (t *timekeeper) partsOf(e *endedEpoch, p *job.Producer) map[string]bool {
	if p.Reducer != nil {
		return map[string]bool{"": t.allSources(e, p, func(r epoch.Report) bool { return r.CaughtUp })}
	}
	parts := map[string]bool{}
	for _, source := range t.layout.Receivers(p.Sources...) {
		for name, caughtUp := range e.reports[message.ReceiverAt(source)].Parts {
			// A part that several shares read is caught up only if it is so in all.
			if inOthers, isShared := parts[name]; !isShared || inOthers {
				parts[name] = caughtUp
			}
		}
	}
	return parts
}

// allSources reports whether the reports of all of a producer's receivers pass a test.
func (t *timekeeper) allSources(e *endedEpoch, p *job.Producer, test func(epoch.Report) bool) bool {
	fails := func(source epoch.ReceiverID) bool { return !test(e.reports[message.ReceiverAt(source)]) }
	return !slices.ContainsFunc(t.layout.Receivers(p.Sources...), fails)
}
