package state

import "github.com/weir/weir/internal/engine/keyed"

// lastLookup remembers what the runs had for the last key, since a write usually follows a read.
type lastLookup struct {
	table *table
	hash  uint32
	text  []byte
	found change
}

func (l *lastLookup) isOf(t *table, key keyed.Key) bool {
	return l.table == t && l.hash == key.Hash && string(l.text) == key.Text
}

func (l *lastLookup) remember(t *table, key keyed.Key, found change) {
	l.table = t
	l.hash = key.Hash
	l.text = append(l.text[:0], key.Text...)
	l.found = found
}

func (l *lastLookup) forget() { l.table = nil }

func (t *table) isInMemory(key keyed.Key) bool {
	_, ref := t.page(key.Hash).find(key)
	return ref != 0
}

// load returns the last change to a key that is not in memory. The key may be there afterwards, with others of its part.
func (t *table) load(key keyed.Key) (found change) {
	s := t.state
	index := t.partAt(key.Hash)
	p := &t.parts[index]
	if p.residence == whole {
		return found
	}
	if s.lookup.isOf(t, key) {
		return s.lookup.found
	}
	if p.residence == unread {
		s.makeRoom()
		t.replayLogs(index)
	}
	t.promoteIfBusy(index)
	page := t.page(key.Hash)
	if _, ref := page.find(key); ref != 0 {
		found.set(page.at(ref), page.marked.has(ref))
	} else if p.residence != whole {
		found = t.search(p, key)
		s.lookup.remember(t, key, found)
	}
	return found
}

// fetch brings a key into memory if the store has it, so that it can be written.
func (t *table) fetch(key keyed.Key) {
	if t.partial > 0 || t.hasUncounted {
		t.fetchStored(key)
	}
}

func (t *table) fetchStored(key keyed.Key) {
	t.countUncounted()
	t.state.makeRoom()
	if t.isInMemory(key) {
		return
	}
	found := t.load(key)
	t.state.lookup.forget()
	if found.op == opPut && !t.isInMemory(key) {
		found.key = key
		t.restore(&found)
	}
}

// restore applies a put or an append that comes from the store, and so leaves the entry clean.
func (t *table) restore(c *change) {
	p := t.page(c.key.Hash)
	ref, _, _ := p.write(c.key, c.value, c.op == opAppend)
	p.marked.remove(ref)
	if c.marked {
		p.marked.add(ref)
	}
	t.tidy(p)
}

// promoteIfBusy counts a search of a part. It makes the part whole once the searches have cost about as much as that
// does, if the budget has room.
func (t *table) promoteIfBusy(index int) {
	const entriesPerSearch, bytesPerEntry = 16, 48
	s := t.state
	p := &t.parts[index]
	p.searches++
	isBusy := p.residence == overlaid && !p.uncounted && p.searches*entriesPerSearch > p.count
	if !isBusy || !s.memory.hasRoomFor(p.live+bytesPerEntry*int64(p.count)) {
		return
	}
	s.unfinished++
	for c := range merge(t.runCursors(p.runs, t.hashesOf(index))) {
		if c.op == opPut && !t.isInMemory(c.key) {
			t.restore(c)
		}
	}
	t.setResidence(p, whole)
	s.unfinished--
}
