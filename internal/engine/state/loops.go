package state

import (
	"iter"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

func (t *table) All() iter.Seq2[keyed.Key, []byte] { return t.within(t.state.narrowed, false) }

func (t *table) Marked() iter.Seq2[keyed.Key, []byte] { return t.within(t.state.narrowed, true) }

// within yields the entries whose hashes are in a range, or only the marked ones. The caller may cause an eviction at
// any entry, so each step looks anew at how much of the table is in memory.
func (t *table) within(hashes Hashes, markedOnly bool) iter.Seq2[keyed.Key, []byte] {
	return func(yield func(keyed.Key, []byte) bool) {
		if markedOnly && !t.hasMarks {
			return
		}
		t.state.loops++
		defer func() { t.state.loops-- }()
		l := loop{table: t, markedOnly: markedOnly, yield: yield}
		for rest, more := hashes, true; more && rest.From < rest.To; {
			rest.From, more = l.step(rest)
		}
	}
}

type loop struct {
	*table
	markedOnly bool
	yield      func(keyed.Key, []byte) bool
}

// step yields the entries of the first page or part in a range. It returns where they end, and whether to go on.
func (l *loop) step(rest Hashes) (end uint64, more bool) {
	index := l.partAt(uint32(rest.From))
	if first := &l.parts[index]; first.residence == unread && l.needsStore(first) {
		l.state.makeRoom()
		l.replayLogs(index)
	}
	p := l.directory[rest.From>>(32-l.depth)]
	inPage := rest.intersect(p.hashes())
	if l.partial == 0 {
		return inPage.To, l.visit(p, inPage)
	}
	from, to := l.partsIn(p.hashes())
	areWhole, needStore := true, false
	for i := from; i < to; i++ {
		areWhole = areWhole && l.parts[i].residence == whole
		needStore = needStore || l.needsStore(&l.parts[i])
	}
	switch {
	case areWhole:
		return inPage.To, l.visit(p, inPage)
	case !needStore:
		return inPage.To, l.stream(inPage, nil)
	}
	inPart := rest.intersect(l.hashesOf(index))
	return inPart.To, l.stream(inPart, l.neededRuns(&l.parts[index]))
}

// needsStore reports whether the loop has to see something of a part that is not in memory.
func (l *loop) needsStore(p *part) bool {
	return len(l.neededRuns(p)) > 0 || p.residence == unread && (!l.markedOnly || p.loggedMarks == l.markEra())
}

// neededRuns leaves out the runs that are older than every mark, if the loop is over marks.
func (l *loop) neededRuns(p *part) []*run {
	if p.residence == whole {
		return nil
	}
	if !l.markedOnly {
		return p.runs
	}
	oldest := slices.IndexFunc(p.runs, func(r *run) bool { return r.marks == l.markEra() })
	if oldest < 0 {
		return nil
	}
	return p.runs[oldest:]
}

// visit yields the entries of a page whose parts are whole, in the order in which they were added.
func (l *loop) visit(p *page, hashes Hashes) (more bool) {
	if p.count == 0 || l.markedOnly && !p.marked.used() {
		return true
	}
	p.used = l.state.memory.clock
	p.pins++
	more = true
	for ref := range p.within(hashes, l.markedOnly) {
		if e := p.at(ref); !e.isTombstone() && !l.yield(e.key(), e.value()) {
			more = false
			break
		}
	}
	p.pins--
	l.tidy(p)
	return more
}

// stream yields what memory and some runs have now, without bringing the runs into memory.
func (l *loop) stream(hashes Hashes, runs []*run) (more bool) {
	// An entry in memory that has no mark still hides its key in the runs.
	inMemory := l.memoryCursor(hashes, l.markedOnly && len(runs) == 0)
	for c := range merge(append([]cursor{inMemory}, l.runCursors(runs, hashes)...)) {
		if c.op == opPut && (c.marked || !l.markedOnly) && !l.yield(c.key, c.value) {
			return false
		}
	}
	return true
}
