package join

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// intervalJoin is the operator for `within`.
//
// Time is cut into buckets of within+1 nanoseconds, and a key has a cell for each bucket. All rows of one bucket are
// near each other, and outside it only the rows of its two neighbours can be near them. A pane is a run of buckets, so
// that tables stay few. A cell's key is the join's key, followed by the start of its bucket.
//
//	buckets  |  around[0]  |  around[1]  |  around[2]  |
//	                  [----------- t -----------]          the partners of a row at t
//
// Pairs are emitted at the end of the batch that makes them. A row of an outer side is emitted as unmatched only when
// the watermark says that no partner can come in time, so it has a [status], and a timer while it waits.
type intervalJoin struct {
	*store
	timers *keyed.Timers // by the key of a row's slot
	// An unmatched row is due if its time and within add up to less than dueBefore.
	dueBefore int64

	// around is the current cell, between its neighbours. visit sets it.
	around     [3]cell
	aroundKeys [3][]byte
	// nearest has, for each side of the current cell if it is mixed, what is known of its classes.
	nearest [2]map[class]nearestPartners
	cellKey []byte
}

// status is where a row of an outer side stands in an interval join. It is stored.
type status byte

const (
	statusNew status = iota
	statusMatched
	statusWaiting // it has no partner yet, and has a timer
	statusEmitted // it has been emitted as unmatched
)

// bucketBytes is the size of the bucket's start in a cell's key.
const bucketBytes = 8

func (j *plan) bucketWidth() int64 { return j.within + 1 }

func (j *plan) paneOf(t int64) windows.Span {
	const shortestPane = int64(10 * time.Second)
	buckets := max(1, shortestPane/j.bucketWidth())
	return windows.Aligned(t, buckets*j.bucketWidth())
}

func openIntervalJoin(s *store, state keyed.State) *intervalJoin {
	reach := s.within
	if s.window.Retracts {
		reach *= 2 // a row that loses a partner may have another on its far side
	}
	s.panes.Reach = func(pane windows.Span) windows.Span {
		return windows.Span{Start: pane.Start - reach, End: pane.End + reach}
	}
	return &intervalJoin{
		store:   s,
		timers:  keyed.OpenTimers(state, "unmatched", s.panes.Watermark()),
		nearest: [2]map[class]nearestPartners{{}, {}},
	}
}

// keyOfCell returns the key of a bucket's cell, which it builds in buffer.
func keyOfCell(buffer *[]byte, key keyed.Key, bucketStart int64) keyed.Key {
	text := append((*buffer)[:0], key.Text...)
	text = binary.LittleEndian.AppendUint64(text, uint64(bucketStart))
	*buffer = text
	return keyed.KeyIn(key.Group(), record.View(text))
}

// mayHaveLostPartners reports whether rows that could pair with one at time t have been dropped.
func (o *intervalJoin) mayHaveLostPartners(t int64) bool {
	return o.panes.AnyDropped(windows.Span{Start: t - o.within, End: t + o.within + 1})
}

func (o *intervalJoin) Apply(side int, messages []keyed.Message) {
	var m message
	for _, sent := range messages {
		m.read(sent.Payload)
		if m.Provenance != nil && o.mayHaveLostPartners(m.row.time) {
			o.out.Reject(m.Provenance, keyed.ErrDropped)
			continue
		}
		m.Span = o.paneOf(m.row.time)
		bucket := windows.Aligned(m.row.time, o.bucketWidth())
		o.apply(side, keyOfCell(&o.cellKey, sent.Key, bucket.Start), &m, false)
	}
}

// visit makes a cell the current one. It returns the join's key, of whose hash only the key group is right.
func (o *intervalJoin) visit(cellKey keyed.Key) keyed.Key {
	end := len(cellKey.Text) - bucketBytes
	key := keyed.Key{Text: cellKey.Text[:end], Hash: cellKey.Hash}
	start := int64(binary.LittleEndian.Uint64([]byte(cellKey.Text[end:])))
	for i := range o.around {
		bucket := start + int64(i-1)*o.bucketWidth()
		o.load(&o.around[i], o.paneOf(bucket), keyOfCell(&o.aroundKeys[i], key, bucket))
	}
	clear(o.nearest[left])
	clear(o.nearest[right])
	return key
}

// own returns the current cell, without its neighbours.
func (o *intervalJoin) own() []cell { return o.around[1:2] }

func (o *intervalJoin) Advance(now keyed.Progress) {
	o.dueBefore = now.Watermark
	if now.Drain {
		o.dueBefore = math.MaxInt64
	}
	changes := slices.Collect(o.panes.TakeChanges())
	if o.window.Retracts && o.isOuter() {
		eachChange(changes, o.refreshTimes)
	}
	eachChange(changes, o.emitChanges)
	o.timers.Fire(now.Watermark, o.reviewWaiting)
	if now.Drain {
		// Every row is due, so no review sets a timer.
		for slotKey := range o.timers.Times().All() {
			o.reviewWaiting(slotKey)
		}
	}
	o.endBatch(changes, now, o.renewTimers)
}

func eachChange(changes []windows.Change, visit func(pane windows.Span, cellKey keyed.Key)) {
	for _, change := range changes {
		for _, cellKey := range change.Keys {
			visit(change.Pane, cellKey)
		}
	}
}

// emitChanges emits the difference that this batch's changes to one cell make.
func (o *intervalJoin) emitChanges(_ windows.Span, cellKey keyed.Key) {
	key := o.visit(cellKey)
	own := o.own()
	o.retractLostPairs(key, windows.Span{}, own, o.around[:])
	o.emitAddedPairs(key, windows.Span{}, own, o.around[:])
	var partnersChanged [2]bool
	for side, outer := range o.outer {
		if !outer {
			continue
		}
		selection{own, side, old}.each(func(r row) {
			// If the row's new form is emitted as unmatched too, it takes the old form's place with no retraction.
			now, stays := r.current()
			if r.status == statusEmitted && (!stays || o.isMatched(side, now) || !o.isDue(r.time)) {
				o.retract(key, windows.Span{}, unmatched(side, r))
			}
		})
		list := &own[0].sides[side]
		partnersChanged[side] = own[0].sides[1-side].changed() && own[0].flags&flagNull == 0
		from := list.firstAdded
		if partnersChanged[side] {
			from = 0
		}
		o.review(key, side, from, list.Slots)
	}
	if partnersChanged[left] || partnersChanged[right] {
		o.reviewNeighbours(key, partnersChanged)
	}
}

func (o *intervalJoin) Rows(open bool) {
	// Added rows are left out. The batch's end knows only of the previous rows, and could not retract their pairs.
	ages := kept
	if open {
		ages = live
	}
	for _, pane := range o.panes.Spans() {
		for cellKey := range o.panes.Table(pane).All() {
			key := o.visit(cellKey)
			o.cross(selection{o.own(), left, ages}, selection{o.around[:], right, ages}, func(p pair) {
				o.put(key, windows.Span{}, p)
			})
			for side, outer := range o.outer {
				if !outer {
					continue
				}
				selection{o.own(), side, ages}.each(func(r row) {
					hasRow := r.status == statusEmitted
					if open {
						hasRow = r.status != statusMatched && !o.isMatched(side, r)
					}
					if hasRow {
						o.put(key, windows.Span{}, unmatched(side, r))
					}
				})
			}
		}
	}
	o.rows.Flush()
}

func (o *intervalJoin) Floor() int64 {
	first, found := o.panes.First()
	if !found {
		return math.MaxInt64
	}
	return first.Start
}
