package state

import (
	"encoding/binary"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
)

// table implements [keyed.Table] as an extendible hash table.
//
// The directory has 2^depth elements, and the first depth bits of a key's hash pick the element that points to the
// key's [page]. A page whose own depth is lower fills a run of neighbouring elements:
//
//	first 2 bits:  00  01  10  11
//	page:          A   A   B   C      A has depth 1; B and C have depth 2
//
// A page that fills up splits in two by the next bit of the hash. If the page was as deep as the table, the directory
// doubles first. So growing never copies more than one page of entries, and each page can be spilled by itself.
//
// Invariants:
//   - No page is deeper than the table, and pages are never merged.
//   - The pages are in order of hash, so a range of key groups is a run of pages.
//   - [table.tidy] follows every write to a page, and every loop over a page's entries that may write.
type table struct {
	state     *State
	id        keyed.TableID
	depth     uint8
	directory []*page // nil once the table is dropped
	count     int
	live      int64 // bytes that the table takes in a snapshot
	changed   int64 // the arrival time of the last write
	hasMarks  bool  // false only if no page has a mark, so that a quiet tick visits no page

	pending     bool // the table is in [State.pending]
	logged      bool // the changelog has named the table
	loggedMarks bool // the changelog holds marks for the table
	// loggedLen has, for long entries that were only appended to or marked, how much of the value the changelog holds.
	loggedLen map[string]int
}

// entryOverhead is about what an entry takes in the log beyond its key and value.
const entryOverhead = 4

func (t *table) page(hash uint32) *page {
	p := t.directory[uint64(hash)>>(32-t.depth)]
	p.used = t.state.clock
	return p
}

func (t *table) Len() int       { return t.count }
func (t *table) Changed() int64 { return t.changed }

func (t *table) Get(key keyed.Key) ([]byte, bool) {
	p := t.page(key.Hash)
	if _, ref := p.find(key); ref != 0 {
		return p.at(ref).value(), true
	}
	return nil, false
}

func (t *table) Put(key keyed.Key, value []byte) {
	p, ref := t.write(key, value, false)
	p.dirty.add(ref)
	t.tidy(p)
}

func (t *table) Append(key keyed.Key, tail []byte) {
	p := t.page(key.Hash)
	if _, ref := p.find(key); ref != 0 {
		t.noteLoggedLen(p, ref)
	}
	p, ref := t.write(key, tail, true)
	p.dirty.add(ref)
	t.tidy(p)
}

// write sets a value or appends to it, and returns the entry's page and ref. The caller must then tidy the page.
func (t *table) write(key keyed.Key, data []byte, appending bool) (*page, entryRef) {
	p := t.page(key.Hash)
	t.touch()
	slot, ref := p.find(key)
	if ref == 0 {
		p.count++
		t.count++
		t.resize(len(key.Text) + len(data) + entryOverhead)
		return p, p.add(slot, key, nil, data)
	}
	e := p.at(ref)
	var head []byte
	if appending {
		head = e.value()
	} else if len(t.loggedLen) > 0 {
		delete(t.loggedLen, key.Text)
	}
	t.resize(len(head) + len(data) - e.valueLen())
	if sizeClass(headerBytes+len(key.Text)+len(head)+len(data)) == e.size() {
		binary.LittleEndian.PutUint32(e[8:], uint32(len(head)+len(data)))
		copy(e.value()[len(head):], data)
		return p, ref
	}
	marked := p.marked.has(ref)
	p.kill(ref)
	ref = p.add(slot, key, head, data)
	if marked {
		p.marked.add(ref)
	}
	return p, ref
}

// noteLoggedLen records the length of a long entry that is about to become dirty, so that the next commit logs only
// what is appended.
func (t *table) noteLoggedLen(p *page, ref entryRef) {
	const worthNoting = 256
	if e := p.at(ref); !p.dirty.has(ref) && e.valueLen() >= worthNoting {
		if t.loggedLen == nil {
			t.loggedLen = map[string]int{}
		}
		t.loggedLen[strings.Clone(e.text())] = e.valueLen()
	}
}

// resize adds to the live bytes of the table and of the state.
func (t *table) resize(bytes int) {
	t.live += int64(bytes)
	t.state.live += int64(bytes)
	t.state.largest = max(t.state.largest, t.live)
}

