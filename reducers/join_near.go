package reducers

import (
	"encoding/binary"
	"math"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// joinStatus is where a row of an outer side stands under `within`.
type joinStatus byte

const (
	joinUnseen joinStatus = iota
	joinMatched
	joinWaiting // it has no match yet, and a timer under the key of its slot
	joinShown   // it has been emitted as unmatched
)

// joinNear is the operator for `within`. A cell's key is the join's key and then the start of its bucket.
type joinNear struct {
	*joinStore
	timers *operator.Timers
	// Unmatched rows are due if their time and `within` add up to less than this.
	dueBefore int64
	// around is the cell in hand, between its neighbours.
	around [3]joinCell
	keys   [3][]byte
	// nearest has, for each side of a mixed cell in hand, what is known of its classes.
	nearest [2]map[joinClass]joinNearest
}

const joinBucketBytes = 8

func openJoinNear(s *joinStore) *joinNear {
	reach := s.within
	if s.window.retracts {
		reach *= 2 // a row that loses a partner may have another on its far side
	}
	s.panes.reach = func(pane windows.Span) windows.Span {
		return windows.Span{Start: pane.Start - reach, End: pane.End + reach}
	}
	return &joinNear{
		joinStore: s, timers: operator.OpenTimers(s.panes.state, "unmatched", s.panes.watermark),
		nearest: [2]map[joinClass]joinNearest{{}, {}},
	}
}

func joinCellKey(buffer *[]byte, key operator.Key, bucket int64) operator.Key {
	*buffer = binary.LittleEndian.AppendUint64(append((*buffer)[:0], key.Text...), uint64(bucket))
	return operator.KeyIn(key.Group(), record.View(*buffer))
}

// nearDropped reports whether rows that could pair with one at time t have been dropped.
func (o *joinNear) nearDropped(t int64) bool {
	return o.panes.dropped.overlaps(windows.Span{Start: t - o.within, End: t + o.within + 1})
}

func (o *joinNear) Apply(side int, messages []operator.Message) {
	var m joinMessage
	for _, message := range messages {
		m.read(message.Payload)
		if m.letter != nil && o.nearDropped(m.row.time) {
			o.out.Reject(m.letter, operator.ErrDropped)
			continue
		}
		m.span = o.paneOf(m.row.time)
		o.change(side, joinCellKey(&o.cellKey, message.Key, o.bucketOf(m.row.time).Start), &m, false)
	}
}

// visit loads the cell with this key and its neighbours, and returns the join's key, of whose hash only the group counts.
func (o *joinNear) visit(cell operator.Key) operator.Key {
	end := len(cell.Text) - joinBucketBytes
	key, start := operator.Key{Text: cell.Text[:end], Hash: cell.Hash}, int64(binary.LittleEndian.Uint64([]byte(cell.Text[end:])))
	for i := range o.around {
		bucket := start + int64(i-1)*(o.within+1)
		o.load(&o.around[i], o.paneOf(bucket), joinCellKey(&o.keys[i], key, bucket))
	}
	clear(o.nearest[joinLeft])
	clear(o.nearest[joinRight])
	return key
}

func (o *joinNear) Advance(now operator.Progress) {
	if o.dueBefore = now.Watermark; now.Drain {
		o.dueBefore = math.MaxInt64
	}
	changes := o.takeChanges()
	if o.window.retracts && o.outer != [2]bool{} {
		o.sharpen(changes)
	}
	for _, change := range changes {
		for _, cell := range change.keys {
			o.emitChanges(cell)
		}
	}
	o.timers.Fire(now.Watermark, o.reviewWaiting)
	if now.Drain {
		for _, slot := range o.waiting() {
			o.reviewWaiting(slot)
		}
	}
	o.settle(changes, now, o.renewTimers)
}

// sharpen finds the extreme times of the sides that have lost them.
func (o *joinNear) sharpen(changes []joinChanges) {
	cells := o.around[:1]
	for _, change := range changes {
		for _, key := range change.keys {
			o.load(&cells[0], change.pane, key)
			for side := range o.outer {
				if s := &cells[0].sides[side]; s.blurred != 0 {
					s.earliest, s.latest, s.blurred = math.MaxInt64, math.MinInt64, 0
					joinRows{cells, side, joinLive}.each(func(row joinRow) {
						s.earliest, s.latest = min(s.earliest, row.time), max(s.latest, row.time)
					})
					o.save(&cells[0])
				}
			}
		}
	}
}

func (o *joinNear) emitChanges(cell operator.Key) {
	key, own := o.visit(cell), o.around[1:2]
	o.withdrawPairs(key, windows.Span{}, own, o.around[:])
	o.emitFreshPairs(key, windows.Span{}, own, o.around[:])
	var reviewNeighbours [2]bool
	for side, outer := range o.outer {
		if !outer {
			continue
		}
		s := &own[0].sides[side]
		joinRows{own, side, joinGone}.each(func(row joinRow) {
			// The new form of a row that is still to be shown takes the old one's place.
			now, stays := row.current()
			if row.status == joinShown && (!stays || o.matched(side, now) || !o.due(row.time)) {
				o.remove(key, windows.Span{}, joinAlone(side, row))
			}
		})
		from := s.settled
		reviewNeighbours[side] = own[0].sides[1-side].changed() && own[0].flags&joinHasNull == 0
		if reviewNeighbours[side] {
			from = 0
		}
		o.review(key, side, from, s.slots)
	}
	if reviewNeighbours != [2]bool{} {
		o.reviewNeighbours(key, reviewNeighbours)
	}
}

// reviewNeighbours reviews some sides of the cells next to the one in hand.
func (o *joinNear) reviewNeighbours(key operator.Key, sides [2]bool) {
	var neighbours []operator.Key
	for _, i := range [...]int{0, 2} {
		for side, wanted := range sides {
			if s := &o.around[i].sides[side]; wanted && s.kept > 0 {
				neighbours = append(neighbours, cloneKey(s.owner))
				break
			}
		}
	}
	for _, cell := range neighbours {
		o.visit(cell)
		for side, wanted := range sides {
			if wanted {
				o.review(key, side, 0, o.around[1].sides[side].settled)
			}
		}
	}
}

func (o *joinNear) due(t int64) bool { return t+o.within < o.dueBefore }

// joinNearest is where the partners of some rows are: whether any is in their bucket, and the nearest on either side.
type joinNearest struct {
	beside        bool
	before, after int64
}

// matched reports whether a row of the cell in hand has a partner.
func (o *joinNear) matched(side int, row joinRow) bool {
	nearest := joinNearest{before: math.MinInt64, after: math.MaxInt64}
	switch flags := joinFlags(o.around[:]); {
	case flags&joinHasNull != 0:
	case flags&joinMixed != 0:
		nearest = remember(o.nearest[side], o.classOf(side, &row), func() joinNearest { return o.searchNearest(side, row) })
	default:
		before, own, after := &o.around[0].sides[1-side], &o.around[1].sides[1-side], &o.around[2].sides[1-side]
		nearest.beside = own.live > 0
		if before.live > 0 {
			nearest.before = before.latest
		}
		if after.live > 0 {
			nearest.after = after.earliest
		}
	}
	return nearest.beside || nearest.before >= row.time-o.within || nearest.after <= row.time+o.within
}

func (o *joinNear) searchNearest(side int, row joinRow) joinNearest {
	nearest := joinNearest{before: math.MinInt64, after: math.MaxInt64}
	o.partners(row, joinRows{o.around[1:2], 1 - side, joinLive}, func(joinRow) bool {
		nearest.beside = true
		return false
	})
	if nearest.beside {
		return nearest
	}
	o.partners(row, joinRows{o.around[:], 1 - side, joinLive}, func(partner joinRow) bool {
		if partner.time < row.time {
			nearest.before = max(nearest.before, partner.time)
		} else {
			nearest.after = min(nearest.after, partner.time)
		}
		return true
	})
	return nearest
}

// review brings the status of some slots of the cell in hand up to date, and emits or removes their unmatched rows.
// Doing so twice in a batch emits nothing more.
func (o *joinNear) review(key operator.Key, side int, from, to int64) {
	s, mayMatch := &o.around[1].sides[side], o.around[1].flags&joinHasNull == 0
	for slot, stored := range s.between(from, to) {
		row := readJoinRow(stored)
		was := row.status
		switch {
		case o.matched(side, row):
			if row.status = joinMatched; was == joinShown {
				o.remove(key, windows.Span{}, joinAlone(side, row))
			}
		case was == joinShown:
		case was == joinMatched && mayMatch && (!o.window.retracts || o.nearDropped(row.time)): // its partner was dropped
		case o.due(row.time):
			row.status = joinShown
			o.put(key, windows.Span{}, joinAlone(side, row))
		default:
			row.status = joinWaiting
			o.timers.Set(s.slotKey(slot), row.time+o.within+1)
		}
		if row.status != was {
			o.buffer = row.append(o.buffer[:0])
			s.table.Put(s.slotKey(slot), o.buffer)
		}
	}
}

// waiting returns the slots that have timers.
func (o *joinNear) waiting() (slots []operator.Key) {
	for slot := range o.timers.Times().All() {
		slots = append(slots, cloneKey(slot))
	}
	return slots
}

// reviewWaiting reviews the row in a slot, which may have been matched, moved or removed since it got its timer.
func (o *joinNear) reviewWaiting(slotKey operator.Key) {
	cell, side, slot := readSlotKey(slotKey)
	key := o.visit(cell)
	if s := &o.around[1].sides[side]; slot < s.slots {
		if stored, found := s.table.Get(slotKey); found && readJoinRow(stored).status == joinWaiting {
			o.review(key, side, slot, slot+1)
		}
	}
}

func (o *joinNear) renewTimers(s *joinSide) {
	for slot, stored := range s.between(0, s.slots) {
		if row := readJoinRow(stored); row.status == joinWaiting {
			o.timers.Set(s.slotKey(slot), row.time+o.within+1)
		}
	}
}

func (o *joinNear) Rows(open bool) {
	// The batch's end emits the difference from what was shown, so it could not take back a fresh row's results.
	ages := joinKept
	if open {
		ages = joinLive
	}
	for _, pane := range o.panes.spans {
		for cell := range o.panes.table(pane).All() {
			key, own := o.visit(cell), o.around[1:2]
			o.cross(joinRows{own, joinLeft, ages}, joinRows{o.around[:], joinRight, ages}, func(pair joinPair) {
				o.put(key, windows.Span{}, pair)
			})
			for side, outer := range o.outer {
				joinRows{own, side, ages}.each(func(row joinRow) {
					alone := row.status == joinShown
					if open && outer {
						alone = row.status != joinMatched && !o.matched(side, row)
					}
					if outer && alone {
						o.put(key, windows.Span{}, joinAlone(side, row))
					}
				})
			}
		}
	}
	o.rows.flush()
}

func (o *joinNear) Floor() int64 {
	if len(o.panes.spans) == 0 {
		return math.MaxInt64
	}
	return o.panes.spans[0].Start
}
