package state

import (
	"github.com/weir/weir/internal/engine/keyed"
)

// Groups is a range of key groups, [From, To).
type Groups struct{ From, To int }

// AllGroups is the range of a lone operator.
var AllGroups = Groups{0, keyed.KeyGroups}

// Has reports whether a key group is in the range.
func (g Groups) Has(group uint8) bool { return g.From <= int(group) && int(group) < g.To }

// Overlaps reports whether two ranges share a group.
func (g Groups) Overlaps(other Groups) bool { return g.From < other.To && other.From < g.To }

// GroupsOf returns the key groups that the operator with this index owns, out of n operators.
func GroupsOf(index, n int) Groups {
	return Groups{
		From: (index*keyed.KeyGroups + n - 1) / n,
		To:   ((index+1)*keyed.KeyGroups + n - 1) / n,
	}
}

// OwnerOf returns which of n operators owns a key group. It is the inverse of [GroupsOf].
func OwnerOf(group uint8, n int) int { return int(group) * n / keyed.KeyGroups }
