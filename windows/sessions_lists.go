package windows

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
)

// This file reads and writes the lists that [sessions] describes.

// sessionBucket returns a span around t in which all events of a key are sure to share a session. A retraction may
// split a session anywhere, so where there are retractions a bucket is one instant.
func (s *Spec) sessionBucket(t int64) Span {
	if s.Retracts {
		return Instant(t)
	}
	return Aligned(t, s.gap)
}

// sessionEntry is an item of a key's list.
type sessionEntry struct {
	kind entryKind
	// For a bucket, span runs from its first event to just after its last.
	span Span
	// changed is the arrival time of a bucket's last change.
	changed int64
}

// entryKind is stored.
type entryKind byte

const (
	unchangedBucket entryKind = iota
	changedBucket             // it has changed since its session was emitted
	emittedSession            // a session that has a row
	closedSessions            // all the sessions of the closed list lie within this span
)

const entryBytes = 1 + SpanBytes + 8

func (e sessionEntry) append(dst []byte) []byte {
	dst = append(dst, byte(e.kind))
	dst = e.span.Append(dst)
	return binary.LittleEndian.AppendUint64(dst, uint64(e.changed))
}

// readEntries appends the entries of a stored list to dst.
func readEntries(dst []sessionEntry, list []byte) []sessionEntry {
	for b := range slices.Chunk(list, entryBytes) {
		changed := int64(binary.LittleEndian.Uint64(b[1+SpanBytes:]))
		dst = append(dst, sessionEntry{entryKind(b[0]), readSpan(b[1:]), changed})
	}
	return dst
}

// session is a run of buckets, in order, with less than a gap between one's last event and the next one's first.
type session struct {
	span    Span
	buckets []sessionEntry
}

func (s session) hasChanged() bool {
	return slices.ContainsFunc(s.buckets, func(bucket sessionEntry) bool { return bucket.kind == changedBucket })
}

// appendBuckets appends the session's buckets to a list. Once the session is emitted, none of them counts as changed.
func (s session) appendBuckets(list []byte, emitted bool) []byte {
	for _, bucket := range s.buckets {
		if emitted {
			bucket.kind = unchangedBucket
		}
		list = bucket.append(list)
	}
	return list
}

// group sorts entries, joins those for the same bucket, and cuts them into sessions. It reuses both slices.
func (s *sessions) group(found []session, buckets []sessionEntry) []session {
	slices.SortFunc(buckets, func(a, b sessionEntry) int { return cmp.Compare(a.span.Start, b.span.Start) })
	found = found[:0]
	kept := 0  // buckets[:kept] are joined
	first := 0 // the last session's first bucket
	for _, bucket := range buckets {
		if kept > 0 && s.spec.sessionBucket(bucket.span.Start).Has(buckets[kept-1].span.Start) {
			kept--
			same := buckets[kept]
			bucket.kind = max(bucket.kind, same.kind)
			bucket.span = bucket.span.Cover(same.span)
			bucket.changed = max(bucket.changed, same.changed)
		}
		if len(found) == 0 || bucket.span.Start >= found[len(found)-1].span.End {
			found = append(found, session{span: bucket.span})
			first = kept
		}
		buckets[kept] = bucket
		kept++
		last := &found[len(found)-1]
		last.span.End = bucket.span.End - 1 + s.spec.gap
		last.buckets = buckets[first:kept]
	}
	return found
}

// allSessions returns the sessions of both of a key's lists, and changes nothing.
func (s *sessions) allSessions(key keyed.Key, active []byte) []session {
	closed, _ := s.closed.Get(key)
	entries := readEntries(readEntries(nil, active), closed)
	buckets := slices.DeleteFunc(entries, func(entry sessionEntry) bool { return entry.kind > changedBucket })
	return s.group(nil, buckets)
}

// keySessions is a key's active list, decoded.
type keySessions struct {
	sessions []session // in order
	emitted  []Span    // the sessions that have rows, in order
	closed   Span      // covers the closed list, or is zero if that is empty
	// lostBucket is true if retractions have emptied a bucket. Sessions may then have changed with no bucket to show
	// it.
	lostBucket bool
}

func (k *keySessions) hasSession(span Span) bool {
	_, found := slices.BinarySearchFunc(k.sessions, span, func(one session, span Span) int {
		return compareSpans(one.span, span)
	})
	return found
}

// readActive decodes a key's active list. It moves into the result the closed sessions that a late record may have
// changed, and deletes the cells that are empty. The result is valid until the next call.
func (s *sessions) readActive(key keyed.Key, list []byte) *keySessions {
	k := &s.current
	*k = keySessions{sessions: k.sessions, emitted: k.emitted[:0]}
	s.entries = readEntries(s.entries[:0], list)
	buckets := s.entries[:0]
	for _, entry := range s.entries {
		switch entry.kind {
		case emittedSession:
			k.emitted = append(k.emitted, entry.span)
		case closedSessions:
			k.closed = entry.span
		default:
			buckets = append(buckets, entry)
		}
	}
	if late := s.reachInto(k.closed, buckets); late != (Span{}) {
		k.closed = s.takeClosed(key, func(one session) bool {
			if !one.span.overlaps(late) {
				return false
			}
			buckets = append(buckets, one.buckets...)
			k.emitted = append(k.emitted, one.span)
			return true
		})
	}
	if s.spec.Retracts {
		before := len(buckets)
		buckets = slices.DeleteFunc(buckets, func(bucket sessionEntry) bool { return s.deleteIfEmpty(key, bucket) })
		k.lostBucket = len(buckets) < before
	}
	k.sessions = s.group(k.sessions, buckets)
	slices.SortFunc(k.emitted, compareSpans)
	k.emitted = slices.Compact(k.emitted)
	return k
}

// reachInto returns a span that covers every session which the buckets alone would make and which overlaps closed. It
// returns the zero Span if there is no such session.
func (s *sessions) reachInto(closed Span, buckets []sessionEntry) (cover Span) {
	if closed == (Span{}) {
		return cover
	}
	for _, bucket := range buckets {
		if reach := (Span{bucket.span.Start, bucket.span.End - 1 + s.spec.gap}); reach.overlaps(closed) {
			cover = widen(cover, reach)
		}
	}
	return cover
}

// deleteIfEmpty deletes a bucket's cell if all its events have been retracted, and reports whether they have.
func (s *sessions) deleteIfEmpty(key keyed.Key, bucket sessionEntry) bool {
	cellKey := s.keyOfCell(key, bucket.span)
	frames, _ := s.cells.Get(cellKey)
	s.Scratch.Load(frames, nil)
	if !s.Scratch.Empty() {
		return false
	}
	s.cells.Delete(cellKey)
	return true
}

// takeClosed takes the sessions for which take returns true off a key's closed list. It returns a span that covers the
// rest, or the zero Span if none is left.
func (s *sessions) takeClosed(key keyed.Key, take func(session) bool) (rest Span) {
	stored, _ := s.closed.Get(key)
	var list []byte
	for _, one := range s.group(nil, readEntries(nil, stored)) {
		if !take(one) {
			list = one.appendBuckets(list, true)
			rest = widen(rest, one.span)
		}
	}
	keystate.PutOrDelete(s.closed, key, list)
	return rest
}

// widen is [Span.Cover], where the zero Span stands for none.
func widen(span, by Span) Span {
	if span == (Span{}) {
		return by
	}
	return span.Cover(by)
}
