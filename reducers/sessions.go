package reducers

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// stretch returns a span around t in which all events of a key are sure to share a session. Where events can be taken
// back, which may split a session, that is one instant.
func (w windowing) stretch(t int64) windows.Span {
	if w.retracts {
		return windows.Span{Start: t, End: t + 1}
	}
	start := t - (t%w.gap+w.gap)%w.gap
	return windows.Span{Start: start, End: start + w.gap}
}

// sessions is the operator for session windows. It keeps a cell for each key and stretch, and works out the sessions
// from those, so that growing, merging and splitting are all one thing: a difference from what was emitted.
//
// A key's active list has the stretches of its open and changed sessions, and a record only appends to it. Closed
// sessions move to its settled list, which is read again only for a late record, or to drop them.
type sessions struct {
	*cellStore
	state                  operator.State
	cells, active, settled operator.Table
	closing, expiring      *operator.Timers
	dropped                *droppedSpans
	watermark              int64

	// These are memory for the key in hand.
	cellKey, list, settling []byte
	atoms                   []atom
	current                 keySessions
}

// atom is an item of a key's list.
type atom struct {
	kind atomKind
	// span runs from a stretch's first event to just after its last, or is the session.
	span    windows.Span
	changed int64
}

type atomKind byte

const (
	atomStretch atomKind = iota
	atomChanged          // a stretch that has changed since its session was emitted
	atomEmitted          // a session that has a row
	atomSettled          // all the settled sessions lie within this span

	atomBytes = 1 + spanBytes + 8
)

func (a atom) append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint64(appendSpan(append(dst, byte(a.kind)), a.span), uint64(a.changed))
}

func appendAtoms(atoms []atom, list []byte) []atom {
	for b := range slices.Chunk(list, atomBytes) {
		atoms = append(atoms, atom{atomKind(b[0]), readSpan(b[1:]), int64(binary.LittleEndian.Uint64(b[1+spanBytes:]))})
	}
	return atoms
}

type session struct {
	span      windows.Span
	stretches []atom
}

func openSessions(cells *cellStore, state operator.State, progress operator.Progress) *sessions {
	table := func(name string) operator.Table { return state.Table(operator.TableID{Name: name}) }
	return &sessions{
		cellStore: cells, state: state, cells: table(cellsTable), active: table("active"), settled: table("settled"),
		closing: operator.OpenTimers(state, "closing", progress.Watermark), expiring: operator.OpenTimers(state, "expiring", progress.Now),
		dropped: openDroppedSpans(state), watermark: progress.Watermark,
	}
}

func (s *sessions) keyOfCell(key operator.Key, stretch windows.Span) operator.Key {
	s.cellKey = binary.LittleEndian.AppendUint64(append(s.cellKey[:0], key.Text...), uint64(s.window.stretch(stretch.Start).Start))
	return operator.KeyIn(key.Group(), record.View(s.cellKey))
}

// Apply implements [operator.Operator].
func (s *sessions) Apply(_ int, messages []operator.Message) {
	for _, m := range messages {
		e, frame := openEnvelope(m.Payload)
		if e.letter != nil && s.mayJoinDropped(m.Key, e.span.Start) {
			s.out.Reject(e.letter, operator.ErrDropped)
			continue
		}
		s.absorb(s.cells, s.keyOfCell(m.Key, e.span), frame)
		s.list = atom{atomChanged, e.span, s.state.Now()}.append(s.list[:0])
		s.active.Append(m.Key, s.list)
		s.active.Mark(m.Key)
	}
}

// mayJoinDropped reports whether an event may belong to a dropped session. Those are known only by their times, which
// say nothing of a key that has a session of its own there.
func (s *sessions) mayJoinDropped(key operator.Key, t int64) bool {
	reach := windows.Span{Start: t, End: t + s.window.gap}
	if !s.dropped.overlaps(reach) {
		return false
	}
	list, _ := s.active.Get(key)
	for _, one := range s.all(key, list) {
		if one.span.Has(t) {
			return reach.End > one.span.End && s.dropped.overlaps(windows.Span{Start: one.span.End, End: reach.End})
		}
	}
	return true
}

// all returns a key's active and settled sessions.
func (s *sessions) all(key operator.Key, active []byte) []session {
	settled, _ := s.settled.Get(key)
	return s.group(nil, slices.DeleteFunc(appendAtoms(appendAtoms(nil, active), settled), func(a atom) bool { return a.kind > atomChanged }))
}

