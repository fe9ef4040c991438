package hosting

import (
	"encoding/binary"
	"fmt"
	"math"
	"sort"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/record"
)

// Records wait until one of these limits is reached, so that a key's state is decoded once for many records.
const (
	mostWaitingRecords = 1 << 21
	mostWaitingKeys    = 1 << 16
	mostWaitingBytes   = 16 << 20
)

// keyedOperator runs a keyed actor. It gives the plugin records together with the states of their keys, and stores
// what comes back only if the call succeeds.
type keyedOperator struct {
	*keyedPlan
	*supervisor
	state keyed.State
	// states has an entry for each key: the kinds of the key's values, and then the plugin's state.
	states keyed.Table
	timers *keyed.Timers
	rows   keyedRows
	out    keyed.Emitter
	// timed says that some key may have a timer.
	timed bool

	// These hold the records that wait for the plugin. A tick or a timer waits like a record that has only a key.
	waiting  keySet
	keyOf    []int32 // by record, the number of its key in waiting
	dueTimes []int64 // by key number, when timers are waiting
	parts    []waitingPart
	held     []byte // the bytes that parts refer to

	// These describe the current call.
	called     []int32 // the numbers of its keys, in the order sent
	callIndex  []int32 // by key number, 1 plus the key's index in called, or 0
	keyBytes   []byte  // the keys with their states and timers, as sent
	stateBytes int     // the size of keyBytes in the last request

	// The remaining fields are scratch space.
	incoming keyList
	entry    []byte
	sorted   []uint64
	upcoming []keyed.Message
	values   []record.Value
}

// waitingPart is one message's records, which are the waiting records in [from, to).
type waitingPart struct {
	provenance, block []byte
	from, to          int
}

func openKeyed(k *keyedPlan, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *keyedOperator {
	o := &keyedOperator{
		keyedPlan:  k,
		supervisor: k.supervise(env.Context, env.Log, env.Outages),
		state:      state,
		states:     state.Table(keyed.TableID{Name: "states"}),
		timers:     keyed.OpenTimers(state, "timer", env.Progress.Watermark),
		rows:       openKeyedRows(k, state, out),
		out:        out,
		waiting:    keySet{width: len(k.by)},
	}
	o.timed = o.timers.Times().Len() > 0
	return o
}

func (o *keyedOperator) Apply(_ int, messages []keyed.Message) {
	for _, m := range messages {
		r := record.NewReader(m.Payload)
		part := waitingPart{from: len(o.keyOf)}
		part.provenance = o.hold(r.Bytes())
		part.block = o.hold(r.Bytes())
		for r.Len() > 0 {
			hash := binary.LittleEndian.Uint32(r.Next(4))
			key := keyed.Key{Text: r.Text(), Hash: hash}
			o.incoming.add(key, r.Next(len(o.by)))
		}
		o.admitIncoming()
		part.to = len(o.keyOf)
		o.parts = append(o.parts, part)
		if o.isFull() {
			o.Settle()
		}
	}
}

// isFull reports whether enough records are waiting. Large states wait for as many bytes of records as they have
// themselves, so that the cost of decoding the states stays in proportion.
func (o *keyedOperator) isFull() bool {
	return len(o.keyOf) >= mostWaitingRecords || len(o.waiting.keys) >= mostWaitingKeys ||
		len(o.held) >= max(mostWaitingBytes, o.stateBytes)
}

// admitIncoming adds a waiting record for each key in o.incoming.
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
	o.called = o.called[:0]
	o.callIndex = append(o.callIndex[:0], make([]int32, len(o.waiting.keys))...)
	err := o.each(len(o.keyOf), func(from, to int) (int, error) {
		to = o.prepare(ask, now, from, to)
		if err := o.callForEffects(actorEffects, to-from, len(o.called)); err != nil {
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
	o.keyOf = o.keyOf[:0]
	o.parts = o.parts[:0]
	o.held = o.held[:0]
}

// act applies an effect to its key.
func (o *keyedOperator) act(ask byte, e *effect) {
	k := o.called[e.index]
	key := o.waiting.keys[k]
	kinds := o.waiting.kindsOf(k)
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
		o.states.Put(key, o.entry)
		if o.Ticks && ask == protocol.AskReceive {
			o.states.Mark(key) // for a tick at the end of the batch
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
	ticked := keyed.NewKeyList(o.state, "ticked")
	for key := range o.states.Marked() {
		ticked.Add(key, 0)
	}
	o.states.Unmark()
	for key := range ticked.Take() {
		o.addDue(protocol.AskTick, p.Watermark, key, 0)
	}
	o.wake(protocol.AskTick, p.Watermark)

	// No more events come once a batch job is drained, so every timer on event time is due.
	if o.once && o.eventTime && p.Drain {
		p.Watermark = math.MaxInt64
	}
	o.timers.FireAt(p.Watermark, func(key keyed.Key, at int64) { o.addDue(protocol.AskTimers, p.Watermark, key, at) })
	o.wake(protocol.AskTimers, p.Watermark)
	o.rows.emitChanges()
}

// addDue makes a key wait for its Tick or Timer, and wakes the waiting keys if there are enough.
func (o *keyedOperator) addDue(ask byte, now int64, key keyed.Key, at int64) {
	o.incoming.add(key, nil)
	o.admitIncoming()
	o.dueTimes = append(o.dueTimes, at)
	if o.isFull() || o.waiting.index.TextBytes() >= mostWaitingBytes {
		o.wake(ask, now)
	}
}

// wake calls Tick or Timer for the waiting keys, which are distinct.
func (o *keyedOperator) wake(ask byte, now int64) {
	o.run(ask, now, func(index int, reason error) {
		fields := o.rows.keyFields(o.waiting.keys[index].Text, o.waiting.kindsOf(int32(index)))
		what := map[byte]string{protocol.AskTick: "tick", protocol.AskTimers: "timer"}[ask]
		o.out.(keyed.BlockEmitter).RejectValue(record.Object(fields), fmt.Errorf("%s: %w", what, reason))
	})
	o.dueTimes = o.dueTimes[:0]
}

func (o *keyedOperator) Rows(bool)  { o.rows.emitAll() }
func (*keyedOperator) Floor() int64 { return math.MinInt64 }

func appendKinds(dst []byte, kinds []record.Kind) []byte {
	for _, kind := range kinds {
		dst = append(dst, byte(kind))
	}
	return dst
}
