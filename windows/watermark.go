package windows

import (
	"maps"
	"math"
	"time"
)

// EventClock works out the watermark of one `time` step from the event times that the parts of its input have brought.
// A part is something that is read in order, such as a file or a Kafka partition.
//
//   - The watermark is the latest event time of the slowest part, less the disorder that the job allows. A part that
//     has given no record yet holds it back altogether.
//   - A part is idle once it has nothing unread, and has given no record for a while. It then holds nothing back.
//   - While every part is idle, the watermark runs on with arrival time, from where it stood at the last record.
//   - It is never ahead of arrival time less the disorder, so that a record from a wrong clock closes no window early.
type EventClock struct {
	disorder, idleAfter int64

	watermark int64
	allIdle   bool
	// latest has the greatest event time of each part.
	latest map[string]int64
	// heardAt is when each part last gave a record, or else when this clock first saw it.
	heardAt map[string]int64
	// stood is where event time stood at the last record, and stoodAt is the arrival time then.
	stood, stoodAt int64
}

// Part is one part of a clock's input at the end of an epoch.
type Part struct {
	Name string
	// CaughtUp says that it had nothing unread.
	CaughtUp bool
	// Unlisted says that it stands for the parts of a reader which has not listed them yet.
	Unlisted bool
}

// NewEventClock returns a clock that goes on from a saved watermark and the parts' latest event times, which it keeps.
// With no such times it starts before all times.
func NewEventClock(disorder, idleAfter time.Duration, watermark int64, latest map[string]int64, now int64) *EventClock {
	c := &EventClock{
		disorder:  int64(disorder),
		idleAfter: int64(idleAfter),
		watermark: math.MinInt64,
		latest:    latest,
		heardAt:   map[string]int64{},
	}
	if len(latest) > 0 {
		c.watermark = min(watermark, now-c.disorder)
	}
	c.markStand(now)
	return c
}

// Watermark returns the time before which no more records are expected.
func (c *EventClock) Watermark() int64 { return c.watermark }

// IsIdle reports whether every part is idle, so that the clock should hold no other back.
func (c *EventClock) IsIdle() bool { return c.allIdle }

// Latest returns a copy of the greatest event time of each part.
func (c *EventClock) Latest() map[string]int64 { return maps.Clone(c.latest) }

// Advance moves the clock to the end of an epoch. fresh has the greatest event time of each part that gave records.
func (c *EventClock) Advance(now int64, fresh map[string]int64, parts []Part) {
	for name, at := range fresh {
		if known, isKnown := c.latest[name]; !isKnown || at > known {
			c.latest[name] = at
		}
		c.heardAt[name] = now
	}
	slowest := c.slowest(now, parts)
	c.allIdle = slowest == math.MaxInt64
	switch {
	case !c.allIdle:
		c.watermark = max(c.watermark, slowest)
	case c.stood != math.MinInt64:
		c.watermark = max(c.watermark, c.stood+(now-c.stoodAt))
	}
	c.watermark = min(c.watermark, now-c.disorder)
	if len(fresh) > 0 {
		c.markStand(now)
	} else {
		c.forgetAllBut(parts)
	}
}

// slowest returns the watermark that the parts which are not idle allow.
func (c *EventClock) slowest(now int64, parts []Part) int64 {
	slowest := int64(math.MaxInt64)
	for _, part := range parts {
		if c.heardAt[part.Name] == 0 {
			c.heardAt[part.Name] = now
		}
		latest, hasGiven := c.latest[part.Name]
		isIdle := part.CaughtUp && now-c.heardAt[part.Name] >= c.idleAfter
		switch {
		case isIdle:
		case hasGiven:
			slowest = min(slowest, latest-c.disorder)
		default:
			slowest = math.MinInt64
		}
	}
	return slowest
}

// forgetAllBut forgets the parts that have gone, such as deleted files, unless a reader may yet list them.
func (c *EventClock) forgetAllBut(parts []Part) {
	present := map[string]bool{}
	for _, part := range parts {
		if part.Unlisted {
			return
		}
		present[part.Name] = true
	}
	isGone := func(name string, _ int64) bool { return !present[name] }
	maps.DeleteFunc(c.latest, isGone)
	maps.DeleteFunc(c.heardAt, isGone)
}

func (c *EventClock) markStand(now int64) {
	c.stood = c.watermark
	c.stoodAt = now
	for _, latest := range c.latest {
		c.stood = max(c.stood, latest-c.disorder)
	}
}
