package hosting

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/record"
)

// Records wait until there are this many, so that a key's state is decoded once for all of its own.
const (
	mostWaitingRecords = 1 << 21
	mostWaitingKeys    = 1 << 16
	mostWaitingBytes   = 16 << 20
	// mostStateBytes ends a call that has fewestKeys or more.
	mostStateBytes = 16 << 20
	fewestKeys     = 64
)

// keyedOperator runs a keyed actor. It gives the plugin records together with the states of their keys, and stores
// what comes back only if the call succeeds. An entry of states is the kinds of the key's values, then its state.
type keyedOperator struct {
	*keyedPlan
	*supervisor
	state  keyed.State
	states keyed.Table
	timers *keyed.Timers
	rows   keyedRows
	out    keyed.Emitter
	// timed says that some key may have a timer.
	timed bool

	incoming keyList
	dueTimes []int64
	waiting  keySet
	keyOf    []int32 // for each waiting record
	parts    []waitingPart
	held     []byte

	// Of the call in hand: its keys, each waiting key's place among them from 1, and the size of their states.
	called     []int32
	places     []int32
	stateBytes int
	keyBytes   []byte
	entry      []byte
	sorted     []uint64
	upcoming   []keyed.Message
	values     []record.Value
}

// waitingPart is one message's records.
type waitingPart struct {
	provenance, block []byte
	from, to          int
}

