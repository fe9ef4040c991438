package windows

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/record"
)

// sessions is the operator for session windows.
//
// It does not store sessions. Time is cut into session buckets, so short that all of a key's events in one bucket share
// a session, and there is a cell for each key and bucket. Sessions are worked out from a key's buckets. Growing,
// merging and splitting are then all one thing: a difference from the sessions that were emitted.
//
//	events    x x   x        x                   x  x
//	buckets  |     |     |     |     |     |     |     |     |
//	sessions  [--------------------)             [--------)
//
// Each key has two lists of entries:
//
//   - The active list has the buckets of open or changed sessions, the spans of those that have rows, and one span that
//     covers the closed list. A record only appends to it, so it may name a bucket many times until the batch ends.
//   - The closed list has the buckets of closed sessions, all of which have been emitted. It is read again only for a
//     record among them, or to drop them, so a key's past costs nothing in each batch.
//
// A key whose closed list is not empty has an active list too, and an expiry timer.
type sessions struct {
	*cellStore
	state                 keyed.State
	out                   keyed.Emitter
	cells, active, closed keyed.Table
	closeTimers           *keyed.Timers // by the watermark: the end of each key's first open session
	expiryTimers          *keyed.Timers // by the clock: when to look at each key's closed list
	dropped               *droppedSpans
	watermark             int64

	// These buffers are for the current key.
	cellKey, activeList, closedList []byte
	entries                         []sessionEntry
	current                         keySessions
}

