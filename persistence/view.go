package persistence

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
)

// View is a read-only copy of a ledger as of one commit.
type View struct {
	keys    []string // sorted
	entries map[string]Entry
}

// View returns the last commit. The segments that the view names are kept until release is called.
func (l *Ledger) View() (view *View, release func()) {
	l.mu.Lock()
	entries := maps.Clone(l.entries)
	l.open++
	l.mu.Unlock()
	view = &View{keys: slices.Sorted(maps.Keys(entries)), entries: entries}
	return view, sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open--
	})
}

// Get returns the entry under a key, or the zero Entry.
func (v *View) Get(key string) Entry { return v.entries[key] }

// Under yields, in order of key, the entries whose keys start with prefix. It cuts the prefix off each key.
func (v *View) Under(prefix string) iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) {
		first, _ := slices.BinarySearch(v.keys, prefix)
		for _, key := range v.keys[first:] {
			rest, under := strings.CutPrefix(key, prefix)
			if !under || !yield(rest, v.entries[key]) {
				return
			}
		}
	}
}
