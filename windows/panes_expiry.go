package windows

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// expiry is what [Panes] knows of when its panes can be dropped.
//
// A pane is first looked at when the expiry watermark passes the last of its windows. If a pane of those windows has
// changed within `keep`, the pane goes on an agenda for the time when that change is `keep` old. So the panes that are
// kept cost a batch nothing.
type expiry struct {
	// frontier is the end of the last pane that has been looked at. Every pane up to the frontier is on the agenda.
	frontier int64
	agenda   keyed.Agenda
	// notBefore is an arrival time until which every pane is within `keep`. A run that ends sooner looks at no pane.
	notBefore int64

	// A pane is in recent until it is seen to have gone `keep` without a change, and then in quiet until it is next
	// written to. Both are empty if `keep` is 0.
	recent keyed.SpanSet
	quiet  map[Span]struct{}
}

// openExpiry is given an arrival time before which no pane was last changed.
func (p *Panes) openExpiry(earliestChange int64) {
	p.expiry = expiry{
		frontier:  math.MinInt64,
		agenda:    keyed.NewAgenda(),
		notBefore: math.MinInt64,
		recent:    keyed.NewSpanSet(),
	}
	if p.spec.keep > 0 {
		p.expiry.recent = p.series.Spans().Clone()
		p.expiry.notBefore = earliestChange + p.spec.keep
	}
}

// noteNew is called for a pane that has just been made.
func (p *Panes) noteNew(pane Span) {
	if pane.End <= p.expiry.frontier {
		p.expiry.agenda.Add(math.MinInt64, pane.Start, pane.End)
	}
	if p.spec.keep > 0 {
		p.expiry.recent.Add(pane.Start, pane.End)
	}
}

// noteUsed is called for a pane that may be about to change.
func (p *Panes) noteUsed(pane Span) {
	if _, isQuiet := p.expiry.quiet[pane]; isQuiet {
		delete(p.expiry.quiet, pane)
		p.expiry.recent.Add(pane.Start, pane.End)
	}
}

// expire drops the panes that have expired, in order.
func (p *Panes) expire(now keyed.Progress) {
	if now.Now < p.expiry.notBefore {
		return
	}
	var due []Span
	for start, end := range p.expiry.agenda.TakeDue(now.Now) {
		due = append(due, Span{start, end})
	}
	slices.SortFunc(due, compareSpans)
	for pane := range p.ending(p.expiry.frontier, now.Expiry) {
		if p.Reach(pane).End > now.Expiry {
			break
		}
		due = append(due, pane)
		p.expiry.frontier = pane.End
	}
	for _, pane := range due {
		if until, isKept := p.keptUntil(pane, now.Now); isKept {
			p.expiry.agenda.Add(until, pane.Start, pane.End)
		} else {
			p.drop(pane)
		}
	}
	p.lastTable = nil // The next write to that pane must go through noteUsed.
}

// keptUntil looks for a pane that shares a window with this pane, and has changed within `keep`. It returns the time at
// which that change is `keep` old.
func (p *Panes) keptUntil(pane Span, now int64) (until int64, isKept bool) {
	reach := p.Reach(pane)
	for {
		start, end, found := p.expiry.recent.Last(reach.End)
		other := Span{start, end}
		if !found || p.Reach(other).End <= pane.Start {
			return 0, false
		}
		if until := p.find(other).Changed() + p.spec.keep; until > now {
			return until, true
		}
		p.expiry.recent.Remove(start, end)
		if p.expiry.quiet == nil {
			p.expiry.quiet = map[Span]struct{}{}
		}
		p.expiry.quiet[other] = struct{}{}
	}
}

func (p *Panes) drop(pane Span) {
	if p.OnDrop != nil {
		p.OnDrop(pane)
	}
	p.series.Drop(pane.Start, pane.End)
	p.expiry.recent.Remove(pane.Start, pane.End)
	delete(p.expiry.quiet, pane)
	if engine, remembers := p.out.(keyed.SpanForgetter); remembers {
		engine.ForgetSpan(pane.Start, pane.End, p.spec.Kind == Sliding)
	}
	if p.spec.EventTime {
		p.dropped.add(pane)
	}
}
