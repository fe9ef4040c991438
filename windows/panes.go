package windows

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// defaultMemory stands in for a [keyed.ReducerEnv.Memory] of 0.
const defaultMemory = 64 << 20

// Panes is an operator's series of tables, one for each pane that has had a record. It tracks which panes have changed,
// and drops those that have expired.
//
// A pane expires when every window that holds it has ended at or before the expiry watermark, and no pane of those
// windows has changed for `keep`. In event time its span is then remembered, so that a later record for it becomes a
// dead letter, and does not start a window that would replace the right row with a wrong one.
//
// Everything here but the watermark is worked out again from the state at a restart.
type Panes struct {
	// Reach returns the times of all the windows that need a pane. A step may replace it before the first batch.
	Reach func(pane Span) Span
	// OnDrop, if set, is called for each pane just before it is dropped.
	OnDrop func(pane Span)

	spec      *Spec
	state     keyed.State
	series    *keyed.Series
	memory    int64 // bytes that a window's working copy may take outside the state
	out       keyed.Emitter
	marked    map[Span]struct{} // the panes whose tables have marks
	dropped   *droppedSpans
	expiry    expiry
	watermark int64

	// Most messages are for the same pane as the one before.
	last      Span
	lastTable keyed.Table
}

// OpenPanes opens the series of tables that has this name, at the watermark of the last commit.
func (s *Spec) OpenPanes(name string, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *Panes {
	p := &Panes{
		Reach:     s.reach,
		spec:      s,
		state:     state,
		memory:    cmp.Or(env.Memory, defaultMemory),
		series:    keyed.OpenSeries(state, name),
		out:       out,
		marked:    map[Span]struct{}{},
		dropped:   openDroppedSpans(state),
		watermark: env.Progress.Watermark,
	}
	earliestChange := state.Now()
	for pane := range p.ending(math.MinInt64, math.MaxInt64) {
		table := p.find(pane)
		earliestChange = min(earliestChange, table.Changed())
		for range table.Marked() {
			p.noteMarks(pane)
			break
		}
	}
	p.openExpiry(earliestChange)
	return p
}

// reach returns the times of all the windows that hold a pane.
func (s *Spec) reach(pane Span) Span {
	if s.Kind != Sliding {
		return pane
	}
	number := s.grid.Pane(pane.Start)
	first := s.grid.WindowSpan(s.grid.First(number))
	last := s.grid.WindowSpan(s.grid.Last(number))
	return Span{first.Start, last.End}
}

// Spans lists the panes, by End and then by Start.
func (p *Panes) Spans() []Span { return slices.Collect(p.ending(math.MinInt64, math.MaxInt64)) }

// First returns the pane that ends first.
func (p *Panes) First() (pane Span, found bool) {
	pane.Start, pane.End, found = p.series.Spans().First()
	return pane, found
}

// Watermark returns the watermark at the end of the last batch.
func (p *Panes) Watermark() int64 { return p.watermark }

// Table returns a pane's table, and makes the pane if it is new. The caller may write to the table until the batch ends.
func (p *Panes) Table(pane Span) keyed.Table {
	if pane == p.last && p.lastTable != nil {
		return p.lastTable
	}
	table := p.find(pane)
	if table == nil {
		table = p.series.Table(pane.Start, pane.End)
		p.noteNew(pane)
	}
	p.noteUsed(pane)
	p.last = pane
	p.lastTable = table
	return table
}

// find returns a pane's table, or nil if there is no such pane.
func (p *Panes) find(pane Span) keyed.Table { return p.series.Find(pane.Start, pane.End) }

// Get returns a key's entry in a pane, or nil. Unlike Table, it does not make the pane.
func (p *Panes) Get(pane Span, key keyed.Key) []byte {
	table := p.lastTable
	if table == nil || pane != p.last {
		table = p.find(pane)
	}
	if table == nil {
		return nil
	}
	value, _ := table.Get(key)
	return value
}

// Admit reports whether a message may go into its pane, and makes a dead letter of one that is for a dropped window.
// A record that has lost only some of its sliding windows is both admitted and made a dead letter.
func (p *Panes) Admit(e Envelope, key keyed.Key) bool {
	if e.Provenance == nil {
		return true
	}
	reach := p.Reach(e.Span)
	// After a rescale, a window may be there for some keys and dropped for others.
	if table := p.find(e.Span); table != nil && reach == e.Span {
		if _, kept := table.Get(key); kept {
			return true
		}
	}
	if p.dropped.overlaps(reach) {
		p.out.Reject(e.Provenance, keyed.ErrDropped)
	}
	return !p.dropped.overlaps(e.Span)
}

// AnyDropped reports whether state has been dropped for any time in a span.
func (p *Panes) AnyDropped(span Span) bool { return p.dropped.overlaps(span) }

// Mark notes that a key's entry in a pane has changed. The entry must exist.
func (p *Panes) Mark(pane Span, key keyed.Key) {
	p.Table(pane).Mark(key)
	p.noteMarks(pane)
}

// noteMarks notes that a pane's table has marks.
func (p *Panes) noteMarks(pane Span) { p.marked[pane] = struct{}{} }

// takeMarked returns the panes that have marks, in order, and forgets them. The caller unmarks their tables.
func (p *Panes) takeMarked() []Span {
	if len(p.marked) == 0 {
		return nil
	}
	spans := make([]Span, 0, len(p.marked))
	for pane := range p.marked {
		spans = append(spans, pane)
	}
	p.marked = map[Span]struct{}{}
	slices.SortFunc(spans, compareSpans)
	return spans
}

// Change is the keys whose entries in a pane have changed.
type Change struct {
	Pane Span
	Keys []keyed.Key
}

// TakeChanges loops over the marked keys, pane by pane in order, and unmarks them. The loop must run to its end.
func (p *Panes) TakeChanges() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for _, pane := range p.takeMarked() {
			if !yield(Change{pane, takeMarkedKeys(p.Table(pane))}) {
				return
			}
		}
	}
}

func takeMarkedKeys(table keyed.Table) (keys []keyed.Key) {
	var texts []byte // spares an allocation for each key
	for key := range table.Marked() {
		start := len(texts)
		texts = append(texts, key.Text...)
		keys = append(keys, keyed.Key{Text: record.View(texts[start:]), Hash: key.Hash})
	}
	table.Unmark()
	return keys
}

// ending loops over the panes whose ends are in (after, upTo]. The loop must not make or drop a pane.
func (p *Panes) ending(after, upTo int64) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for start, end := range p.series.Spans().Ending(after, upTo) {
			if !yield(Span{start, end}) {
				return
			}
		}
	}
}

// EndBatch moves the watermark and drops the panes that have expired. An operator calls it last in Advance.
func (p *Panes) EndBatch(now keyed.Progress) {
	p.watermark = now.Watermark
	if p.spec.Kind != Global && now.MayDrop {
		p.expire(now)
	}
}

// Floor is [keyed.Operator.Floor] for the rows of windows over these panes.
func (p *Panes) Floor() int64 {
	first, found := p.First()
	switch {
	case p.spec.Kind == Global:
		return math.MinInt64
	case !found:
		return math.MaxInt64
	}
	return first.End - 1
}
