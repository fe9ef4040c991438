package state

import (
	"encoding/binary"
	"math/bits"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// An entry is a header (hash, key length with flags, value length), the key, the value, and padding up to its size
// class, which lets most values change in place.
type entry []byte

const (
	headerBytes = 12
	keyLenMask  = 1<<28 - 1

	flagDead   = 1 << 28 // deleted, or moved to the end of the arena
	flagDirty  = 1 << 29 // changed since it was logged
	flagMarked = 1 << 30
	flagLogged = 1 << 31 // the log holds some version of it
)

func (e entry) hash() uint32         { return binary.LittleEndian.Uint32(e) }
func (e entry) flags() uint32        { return binary.LittleEndian.Uint32(e[4:]) &^ keyLenMask }
func (e entry) keyLen() int          { return int(binary.LittleEndian.Uint32(e[4:]) & keyLenMask) }
func (e entry) valueLen() int        { return int(binary.LittleEndian.Uint32(e[8:])) }
func (e entry) has(flag uint32) bool { return e.flags()&flag != 0 }
func (e entry) set(flags uint32)     { e[7] |= byte(flags >> 24) }
func (e entry) unset(flags uint32)   { e[7] &^= byte(flags >> 24) }
func (e entry) text() string         { return record.View(e[headerBytes : headerBytes+e.keyLen()]) }
func (e entry) key() plugin.Key      { return plugin.Key{Text: e.text(), Hash: e.hash()} }
func (e entry) size() int            { return sizeClass(headerBytes + e.keyLen() + e.valueLen()) }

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
// collector to follow, and its arena is its form on disk too.
//
// Memory that a page lets go of is never used again, so a slice of it stays readable.
type page struct {
	table  *table
	depth  uint8
	count  int
	slots  []uint64 // hash<<32 | place, by linear probing; nil while the page is spilled
	arena  []byte
	waste  int     // bytes of dead entries
	dirty  []place // may name dead entries
	marked []place // likewise

	used       uint64 // the state's clock at the last use
	pins       int    // loops that are inside this page
	charged    int64  // memory counted against the budget
	spill      Extent // where an up-to-date copy is, if Len > 0
	hasMarks   bool   // stays true while the page is spilled
	staleMarks bool   // the spilled copy has marks that were taken off since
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
func (p *page) find(key plugin.Key) (int, place) {
	mask := len(p.slots) - 1
	for i := int(key.Hash) & mask; ; i = (i + 1) & mask {
		slot := p.slots[i]
		if slot == 0 || uint32(slot>>32) == key.Hash && p.at(place(slot)).text() == key.Text {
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
func (p *page) add(slot int, key plugin.Key, flags uint32, head, tail []byte) {
	start, size := len(p.arena), sizeClass(headerBytes+len(key.Text)+len(head)+len(tail))
	if start+size > cap(p.arena) {
		p.arena = append(make([]byte, 0, start+size+start/2), p.arena...)
	}
	p.arena = p.arena[:start+size]
	e := p.arena[start:]
	binary.LittleEndian.PutUint32(e, key.Hash)
	binary.LittleEndian.PutUint32(e[4:], uint32(len(key.Text))|flags)
	binary.LittleEndian.PutUint32(e[8:], uint32(len(head)+len(tail)))
	e = e[headerBytes+copy(e[headerBytes:], key.Text):]
	copy(e[copy(e, head):], tail)
	where := place(start/8 + 1)
	p.slots[slot] = uint64(key.Hash)<<32 | uint64(where)
	p.list(where, flags)
}

func (p *page) list(where place, flags uint32) {
	if flags&flagDirty != 0 {
		p.dirty = append(p.dirty, where)
	}
	if flags&flagMarked != 0 {
		p.marked, p.hasMarks = append(p.marked, where), true
	}
}

func (p *page) kill(e entry) {
	e.set(flagDead)
	p.waste += e.size()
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

// index makes the slots and lists again from the arena, with room for so many entries.
func (p *page) index(room int) {
	p.slots = make([]uint64, max(leastSlots, 1<<bits.Len(uint(room*4/3))))
	p.dirty, p.marked = p.dirty[:0], p.marked[:0]
	mask := len(p.slots) - 1
	for offset := 0; offset < len(p.arena); {
		e, where := entry(p.arena[offset:]), place(offset/8+1)
		offset += e.size()
		if e.has(flagDead) {
			continue
		}
		if p.staleMarks {
			e.unset(flagMarked)
		}
		i := int(e.hash()) & mask
		for p.slots[i] != 0 {
			i = (i + 1) & mask
		}
		p.slots[i] = uint64(e.hash())<<32 | uint64(where)
		p.list(where, e.flags())
	}
	p.staleMarks = false
}

// refill gives p those live entries of arena whose hash has the wanted value under mask, and room to double.
func (p *page) refill(arena []byte, mask, wanted uint32) {
	each := func(visit func(e entry)) {
		for offset := 0; offset < len(arena); {
			e := entry(arena[offset:])
			e = e[:e.size()]
			offset += len(e)
			if !e.has(flagDead) && e.hash()&mask == wanted {
				visit(e)
			}
		}
	}
	size := 0
	p.count, p.waste = 0, 0
	each(func(e entry) { p.count, size = p.count+1, size+len(e) })
	p.arena, p.dirty, p.marked = make([]byte, 0, size+min(size, mostArena)), nil, nil
	each(func(e entry) { p.arena = append(p.arena, e...) })
	p.index(p.count + p.count/4)
}

func (p *page) crowded() bool { return p.count*4 > len(p.slots)*3 }

func (p *page) memory() int64 {
	return int64(cap(p.arena) + 8*cap(p.slots) + 4*(cap(p.dirty)+cap(p.marked)))
}
