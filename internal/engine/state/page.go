package state

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/weir/weir/internal/engine/keyed"
)

// page holds the entries of one table whose hashes share their first depth bits.
//
// The entries lie end to end in the arena, and the slots are an open-addressing index into the arena. A new entry goes
// at the end. An entry that is deleted, or that changes its size class, stays behind as a dead entry until the page is
// compacted. Neither the arena nor the slots hold pointers, so the garbage collector does not scan them.
//
// Invariants:
//   - Each live entry, which may be a tombstone, has exactly one slot. The dirty set holds only live entries, and the
//     marked set no tombstones.
//   - The number of slots is a power of two. [table.tidy] adds slots when more than three quarters are in use.
//   - While pins is above 0, the page is not split, compacted or evicted, so a loop's refs stay valid. A loop pins only a
//     page whose parts are whole, so nothing is loaded into it either.
//   - An arena that a page gives up is not reused, so a slice of it stays readable.
type page struct {
	table  *table
	first  uint32 // the lowest hash
	depth  uint8
	count  int      // live entries
	slots  []uint64 // hash<<32 | entryRef, or 0 if empty; probed linearly
	recent int      // the slot last found
	arena  []byte
	waste  int    // bytes of dead entries
	dirty  refSet // entries that have changed since they were stored
	marked refSet

	used    uint64 // the memory's clock at the last use
	pins    int    // loops and writes that need the page to stay as it is
	charged int64  // memory counted against the budget
}

const (
	minSlots = 8
	// A page splits rather than grow beyond maxSlots slots or maxArena bytes of live entries.
	maxSlots = 1 << 14
	maxArena = 1 << 20
	// Beyond maxDepth, the bits of the hash that pick a page would overlap the bits that pick a slot.
	maxDepth = 18
)

func (p *page) at(ref entryRef) entry { return p.arena[int(ref-1)*8:] }

func (p *page) hashes() Hashes {
	return Hashes{From: uint64(p.first), To: uint64(p.first) + 1<<(32-p.depth)}
}

// find returns the slot and the ref of a key. For a missing key, it returns the slot where the key belongs and 0.
func (p *page) find(key keyed.Key) (int, entryRef) {
	mask := len(p.slots) - 1
	// A key is usually read, written and marked in a row. Trying the last slot first avoids the probe, whose end is a
	// branch that the processor cannot predict.
	recent := p.slots[p.recent&mask]
	if uint32(recent>>32) == key.Hash && recent != 0 && p.at(entryRef(recent)).text() == key.Text {
		return p.recent & mask, entryRef(recent)
	}
	for i := int(key.Hash) & mask; ; i = (i + 1) & mask {
		slot := p.slots[i]
		if slot == 0 || uint32(slot>>32) == key.Hash && p.at(entryRef(slot)).text() == key.Text {
			p.recent = i
			return i, entryRef(slot)
		}
	}
}

// candidate returns the ref of the first entry with this hash, or 0. It reads only the slots.
func (p *page) candidate(hash uint32) entryRef {
	mask := len(p.slots) - 1
	for i := int(hash) & mask; ; i = (i + 1) & mask {
		if slot := p.slots[i]; slot == 0 || uint32(slot>>32) == hash {
			return entryRef(slot)
		}
	}
}

// write sets a value or appends to it. It returns the entry, and how many entries and bytes of a log that has added.
func (p *page) write(key keyed.Key, data []byte, appending bool) (ref entryRef, added int, grown int64) {
	slot, ref := p.find(key)
	if ref == 0 {
		p.count++
		return p.add(slot, key, nil, data), 1, entryBytes(key, data)
	}
	e := p.at(ref)
	var head []byte
	if appending {
		head = e.value()
	}
	grown = int64(len(head) + len(data) - e.valueLen())
	if e.isTombstone() {
		e[7] &^= flagTombstone >> 24
		added, grown = 1, entryBytes(key, data)
	}
	if sizeClass(headerBytes+len(key.Text)+len(head)+len(data)) == e.size() {
		binary.LittleEndian.PutUint32(e[8:], uint32(len(head)+len(data)))
		copy(e.value()[len(head):], data)
		return ref, added, grown
	}
	marked := p.marked.has(ref)
	p.kill(ref)
	ref = p.add(slot, key, head, data)
	if marked {
		p.marked.add(ref)
	}
	return ref, added, grown
}

// bury makes a key's entry a tombstone.
func (p *page) bury(key keyed.Key) entryRef {
	ref, _, _ := p.write(key, nil, false)
	p.at(ref)[7] |= flagTombstone >> 24
	p.marked.remove(ref)
	return ref
}

// remove deletes the entry in a slot, and leaves no tombstone.
func (p *page) remove(slot int) {
	p.kill(entryRef(p.slots[slot]))
	p.vacate(slot)
	p.count--
}

