package state

import "github.com/weir/weir/plugin"

// GroupsOf returns the key groups that one of n operators owns.
func GroupsOf(operator, n int) Groups {
	return Groups{
		From: (operator*plugin.KeyGroups + n - 1) / n,
		To:   ((operator+1)*plugin.KeyGroups + n - 1) / n,
	}
}

// OwnerOf returns which of n operators owns a key group. It is the inverse of [GroupsOf].
func OwnerOf(group uint8, n int) int { return int(group) * n / plugin.KeyGroups }
