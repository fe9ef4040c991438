package state

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// An entry is a header (hash, key length, value length), the key, the value, and padding up to its size class, which
// lets most values change in place.
type entry []byte

const (
	headerBytes = 12
	// flagDead, in the key's length, marks an entry that was deleted or has moved to the end of the arena.
	flagDead = 1 << 31
)

func (e entry) hash() uint32   { return binary.LittleEndian.Uint32(e) }
func (e entry) keyLen() int    { return int(binary.LittleEndian.Uint32(e[4:]) &^ flagDead) }
func (e entry) valueLen() int  { return int(binary.LittleEndian.Uint32(e[8:])) }
func (e entry) dead() bool     { return binary.LittleEndian.Uint32(e[4:])&flagDead != 0 }
func (e entry) text() string   { return record.View(e[headerBytes : headerBytes+e.keyLen()]) }
func (e entry) key() keyed.Key { return keyed.Key{Text: e.text(), Hash: e.hash()} }
func (e entry) size() int      { return sizeClass(headerBytes + e.keyLen() + e.valueLen()) }

func (e entry) value() []byte {
	start := headerBytes + e.keyLen()
	end := start + e.valueLen()
	return e[start:end:end]
}

// sizeClass rounds up to 8 bytes, and larger sizes to a quarter of a power of two, so that appending is linear.
func sizeClass(n int) int {
	unit := 8
	if n > 64 {
		unit = 1 << (bits.Len(uint(n-1)) - 3)
	}
	return (n + unit - 1) &^ (unit - 1)
}

// A place is an entry's offset in its arena, in units of 8 bytes, plus 1.
type place = uint32

// page holds the entries of one table whose hashes share their first depth bits. It has no pointers for the garbage
// collector to follow, so it works in a file's memory too.
//
// Memory that a page lets go of is not used again before [State.Recycle], so a slice of it stays readable.
type page struct {
	table  *table
	depth  uint8
	count  int
	slots  []uint64 // hash<<32 | place, by linear probing
	recent int      // the slot last found
	arena  []byte
	waste  int      // bytes of dead entries
	dirty  placeSet // entries that have changed since they were logged
	marked placeSet

	used    uint64 // the state's clock at the last use
	pins    int    // loops that are inside this page
	charged int64  // memory counted against the budget
	// These are the arena and the slots, while the spill holds them.
	heldArena, heldSlots []byte
}

const (
	leastSlots = 8
	mostSlots  = 1 << 14
	mostArena  = 1 << 20
	// Deeper than this, the bits that pick a page would overlap those that pick a slot.
	mostDepth = 18
)

func (p *page) at(where place) entry { return p.arena[int(where-1)*8:] }

// find returns the slot that holds key and its place, or else the slot where it belongs and 0.
func (p *page) find(key keyed.Key) (int, place) {
	mask := len(p.slots) - 1
	// A key is mostly read, written and marked in a row, and the end of a probe is a branch that cannot be foreseen.
	if slot := p.slots[p.recent&mask]; uint32(slot>>32) == key.Hash && slot != 0 && p.at(place(slot)).text() == key.Text {
		return p.recent & mask, place(slot)
	}
	for i := int(key.Hash) & mask; ; i = (i + 1) & mask {
		slot := p.slots[i]
		if slot == 0 || uint32(slot>>32) == key.Hash && p.at(place(slot)).text() == key.Text {
			p.recent = i
			return i, place(slot)
		}
	}
}

// candidate returns the place of the first entry with this hash, or 0, without looking at the entry.
func (p *page) candidate(hash uint32) place {
	mask := len(p.slots) - 1
	for i := int(hash) & mask; ; i = (i + 1) & mask {
		if slot := p.slots[i]; slot == 0 || uint32(slot>>32) == hash {
			return place(slot)
		}
	}
}

// add puts an entry at the end of the arena and points the slot at it. Its value is head and then tail.
func (p *page) add(slot int, key keyed.Key, head, tail []byte) place {
	start, size := len(p.arena), sizeClass(headerBytes+len(key.Text)+len(head)+len(tail))
	if start+size > cap(p.arena) {
		p.arena = append(make([]byte, 0, start+size+start/2), p.arena...)
	}
	p.arena = p.arena[:start+size]
	e := p.arena[start:]
	binary.LittleEndian.PutUint32(e, key.Hash)
	binary.LittleEndian.PutUint32(e[4:], uint32(len(key.Text)))
	binary.LittleEndian.PutUint32(e[8:], uint32(len(head)+len(tail)))
	e = e[headerBytes+copy(e[headerBytes:], key.Text):]
	copy(e[copy(e, head):], tail)
	where := place(start/8 + 1)
	p.slots[slot] = uint64(key.Hash)<<32 | uint64(where)
	return where
}

