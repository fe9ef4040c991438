package state

import (
	"maps"

	"github.com/weir/weir/internal/engine/keyed"
)

// makeRoom brings the state within its budget. The caller must hold no ref.
func (s *State) makeRoom() {
	if s.memory.isOverBudget() {
		s.evictColdest()
	}
}

// evictAfterWrite spares an entry that is itself much of what memory holds. One that has outgrown the budget would
// otherwise be stored and loaded whole for every append.
func (t *table) evictAfterWrite(key keyed.Key) {
	s := t.state
	p := t.page(key.Hash)
	if _, ref := p.find(key); ref != 0 && int64(p.at(ref).size()) >= max(blockBytes, s.memory.held/8) {
		p.pins++
		defer func() { p.pins-- }()
	}
	s.evictColdest()
}

// evictColdest evicts the parts of the least recently used pages, until an eighth of the budget is free. Freeing that
// much at once makes the sort rare. Closed windows go first, since nothing has used them for longest.
func (s *State) evictColdest() {
	m := &s.memory
	margin := m.budget / 8
	s.unfinished++
	for _, p := range m.coldestFirst() {
		if m.held <= m.budget-margin {
			break
		}
		if p.charged > 0 {
			p.table.evict(p.hashes())
		}
	}
	// What cannot be evicted must not cause a try at every write.
	m.limit = m.budget
	if m.held > m.budget-margin {
		m.limit = m.held + max(margin, m.held/8)
	}
	m.hasEvicted = true
	s.lookup.forget()
	if s.loops == 0 {
		s.segments.discardUnused()
	}
	s.unfinished--
}

// evict takes the parts that hold some hashes out of memory, unless a page of theirs is pinned.
func (t *table) evict(hashes Hashes) {
	from, to := t.partsIn(hashes)
	hashes = Hashes{From: t.hashesOf(from).From, To: t.hashesOf(to - 1).To}
	var dirty Groups
	for p := range t.pages(hashes) {
		if p.pins > 0 {
			return
		}
		for ref := range p.dirty.below(len(p.arena)) {
			dirty = dirty.Union(Group(p.at(ref).key().Group()))
			if p.hashes().To-p.hashes().From <= GroupHashes {
				break
			}
		}
	}
	var evicted Groups
	for index := from; index < to; index++ {
		p := &t.parts[index]
		groups := t.hashesOf(index).Groups()
		switch isDirty := dirty.Overlaps(groups); {
		case p.residence == unread:
			continue
		case t.state.config.Writer == nil && isDirty:
			continue
		case t.state.config.Writer != nil && (isDirty || len(p.logs) > 0):
			t.writeRun(index, false)
		}
		p.searches = 0
		t.setResidence(p, p.storedResidence())
		evicted = evicted.Union(groups)
	}
	t.forget(hashes, evicted)
	maps.DeleteFunc(t.storedLen, func(key keyed.Key, _ int) bool { return evicted.Has(key.Group()) })
}

// writeRun stores what memory has of a part as its newest run, in place of its logs. With full set, or where it costs
// little, older runs are merged into it: each run that stays is over twice the size of the next, so there are few, and
// an entry is rewritten only a few times however often its part is evicted.
func (t *table) writeRun(index int, full bool) {
	s := t.state
	p := &t.parts[index]
	hashes := t.hashesOf(index)
	inMemory := t.memoryCursor(hashes, false)
	kept := 0
	// Logs from before the table was divided may have nothing for this part, and only a full run can be empty.
	if !full && p.residence != whole && t.isDivided() && inMemory.bytes > 0 {
		kept = len(p.runs)
		for merged := inMemory.bytes; kept > 0 && p.runs[kept-1].bytes <= 2*merged; kept-- {
			merged += p.runs[kept-1].bytes
		}
	}
	cursors := []cursor{inMemory}
	if p.residence != whole {
		cursors = append(cursors, t.runCursors(p.runs[kept:], hashes)...)
	}
	s.runs.begin(&s.segments)
	for c := range merge(cursors) {
		// A tombstone is needed only while an older run may have the key.
		if c.op == opPut || kept > 0 {
			s.runs.add(c)
		}
	}
	written := s.runs.end()
	wasStored := p.isStored()
	s.segments.release(p, kept)
	if s.runs.hasMarks {
		written.marks = t.markEra()
		t.storedMarks = true
	}
	if len(written.pieces) > 0 {
		p.runs = append(p.runs, written)
	} else if wasStored {
		p.cleared = true
		t.setResidence(p, whole)
	}
	t.addPending()
}
