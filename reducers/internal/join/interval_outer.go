package join

import (
	"math"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// This file keeps the [status] of an interval join's outer rows up to date.

// review brings the status of the rows in the slots [from, to) of the current cell up to date, and emits or retracts
// their unmatched rows. Doing so twice in a batch emits nothing more.
func (o *intervalJoin) review(key keyed.Key, side int, from, to int64) {
	list := &o.around[1].sides[side]
	mayMatch := o.around[1].flags&flagNull == 0
	for slot, stored := range list.Between(from, to) {
		r := readRow(stored)
		was := r.status
		switch {
		case o.isMatched(side, r):
			r.status = statusMatched
			if was == statusEmitted {
				o.retract(key, windows.Span{}, unmatched(side, r))
			}
		case was == statusEmitted:
		case was == statusMatched && mayMatch && (!o.window.Retracts || o.mayHaveLostPartners(r.time)):
			// Its partner has expired, and was not retracted, so their pair still stands.
		case o.isDue(r.time):
			r.status = statusEmitted
			o.put(key, windows.Span{}, unmatched(side, r))
		default:
			r.status = statusWaiting
			o.setTimer(list, slot, r.time)
		}
		if r.status != was {
			o.buffer = r.append(o.buffer[:0])
			list.Table.Put(list.SlotKey(slot), o.buffer)
		}
	}
}

// reviewNeighbours reviews the kept rows on some sides of the current cell's neighbours. It changes the current cell.
func (o *intervalJoin) reviewNeighbours(key keyed.Key, sides [2]bool) {
	var neighbours []keyed.Key
	for _, i := range [...]int{0, 2} {
		for side, wanted := range sides {
			if list := &o.around[i].sides[side]; wanted && list.kept > 0 {
				neighbours = append(neighbours, keystate.CloneKey(list.Owner))
				break
			}
		}
	}
	for _, cellKey := range neighbours {
		o.visit(cellKey)
		o.reviewKept(key, sides)
	}
}

// reviewKept reviews the kept rows on some sides of the current cell.
func (o *intervalJoin) reviewKept(key keyed.Key, sides [2]bool) {
	for side, wanted := range sides {
		if wanted {
			o.review(key, side, 0, o.around[1].sides[side].firstAdded)
		}
	}
}

// reviewWaiting reviews the row in a slot. It may have been matched, moved or retracted since it got its timer.
func (o *intervalJoin) reviewWaiting(slotKey keyed.Key) {
	cellKey, side, slot := rows.ReadSlotKey(slotKey)
	key := o.visit(cellKey)
	list := &o.around[1].sides[side]
	if slot >= list.Slots {
		return
	}
	if stored, found := list.Table.Get(slotKey); found && readRow(stored).status == statusWaiting {
		o.review(key, side, slot, slot+1)
	}
}

// isDue reports whether it is too late for a partner of a row at time t to come in time.
func (o *intervalJoin) isDue(t int64) bool { return t+o.within < o.dueBefore }

func (o *intervalJoin) setTimer(list *sideList, slot, t int64) {
	o.timers.Set(list.SlotKey(slot), t+o.within+1)
}

// renewTimers sets the timers of waiting rows that have moved to other slots.
func (o *intervalJoin) renewTimers(list *sideList) {
	for slot, stored := range list.Between(0, list.Slots) {
		if r := readRow(stored); r.status == statusWaiting {
			o.setTimer(list, slot, r.time)
		}
	}
}

// nearestPartners says where the other side's rows with an equal key are, as seen from the current cell.
type nearestPartners struct {
	inBucket bool
	// before is the latest time in the bucket before, and after the earliest in the next bucket.
	before, after int64
}

var noPartners = nearestPartners{before: math.MinInt64, after: math.MaxInt64}

// isMatched reports whether a row of the current cell has a partner.
func (o *intervalJoin) isMatched(side int, r row) bool {
	nearest := noPartners
	switch flags := flagsOf(o.around[:]); {
	case flags&flagNull != 0:
	case flags&flagMixed != 0:
		nearest = memoize(o.nearest[side], o.classOf(side, &r), func() nearestPartners {
			return o.searchNearest(side, r)
		})
	default:
		// All keys are equal, so the counters are enough.
		nearest.inBucket = o.around[1].sides[1-side].Live > 0
		if before := &o.around[0].sides[1-side]; before.Live > 0 {
			nearest.before = before.latest
		}
		if after := &o.around[2].sides[1-side]; after.Live > 0 {
			nearest.after = after.earliest
		}
	}
	return nearest.inBucket || nearest.before >= r.time-o.within || nearest.after <= r.time+o.within
}

// searchNearest looks through the rows of mixed cells.
func (o *intervalJoin) searchNearest(side int, r row) nearestPartners {
	nearest := noPartners
	nearest.inBucket = o.hasPartner(r, selection{o.own(), 1 - side, live})
	if nearest.inBucket {
		return nearest
	}
	o.eachPartner(r, selection{o.around[:], 1 - side, live}, func(partner row) bool {
		if partner.time < r.time {
			nearest.before = max(nearest.before, partner.time)
		} else {
			nearest.after = min(nearest.after, partner.time)
		}
		return true
	})
	return nearest
}

// refreshTimes finds the extreme times of a cell's sides again, where retractions have made them stale.
func (o *intervalJoin) refreshTimes(pane windows.Span, cellKey keyed.Key) {
	cells := o.around[:1]
	c := &cells[0]
	o.load(c, pane, cellKey)
	for side := range c.sides {
		list := &c.sides[side]
		if list.staleTimes == 0 {
			continue
		}
		list.earliest = math.MaxInt64
		list.latest = math.MinInt64
		list.staleTimes = 0
		selection{cells, side, live}.each(func(r row) { list.coverTimes(r.time, r.time) })
		o.save(c)
	}
}