// touch must be called before any change to an entry.
func (t *table) touch() {
	t.changed = t.state.now
	if !t.pending {
		t.state.addPending(t)
	}
}

func (t *table) Delete(key keyed.Key) {
	p := t.page(key.Hash)
	slot, ref := p.find(key)
	if ref == 0 {
		return
	}
	t.touch()
	e := p.at(ref)
	if t.logged {
		t.state.log.delete(t, key)
	}
	delete(t.loggedLen, key.Text)
	t.resize(-len(key.Text) - e.valueLen() - entryOverhead)
	p.kill(ref)
	p.vacate(slot)
	p.count--
	t.count--
	t.tidy(p)
}

// tidy splits, compacts or grows a page that needs it, and keeps the state within its budget.
func (t *table) tidy(p *page) {
	const (
		minWaste   = 1 << 10 // bytes that make a page worth compacting
		minToSplit = 64      // entries, so that a few huge values do not split a page again and again
	)
	full := p.crowded() && len(p.slots) >= maxSlots || len(p.arena)-p.waste > maxArena && p.count >= minToSplit
	switch {
	case p.pins > 0:
		// The loop that has pinned the page tidies it afterwards.
	case full && p.depth < maxDepth:
		t.split(p)
	case p.waste > max(minWaste, len(p.arena)/2):
		p.refill(*p, 0, 0)
	case p.crowded():
		p.index(p.count)
	}
	t.state.charge(p)
}

// split moves the entries whose next bit of the hash is 1 to a new page.
func (t *table) split(p *page) {
	if p.depth == t.depth {
		doubled := make([]*page, 2*len(t.directory))
		for i := range doubled {
			doubled[i] = t.directory[i/2]
		}
		t.directory = doubled
		t.depth++
	}
	p.depth++
	upper := &page{table: t, depth: p.depth, used: p.used}
	// The new page takes the upper half of the old page's run in the directory. Any entry's hash shows where that is.
	half := 1 << (t.depth - p.depth)
	first := int(uint64(entry(p.arena).hash())>>(32-t.depth)) &^ (2*half - 1)
	for i := range half {
		t.directory[first+half+i] = upper
	}
	old := *p
	bit := uint32(1) << (32 - p.depth)
	upper.refill(old, bit, bit)
	p.refill(old, bit, 0)
	// The pin keeps p from being spilled before the caller has charged for its new memory.
	p.pins++
	t.state.charge(upper)
	p.pins--
}

func (t *table) Mark(key keyed.Key) {
	p := t.page(key.Hash)
	if _, ref := p.find(key); ref != 0 && !p.marked.has(ref) {
		if !t.pending {
			t.state.addPending(t)
		}
		t.noteLoggedLen(p, ref)
		p.marked.add(ref)
		p.dirty.add(ref)
		t.hasMarks = true
	}
}

func (t *table) IsMarked(key keyed.Key) bool {
	if !t.hasMarks {
		return false
	}
	p := t.page(key.Hash)
	_, ref := p.find(key)
	return ref != 0 && p.marked.has(ref)
}

func (t *table) Unmark() {
	if !t.hasMarks {
		return
	}
	t.hasMarks = false
	for p := range t.pages() {
		p.marked.clear()
	}
	if t.loggedMarks {
		t.state.log.unmark(t)
		t.loggedMarks = false
	}
}

// Prefetch loads first the slots and then the entries of the messages' keys. The loads in each pass do not depend on
// each other, so the processor overlaps their cache misses.
func (t *table) Prefetch(messages []keyed.Message) {
	var sum uint64
	for i := range messages {
		hash := messages[i].Key.Hash
		p := t.directory[uint64(hash)>>(32-t.depth)]
		sum += p.slots[int(hash)&(len(p.slots)-1)]
	}
	for i := range messages {
		hash := messages[i].Key.Hash
		p := t.directory[uint64(hash)>>(32-t.depth)]
		if ref := p.candidate(hash); ref != 0 {
			// An entry may lie across two cache lines.
			e := p.at(ref)
			sum += uint64(e[0]) + uint64(e[min(len(e), 32)-1])
		}
	}
	t.state.prefetched = sum
}
