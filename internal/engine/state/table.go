package state

import (
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
)

// table implements [keyed.Table]. What it has in memory is an extendible hash table.
//
// The directory has 2^depth elements, and the first depth bits of a key's hash pick the element that points to the
// key's [page]. A page whose own depth is lower fills a run of neighbouring elements:
//
//	first 2 bits:  00  01  10  11
//	page:          A   A   B   C      A has depth 1; B and C have depth 2
//
// A page that fills up splits in two by the next bit of the hash. If the page was as deep as the table, the directory
// doubles first. So growing never copies more than one page of entries.
//
// Invariants:
//   - No page is deeper than the table, and pages are never merged.
//   - The pages are in order of hash, so a range of key groups is a run of pages.
//   - [table.tidy] follows every write to a page, and every loop over a page's entries that may write.
//   - A key is fetched into memory before it is written, so a write finds the same there as in a whole table.
type table struct {
	state     *State
	id        keyed.TableID
	depth     uint8
	directory []*page // nil once the table is dropped
	parts     []part
	partial   int // the number of parts that are not whole

	count        int
	live         int64 // the bytes of the entries in a log
	changed      int64 // the arrival time of the last write
	hasUncounted bool  // false only if no part is uncounted

	hasMarks    bool // false only if no entry has a mark, so that a quiet tick visits no page
	storedMarks bool // some slice has marks that count
	unmarked    bool // the next commit has to void the marks in earlier slices
	unmarks     uint32

	pending bool // the table is in [State.pending]
	// namedIn is the last segment whose manifest says that the table exists, if there is one.
	namedIn *segment
	// storedLen has, for long entries that were only appended to or marked, how much of the value the store holds.
	storedLen map[keyed.Key]int
}

// entryOverhead is about what an entry takes in a log beyond its key and value.
const entryOverhead = 4

func entryBytes(key keyed.Key, value []byte) int64 {
	return int64(len(key.Text) + len(value) + entryOverhead)
}

func (t *table) overhead() int64 { return tableOverhead + int64(len(t.id.Name)) }

// markEra changes at each Unmark, which so voids the marks of all slices at once.
func (t *table) markEra() uint32 { return t.unmarks + 1 }

func (t *table) page(hash uint32) *page {
	p := t.directory[uint64(hash)>>(32-t.depth)]
	p.used = t.state.memory.clock
	return p
}

func (t *table) Len() int {
	t.countUncounted()
	return t.count
}

func (t *table) Changed() int64 { return t.changed }

func (t *table) Get(key keyed.Key) ([]byte, bool) {
	p := t.page(key.Hash)
	if _, ref := p.find(key); ref != 0 {
		e := p.at(ref)
		return e.value(), !e.isTombstone()
	}
	if t.partial == 0 {
		return nil, false
	}
	found := t.load(key)
	return found.value, found.op == opPut
}

func (t *table) Put(key keyed.Key, value []byte) {
	t.fetch(key)
	if len(t.storedLen) > 0 {
		delete(t.storedLen, key)
	}
	t.write(key, value, false)
}

func (t *table) Append(key keyed.Key, tail []byte) {
	t.fetch(key)
	p := t.page(key.Hash)
	if _, ref := p.find(key); ref != 0 {
		t.noteStoredLen(p, ref)
	}
	t.write(key, tail, true)
}

// write sets the value of a key that has been fetched, or appends to it.
func (t *table) write(key keyed.Key, data []byte, appending bool) {
	t.touch()
	p := t.page(key.Hash)
	ref, added, grown := p.write(key, data, appending)
	p.dirty.add(ref)
	if grown != 0 {
		t.resize(&t.parts[t.partAt(key.Hash)], added, grown)
	}
	t.tidy(p)
	t.settle(key)
}

// settle ends a write to a key. The caller must hold no ref, since entries may leave memory.
func (t *table) settle(key keyed.Key) {
	if t.live > dividedFrom && !t.isDivided() {
		t.divide()
	}
	if t.state.memory.isOverBudget() {
		t.evictAfterWrite(key)
	}
}

// noteStoredLen records the length of a long entry that is about to become dirty, so that the next commit logs only
// what is appended.
func (t *table) noteStoredLen(p *page, ref entryRef) {
	const worthNoting = 256
	if e := p.at(ref); !p.dirty.has(ref) && e.valueLen() >= worthNoting {
		if t.storedLen == nil {
			t.storedLen = map[keyed.Key]int{}
		}
		t.storedLen[keyed.Key{Text: strings.Clone(e.text()), Hash: e.hash()}] = e.valueLen()
	}
}

// touch must be called before any change to an entry.
func (t *table) touch() {
	t.changed = t.state.now
	t.addPending()
}

func (t *table) addPending() {
	if !t.pending {
		t.pending = true
		t.state.pending = append(t.state.pending, t)
	}
}

func (t *table) Delete(key keyed.Key) {
	t.fetch(key)
	p := t.page(key.Hash)
	slot, ref := p.find(key)
	if ref == 0 || p.at(ref).isTombstone() {
		return
	}
	t.touch()
	delete(t.storedLen, key)
	holder := &t.parts[t.partAt(key.Hash)]
	t.resize(holder, -1, -entryBytes(key, p.at(ref).value()))
	if holder.isStored() {
		p.dirty.add(p.bury(key))
	} else {
		p.remove(slot)
	}
	t.tidy(p)
	t.settle(key)
}

func (t *table) Mark(key keyed.Key) {
	t.fetch(key)
	p := t.page(key.Hash)
	if _, ref := p.find(key); ref != 0 && !p.marked.has(ref) && !p.at(ref).isTombstone() {
		t.addPending()
		t.noteStoredLen(p, ref)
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
	if _, ref := p.find(key); ref != 0 {
		return p.marked.has(ref)
	}
	return t.partial > 0 && t.load(key).marked
}

func (t *table) Unmark() {
	if !t.hasMarks {
		return
	}
	t.hasMarks = false
	for p := range t.pages(AllHashes) {
		p.marked.clear()
	}
	if t.storedMarks {
		t.storedMarks = false
		t.unmarked = true
		t.unmarks++
		t.state.lookup.forget()
		t.addPending()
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
