package state

import (
	"github.com/weir/weir/internal/engine/keyed"
)

// GroupsOf returns the key groups that one of n operators owns.
func GroupsOf(index, n int) Groups {
	return Groups{
		From: (index*keyed.KeyGroups + n - 1) / n,
		To:   ((index+1)*keyed.KeyGroups + n - 1) / n,
	}
}

// OwnerOf returns which of n operators owns a key group. It is the inverse of [GroupsOf].
func OwnerOf(group uint8, n int) int { return int(group) * n / keyed.KeyGroups }
