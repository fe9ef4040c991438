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

// statusEvery is the longest that an open page waits between two requests for a running job's status, with a margin.
const statusEvery = 4 * time.Second

func (w *watchers) note(session string, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asked == nil {
		w.asked = map[string]time.Time{}
	}
	maps.DeleteFunc(w.asked, func(_ string, last time.Time) bool { return at.Sub(last) > statusEvery })
	w.asked[session] = at
}

// behind reports whether a page that is open has not asked since a time.
func (w *watchers) behind(since time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, last := range w.asked {
		if last.Before(since) && time.Since(last) < statusEvery {
			return true
		}
	}
	return false
}

// AwaitWatchers returns when each open page has seen the status as it is now, so that a process can show how its job
// has ended before it exits. With no page open it returns at once.
func (s *Site) AwaitWatchers() {
	for now := time.Now(); s.keys.watchers.behind(now); {
		time.Sleep(20 * time.Millisecond)
	}
}