func (p *page) kill(where place) {
	e := p.at(where)
	e[7] |= flagDead >> 24
	p.waste += e.size()
	p.dirty.remove(where)
	p.marked.remove(where)
}

// places loops over the live entries that the page has when it starts.
func (p *page) places() iter.Seq[place] {
	return func(yield func(place) bool) {
		for offset, end := 0, len(p.arena); offset < end; {
			e, where := entry(p.arena[offset:]), place(offset/8+1)
			offset += e.size()
			if !e.dead() && !yield(where) {
				return
			}
		}
	}
}

// vacate empties a slot, and moves back the slots that had probed past it.
func (p *page) vacate(hole int) {
	mask := len(p.slots) - 1
	for i := (hole + 1) & mask; p.slots[i] != 0; i = (i + 1) & mask {
		if home := int(p.slots[i]>>32) & mask; (i-home)&mask >= (i-hole)&mask {
			p.slots[hole], hole = p.slots[i], i
		}
	}
	p.slots[hole] = 0
}

// index makes the slots again from the arena, with room for so many entries.
func (p *page) index(room int) {
	size := max(leastSlots, 1<<bits.Len(uint(room*4/3)))
	slots := make([]uint64, size)
	mask := len(slots) - 1
	for where := range p.places() {
		hash := p.at(where).hash()
		i := int(hash) & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = uint64(hash)<<32 | uint64(where)
	}
	p.slots = slots
}

// refill gives p those entries of old whose hash has the wanted value under mask, and room to grow.
func (p *page) refill(old page, mask, wanted uint32) {
	size := 0
	p.count, p.waste = 0, 0
	for where := range old.places() {
		if e := old.at(where); e.hash()&mask == wanted {
			p.count, size = p.count+1, size+e.size()
		}
	}
	p.arena, p.dirty, p.marked = make([]byte, 0, size+size*3/8), placeSet{}, placeSet{}
	for where := range old.places() {
		if e := old.at(where); e.hash()&mask == wanted {
			now := place(len(p.arena)/8 + 1)
			p.arena = append(p.arena, e[:e.size()]...)
			if old.dirty.has(where) {
				p.dirty.add(now)
			}
			if old.marked.has(where) {
				p.marked.add(now)
			}
		}
	}
	p.index(p.count + p.count/4)
}

func (p *page) crowded() bool { return p.count*4 > len(p.slots)*3 }

func (p *page) memory() int64 {
	if cap(p.arena) == 0 {
		return 0 // there is nothing to spill
	}
	return int64(cap(p.arena) - len(p.heldArena) + 8*cap(p.slots) - len(p.heldSlots))
}

// placeSet is a bitmap, so that a loop over it goes through the arena in order, which the processor can foresee.
type placeSet struct {
	words []uint64
}

func (s *placeSet) has(where place) bool {
	return int(where/64) < len(s.words) && s.words[where/64]&(1<<(where%64)) != 0
}

func (s *placeSet) add(where place) {
	if word := int(where / 64); word >= len(s.words) {
		s.words = append(s.words, make([]uint64, word+1-len(s.words))...)
	}
	s.words[where/64] |= 1 << (where % 64)
}

func (s *placeSet) remove(where place) {
	if int(where/64) < len(s.words) {
		s.words[where/64] &^= 1 << (where % 64)
	}
}

func (s *placeSet) clear() { s.words = s.words[:0] }

// used is false only if the set is empty.
func (s *placeSet) used() bool { return len(s.words) > 0 }

// below loops over the places that lie in the first bytes of the arena.
func (s *placeSet) below(bytes int) iter.Seq[place] {
	return func(yield func(place) bool) {
		for i := 0; i < len(s.words); i++ {
			for word := s.words[i]; word != 0; word &= word - 1 {
				if where := i*64 + bits.TrailingZeros64(word); where > bytes/8 || !yield(place(where)) {
					return
				}
			}
		}
	}
}
