package hosting

import (
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// keySet numbers the distinct keys of the records that wait for a keyed actor, from 0 in the order met.
type keySet struct {
	// width is how many values a key has.
	width int
	index keyed.KeyIndex
	// keys and kinds go by a key's number. kinds has width entries for each key.
	keys  []keyed.Key
	kinds []record.Kind
}

// keyList has one key for each record. kinds has the kinds of the keys' values end to end, or is empty if they are
// unknown.
type keyList struct {
	texts  []string
	hashes []uint32
	kinds  []byte
}

func (l *keyList) add(key keyed.Key, kinds []byte) {
	l.texts = append(l.texts, key.Text)
	l.hashes = append(l.hashes, key.Hash)
	l.kinds = append(l.kinds, kinds...)
}

func (l *keyList) reset() {
	clear(l.texts) // The texts are views of a message, which must not be kept alive.
	l.texts = l.texts[:0]
	l.hashes = l.hashes[:0]
	l.kinds = l.kinds[:0]
}

// add copies the listed keys into the set, and appends the number of each to dst.
func (s *keySet) add(dst []int32, list *keyList) []int32 {
	start := len(dst)
	dst = slices.Grow(dst, len(list.texts))[:start+len(list.texts)]
	numbers := dst[start:]
	s.index.Count(list.texts, nil, 1, numbers)
	for row, number := range numbers {
		if int(number) == len(s.keys) {
			s.keys = append(s.keys, keyed.Key{Text: s.index.Text(int(number)), Hash: list.hashes[row]})
			s.kinds = append(s.kinds, make([]record.Kind, s.width)...)
		}
		if len(list.kinds) == 0 {
			continue
		}
		known := s.kindsOf(number)
		for i, kind := range list.kinds[row*s.width:][:s.width] {
			known[i] = keyed.MergeKind(known[i], record.Kind(kind))
		}
	}
	return dst
}

// kindsOf returns the kinds in which a key's values are written. The caller may update them.
func (s *keySet) kindsOf(number int32) []record.Kind { return s.kinds[int(number)*s.width:][:s.width] }

func (s *keySet) reset() {
	s.index.Reset()
	s.keys = s.keys[:0]
	s.kinds = s.kinds[:0]
}