func openKeyed(k *keyedPlan, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *keyedOperator {
	o := &keyedOperator{
		keyedPlan: k, supervisor: k.supervise(env.Context, env.Log, env.Outages), state: state, out: out,
		states: state.Table(keyed.TableID{Name: "states"}), timers: keyed.OpenTimers(state, "timer", env.Progress.Watermark),
		rows: openKeyedRows(k, state, out), waiting: keySet{width: len(k.by)},
	}
	o.timed = o.timers.Times().Len() > 0
	return o
}

func (o *keyedOperator) Apply(_ int, messages []keyed.Message) {
	for _, m := range messages {
		r := record.NewReader(m.Payload)
		part := waitingPart{provenance: o.hold(r.Bytes()), block: o.hold(r.Bytes()), from: len(o.keyOf)}
		for r.Len() > 0 {
			hash := binary.LittleEndian.Uint32(r.Next(4))
			o.incoming.add(keyed.Key{Text: r.Text(), Hash: hash}, r.Next(len(o.by)))
		}
		o.admitIncoming()
		part.to = len(o.keyOf)
		o.parts = append(o.parts, part)
		// A large state waits for as many bytes of records, so that the cost of decoding it stays in proportion.
		if len(o.keyOf) >= mostWaitingRecords || len(o.waiting.keys) >= mostWaitingKeys || len(o.held) >= max(mostWaitingBytes, o.stateBytes) {
			o.Settle()
		}
	}
}

func (o *keyedOperator) admitIncoming() {
	o.keyOf = o.waiting.add(o.keyOf, &o.incoming)
	o.incoming.reset()
}

func (o *keyedOperator) hold(data []byte) []byte {
	o.held = append(o.held, data...)
	return o.held[len(o.held)-len(data):]
}

// Settle implements [keyed.Settler].
func (o *keyedOperator) Settle() {
	o.run(protocol.AskReceive, o.state.Now(), func(index int, reason error) {
		part := o.parts[o.partOf(index)]
		o.out.(keyed.BlockEmitter).RejectAmong(part.provenance, index-part.from, reason)
	})
}

func (o *keyedOperator) partOf(index int) int {
	return sort.Search(len(o.parts), func(i int) bool { return o.parts[i].to > index })
}

// run takes what is waiting through the plugin. It panics with an error for which the job must restart.
func (o *keyedOperator) run(ask byte, now int64, reject func(index int, reason error)) {
	if len(o.keyOf) == 0 {
		return
	}
	o.called, o.places = o.called[:0], append(o.places[:0], make([]int32, len(o.waiting.keys))...)
	err := o.each(len(o.keyOf), func(from, to int) (int, error) {
		to = o.prepare(ask, now, from, to)
		if err := o.callForEffects("ERDXS", to-from, len(o.called)); err != nil {
			return to, err
		}
		for i := range o.effects {
			if e := &o.effects[i]; e.kind == protocol.EffectReject {
				reject(from+e.index, e.reason())
			} else {
				o.act(ask, e)
			}
		}
		o.rows.flush()
		return to, nil
	}, reject)
	if err != nil {
		panic(fmt.Errorf("%s: %w", o.Name, err))
	}
	o.waiting.reset()
	o.keyOf, o.parts, o.held = o.keyOf[:0], o.parts[:0], o.held[:0]
}

// prepare makes the request for some of what is waiting, and returns where that ends.
func (o *keyedOperator) prepare(ask byte, now int64, from, to int) int {
	for !o.gather(ask, from, to) {
		to = from + (to-from)/4
	}
	o.stateBytes = len(o.keyBytes)
	request := binary.AppendUvarint(binary.AppendVarint(append(o.request[:0], ask), now), uint64(len(o.called)))
	request = append(request, o.keyBytes...)
	for _, part := range o.parts[o.partOf(from):] {
		if part.from >= to {
			break
		}
		request = append(request, part.block...)
		for i := part.from; i < part.to; i++ {
			if i < from || i >= to {
				request = append(request, 0)
			} else {
				request = binary.AppendUvarint(request, uint64(o.places[o.keyOf[i]]))
			}
		}
	}
	o.request = request
	return to
}

// gather makes the call's keys those of some records, unless their states are too large together. Going by hash
// fetches each page of a large table once. Ticks and timers keep their order, in which errors are counted.
func (o *keyedOperator) gather(ask byte, from, to int) bool {
	for _, k := range o.called {
		o.places[k] = 0
	}
	o.called, o.keyBytes, o.sorted = o.called[:0], o.keyBytes[:0], o.sorted[:0]
	for _, k := range o.keyOf[from:to] {
		if o.places[k] == 0 {
			o.places[k], o.sorted = 1, append(o.sorted, uint64(o.waiting.keys[k].Hash)<<32|uint64(k))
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
		o.places[k] = int32(i + 1)
	}
	return true
}

// prefetch is told of each of the call's keys in turn.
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

func (o *keyedOperator) appendKey(ask byte, k int32) {
	key, kinds := o.waiting.keys[k], o.waiting.kindsOf(k)
	stored, found := o.states.Get(key)
	if found {
		for i := range kinds {
			kinds[i] = keyed.MergeKind(kinds[i], record.Kind(stored[i]))
		}
		stored = stored[len(kinds):]
	}
	value := record.Null()
	if o.values = record.KeyValues(o.values[:0], key.Text, kinds); len(kinds) == 1 {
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

func (o *keyedOperator) act(ask byte, e *effect) {
	key, kinds := o.waiting.keys[o.called[e.index]], o.waiting.kindsOf(o.called[e.index])
	switch e.kind {
	case protocol.EffectEmit:
		o.rows.put(key, kinds, e.text, e.data)
	case protocol.EffectRemove:
		o.rows.remove(key, e.text)
	case protocol.EffectDelete:
		o.states.Delete(key)
		o.timers.Cancel(key)
		o.rows.removeAll(key)
	case protocol.EffectSave:
		o.prefetch(e.index)
		o.entry = append(appendKinds(o.entry[:0], kinds), e.data...)
		if o.states.Put(key, o.entry); o.Ticks && ask == protocol.AskReceive {
			o.states.Mark(key)
		}
		if e.timed {
			o.timed = true
			o.timers.Set(key, e.timer)
		} else if o.timed {
			o.timers.Cancel(key)
		}
	}
}

func (o *keyedOperator) Advance(p keyed.Progress) {
	o.Settle()
	var keys []keyed.Key
	for key := range o.states.Marked() {
		keys = append(keys, keyed.Key{Text: strings.Clone(key.Text), Hash: key.Hash})
	}
	o.states.Unmark()
	o.wake(protocol.AskTick, p.Watermark, keys, nil)

	// No more events come in a batch job, so their clock runs out.
	if o.once && o.eventTime && p.Drain {
		p.Watermark = math.MaxInt64
	}
	var times []int64
	keys = keys[:0]
	o.timers.FireAt(p.Watermark, func(key keyed.Key, at int64) { keys, times = append(keys, key), append(times, at) })
	o.wake(protocol.AskTimers, p.Watermark, keys, times)
	o.rows.emitChanges()
}

// wake calls Tick or Timer for some keys.
func (o *keyedOperator) wake(ask byte, now int64, keys []keyed.Key, times []int64) {
	for len(keys) > mostWaitingKeys {
		o.wake(ask, now, keys[:mostWaitingKeys], times)
		keys, times = keys[mostWaitingKeys:], times[min(len(times), mostWaitingKeys):]
	}
	o.dueTimes = times
	for _, key := range keys {
		o.incoming.add(key, nil)
	}
	o.admitIncoming()
	o.run(ask, now, func(index int, reason error) {
		fields := o.rows.keyFields(keys[index].Text, o.waiting.kindsOf(int32(index)))
		what := map[byte]string{protocol.AskTick: "tick", protocol.AskTimers: "timer"}[ask]
		o.out.(keyed.BlockEmitter).RejectValue(record.Object(fields), fmt.Errorf("%s: %w", what, reason))
	})
}

func (o *keyedOperator) Rows(bool)  { o.rows.emitAll() }
func (*keyedOperator) Floor() int64 { return math.MinInt64 }

func appendKinds(dst []byte, kinds []record.Kind) []byte {
	for _, kind := range kinds {
		dst = append(dst, byte(kind))
	}
	return dst
}
