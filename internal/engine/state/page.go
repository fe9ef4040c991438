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
// compacted. Neither the arena nor the slots hold pointers, so the garbage collector does not scan them, and they can
// move to a mapped file.
//
// Invariants:
//   - Each live entry has exactly one slot. The dirty and marked sets hold only live entries.
//   - The number of slots is a power of two. [table.tidy] adds slots when more than three quarters are in use.
//   - While pins is above 0, the page is not split, compacted or spilled, so a loop's refs stay valid.
//   - Memory that a page gives up is not reused before [State.Recycle], so a slice of that memory stays readable.
type page struct {
	table  *table
	depth  uint8
	count  int      // live entries
	slots  []uint64 // hash<<32 | entryRef, or 0 if empty; probed linearly
	recent int      // the slot last found
	arena  []byte
	waste  int    // bytes of dead entries
	dirty  refSet // entries that have changed since they were logged
	marked refSet

	used    uint64 // the state's clock at the last use
	pins    int    // loops and other callers that need the page to stay as it is
	charged int64  // memory counted against the budget
	// spilledArena and spilledSlots are the memory of the arena and of the slots while the spill holds it, or else nil.
	spilledArena, spilledSlots []byte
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

// vacate empties a slot. It moves back the later slots whose probes had passed that slot, so no tombstone is needed.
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

// refill replaces the page's entries with the live entries of old for which hash&mask == wanted, and leaves room to
// grow. With a mask of 0 it compacts a page.
func (p *page) refill(old page, mask, wanted uint32) {
	size := 0
	p.count = 0
	p.waste = 0
	for ref := range old.refs() {
		if e := old.at(ref); e.hash()&mask == wanted {
			p.count++
			size += e.size()
		}
	}
	p.arena = make([]byte, 0, size+size*3/8)
	p.dirty = refSet{}
	p.marked = refSet{}
	for ref := range old.refs() {
		if e := old.at(ref); e.hash()&mask == wanted {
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

// memory returns the bytes of the page that are not in the spill.
func (p *page) memory() int64 {
	if cap(p.arena) == 0 {
		return 0 // There is nothing to spill.
	}
	return int64(cap(p.arena) - len(p.spilledArena) + 8*cap(p.slots) - len(p.spilledSlots))
}
