package reducers

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/weir/weir/plugin"
)

// timers holds at most one due time for each key, in the operator's state.
//
// One table has the times. Keys also wait in buckets, which are wider the further off they are; when a bucket's start
// comes, its keys fire or move to narrower ones. So there are a few hundred buckets at most, putting a timer off is one
// write, and a tick with nothing due looks at no key.
type timers struct {
	state   plugin.State
	name    string
	now     int64
	buckets []plugin.TableID
	next    int64 // the earliest start of a bucket
}

// openTimers opens the timers of a name, on a clock that stands at now.
func openTimers(state plugin.State, name string, now int64) *timers {
	return &timers{state: state, name: name, now: now, buckets: state.Tables(name + " bucket"), next: math.MinInt64}
}

func (t *timers) times() plugin.Table { return t.state.Table(plugin.TableID{Name: t.name}) }

// due returns a key's time, if it has a timer.
func (t *timers) due(key plugin.Key) (int64, bool) {
	stored, ok := t.times().Get(key)
	if !ok {
		return 0, false
	}
	return int64(binary.LittleEndian.Uint64(stored)), true
}

// set starts a key's timer, or moves it.
func (t *timers) set(key plugin.Key, at int64) {
	was, waiting := t.due(key)
	if waiting && at == was {
		return
	}
	t.times().Put(key, binary.LittleEndian.AppendUint64(nil, uint64(at)))
	if !waiting || at < was {
		t.enqueue(key, at)
	}
}

func (t *timers) cancel(key plugin.Key) { t.times().Delete(key) }

func (t *timers) enqueue(key plugin.Key, at int64) {
	id := plugin.TableID{Name: t.name + " bucket", Start: math.MinInt64, End: math.MinInt64}
	if at > t.now {
		width := int64(1) << max(0, bits.Len64(uint64(at)-uint64(t.now))-4)
		id.Start = at &^ (width - 1)
		id.End = id.Start + (width - 1)
	}
	if t.state.Find(id) == nil {
		t.buckets, t.next = append(t.buckets, id), min(t.next, id.Start)
	}
	t.state.Table(id).Put(key, nil)
}

// fire moves the clock to now, and calls expired for each timer that is then due, having taken it away. It may set
// timers, and those wait for the next call.
func (t *timers) fire(now int64, expired func(key plugin.Key)) {
	if t.now = now; now < t.next {
		return
	}
	var fired []plugin.Key
	for _, id := range slices.Clone(t.buckets) {
		if id.Start > now {
			continue
		}
		for key := range t.state.Table(id).All() {
			switch at, waiting := t.due(key); {
			case !waiting:
			case at > now:
				t.enqueue(key, at)
			default:
				t.cancel(key)
				fired = append(fired, plugin.Key{Text: strings.Clone(key.Text), Hash: key.Hash})
			}
		}
		t.state.Drop(id)
	}
	t.buckets = slices.DeleteFunc(t.buckets, func(id plugin.TableID) bool { return id.Start <= now })
	t.next = math.MaxInt64
	for _, id := range t.buckets {
		t.next = min(t.next, id.Start)
	}
	for _, key := range fired {
		expired(key)
	}
}

// idleKeys is the `ttl` of a table: it finds the keys that have gone that long without a record.
type idleKeys struct {
	timers *timers // nil with no ttl
	ttl    int64
}

// openIdleKeys also follows an edit of the ttl, after which every key's time starts again.
func openIdleKeys(state plugin.State, keys plugin.Table, ttl int64) idleKeys {
	const name, setting = "idle", "idle after"
	current := plugin.TableID{Name: setting, End: ttl}
	edited := state.Find(current) == nil
	if edited {
		for _, id := range slices.Concat(state.Tables(name), state.Tables(name+" bucket"), state.Tables(setting)) {
			state.Drop(id)
		}
	}
	if ttl == 0 {
		return idleKeys{}
	}
	idle := idleKeys{openTimers(state, name, state.Now()), ttl}
	if edited {
		state.Table(current)
		for key := range keys.All() {
			idle.touch(key)
		}
	}
	return idle
}

func (i idleKeys) touch(key plugin.Key) {
	if i.timers != nil {
		i.timers.set(key, i.timers.state.Now()+i.ttl)
	}
}

func (i idleKeys) expire(now int64, expired func(key plugin.Key)) {
	if i.timers != nil {
		i.timers.fire(now, expired)
	}
}
