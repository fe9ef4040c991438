package files

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
)

const (
	pollPause = 250 * time.Millisecond
	// Listings take one part in idleShare of the time, or one in busyShare while something is known to change.
	idleShare = 250
	busyShare = 5
	// arrivalShare is for the listing that follows new files, in case more than that has changed.
	arrivalShare = 25
	// watched is how many folders, and how many files, are looked at between listings.
	watched = 16

	// A server is asked at most once in remotePause, and is kept busy for at most one part in remoteShare of the time.
	remotePause = time.Second
	remoteShare = 20
	// A store charges for each page. While nothing turns up, the pause grows to quietPause.
	pageEntries = 1000
	quietPause  = 10 * time.Second
)

// pace decides when to list again. A listing of many files is costly and so is rare, but the folders and files that
// changed last are likely to change next, and a few of those are cheap to watch.
type pace struct {
	// fixed, if set, is the pause that the user has chosen.
	fixed         time.Duration
	remote, store bool

	last time.Time
	// active is when a listing last had something to read, and pages is about how many requests the last one took.
	active time.Time
	pages  int
	// costs has the last two, of which the lower counts, since a busy machine can hold up any one listing.
	costs [2]time.Duration
	// folders and files are watched between listings.
	folders, files []*entry
	wake           time.Time
	// nextNames is when the names alone may be listed again.
	nextNames time.Time
}

func (p *pace) listed(l *listing, start time.Time, active bool) {
	if !p.remote {
		p.folders, p.files = newest(maps.Values(l.folders)), newest(maps.Values(l.files))
	}
	p.last, p.pages = time.Now(), len(l.folders)+l.seen/pageEntries
	if active || p.active.IsZero() {
		p.active = p.last
	}
	p.costs = [2]time.Duration{p.last.Sub(start), p.costs[0]}
}

// namesDue reports whether a watched folder has changed, where that is met with a listing of names alone.
func (p *pace) namesDue(system filesystem.System) bool {
	return p.costly() && time.Now().After(p.nextNames) && p.anyChanged(system, p.folders)
}

func (p *pace) listedNames(l *listing, start time.Time) {
	p.folders, p.nextNames = newest(maps.Values(l.folders)), start.Add(time.Since(start)*busyShare)
}

func (p *pace) watchArrivals(arrivals []*entry) {
	// One that was watched while it was empty has arrived again.
	others := slices.DeleteFunc(p.files, func(e *entry) bool {
		return slices.ContainsFunc(arrivals, func(arrival *entry) bool { return arrival.ID == e.ID })
	})
	p.files = newest(slices.Values(append(others, arrivals...)))
	p.wakeAt(time.Now().Add(p.cost() * arrivalShare))
}

func (p *pace) cost() time.Duration { return min(p.costs[0], p.costs[1]) }

func newest(entries iter.Seq[*entry]) []*entry {
	var top []*entry
	for e := range entries {
		at, _ := slices.BinarySearchFunc(top, e, func(a, b *entry) int { return cmp.Compare(b.Stamp.Modified, a.Stamp.Modified) })
		if at < watched {
			top = slices.Insert(top[:min(len(top), watched-1)], at, e)
		}
	}
	return top
}

// step is how long to sleep before asking whether a listing is due.
func (p *pace) step() time.Duration { return min(cmp.Or(p.fixed, pollPause), pollPause) }

// wakeAt asks for a listing at a time, even if nothing changes.
func (p *pace) wakeAt(at time.Time) {
	if p.wake.IsZero() || at.Before(p.wake) {
		p.wake = at
	}
}

func (p *pace) due(system filesystem.System) bool {
	elapsed, cost := time.Since(p.last), p.cost()
	switch {
	case p.fixed > 0:
		return elapsed >= p.fixed
	case p.store:
		return elapsed >= max(time.Duration(p.pages)*remotePause, min(p.last.Sub(p.active)/10, quietPause), cost*busyShare)
	case p.remote:
		return elapsed >= max(remotePause, cost*remoteShare)
	case elapsed < max(pollPause, cost*busyShare):
		return false
	case elapsed >= cost*idleShare, !p.wake.IsZero() && time.Now().After(p.wake):
		return true
	}
	return p.anyChanged(system, p.files) || !p.costly() && p.anyChanged(system, p.folders)
}

func (p *pace) anyChanged(system filesystem.System, watches []*entry) bool {
	return slices.ContainsFunc(watches, func(e *entry) bool {
		info, err := system.Stat(e.path)
		return err != nil || info != e.Info && (!p.costly() || !e.grewTo(info))
	})
}

// costly reports whether listings are too slow to follow a file that is being appended to.
func (p *pace) costly() bool {
	return p.fixed == 0 && p.cost()*busyShare > pollPause
}

func (e *entry) grewTo(now filesystem.Info) bool {
	return now.Type.IsRegular() && now.ID == e.ID && now.Stamp.Size > e.Stamp.Size
}

// grown returns the watched files that have become longer, as they are now, where listings are costly.
func (p *pace) grown(system filesystem.System) (grown []*entry) {
	if !p.costly() {
		return nil
	}
	for i, e := range p.files {
		if info, err := system.Stat(e.path); err == nil && e.grewTo(info) {
			now := *e
			now.Info = info
			p.files[i], grown = &now, append(grown, &now)
		}
	}
	return grown
}
