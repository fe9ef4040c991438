package keyed

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// Timers holds at most one due time for each key, in the operator's state.
//
// The design is a hierarchical timing wheel. One table has the due times. Each key also waits in a bucket, which is a
// table for a span of time, and is wider the further off that span is. When the clock reaches a bucket's start, its
// keys fire or move to narrower buckets. So there are a few hundred buckets at most, postponing a timer is one write,
// and a tick with nothing due looks at no key.
type Timers struct {
	state   State
	name    string
	now     int64
	buckets []TableID
	next    int64 // the earliest start of a bucket
}

// OpenTimers opens the timers of a name, on a clock that stands at now.
func OpenTimers(state State, name string, now int64) *Timers {
	return &Timers{state: state, name: name, now: now, buckets: state.Tables(name + " bucket"), next: math.MinInt64}
}

// Times returns the table of the keys that have a timer.
func (t *Timers) Times() Table { return t.state.Table(TableID{Name: t.name}) }

// Due returns a key's time, if it has a timer.
func (t *Timers) Due(key Key) (int64, bool) {
	stored, ok := t.Times().Get(key)
	if !ok {
		return 0, false
	}
	return int64(binary.LittleEndian.Uint64(stored)), true
}

// Set starts a key's timer, or moves it.
func (t *Timers) Set(key Key, at int64) {
	was, waiting := t.Due(key)
	if waiting && at == was {
		return
	}
	t.Times().Put(key, binary.LittleEndian.AppendUint64(nil, uint64(at)))
	if !waiting || at < was {
		t.enqueue(key, at)
	}
}

// Cancel takes a key's timer away.
func (t *Timers) Cancel(key Key) { t.Times().Delete(key) }

func (t *Timers) enqueue(key Key, at int64) {
	id := TableID{Name: t.name + " bucket", Start: math.MinInt64, End: math.MinInt64}
	if at > t.now {
		width := int64(1) << max(0, bits.Len64(uint64(at)-uint64(t.now))-4)
		id.Start = at &^ (width - 1)
		id.End = id.Start + (width - 1)
	}
	if t.state.Find(id) == nil {
		t.buckets = append(t.buckets, id)
		t.next = min(t.next, id.Start)
	}
	t.state.Table(id).Put(key, nil)
}

// Fire moves the clock to now, and cancels each timer that is then due, and calls expired for its key. A timer that
// expired sets does not fire before the next call. The key is valid until expired returns.
func (t *Timers) Fire(now int64, expired func(key Key)) {
	t.FireAt(now, func(key Key, _ int64) { expired(key) })
}

// FireAt is like Fire, and also gives the time that each timer was set for.
func (t *Timers) FireAt(now int64, expired func(key Key, at int64)) {
	t.now = now
	if now < t.next {
		return
	}
	fired := NewKeyList(t.state, t.name+" due")
	for _, id := range slices.Clone(t.buckets) {
		if id.Start > now {
			continue
		}
		for key := range t.state.Table(id).All() {
			at, waiting := t.Due(key)
			switch {
			case !waiting: // The timer was cancelled, or has fired from another bucket.
			case at > now:
				t.enqueue(key, at)
			default:
				t.Cancel(key)
				fired.Add(key, at)
			}
		}
		t.state.Drop(id)
	}
	t.buckets = slices.DeleteFunc(t.buckets, func(id TableID) bool { return id.Start <= now })
	t.next = math.MaxInt64
	for _, id := range t.buckets {
		t.next = min(t.next, id.Start)
	}
	for key, at := range fired.Take() {
		expired(key, at)
	}
}
