package state

import "github.com/weir/weir/record"

// A log is changes in no order. It is cheap to write, and has to be replayed whole.

// logWriter gathers the changes of the parts that one page holds.
type logWriter struct {
	// drafts goes by part, from the page's first.
	drafts []logDraft
}

type logDraft struct {
	changes  []byte
	hasMarks bool
}

// writeLogs stores a table's dirty entries.
func (t *table) writeLogs() {
	w := &t.state.logs
	for p := range t.pages(AllHashes) {
		hashes := p.hashes()
		from, to := t.partsIn(hashes)
		if missing := to - from - len(w.drafts); missing > 0 {
			w.drafts = append(w.drafts, make([]logDraft, missing)...)
		}
		if p.dirty.used() {
			t.draftChanges(p, w.drafts, from)
		}
		if hashes.To < t.hashesOf(from).To {
			continue // The next page goes on with the same part.
		}
		for index := from; index < to; index++ {
			t.endLog(index, &w.drafts[index-from])
		}
	}
	t.storedLen = nil
}

// draftChanges leaves a page clean. It removes the tombstones of whole parts, which only waited for this.
func (t *table) draftChanges(p *page, drafts []logDraft, firstPart int) {
	var c change
	for ref := range p.dirty.below(len(p.arena)) {
		c.set(p.at(ref), p.marked.has(ref))
		if len(t.storedLen) > 0 && t.storedLen[c.key] > 0 {
			c.op = opAppend
			c.value = c.value[t.storedLen[c.key]:]
		}
		index := t.partAt(c.key.Hash)
		draft := &drafts[index-firstPart]
		draft.changes = c.appendTo(draft.changes)
		draft.hasMarks = draft.hasMarks || c.marked
		if len(draft.changes) >= sliceBytes {
			t.endLog(index, draft)
		}
		if c.op == opDelete && t.parts[index].residence == whole {
			slot, _ := p.find(c.key)
			p.remove(slot)
		}
	}
	p.dirty.clear()
	t.tidy(p)
}

func (t *table) endLog(index int, draft *logDraft) {
	if len(draft.changes) == 0 {
		return
	}
	p := &t.parts[index]
	log := t.state.segments.write(draft.changes, 0)
	if draft.hasMarks {
		log.marks = t.markEra()
		p.loggedMarks = log.marks
		t.storedMarks = true
	}
	p.logs = append(p.logs, log)
	*draft = logDraft{changes: reuse(draft.changes)}
}

// replayLogs brings a part's logs into memory, if that has not been done.
func (t *table) replayLogs(index int) {
	p := &t.parts[index]
	if p.residence != unread {
		return
	}
	s := t.state
	s.unfinished++
	groups := t.hashesOf(index).Groups()
	var c change
	for i := range p.logs {
		log := &p.logs[i]
		wanted := groups.Intersect(log.segment.groups)
		for r := record.NewReader(s.segments.read(log)); r.Len() > 0; {
			c.read(&r, log.marks == t.markEra())
			if wanted.Has(c.key.Group()) {
				c.rehash()
				t.replay(p, &c)
			}
		}
	}
	if len(p.runs) > 0 {
		t.setResidence(p, overlaid)
	} else {
		t.setResidence(p, whole)
	}
	s.unfinished--
}

func (t *table) replay(holder *part, c *change) {
	if c.op == opAppend && !t.isInMemory(c.key) {
		if base := t.search(holder, c.key); base.op == opPut {
			t.restore(&base)
		}
	}
	if c.op != opDelete {
		t.restore(c)
		return
	}
	p := t.page(c.key.Hash)
	if len(holder.runs) > 0 {
		p.bury(c.key)
	} else if slot, ref := p.find(c.key); ref != 0 {
		p.remove(slot)
	}
	t.tidy(p)
}
