package lawtest

import (
	"fmt"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/persistence"
)

func TestKeysUsedOnceLeaveNothingBehind(t *testing.T) {
	testserver.Long(t, "is a soak")
	t.Parallel()
	// A log this short is not worth compacting. The keys alone take twice as much.
	const keys, mostBytesLeft = 10_000, 1 << 20
	other := "with: [feed: {name: $RIG/second, format: json}, time: at]"
	for name, steps := range map[string][]string{
		"ttl":            {"count: {by: key, over: all, ttl: 1m}", "filter: count > 0"},
		"fold":           {"fold: {by: key, update: at, ttl: 1m}", "count"},
		"dedupe":         {"dedupe: {by: key, ttl: 1m}"},
		"arrival window": {"count: {by: key, over: 1m}", "top: {order: count}"},
		"sliding":        {"time: at", "distinct: {of: at, by: key, over: 2m, every: 1m}", "count"},
		"sessions":       {"time: at", "count: {by: key, gap: 1m}", "filter: count > 0"},
		"join":           {"time: at", "join: {by: key, kind: full, within: 1m, " + other + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			story := newStory(t, steps...)
			for i := range keys {
				story.feed("in").add(event(fmt.Sprintf("%0210d", i), noon))
			}
			r := story.follow()
			r.awaitRead()
			for range 3 {
				r.passTime(2 * hour)
			}
			if left := r.liveKeys(); left > 0 {
				t.Errorf("%d keys are left", left)
			}
			r.stop()
			if left := story.savedBytes(); left > mostBytesLeft {
				t.Errorf("%d bytes of state are left", left)
			}
		})
	}
}

// savedBytes is the size of all the pieces in a stopped job's store, which a restart may have to read.
func (r *rig) savedBytes() (total int) {
	store, err := persistence.OpenBadger(r.storeDir())
	r.must(err)
	defer store.Close()
	names, err := store.List()
	r.must(err)
	for _, name := range names {
		piece, err := store.Get(name, nil)
		r.must(err)
		total += len(piece)
	}
	return total
}
