package reducers

import (
	"slices"

	"github.com/weir/weir/plugin"
)

// idleKeys is the `ttl` of a table: it finds the keys that have gone that long without a record.
type idleKeys struct {
	timers *plugin.Timers // nil with no ttl
	ttl    int64
	state  plugin.State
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
	idle := idleKeys{plugin.OpenTimers(state, name, state.Now()), ttl, state}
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
		i.timers.Set(key, i.state.Now()+i.ttl)
	}
}

func (i idleKeys) expire(now int64, expired func(key plugin.Key)) {
	if i.timers != nil {
		i.timers.Fire(now, expired)
	}
}
