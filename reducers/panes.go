package reducers

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/windows"
)

// panes is an operator's series of tables, one for each span of time that has had a record. It knows which have
// marks, and drops those that have expired. A pane is a whole window, or a step of a sliding one.
type panes struct {
	state   operator.State
	out     operator.Emitter
	name    string
	window  windowing
	dropped *droppedSpans
	spans   []windows.Span // by End, then Start
	marked  map[windows.Span]struct{}

	// reach returns the times of all the windows that hold a pane. By default that is the pane itself.
	reach func(pane windows.Span) windows.Span
	// onDrop, if set, is told of each pane before it goes.
	onDrop func(pane windows.Span)

	last      windows.Span
	lastTable operator.Table
	// No pane can expire until the horizon reaches nextHorizon or the clock reaches nextCheck.
	nextHorizon, nextCheck int64
}

func openPanes(state operator.State, out operator.Emitter, name string, window windowing) *panes {
	p := &panes{
		state: state, out: out, name: name, window: window, dropped: openDroppedSpans(state), marked: map[windows.Span]struct{}{},
		reach: func(pane windows.Span) windows.Span { return pane }, nextHorizon: math.MinInt64,
	}
	for _, id := range state.Tables(name) {
		span := windows.Span{Start: id.Start, End: id.End}
		p.spans = append(p.spans, span)
		for range state.Table(id).Marked() {
			p.marked[span] = struct{}{}
			break
		}
	}
	return p
}

func tableID(name string, span windows.Span) operator.TableID {
	return operator.TableID{Name: name, Start: span.Start, End: span.End}
}

func compareSpans(a, b windows.Span) int {
	return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start))
}

// table returns a pane's table, which it makes if need be.
func (p *panes) table(span windows.Span) operator.Table {
	if span == p.last && p.lastTable != nil {
		return p.lastTable
	}
	table := p.state.Find(tableID(p.name, span))
	if table == nil {
		at, _ := slices.BinarySearchFunc(p.spans, span, compareSpans)
		p.spans = slices.Insert(p.spans, at, span)
		p.nextHorizon = min(p.nextHorizon, span.End)
		table = p.state.Table(tableID(p.name, span))
	}
	p.last, p.lastTable = span, table
	return table
}

// admit reports whether a message may go into its pane, and makes a dead letter of one that is for a dropped window.
// Both hold for a record that only some of its sliding windows refuse.
func (p *panes) admit(e envelope, key operator.Key, out operator.Emitter) bool {
	if e.letter == nil {
		return true
	}
	// After a rescale, a window may be there for some keys and dropped for others.
	if table := p.state.Find(tableID(p.name, e.span)); table != nil && p.reach(e.span) == e.span {
		if _, kept := table.Get(key); kept {
			return true
		}
	}
	if p.dropped.overlaps(p.reach(e.span)) {
		out.Reject(e.letter, operator.ErrDropped)
	}
	return !p.dropped.overlaps(e.span)
}

// noteMarks says that a pane's table has marks.
func (p *panes) noteMarks(span windows.Span) { p.marked[span] = struct{}{} }

// takeMarked returns the panes that have marks, in order, and forgets them. The caller unmarks their tables.
func (p *panes) takeMarked() []windows.Span {
	if len(p.marked) == 0 {
		return nil
	}
	spans := make([]windows.Span, 0, len(p.marked))
	for span := range p.marked {
		spans = append(spans, span)
	}
	p.marked = map[windows.Span]struct{}{}
	slices.SortFunc(spans, compareSpans)
	return spans
}

// ending returns the panes that end after one time, and at or before another.
func (p *panes) ending(after, upTo int64) []windows.Span {
	rest := p.spans[sort.Search(len(p.spans), func(i int) bool { return p.spans[i].End > after }):]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].End > upTo })]
}

// expire drops the panes whose windows are all past the horizon and have gone `keep` without a change.
func (p *panes) expire(now operator.Progress) {
	if p.window.kind == windowAll || !now.MayDrop || now.Horizon < p.nextHorizon && now.Now < p.nextCheck {
		return
	}
	p.nextHorizon, p.nextCheck = math.MaxInt64, math.MaxInt64
	var held []windows.Span
	var guarded windows.Span // the windows of the next pane that changed lately
	seen, scanned := 0, 0
	for ; seen < len(p.spans); seen++ {
		span := p.spans[seen]
		reach := p.reach(span)
		if reach.End > now.Horizon {
			p.nextHorizon = reach.End
			break
		}
		for ; p.window.keep > 0 && scanned < len(p.spans) && p.spans[scanned].End <= reach.End; scanned++ {
			if until := p.table(p.spans[scanned]).Changed() + p.window.keep; until > now.Now {
				guarded, p.nextCheck = p.reach(p.spans[scanned]), min(p.nextCheck, until)
			}
		}
		if guarded.Start < span.End && span.Start < guarded.End {
			held = append(held, span)
		} else {
			p.drop(span)
		}
	}
	p.spans = p.spans[seen-len(held):]
	copy(p.spans, held)
}

func (p *panes) drop(span windows.Span) {
	if p.onDrop != nil {
		p.onDrop(span)
	}
	p.state.Drop(tableID(p.name, span))
	p.lastTable = nil
	if engine, remembers := p.out.(operator.SpanForgetter); remembers {
		engine.ForgetSpan(span.Start, span.End, p.window.kind == windowSliding)
	}
	if p.window.eventTime {
		p.dropped.add(span)
	}
}

// floor is [operator.Operator.Floor] for rows that come from these panes.
func (p *panes) floor() int64 {
	switch {
	case p.window.kind == windowAll:
		return math.MinInt64
	case len(p.spans) == 0:
		return math.MaxInt64
	}
	return p.spans[0].End - 1
}

// droppedSpans is the times whose state has been dropped, so that a record for them would give a wrong row. Times that
// never had a record are not among them. Each span is stored as an empty table.
type droppedSpans struct {
	state operator.State
	spans []windows.Span // in order, and apart
}

const (
	droppedTable = "dropped"
	// Past this many spans the oldest are joined, with the times between them.
	mostDroppedSpans = 256
)

func openDroppedSpans(state operator.State) *droppedSpans {
	d := &droppedSpans{state: state}
	for _, id := range state.Tables(droppedTable) {
		d.add(windows.Span{Start: id.Start, End: id.End})
	}
	for _, id := range state.Tables(droppedTable) {
		if !slices.Contains(d.spans, windows.Span{Start: id.Start, End: id.End}) {
			state.Drop(id)
		}
	}
	return d
}

func (d *droppedSpans) overlaps(span windows.Span) bool {
	i := sort.Search(len(d.spans), func(i int) bool { return d.spans[i].End > span.Start })
	return i < len(d.spans) && d.spans[i].Start < span.End
}

func (d *droppedSpans) add(span windows.Span) {
	from := sort.Search(len(d.spans), func(i int) bool { return d.spans[i].End >= span.Start })
	to := from
	for ; to < len(d.spans) && d.spans[to].Start <= span.End; to++ {
		if d.spans[to].Start <= span.Start && span.End <= d.spans[to].End {
			return
		}
		span = windows.Span{Start: min(span.Start, d.spans[to].Start), End: max(span.End, d.spans[to].End)}
		d.state.Drop(tableID(droppedTable, d.spans[to]))
	}
	d.spans = slices.Replace(d.spans, from, to, span)
	d.state.Table(tableID(droppedTable, span))
	if len(d.spans) > mostDroppedSpans {
		d.add(windows.Span{Start: d.spans[0].Start, End: d.spans[1].End})
	}
}
