package state

import (
	"github.com/weir/weir/internal/engine/keyed"
)

// Hashes is a range of keys' hashes, [From, To).
type Hashes struct{ From, To uint64 }

// Hashes returns the range of the hashes of the groups' keys.
func (g Groups) Hashes() Hashes {
	return Hashes{uint64(g.From) * GroupHashes, uint64(g.To) * GroupHashes}
}

// GroupHashes is how many hashes a key group has.
const GroupHashes = 1 << 32 / keyed.KeyGroups

// GroupAt returns the one key group that holds a hash.
func GroupAt(hash uint64) Groups {
	return Groups{From: int(hash / GroupHashes), To: int(hash/GroupHashes) + 1}
}

// Narrow makes every loop over a table see only a range of hashes, until widen is called. The code that lists all of an
// operator's rows can then list a few at a time.
func (s *State) Narrow(to Hashes) (widen func()) {
	s.narrowed = &to
	return func() { s.narrowed = nil }
}