// add puts an entry at the end of the arena and points the slot at the entry. The value is head followed by tail.
func (p *page) add(slot int, key keyed.Key, head, tail []byte) entryRef {
	start := len(p.arena)
	size := sizeClass(headerBytes + len(key.Text) + len(head) + len(tail))
	if start+size > cap(p.arena) {
		p.arena = append(make([]byte, 0, start+size+start/2), p.arena...)
	}
	p.arena = p.arena[:start+size]
	e := p.arena[start:]
	binary.LittleEndian.PutUint32(e, key.Hash)
	binary.LittleEndian.PutUint32(e[4:], uint32(len(key.Text)))
	binary.LittleEndian.PutUint32(e[8:], uint32(len(head)+len(tail)))
	keyLen := copy(e[headerBytes:], key.Text)
	value := e[headerBytes+keyLen:]
	headLen := copy(value, head)
	copy(value[headLen:], tail)
	ref := refAt(start)
	p.slots[slot] = uint64(key.Hash)<<32 | uint64(ref)
	return ref
}

// kill makes an entry dead. The caller must reuse or vacate the entry's slot.
func (p *page) kill(ref entryRef) {
	e := p.at(ref)
	e[7] |= flagDead >> 24
	p.waste += e.size()
	p.dirty.remove(ref)
	p.marked.remove(ref)
}

// refs yields the live entries in arena order. It skips entries that are added after the loop has started.
func (p *page) refs() iter.Seq[entryRef] {
	return func(yield func(entryRef) bool) {
		end := len(p.arena)
		for offset := 0; offset < end; {
			e := entry(p.arena[offset:])
			ref := refAt(offset)
			offset += e.size()
			if !e.dead() && !yield(ref) {
				return
			}
		}
	}
}

// vacate empties a slot. It moves back the later slots whose probes had passed that slot, so no probe ends early.
func (p *page) vacate(hole int) {
	mask := len(p.slots) - 1
	for i := (hole + 1) & mask; p.slots[i] != 0; i = (i + 1) & mask {
		if home := int(p.slots[i]>>32) & mask; (i-home)&mask >= (i-hole)&mask {
			p.slots[hole] = p.slots[i]
			hole = i
		}
	}
	p.slots[hole] = 0
}

// index rebuilds the slots from the arena, with room for the given number of entries.
func (p *page) index(room int) {
	size := max(minSlots, 1<<bits.Len(uint(room*4/3)))
	slots := make([]uint64, size)
	mask := len(slots) - 1
	for ref := range p.refs() {
		hash := p.at(ref).hash()
		i := int(hash) & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = uint64(hash)<<32 | uint64(ref)
	}
	p.slots = slots
}

// within yields the live entries whose hashes are in a range, or only the marked ones.
func (p *page) within(hashes Hashes, markedOnly bool) iter.Seq[entryRef] {
	return func(yield func(entryRef) bool) {
		take := func(ref entryRef) bool { return !hashes.has(p.at(ref).hash()) || yield(ref) }
		switch {
		case markedOnly:
			p.marked.below(len(p.arena))(take)
		case hashes.To == hashes.From+1:
			// A probe passes every entry with the hash.
			mask := len(p.slots) - 1
			for i := int(hashes.From) & mask; p.slots[i] != 0 && take(entryRef(p.slots[i])); {
				i = (i + 1) & mask
			}
		default:
			p.refs()(take)
		}
	}
}

// refill replaces the page's entries with the live entries of old that belong in it and are in none of the lost key
// groups, and leaves room to grow.
func (p *page) refill(old page, lost Groups) {
	hashes := p.hashes()
	stays := func(e entry) bool { return hashes.has(e.hash()) && !lost.Has(GroupAt(uint64(e.hash()))) }
	size := 0
	p.count = 0
	p.waste = 0
	for ref := range old.refs() {
		if e := old.at(ref); stays(e) {
			p.count++
			size += e.size()
		}
	}
	p.arena = make([]byte, 0, size+size*3/8)
	p.dirty = refSet{}
	p.marked = refSet{}
	for ref := range old.refs() {
		if e := old.at(ref); stays(e) {
			moved := refAt(len(p.arena))
			p.arena = append(p.arena, e[:e.size()]...)
			if old.dirty.has(ref) {
				p.dirty.add(moved)
			}
			if old.marked.has(ref) {
				p.marked.add(moved)
			}
		}
	}
	p.index(p.count + p.count/4)
}

func (p *page) crowded() bool { return p.count*4 > len(p.slots)*3 }

// memory returns the bytes that evicting the page would free.
func (p *page) memory() int64 {
	if cap(p.arena) == 0 {
		return 0
	}
	return int64(cap(p.arena) + 8*cap(p.slots))
}
