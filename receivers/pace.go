package receivers

import (
	"cmp"
	"slices"
	"time"
)

const (
	pollPause = 250 * time.Millisecond
	// Listings take one part in idleShare of the time, or one in busyShare while something is known to change.
	idleShare = 250
	busyShare = 5
	// watched is how many folders, and how many files, are looked at between listings.
	watched = 16
)

// pace decides when to list again. A listing of many files is costly and so is rare, but the folders and files that
// changed last are likely to change next, and a few of those are cheap to watch.
type pace struct {
	last time.Time
	// costs has the last two, of which the lower counts, since a busy machine can hold up any one listing.
	costs   [2]time.Duration
	watches []*entry
	wake    time.Time
}

func (p *pace) listed(l *listing, start time.Time) {
	p.watches = append(newest(l.folders), newest(l.files)...)
	p.last = time.Now()
	p.costs = [2]time.Duration{p.last.Sub(start), p.costs[0]}
}

func newest(entries map[identity]*entry) []*entry {
	var top []*entry
	for _, e := range entries {
		at, _ := slices.BinarySearchFunc(top, e, func(a, b *entry) int { return cmp.Compare(b.Stamp.Modified, a.Stamp.Modified) })
		if at < watched {
			top = slices.Insert(top[:min(len(top), watched-1)], at, e)
		}
	}
	return top
}

// wakeAt asks for a listing at a time, even if nothing changes.
func (p *pace) wakeAt(at time.Time) {
	if p.wake.IsZero() || at.Before(p.wake) {
		p.wake = at
	}
}

func (p *pace) due(system fileSystem) bool {
	elapsed, cost := time.Since(p.last), min(p.costs[0], p.costs[1])
	switch {
	case elapsed < max(pollPause, cost*busyShare):
		return false
	case elapsed >= cost*idleShare, !p.wake.IsZero() && time.Now().After(p.wake):
		return true
	}
	return slices.ContainsFunc(p.watches, func(e *entry) bool {
		info, err := system.Stat(e.path)
		return err != nil || info != e.fileInfo
	})
}
