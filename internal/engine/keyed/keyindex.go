package keyed

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/cpu"

	"github.com/weir/weir/record"
)

// KeyIndex numbers groups, which are (key, pane) pairs, from 0 in the order met, and counts the rows of each. The
// zero value is empty.
//
// The index is a hash table with linear probing. A key of up to 15 bytes is packed into the two words of its slot, so
// that finding it touches one cache line and compares no bytes one by one. A longer key has its hash there, and the
// offset of its text. A block is looked up in passes (hash, prefetch, probe), so that its cache misses overlap.
type KeyIndex struct {
	slots   []keySlot
	entries []keyEntry // by number
	texts   []byte     // every key, after its length as a uvarint
	probes  []keyProbe
	// prefetched keeps the compiler from dropping the loads that warm the cache.
	prefetched int64
}

type keySlot struct {
	low, high uint64
	pane      int32
	number    int32 // plus 1; 0 if the slot is free
	rows      int64
}

// keyEntry is where a group is in slots and in texts.
type keyEntry struct{ slot, text int }

type keyProbe struct{ low, high, hash uint64 }

const (
	longestInline = 15
	// longKey stands in high where an inline key has its length. In a slot, the offset of its text is added.
	longKey = 0xff << 56
)

var inlineMasks = func() (masks [longestInline + 1][2]uint64) {
	for n := range masks {
		for i := range n {
			masks[n][i/8] |= 0xff << (8 * (i % 8))
		}
	}
	return masks
}()

// pack returns a short key's bytes and length, or a long one's hash.
//
// It reads 16 bytes where that stays within the key's memory page, and masks off those beyond the key: a branch on the
// length would be mispredicted for every other word. The masks assume a little-endian processor.
//
//go:nocheckptr
//go:norace
func pack(key string) (low, high uint64) {
	const page = 4096
	data, n := unsafe.Pointer(unsafe.StringData(key)), uint(len(key))
	if n-1 >= longestInline || uintptr(data)%page > page-16 || cpu.IsBigEndian {
		return packSlowly(key)
	}
	words, masks := (*[2]uint64)(data), &inlineMasks[n]
	return words[0] & masks[0], words[1]&masks[1] | uint64(n)<<56
}

func packSlowly(key string) (low, high uint64) {
	if len(key) > longestInline {
		return xxh3.HashString(key), longKey
	}
	var padded [16]byte
	copy(padded[:], key)
	padded[15] = byte(len(key))
	return binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])
}

func mix(low, high uint64, pane int32) uint64 {
	upper, lower := bits.Mul64(low^0x9e3779b97f4a7c15, high^0xd1b54a32d192ed03)
	return upper ^ lower + uint64(pane)*0x2545f491
}

// Count adds weight to the rows of each key in its pane, and puts the group's number in numbers. panes may be nil.
func (x *KeyIndex) Count(keys []string, panes []int32, weight int64, numbers []int32) {
	x.reserve(len(x.entries) + len(keys))
	x.probes = slices.Grow(x.probes[:0], len(keys))[:len(keys)]
	probes, slots := x.probes[:len(keys)], x.slots
	mask := uint64(len(slots) - 1)
	var pane int32
	for row, key := range keys {
		if panes != nil {
			pane = panes[row]
		}
		low, high := pack(key)
		probes[row] = keyProbe{low, high, mix(low, high, pane)}
	}
	var touched int64
	for row := range probes {
		touched += slots[probes[row].hash&mask].rows
	}
	for row := range probes {
		if probes[row].high == longKey && len(x.texts) > 0 {
			touched += int64(x.texts[min(uint64(len(x.texts)-1), slots[probes[row].hash&mask].high&^longKey)])
		}
	}
	x.prefetched = touched
	numbers = numbers[:len(probes)]
	for row := range probes {
		if panes != nil {
			pane = panes[row]
		}
		probe := &probes[row]
		for at := probe.hash & mask; ; at = (at + 1) & mask {
			slot := &slots[at]
			if slot.number == 0 {
				x.add(int(at), *probe, pane, keys[row])
			} else if (slot.low^probe.low)|(min(slot.high, longKey)^probe.high)|uint64(slot.pane^pane) != 0 ||
				probe.high == longKey && x.textAt(int(slot.high&^longKey)) != keys[row] {
				continue
			}
			slot.rows += weight
			numbers[row] = slot.number - 1
			break
		}
	}
}

func (x *KeyIndex) add(at int, probe keyProbe, pane int32, key string) {
	if probe.high == longKey {
		probe.high += uint64(len(x.texts))
	}
	x.entries = append(x.entries, keyEntry{at, len(x.texts)})
	x.texts = record.AppendBytes(x.texts, key)
	x.slots[at] = keySlot{probe.low, probe.high, pane, int32(len(x.entries)), 0}
}

func (x *KeyIndex) textAt(offset int) string {
	b := x.texts[offset:]
	size, width := uint64(b[0]), 1
	if size >= 0x80 {
		size, width = binary.Uvarint(b)
	}
	return record.View(b[width : width+int(size)])
}

// Len returns the number of groups.
func (x *KeyIndex) Len() int { return len(x.entries) }

// TextBytes returns how much memory the copies of the keys take.
func (x *KeyIndex) TextBytes() int { return len(x.texts) }

// Text returns a group's key, which is valid until Reset.
func (x *KeyIndex) Text(number int) string { return x.textAt(x.entries[number].text) }

// Group returns a group's pane, and the sum of the weights of its rows.
func (x *KeyIndex) Group(number int) (pane int32, rows int64) {
	slot := &x.slots[x.entries[number].slot]
	return slot.pane, slot.rows
}

// reserve keeps the slots at most half full. Entries move in the order met, so common keys keep their first choice.
func (x *KeyIndex) reserve(entries int) {
	if 2*entries <= len(x.slots) {
		return
	}
	old := x.slots
	size := 1 << bits.Len(uint(2*entries-1))
	x.slots = make([]keySlot, size)
	mask := uint64(len(x.slots) - 1)
	for i := range x.entries {
		slot := old[x.entries[i].slot]
		at := mix(slot.low, min(slot.high, longKey), slot.pane) & mask
		for x.slots[at].number != 0 {
			at = (at + 1) & mask
		}
		x.slots[at] = slot
		x.entries[i].slot = int(at)
	}
}

// Reset empties the index and keeps its memory.
func (x *KeyIndex) Reset() {
	for _, entry := range x.entries {
		x.slots[entry.slot].number = 0
	}
	x.entries = x.entries[:0]
	x.texts = x.texts[:0]
}
