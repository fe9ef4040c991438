package state

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// entry is an arena's bytes from the start of one entry on. An entry is a header of three uint32s (hash, key length,
// value length), the key, the value, and padding up to its size class. The padding lets most values change in place.
type entry []byte

const (
	headerBytes = 12
	// flagDead, in the key's length, marks an entry that was deleted or has moved to the end of the arena.
	flagDead = 1 << 31
	// flagTombstone, also there, marks an entry with no value that stands for the deletion of a key which the store has.
	flagTombstone = 1 << 30
)

func (e entry) hash() uint32 { return binary.LittleEndian.Uint32(e) }
func (e entry) keyLen() int {
	return int(binary.LittleEndian.Uint32(e[4:]) &^ (flagDead | flagTombstone))
}
func (e entry) valueLen() int  { return int(binary.LittleEndian.Uint32(e[8:])) }
func (e entry) dead() bool     { return binary.LittleEndian.Uint32(e[4:])&flagDead != 0 }
func (e entry) text() string   { return record.View(e[headerBytes : headerBytes+e.keyLen()]) }
func (e entry) key() keyed.Key { return keyed.Key{Text: e.text(), Hash: e.hash()} }
func (e entry) size() int      { return sizeClass(headerBytes + e.keyLen() + e.valueLen()) }

func (e entry) isTombstone() bool { return e[7]&(flagTombstone>>24) != 0 }

func (e entry) value() []byte {
	start := headerBytes + e.keyLen()
	end := start + e.valueLen()
	return e[start:end:end]
}

// sizeClass rounds a size up to a multiple of 8 bytes, and a larger size to a quarter of a power of two. The classes
// grow geometrically, so repeated appends to a value take linear time in all.
func sizeClass(n int) int {
	unit := 8
	if n > 64 {
		unit = 1 << (bits.Len(uint(n-1)) - 3)
	}
	return (n + unit - 1) &^ (unit - 1)
}

// entryRef locates an entry in its page: it is the offset in the arena, in units of 8 bytes, plus 1. 0 means no entry.
type entryRef = uint32

func refAt(offset int) entryRef { return entryRef(offset/8 + 1) }

// refSet is a set of a page's entries. It is a bitmap, so a loop over the set reads the arena in order, which lets the
// processor prefetch.
type refSet struct {
	words []uint64
}

func (s *refSet) has(ref entryRef) bool {
	return int(ref/64) < len(s.words) && s.words[ref/64]&(1<<(ref%64)) != 0
}

func (s *refSet) add(ref entryRef) {
	if word := int(ref / 64); word >= len(s.words) {
		s.words = append(s.words, make([]uint64, word+1-len(s.words))...)
	}
	s.words[ref/64] |= 1 << (ref % 64)
}

func (s *refSet) remove(ref entryRef) {
	if int(ref/64) < len(s.words) {
		s.words[ref/64] &^= 1 << (ref % 64)
	}
}

func (s *refSet) clear() { s.words = s.words[:0] }

// used is false only if the set is empty. It may be true for an empty set.
func (s *refSet) used() bool { return len(s.words) > 0 }

// below yields the refs that point into the given number of bytes at the start of the arena.
func (s *refSet) below(bytes int) iter.Seq[entryRef] {
	return func(yield func(entryRef) bool) {
		for i := 0; i < len(s.words); i++ {
			for word := s.words[i]; word != 0; word &= word - 1 {
				if ref := i*64 + bits.TrailingZeros64(word); ref > bytes/8 || !yield(entryRef(ref)) {
					return
				}
			}
		}
	}
}
