package hosting

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// keySet numbers keys by the hashes that they come with, which a Go map would work out again.
type keySet struct {
	width int
	keys  []keyed.Key
	kinds []record.Kind
	times []int64
	slots []keySlot
	text  []byte
}

// keySlot holds a short key whole, so that finding it takes one look at memory.
type keySlot struct {
	short  uint64
	hash   uint32
	number int32 // from 1
}

// shortForm packs a key of up to 7 bytes with its length. It is 0 for a longer one.
func shortForm(text string) (short uint64) {
	if len(text) > 7 {
		return 0
	}
	short = 1
	for i := range len(text) {
		short = short<<8 | uint64(text[i])
	}
	return short
}

func (s *keySet) kindsOf(k int32) []record.Kind { return s.kinds[int(k)*s.width:][:s.width] }

func (s *keySet) keep(text string) string {
	s.text = append(s.text, text...)
	return record.View(s.text[len(s.text)-len(text):])
}

// add returns a key's number, and takes in the kinds that its values came in.
func (s *keySet) add(key keyed.Key, kinds []byte) int32 {
	if 2*len(s.keys) >= len(s.slots) {
		old := s.slots
		s.slots = make([]keySlot, max(64, 2*len(old)))
		for _, slot := range old {
			if slot.number != 0 {
				*s.find(s.keys[slot.number-1], slot.short) = slot
			}
		}
	}
	short := shortForm(key.Text)
	slot := s.find(key, short)
	if slot.number == 0 {
		s.keys = append(s.keys, keyed.Key{Text: s.keep(key.Text), Hash: key.Hash})
		s.kinds = append(s.kinds, make([]record.Kind, s.width)...)
		*slot = keySlot{short, key.Hash, int32(len(s.keys))}
	}
	known := s.kindsOf(slot.number - 1)
	for i, kind := range kinds {
		known[i] = keyed.MergeKind(known[i], record.Kind(kind))
	}
	return slot.number - 1
}

func (s *keySet) find(key keyed.Key, short uint64) *keySlot {
	for at := key.Hash; ; at++ {
		slot := &s.slots[int(at)&(len(s.slots)-1)]
		if slot.number == 0 || slot.hash == key.Hash && slot.short == short && (short != 0 || s.keys[slot.number-1].Text == key.Text) {
			return slot
		}
	}
}

func (s *keySet) reset() {
	if len(s.slots) > 16*len(s.keys) {
		s.slots = s.slots[:max(64, len(s.slots)/2)]
	}
	clear(s.slots)
	s.keys, s.kinds, s.text = s.keys[:0], s.kinds[:0], s.text[:0]
}
