package reducers

import (
	"slices"

	"github.com/weir/weir/internal/engine/operator"
)

// idleKeys is the `ttl` of a table: it finds the keys that have gone that long without a record.
type idleKeys struct {
	timers *operator.Timers // nil with no ttl
	ttl    int64
	state  operator.State
}

// openIdleKeys also follows an edit of the ttl, after which every key's time starts again.
func openIdleKeys(state operator.State, keys operator.Table, ttl int64) idleKeys {
	const name, setting = "idle", "idle after"
	current := operator.TableID{Name: setting, End: ttl}
	edited := state.Find(current) == nil
	if edited {
		for _, id := range slices.Concat(state.Tables(name), state.Tables(name+" bucket"), state.Tables(setting)) {
			state.Drop(id)
		}
	}
	if ttl == 0 {
		return idleKeys{}
	}
	idle := idleKeys{operator.OpenTimers(state, name, state.Now()), ttl, state}
	if edited {
		state.Table(current)
		for key := range keys.All() {
			idle.touch(key)
		}
	}
	return idle
}

func (i idleKeys) touch(key operator.Key) {
	if i.timers != nil {
		i.timers.Set(key, i.state.Now()+i.ttl)
	}
}

func (i idleKeys) expire(now int64, expired func(key operator.Key)) {
	if i.timers != nil {
		i.timers.Fire(now, expired)
	}
}