// group sorts stretches, joins those that are the same, and cuts them into sessions, for which it uses found.
func (s *sessions) group(found []session, stretches []atom) []session {
	slices.SortFunc(stretches, func(a, b atom) int { return cmp.Compare(a.span.Start, b.span.Start) })
	found = found[:0]
	kept, first := 0, 0
	for _, a := range stretches {
		if kept > 0 && s.window.stretch(a.span.Start).Has(stretches[kept-1].span.Start) {
			same := stretches[kept-1]
			a = atom{max(a.kind, same.kind), windows.Span{Start: same.span.Start, End: max(a.span.End, same.span.End)}, max(a.changed, same.changed)}
			kept--
		}
		if len(found) == 0 || a.span.Start >= found[len(found)-1].span.End {
			found, first = append(found, session{span: a.span}), kept
		}
		stretches[kept] = a
		kept++
		last := &found[len(found)-1]
		last.span.End, last.stretches = a.span.End-1+s.window.gap, stretches[first:kept]
	}
	return found
}

// keySessions is a key's active list, read.
type keySessions struct {
	sessions []session
	emitted  []windows.Span // in order
	settled  windows.Span
	// shrunk says that a stretch has lost all its events, so that sessions have changed without a stretch to show it.
	shrunk bool
}

// read decodes a key's active list, and brings back the settled sessions that its changes touch.
// The result is valid until the next call.
func (s *sessions) read(key operator.Key, list []byte) *keySessions {
	k := &s.current
	*k = keySessions{sessions: k.sessions, emitted: k.emitted[:0]}
	s.atoms = appendAtoms(s.atoms[:0], list)
	stretches := s.atoms[:0]
	earliest := int64(math.MaxInt64)
	for _, a := range s.atoms {
		switch a.kind {
		case atomEmitted:
			k.emitted = append(k.emitted, a.span)
		case atomSettled:
			k.settled = a.span
		default:
			stretches = append(stretches, a)
			earliest = min(earliest, a.span.Start)
		}
	}
	if k.settled != (windows.Span{}) && earliest < k.settled.End {
		k.settled = s.unsettle(key, func(one session) bool {
			if one.span.End > earliest {
				stretches, k.emitted = append(stretches, one.stretches...), append(k.emitted, one.span)
			}
			return one.span.End > earliest
		})
	}
	if s.window.retracts {
		stretches = slices.DeleteFunc(stretches, func(a atom) bool {
			cellKey := s.keyOfCell(key, a.span)
			frames, _ := s.cells.Get(cellKey)
			if s.scratch.load(frames, nil); s.scratch.empty() {
				s.cells.Delete(cellKey)
				k.shrunk = true
			}
			return s.scratch.empty()
		})
	}
	k.sessions = s.group(k.sessions, stretches)
	slices.SortFunc(k.emitted, compareSpans)
	k.emitted = slices.Compact(k.emitted)
	return k
}

// unsettle takes the chosen sessions off a key's settled list, and returns a span that holds the rest.
func (s *sessions) unsettle(key operator.Key, take func(session) bool) (rest windows.Span) {
	stored, _ := s.settled.Get(key)
	var list []byte
	for _, one := range s.group(nil, appendAtoms(nil, stored)) {
		if !take(one) {
			list, rest = one.appendStretches(list, true), widen(rest, one.span)
		}
	}
	putOrDelete(s.settled, key, list)
	return rest
}

func widen(span, by windows.Span) windows.Span {
	if span == (windows.Span{}) {
		return by
	}
	return windows.Span{Start: min(span.Start, by.Start), End: max(span.End, by.End)}
}

func putOrDelete(table operator.Table, key operator.Key, value []byte) {
	if len(value) == 0 {
		table.Delete(key)
	} else {
		table.Put(key, value)
	}
}

func (one session) appendStretches(dst []byte, emitted bool) []byte {
	for _, a := range one.stretches {
		if emitted {
			a.kind = atomStretch
		}
		dst = a.append(dst)
	}
	return dst
}

