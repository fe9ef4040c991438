package actors

import "sync/atomic"

// mapperLoad counts a receiver's chunks at each mapper, with the ranges that are being read for that mapper. The
// receiver's actor and its read both use it.
type mapperLoad []atomic.Int32

// take returns the least busy mapper, and counts one more chunk there. A tie goes to the favourite.
func (l mapperLoad) take(favourite int) (mapper int) {
	mapper = favourite
	for other := range l {
		if l[other].Load() < l[mapper].Load() {
			mapper = other
		}
	}
	l[mapper].Add(1)
	return mapper
}

func (l mapperLoad) release(mapper int) { l[mapper].Add(-1) }
