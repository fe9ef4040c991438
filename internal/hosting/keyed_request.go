package hosting

import (
	"encoding/binary"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/record"
)

// A call is made smaller if the states of its keys exceed mostStateBytes, unless it has fewer than fewestKeys keys.
const (
	mostStateBytes = 16 << 20
	fewestKeys     = 64
)

// prepare makes the request for the waiting records in [from, to), or for fewer if their states are too large. It
// returns the end of the range that the request covers.
func (o *keyedOperator) prepare(ask byte, now int64, from, to int) int {
	for !o.gather(ask, from, to) {
		to = from + (to-from)/4
	}
	o.stateBytes = len(o.keyBytes)
	request := append(o.request[:0], ask)
	request = binary.AppendVarint(request, now)
	request = binary.AppendUvarint(request, uint64(len(o.called)))
	request = append(request, o.keyBytes...)
	for _, part := range o.parts[o.partOf(from):] {
		if part.from >= to {
			break
		}
		request = append(request, part.block...)
		for i := part.from; i < part.to; i++ {
			if i < from || i >= to {
				request = append(request, 0) // The plugin skips the row.
			} else {
				request = binary.AppendUvarint(request, uint64(o.callIndex[o.keyOf[i]]))
			}
		}
	}
	o.request = request
	return to
}

// gather sets the call's keys to the keys of the records in [from, to). It returns false if their states are too large
// together.
//
// The keys of records are sorted by hash, so that each page of a large table is fetched once. Ticks and timers keep
// their order, because a rejection names a tick or a timer by its index in the call.
func (o *keyedOperator) gather(ask byte, from, to int) bool {
	for _, k := range o.called {
		o.callIndex[k] = 0
	}
	o.called = o.called[:0]
	o.keyBytes = o.keyBytes[:0]
	o.sorted = o.sorted[:0]
	for _, k := range o.keyOf[from:to] {
		if o.callIndex[k] == 0 {
			o.callIndex[k] = 1 // Seen. The real index is set below.
			o.sorted = append(o.sorted, uint64(o.waiting.keys[k].Hash)<<32|uint64(k))
		}
	}
	if ask == protocol.AskReceive {
		slices.Sort(o.sorted)
	}
	for _, k := range o.sorted {
		o.called = append(o.called, int32(k))
	}
	for i, k := range o.called {
		if len(o.keyBytes) > mostStateBytes && len(o.called) >= fewestKeys {
			return false
		}
		o.prefetch(i)
		o.appendKey(ask, k)
		o.callIndex[k] = int32(i + 1)
	}
	return true
}

// prefetch is called with the index of each of the call's keys in turn. At every 16th, it prefetches 16 states.
func (o *keyedOperator) prefetch(index int) {
	const run = 16
	if index%run == 0 {
		o.upcoming = o.upcoming[:0]
		for _, k := range o.called[index:min(index+run, len(o.called))] {
			o.upcoming = append(o.upcoming, keyed.Message{Key: o.waiting.keys[k]})
		}
		o.states.Prefetch(o.upcoming)
	}
}

// appendKey adds a key's value, state and timer to o.keyBytes.
func (o *keyedOperator) appendKey(ask byte, k int32) {
	key := o.waiting.keys[k]
	kinds := o.waiting.kindsOf(k)
	stored, found := o.states.Get(key)
	if found {
		for i := range kinds {
			kinds[i] = keyed.MergeKind(kinds[i], record.Kind(stored[i]))
		}
		stored = stored[len(kinds):]
	}
	value := record.Null()
	o.values = record.KeyValues(o.values[:0], key.Text, kinds)
	if len(kinds) == 1 {
		value = o.values[0]
	} else if len(kinds) > 1 {
		value = record.List(o.values)
	}
	o.keyBytes = record.AppendBytes(record.AppendValue(o.keyBytes, value), stored)
	var at int64
	timed := ask == protocol.AskTimers
	if timed {
		at = o.dueTimes[k]
	} else if found && o.timed {
		at, timed = o.timers.Due(key)
	}
	if timed {
		o.keyBytes = binary.AppendVarint(append(o.keyBytes, 1), at)
	} else {
		o.keyBytes = append(o.keyBytes, 0)
	}
}
