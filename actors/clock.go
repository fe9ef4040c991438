package actors

import (
	"sync"
	"time"
)

// arrivalClock follows the wall clock, but never goes back. While the wall clock is behind it, it runs at half speed:
// results keep coming, no window is used twice, and the two clocks meet again.
type arrivalClock struct {
	wall func() time.Time
	// stepped says that it does not run on by itself.
	stepped bool

	mu   sync.Mutex
	last int64
	// lastAt is when last was read, on the monotonic clock.
	lastAt time.Time
}

// now returns the arrival time, which is at least floor.
func (c *arrivalClock) now(floor int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := time.Now()
	if c.last != 0 && !c.stepped {
		c.last += int64(at.Sub(c.lastAt)) / 2
	}
	c.last = max(c.last, floor, c.wall().UnixNano())
	c.lastAt = at
	return c.last
}

// lead returns how far it is ahead of the wall clock.
func (c *arrivalClock) lead() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Duration(c.last - c.wall().UnixNano())
}
