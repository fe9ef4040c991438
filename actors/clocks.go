package actors

import (
	"cmp"
	"maps"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/job"
)

// arrivalClock follows the wall clock, but never goes back. While the wall clock is behind it, it runs at half speed:
// results keep coming, no window is used twice, and the two meet again.
type arrivalClock struct {
	wall func() time.Time
	// stepped says that it does not run on by itself.
	stepped bool

	mu     sync.Mutex
	last   int64
	lastAt time.Time // on the monotonic clock
}

// now returns the arrival time, which is at least floor.
func (c *arrivalClock) now(floor int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := time.Now()
	if c.last != 0 && !c.stepped {
		c.last += int64(at.Sub(c.lastAt)) / 2
	}
	c.last, c.lastAt = max(c.last, floor, c.wall().UnixNano()), at
	return c.last
}

// lead returns how far it is ahead of the wall clock.
func (c *arrivalClock) lead() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Duration(c.last - c.wall().UnixNano())
}

// eventClock works out the watermark of one `time` step.
type eventClock struct {
	plan *job.Clock
	savedClock
	// heard is when each part last gave a timed record, or else when it turned up in this generation.
	heard map[string]int64
	// While every part is idle, event time runs on from where it stood at the last record.
	stood, stoodAt int64
}

type savedClock struct {
	Field     string `json:"field"`
	Watermark int64  `json:"watermark"`
	// Idle says that every part is, so that the clock holds no other back.
	Idle bool `json:"-"`
	// Latest is the greatest event time of each part, by [partKey].
	Latest map[string]int64 `json:"latest"`
}

func partKey(producer *job.Producer, part string) string {
	return strconv.Itoa(producer.Number) + "/" + part
}

func newEventClock(plan *job.Clock, saved savedClock, now int64) *eventClock {
	c := &eventClock{plan: plan, savedClock: savedClock{Field: plan.Field, Watermark: math.MinInt64, Latest: map[string]int64{}}, heard: map[string]int64{}}
	for _, producer := range plan.Parts {
		for key, latest := range saved.Latest {
			if strings.HasPrefix(key, partKey(producer, "")) && saved.Field == plan.Field {
				c.Latest[key], c.Watermark = latest, min(saved.Watermark, c.ceiling(now))
			}
		}
	}
	c.stand(now)
	return c
}

// ceiling is the highest that the watermark may be, so that a record from a wrong clock closes no window before its time.
func (c *eventClock) ceiling(now int64) int64 { return now - int64(c.plan.Disorder) }

func (c *eventClock) stand(now int64) {
	c.stood, c.stoodAt = c.Watermark, now
	for _, latest := range c.Latest {
		c.stood = max(c.stood, latest-int64(c.plan.Disorder))
	}
}

// advance takes in an epoch's greatest event times.
func (c *eventClock) advance(now int64, latest map[clockPart]int64, partsOf func(*job.Producer) map[string]bool) {
	least, heard := int64(math.MaxInt64), false
	for _, producer := range c.plan.Parts {
		for part, fresh := range latest {
			if part.Clock == c.plan.Index && part.Producer == producer.Index {
				key := partKey(producer, part.Part)
				if known, timed := c.Latest[key]; !timed || fresh > known {
					c.Latest[key] = fresh
				}
				c.heard[key], heard = now, true
			}
		}
	}
	if heard {
		defer c.stand(now)
	}
	present, allListed := map[string]bool{}, true
	for _, producer := range c.plan.Parts {
		for part, caughtUp := range partsOf(producer) {
			key := partKey(producer, part)
			c.heard[key], present[key], allListed = cmp.Or(c.heard[key], now), true, allListed && (part != "" || caughtUp)
			switch known, timed := c.Latest[key]; {
			case caughtUp && now-c.heard[key] >= int64(c.plan.Idle):
			case timed:
				least = min(least, known-int64(c.plan.Disorder))
			default:
				least = math.MinInt64
			}
		}
	}
	// A reader that has not opened yet counts as one part, and those that it had before are still to come.
	if allListed && !heard {
		maps.DeleteFunc(c.Latest, func(key string, _ int64) bool { return !present[key] })
		maps.DeleteFunc(c.heard, func(key string, _ int64) bool { return !present[key] })
	}
	switch c.Idle = least == math.MaxInt64; {
	case !c.Idle:
		c.Watermark = max(c.Watermark, least)
	case c.stood != math.MinInt64:
		c.Watermark = max(c.Watermark, c.stood+(now-c.stoodAt))
	}
	c.Watermark = min(c.Watermark, c.ceiling(now))
}

func (c *eventClock) save() savedClock {
	return savedClock{c.Field, c.Watermark, c.Idle, maps.Clone(c.Latest)}
}
