package timetext

import (
	"sync/atomic"
	"time"
)

var frozen atomic.Pointer[time.Time]

// Freeze makes [Now] give one instant throughout this process, for tests of a job. nil gives it the clock back.
func Freeze(at *time.Time) { frozen.Store(at) }

// Now is the clock of `now()`, and the one by which a date with no year gets its year.
func Now() time.Time {
	if at := frozen.Load(); at != nil {
		return *at
	}
	return time.Now()
}
