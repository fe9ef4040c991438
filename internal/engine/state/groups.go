package state

import (
	"iter"
	"math/bits"

	"github.com/weir/weir/internal/engine/keyed"
)

// Groups is a set of key groups.
type Groups [keyed.KeyGroups / 64]uint64

// AllGroups is the set of a lone operator.
var AllGroups = GroupRange(0, keyed.KeyGroups)

// GroupRange returns the groups in [from, to).
func GroupRange(from, to int) (g Groups) {
	for word := range g {
		g[word] = lowBits(to-64*word) &^ lowBits(from-64*word)
	}
	return g
}

func lowBits(n int) uint64 { return 1<<max(n, 0) - 1 }

// Group returns the set of one group.
func Group(group uint8) Groups { return GroupRange(int(group), int(group)+1) }

// EvenRanges divides the key groups into n ranges of about equal size.
func EvenRanges(n int) []Groups {
	start := func(i int) int { return (i*keyed.KeyGroups + n - 1) / n }
	ranges := make([]Groups, n)
	for i := range ranges {
		ranges[i] = GroupRange(start(i), start(i+1))
	}
	return ranges
}

// Has reports whether a key group is in the set.
func (g Groups) Has(group uint8) bool { return g[group/64%2]&(1<<(group%64)) != 0 }

// Len returns the number of groups.
func (g Groups) Len() int { return bits.OnesCount64(g[0]) + bits.OnesCount64(g[1]) }

// IsEmpty reports whether the set has no group.
func (g Groups) IsEmpty() bool { return g == Groups{} }

// Union returns the groups that are in either set.
func (g Groups) Union(other Groups) Groups { return Groups{g[0] | other[0], g[1] | other[1]} }

// Intersect returns the groups that are in both sets.
func (g Groups) Intersect(other Groups) Groups { return Groups{g[0] & other[0], g[1] & other[1]} }

// Without returns the groups that other lacks.
func (g Groups) Without(other Groups) Groups { return Groups{g[0] &^ other[0], g[1] &^ other[1]} }

// Overlaps reports whether two sets share a group.
func (g Groups) Overlaps(other Groups) bool { return !g.Intersect(other).IsEmpty() }

// Covers reports whether the set has every group of other.
func (g Groups) Covers(other Groups) bool { return other.Without(g).IsEmpty() }

// All yields the groups in rising order.
func (g Groups) All() iter.Seq[uint8] {
	return func(yield func(uint8) bool) {
		for i, word := range g {
			for ; word != 0; word &= word - 1 {
				if !yield(uint8(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// First returns the lowest group of a set that is not empty.
func (g Groups) First() uint8 {
	if g[0] != 0 {
		return uint8(bits.TrailingZeros64(g[0]))
	}
	return uint8(64 + bits.TrailingZeros64(g[1]))
}

// From returns the hashes from one on, for as long as they are in the set's groups.
func (g Groups) From(hash uint64) Hashes {
	end := hash / GroupHashes
	for end < keyed.KeyGroups && g.Has(uint8(end)) {
		end++
	}
	return Hashes{From: hash, To: max(hash, end*GroupHashes)}
}

// Hashes is a range of keys' hashes, [From, To).
type Hashes struct{ From, To uint64 }

// GroupHashes is how many hashes a key group has.
const GroupHashes = 1 << 32 / keyed.KeyGroups

// AllHashes is the range of every key.
var AllHashes = Hashes{To: 1 << 32}

// GroupAt returns the key group that holds a hash.
func GroupAt(hash uint64) uint8 { return uint8(hash / GroupHashes) }

// HashesOf returns the range of one key group.
func HashesOf(group uint8) Hashes {
	return Hashes{From: uint64(group) * GroupHashes, To: (uint64(group) + 1) * GroupHashes}
}

// Groups returns the key groups that hold some of the hashes.
func (h Hashes) Groups() Groups {
	return GroupRange(int(h.From/GroupHashes), int((h.To+GroupHashes-1)/GroupHashes))
}

func (h Hashes) has(hash uint32) bool { return h.From <= uint64(hash) && uint64(hash) < h.To }

func (h Hashes) intersect(other Hashes) Hashes {
	return Hashes{From: max(h.From, other.From), To: min(h.To, other.To)}
}