func openSessions(cells *cellStore, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *sessions {
	return &sessions{
		cellStore:    cells,
		state:        state,
		out:          out,
		cells:        state.Table(keyed.TableID{Name: cellsTable}),
		active:       state.Table(keyed.TableID{Name: "active"}),
		closed:       state.Table(keyed.TableID{Name: "settled"}),
		closeTimers:  keyed.OpenTimers(state, "closing", env.Progress.Watermark),
		expiryTimers: keyed.OpenTimers(state, "expiring", env.Progress.Now),
		dropped:      openDroppedSpans(state),
		watermark:    env.Progress.Watermark,
	}
}

// keyOfCell returns the key of the cell for the bucket that holds some events. It is valid until the next call.
func (s *sessions) keyOfCell(key keyed.Key, events Span) keyed.Key {
	bucket := s.spec.sessionBucket(events.Start)
	s.cellKey = append(s.cellKey[:0], key.Text...)
	s.cellKey = binary.LittleEndian.AppendUint64(s.cellKey, uint64(bucket.Start))
	return keyed.KeyIn(key.Group(), record.View(s.cellKey))
}

// Apply implements [keyed.Operator].
func (s *sessions) Apply(_ int, messages []keyed.Message) {
	for _, m := range messages {
		e, frame := OpenEnvelope(m.Payload)
		if e.Provenance != nil && s.mayJoinDropped(m.Key, e.Span.Start) {
			s.out.Reject(e.Provenance, keyed.ErrDropped)
			continue
		}
		s.add(s.cells, s.keyOfCell(m.Key, e.Span), frame)
		s.activeList = sessionEntry{changedBucket, e.Span, s.state.Now()}.append(s.activeList[:0])
		s.active.Append(m.Key, s.activeList)
		s.active.Mark(m.Key)
	}
}

// mayJoinDropped reports whether an event at t may belong to a dropped session. Dropped sessions are known only by
// their times, and not by key. But where the key still has a session of its own, the dropped one was another key's.
func (s *sessions) mayJoinDropped(key keyed.Key, t int64) bool {
	reach := Span{t, t + s.spec.gap}
	if !s.dropped.overlaps(reach) {
		return false
	}
	active, _ := s.active.Get(key)
	for _, own := range s.allSessions(key, active) {
		if own.span.Has(t) {
			return reach.End > own.span.End && s.dropped.overlaps(Span{own.span.End, reach.End})
		}
	}
	return true
}

// Advance implements [keyed.Operator].
func (s *sessions) Advance(now keyed.Progress) {
	s.closeTimers.Fire(now.Watermark, s.active.Mark)
	if now.Drain || s.spec.Emit == EmitAll {
		// The keys that have an open session are those with a timer, and those that are marked already.
		for key := range s.closeTimers.Times().All() {
			s.active.Mark(key)
		}
	}
	for key, list := range s.active.Marked() {
		s.update(key, s.readActive(key, list), now)
	}
	s.active.Unmark()
	s.Output.Flush()
	s.watermark = now.Watermark
	if now.MayDrop {
		s.expiryTimers.Fire(now.Now, func(key keyed.Key) { s.expire(key, now) })
	}
}

// update emits what is due for a key, sets its timers, and writes its lists back.
func (s *sessions) update(key keyed.Key, k *keySessions, now keyed.Progress) {
	active, closed := s.activeList[:0], s.closedList[:0]
	nextClose := int64(math.MaxInt64)
	for _, one := range slices.Backward(k.sessions) {
		isClosed := one.span.End <= now.Watermark
		wasOpen := one.span.End > s.watermark
		_, hasRow := slices.BinarySearchFunc(k.emitted, one.span, compareSpans)
		changed := !hasRow || k.lostBucket || one.hasChanged()
		emits := changed && (isClosed || s.spec.Emit == EmitChanged) ||
			wasOpen && (isClosed || now.Drain || s.spec.Emit == EmitAll)
		if emits {
			s.emit(key, one)
		}
		if isClosed {
			closed = one.appendBuckets(closed, true)
			k.closed = widen(k.closed, one.span)
			continue
		}
		active = one.appendBuckets(active, emits)
		if emits || hasRow {
			active = sessionEntry{kind: emittedSession, span: one.span}.append(active)
		}
		nextClose = one.span.End
	}
	if nextClose == math.MaxInt64 {
		s.closeTimers.Cancel(key)
	} else {
		s.closeTimers.Set(key, nextClose)
	}
	for _, span := range k.emitted {
		if !k.hasSession(span) {
			s.Output.Retract(key, span)
		}
	}
	if len(closed) > 0 {
		s.closed.Append(key, closed)
		if _, isSet := s.expiryTimers.Due(key); !isSet {
			s.expiryTimers.Set(key, now.Now+s.spec.keep)
		}
	}
	if k.closed != (Span{}) {
		active = sessionEntry{kind: closedSessions, span: k.closed}.append(active)
	}
	keystate.PutOrDelete(s.active, key, active)
	s.activeList, s.closedList = active, closed
}

// emit merges the cells of a session's buckets, and emits its row.
func (s *sessions) emit(key keyed.Key, one session) {
	s.Scratch.Load(nil, nil)
	for _, bucket := range one.buckets {
		frames, _ := s.cells.Get(s.keyOfCell(key, bucket.span))
		s.Scratch.Merge(frames)
	}
	if !s.isEmpty(s.Scratch) {
		s.Output.Emit(key, one.span, s.Scratch)
	}
}

// expire drops a key's closed sessions that are behind the expiry watermark and have gone `keep` without a change.
func (s *sessions) expire(key keyed.Key, now keyed.Progress) {
	changedLately := func(bucket sessionEntry) bool { return bucket.changed+s.spec.keep > now.Now }
	rest := s.takeClosed(key, func(one session) bool {
		if one.span.End > now.Expiry || slices.ContainsFunc(one.buckets, changedLately) {
			return false
		}
		s.drop(key, one)
		return true
	})
	if rest != (Span{}) {
		// Looking a few times per `keep` bounds both the work and how long a session overstays.
		s.expiryTimers.Set(key, now.Now+s.spec.keep/4)
		return
	}
	stored, _ := s.active.Get(key)
	var active []byte
	for _, entry := range readEntries(nil, stored) {
		if entry.kind != closedSessions {
			active = entry.append(active)
		}
	}
	keystate.PutOrDelete(s.active, key, active)
}

func (s *sessions) drop(key keyed.Key, one session) {
	for _, bucket := range one.buckets {
		s.cells.Delete(s.keyOfCell(key, bucket.span))
	}
	s.Output.Forget(key, one.span)
	if s.spec.EventTime {
		s.dropped.add(one.span)
	}
}

// Rows implements [keyed.Operator].
func (s *sessions) Rows(open bool) {
	for key, list := range s.active.All() {
		for _, one := range s.allSessions(key, list) {
			// No entry says that a changed session has a row, so nothing would ever retract one that was emitted here.
			if open || !one.hasChanged() {
				s.emit(key, one)
			}
		}
	}
	s.Output.Flush()
}

// Floor implements [keyed.Operator]. Sessions are forgotten one by one.
func (s *sessions) Floor() int64 { return math.MinInt64 }
