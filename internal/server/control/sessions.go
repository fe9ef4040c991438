package control

import (
	"context"
	"maps"
	"time"
)

// SignOuts remembers the dashboard's sessions that have been ended before their time, through restarts. It is given
// their digests, and never a session itself.
type SignOuts interface {
	// Realm is the same for all the processes that share the record. A session holds only within its realm, so that
	// none takes a session of whose end it would not learn.
	Realm() string
	// Add ends a session, which needs no record after its expiry.
	Add(ctx context.Context, session string, expiry time.Time) error
	Has(ctx context.Context, session string) (bool, error)
}

// EndedSessions has the expiry of each session that has been ended.
type EndedSessions map[string]time.Time

// Add adds a session, and forgets those that have long expired. The margin allows for clocks that differ.
func (e EndedSessions) Add(session string, expiry time.Time) {
	maps.DeleteFunc(e, func(_ string, expiry time.Time) bool { return time.Since(expiry) > 24*time.Hour })
	e[session] = expiry
}
