package state

import (
	"iter"

	"github.com/weir/weir/internal/engine/keyed"
)

// Hashes is a range of keys' hashes, [From, To).
type Hashes struct{ From, To uint64 }

// Hashes returns those of the groups' keys.
func (g Groups) Hashes() Hashes {
	return Hashes{uint64(g.From) * GroupHashes, uint64(g.To) * GroupHashes}
}

// GroupHashes is how many hashes a key group has.
const GroupHashes = 1 << 32 / keyed.KeyGroups

// GroupAt returns the one key group that holds a hash.
func GroupAt(hash uint64) Groups {
	return Groups{From: int(hash / GroupHashes), To: int(hash/GroupHashes) + 1}
}

// Narrow makes every loop over a table see only a range of hashes, until widen is called. That lets an operator's rows
// be read a few at a time, by the code that would read them all.
func (s *State) Narrow(to Hashes) (widen func()) {
	s.narrowed = &to
	return func() { s.narrowed = nil }
}

// within loops over the entries in a range, or the marked ones among them.
func (t *table) within(hashes Hashes, markedOnly bool) iter.Seq2[keyed.Key, []byte] {
	return func(yield func(keyed.Key, []byte) bool) {
		for hash := hashes.From; hash < hashes.To; {
			p := t.directory[hash>>(32-t.depth)]
			hash = (hash | (1<<(32-p.depth) - 1)) + 1
			places := p.places()
			if hashes.To == hashes.From+1 {
				places = p.probed(uint32(hashes.From))
			}
			if !t.visit(p, func() bool {
				for where := range places {
					e := p.at(where)
					inside := hashes.From <= uint64(e.hash()) && uint64(e.hash()) < hashes.To
					if inside && (!markedOnly || p.marked.has(where)) && !yield(e.key(), e.value()) {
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

// probed loops over the entries that a search for a hash would pass.
func (p *page) probed(hash uint32) iter.Seq[place] {
	return func(yield func(place) bool) {
		mask := len(p.slots) - 1
		for i := int(hash) & mask; p.slots[i] != 0; i = (i + 1) & mask {
			if !yield(place(p.slots[i])) {
				return
			}
		}
	}
}
