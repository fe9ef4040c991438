package state

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
)

// table is an extendible hash table: a page that fills up splits in two by the next bit of the hash, so that growing
// never copies more than a page, and each page can leave memory alone.
type table struct {
	state     *State
	id        keyed.TableID
	depth     uint8
	directory []*page // by the first depth bits of the hash
	count     int
	live      int64 // bytes that a snapshot of it takes
	changed   int64
	hasMarks  bool // false only if no page has one, so that a quiet tick visits none

	pending     bool           // it is in the state's list of tables to log
	logged      bool           // the log knows of it
	loggedMarks bool           // the log holds marks for it
	loggedLen   map[string]int // for entries that were only appended to, how much of the value the log holds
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
	if _, where := p.find(key); where != 0 {
		return p.at(where).value(), true
	}
	return nil, false
}

func (t *table) Put(key keyed.Key, value []byte) {
	p, where := t.write(key, value, false)
	p.dirty.add(where)
	t.tidy(p)
}

func (t *table) Append(key keyed.Key, tail []byte) {
	p := t.page(key.Hash)
	if _, where := p.find(key); where != 0 {
		t.noteLoggedLen(p, where)
	}
	p, where := t.write(key, tail, true)
	p.dirty.add(where)
	t.tidy(p)
}

// write sets a value or adds to it, and returns where the entry now is. Its page must then be tidied.
func (t *table) write(key keyed.Key, data []byte, appending bool) (*page, place) {
	p := t.page(key.Hash)
	t.touch()
	slot, where := p.find(key)
	if where == 0 {
		p.count++
		t.count++
		t.resize(len(key.Text) + len(data) + entryOverhead)
		return p, p.add(slot, key, nil, data)
	}
	e := p.at(where)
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
		return p, where
	}
	marked := p.marked.has(where)
	p.kill(where)
	if where = p.add(slot, key, head, data); marked {
		p.marked.add(where)
	}
	return p, where
}

// noteLoggedLen spares a long entry that is about to get dirty from being logged whole.
func (t *table) noteLoggedLen(p *page, where place) {
	const worthNoting = 256
	if e := p.at(where); !p.dirty.has(where) && e.valueLen() >= worthNoting {
		if t.loggedLen == nil {
			t.loggedLen = map[string]int{}
		}
		t.loggedLen[strings.Clone(e.text())] = e.valueLen()
	}
}

func (t *table) resize(bytes int) {
	t.live += int64(bytes)
	t.state.live += int64(bytes)
	t.state.largest = max(t.state.largest, t.live)
}

// touch comes before any change to an entry.
func (t *table) touch() {
	t.changed = t.state.now
	if !t.pending {
		t.state.enlist(t)
	}
}

func (t *table) Delete(key keyed.Key) {
	p := t.page(key.Hash)
	slot, where := p.find(key)
	if where == 0 {
		return
	}
	t.touch()
	e := p.at(where)
	if t.logged {
		t.state.log.delete(t, key)
	}
	delete(t.loggedLen, key.Text)
	t.resize(-len(key.Text) - e.valueLen() - entryOverhead)
	p.kill(where)
	p.vacate(slot)
	p.count--
	t.count--
	t.tidy(p)
}

// tidy splits, compacts or grows a page that needs it, and keeps the state within its budget.
func (t *table) tidy(p *page) {
	const leastWaste, leastToSplit = 1 << 10, 64
	full := p.crowded() && len(p.slots) >= mostSlots || len(p.arena)-p.waste > mostArena && p.count >= leastToSplit
	switch {
	case p.pins > 0:
	case full && p.depth < mostDepth:
		t.split(p)
	case p.waste > max(leastWaste, len(p.arena)/2):
		p.refill(*p, 0, 0)
	case p.crowded():
		p.index(p.count)
	}
	t.state.charge(p)
}

func (t *table) split(p *page) {
	if p.depth == t.depth {
		doubled := make([]*page, 2*len(t.directory))
		for i := range doubled {
			doubled[i] = t.directory[i/2]
		}
		t.directory, t.depth = doubled, t.depth+1
	}
	p.depth++
	upper := &page{table: t, depth: p.depth, used: p.used}
	half := 1 << (t.depth - p.depth)
	first := int(uint64(entry(p.arena).hash())>>(32-t.depth)) &^ (2*half - 1)
	for i := range half {
		t.directory[first+half+i] = upper
	}
	old, bit := *p, uint32(1)<<(32-p.depth)
	upper.refill(old, bit, bit)
	p.refill(old, bit, 0)
	p.pins++
	t.state.charge(upper)
	p.pins--
}

// pages loops over the pages in order of hash, spilled ones too.
func (t *table) pages() iter.Seq[*page] {
	return func(yield func(*page) bool) {
		for hash := uint64(0); hash < 1<<32; {
			p := t.directory[hash>>(32-t.depth)]
			hash += 1 << (32 - p.depth)
			if !yield(p) {
				return
			}
		}
	}
}

// visit runs loop while the page's entries keep their places.
func (t *table) visit(p *page, loop func() bool) bool {
	p.used = t.state.clock
	p.pins++
	more := loop()
	p.pins--
	t.tidy(p)
	return more
}

// entries loops over every entry, or every marked one, by its page and place.
func (t *table) entries(markedOnly bool) iter.Seq2[*page, place] {
	return func(yield func(*page, place) bool) {
		if markedOnly && !t.hasMarks {
			return
		}
		for p := range t.pages() {
			if p.count == 0 || markedOnly && !p.marked.used() {
				continue
			}
			if !t.visit(p, func() bool {
				places := p.places()
				if markedOnly {
					places = p.marked.below(len(p.arena))
				}
				for where := range places {
					if !yield(p, where) {
						return false
					}
				}
				return true
			}) {
				return
			}
		}
	}
}

func (t *table) values(markedOnly bool) iter.Seq2[keyed.Key, []byte] {
	if t.state.narrowed != nil {
		return t.within(*t.state.narrowed, markedOnly)
	}
	return func(yield func(keyed.Key, []byte) bool) {
		for p, where := range t.entries(markedOnly) {
			if e := p.at(where); !yield(e.key(), e.value()) {
				return
			}
		}
	}
}

func (t *table) All() iter.Seq2[keyed.Key, []byte]    { return t.values(false) }
func (t *table) Marked() iter.Seq2[keyed.Key, []byte] { return t.values(true) }

func (t *table) Mark(key keyed.Key) {
	p := t.page(key.Hash)
	if _, where := p.find(key); where != 0 && !p.marked.has(where) {
		if !t.pending {
			t.state.enlist(t)
		}
		t.noteLoggedLen(p, where)
		p.marked.add(where)
		p.dirty.add(where)
		t.hasMarks = true
	}
}

func (t *table) IsMarked(key keyed.Key) bool {
	if !t.hasMarks {
		return false
	}
	p := t.page(key.Hash)
	_, where := p.find(key)
	return where != 0 && p.marked.has(where)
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

// Prefetch relies on the processor overlapping loads that do not depend on each other: first the slots, then the entries.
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
		if where := p.candidate(hash); where != 0 {
			// An entry may lie across two cache lines.
			e := p.at(where)
			sum += uint64(e[0]) + uint64(e[min(len(e), 32)-1])
		}
	}
	t.state.prefetched = sum
}
