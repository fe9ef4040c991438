package web

import (
	"maps"
	"regexp"
	"sync"
	"time"
)

// watchers knows when each of the dashboard's sessions last asked for a job's status.
type watchers struct {
	mu    sync.Mutex
	asked map[string]time.Time
}

var showsStatus = regexp.MustCompile(`^/api/jobs(/[^/]+)?$`)

const (
	// statusEvery is the longest that an open page waits between two requests for a running job's status, with a margin.
	statusEvery = 4 * time.Second
	// slowStatusEvery also allows for a browser on a machine that is overloaded, which is when jobs tend to fail.
	slowStatusEvery = 20 * time.Second
)

func (w *watchers) note(session string, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asked == nil {
		w.asked = map[string]time.Time{}
	}
	maps.DeleteFunc(w.asked, func(_ string, last time.Time) bool { return at.Sub(last) > slowStatusEvery })
	w.asked[session] = at
}

// behind reports whether a page has not asked since a time. A page counts as closed once it is silent for patience.
func (w *watchers) behind(since time.Time, patience time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, last := range w.asked {
		if last.Before(since) && time.Since(last) < patience {
			return true
		}
	}
	return false
}

// AwaitWatchers returns when each open page has seen the status as it is now, so that a process can show how its job
// has ended before it exits. It waits longer for the news of a failure. With no page open it returns at once.
func (s *Site) AwaitWatchers(failed bool) {
	patience := statusEvery
	if failed {
		patience = slowStatusEvery
	}
	for now := time.Now(); s.keys.watchers.behind(now, patience); {
		time.Sleep(20 * time.Millisecond)
	}
}