func (s *sessions) emitSession(key operator.Key, one session) {
	s.scratch.reset()
	for _, a := range one.stretches {
		frames, _ := s.cells.Get(s.keyOfCell(key, a.span))
		s.scratch.merge(frames)
	}
	if !s.scratch.empty() {
		s.emit(key, one.span, s.scratch)
	}
}

// Advance implements [operator.Operator].
func (s *sessions) Advance(now operator.Progress) {
	s.closing.Fire(now.Watermark, s.active.Mark)
	due := s.active.Marked()
	if now.Drain || s.window.emit == emitAll {
		due = s.active.All()
	}
	for key, list := range due {
		s.update(key, s.read(key, list), now)
	}
	s.active.Unmark()
	s.flush()
	s.watermark = now.Watermark
	if now.MayDrop {
		s.expiring.Fire(now.Now, func(key operator.Key) { s.expire(key, now) })
	}
}

// update emits what is due for a key, and writes its lists back.
func (s *sessions) update(key operator.Key, k *keySessions, now operator.Progress) {
	active, settling, closes := s.list[:0], s.settling[:0], int64(math.MaxInt64)
	for _, one := range slices.Backward(k.sessions) {
		closed := one.span.End <= now.Watermark
		_, hasRow := slices.BinarySearchFunc(k.emitted, one.span, compareSpans)
		changed := !hasRow || k.shrunk || slices.ContainsFunc(one.stretches, func(a atom) bool { return a.kind == atomChanged })
		emitting := changed && (closed || s.window.emit == emitChanged) ||
			one.span.End > s.watermark && (closed || now.Drain || s.window.emit == emitAll)
		if emitting {
			s.emitSession(key, one)
		}
		if closed {
			settling, k.settled = one.appendStretches(settling, true), widen(k.settled, one.span)
			continue
		}
		if active = one.appendStretches(active, emitting); emitting || hasRow {
			active = atom{kind: atomEmitted, span: one.span}.append(active)
		}
		closes = one.span.End
	}
	if closes == math.MaxInt64 {
		s.closing.Cancel(key)
	} else {
		s.closing.Set(key, closes)
	}
	for _, span := range k.emitted {
		if _, stays := slices.BinarySearchFunc(k.sessions, span, func(one session, span windows.Span) int { return compareSpans(one.span, span) }); !stays {
			s.rows.remove(key, span)
		}
	}
	if len(settling) > 0 {
		s.settled.Append(key, settling)
		if _, waiting := s.expiring.Due(key); !waiting {
			s.expiring.Set(key, now.Now+s.window.keep)
		}
	}
	if k.settled != (windows.Span{}) {
		active = atom{kind: atomSettled, span: k.settled}.append(active)
	}
	s.list, s.settling = active, settling
	putOrDelete(s.active, key, active)
}

// expire drops a key's settled sessions that are past the horizon and have gone `keep` without a change.
func (s *sessions) expire(key operator.Key, now operator.Progress) {
	rest := s.unsettle(key, func(one session) bool {
		if one.span.End > now.Horizon || slices.ContainsFunc(one.stretches, func(a atom) bool { return a.changed+s.window.keep > now.Now }) {
			return false
		}
		for _, a := range one.stretches {
			s.cells.Delete(s.keyOfCell(key, a.span))
		}
		s.out.Forget(record.View(s.rows.appendID(nil, key, one.span)), one.span.End-1)
		if s.window.eventTime {
			s.dropped.add(one.span)
		}
		return true
	})
	if rest != (windows.Span{}) {
		// Looking a few times per `keep` bounds both the work and how long a session overstays.
		s.expiring.Set(key, now.Now+s.window.keep/4)
		return
	}
	stored, _ := s.active.Get(key)
	var active []byte
	for _, a := range appendAtoms(nil, stored) {
		if a.kind != atomSettled {
			active = a.append(active)
		}
	}
	putOrDelete(s.active, key, active)
}

// Rows implements [operator.Operator].
func (s *sessions) Rows(open bool) {
	for key, list := range s.active.All() {
		for _, one := range s.all(key, list) {
			// Any other row has no record of being emitted, so nothing would remove it.
			unchanged := !slices.ContainsFunc(one.stretches, func(a atom) bool { return a.kind == atomChanged })
			if open || unchanged {
				s.emitSession(key, one)
			}
		}
	}
	s.flush()
}

// Floor implements [operator.Operator].
func (s *sessions) Floor() int64 { return math.MinInt64 }
