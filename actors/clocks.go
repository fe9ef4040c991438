package actors

import (
	"maps"
	"math"
	"sync"
	"time"

	"github.com/weir/weir/internal/job"
)

// arrivalClock follows the wall clock, but never goes back. While the wall clock is behind it, it runs at half speed:
// results keep coming, no window is used twice, and the two meet again.
type arrivalClock struct {
	wall func() time.Time

	mu     sync.Mutex
	last   int64
	lastAt time.Time // on the monotonic clock
}

// now returns the arrival time, which is at least floor.
func (c *arrivalClock) now(floor int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := time.Now()
	if c.last != 0 {
		c.last += int64(at.Sub(c.lastAt)) / 2
	}
	c.last, c.lastAt = max(c.last, floor, c.wall().UnixNano()), at
	return c.last
}

// eventClock works out the watermark of one `time` step.
type eventClock struct {
	plan *job.Clock
	savedClock
	// heard is when each part last gave a timed record, or else when the generation started.
	heard map[int]int64
	// While every part is idle, event time runs on from where it stood at the last record.
	stood, stoodAt int64
}

type savedClock struct {
	Field     string `json:"field"`
	Watermark int64  `json:"watermark"`
	// Idle says that every part is, so that the clock holds no other back.
	Idle bool `json:"-"`
	// Latest is the greatest event time of each part, by its producer's number.
	Latest map[int]int64 `json:"latest"`
}

func newEventClock(plan *job.Clock, saved savedClock, now int64) *eventClock {
	c := &eventClock{plan: plan, savedClock: savedClock{Field: plan.Field, Watermark: math.MinInt64, Latest: map[int]int64{}}, heard: map[int]int64{}}
	for _, part := range plan.Parts {
		c.heard[part.Number] = now
		if latest, ok := saved.Latest[part.Number]; ok && saved.Field == plan.Field {
			c.Latest[part.Number], c.Watermark = latest, saved.Watermark
		}
	}
	c.stand(now)
	return c
}

func (c *eventClock) stand(now int64) {
	c.stood, c.stoodAt = c.Watermark, now
	for _, latest := range c.Latest {
		c.stood = max(c.stood, latest-int64(c.plan.Disorder))
	}
}

// advance takes in an epoch's greatest event times.
func (c *eventClock) advance(now int64, latest map[clockPart]int64, caughtUp func(part *job.Producer) bool) {
	least, heard := int64(math.MaxInt64), false
	for _, part := range c.plan.Parts {
		known, timed := c.Latest[part.Number]
		if fresh, ok := latest[clockPart{c.plan.Index, part.Index}]; ok {
			if !timed || fresh > known {
				known, timed = fresh, true
			}
			c.Latest[part.Number], c.heard[part.Number], heard = known, now, true
		}
		switch {
		case caughtUp(part) && now-c.heard[part.Number] >= int64(c.plan.Idle):
		case timed:
			least = min(least, known-int64(c.plan.Disorder))
		default:
			least = math.MinInt64
		}
	}
	switch c.Idle = least == math.MaxInt64; {
	case !c.Idle:
		c.Watermark = max(c.Watermark, least)
	case c.stood != math.MinInt64:
		c.Watermark = max(c.Watermark, c.stood+(now-c.stoodAt))
	}
	if heard {
		c.stand(now)
	}
}

func (c *eventClock) save() savedClock {
	return savedClock{c.Field, c.Watermark, c.Idle, maps.Clone(c.Latest)}
}
