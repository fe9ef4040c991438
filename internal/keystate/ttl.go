package keystate

import (
	"github.com/weir/weir/internal/engine/keyed"
)

// The names of a TTL's tables, which are stored.
const (
	timersTable = "idle"
	// settingTable is an empty table whose ID holds the ttl, so that an edit of the option can be noticed.
	settingTable = "idle after"
)

// TTL finds the keys that have had no record for the time that the `ttl` option gives. The zero TTL finds none.
type TTL struct {
	timers *keyed.Timers // nil if there is no ttl
	ttl    int64
	state  keyed.State
}

// OpenTTL opens the timers for the keys of a table. If the ttl has been edited, every key's time starts again.
func OpenTTL(state keyed.State, keys keyed.Table, ttl int64) TTL {
	setting := keyed.TableID{Name: settingTable, End: ttl}
	edited := state.Find(setting) == nil
	if edited {
		for _, name := range []string{timersTable, timersTable + " bucket", settingTable} {
			for _, id := range state.Tables(name) {
				state.Drop(id)
			}
		}
	}
	if ttl == 0 {
		return TTL{}
	}
	t := TTL{timers: keyed.OpenTimers(state, timersTable, state.Now()), ttl: ttl, state: state}
	if edited {
		state.Table(setting)
		for key := range keys.All() {
			t.Touch(key)
		}
	}
	return t
}

// Touch starts a key's time again.
func (t TTL) Touch(key keyed.Key) {
	if t.timers != nil {
		t.timers.Set(key, t.state.Now()+t.ttl)
	}
}

// Cancel forgets a key that has been deleted for another reason.
func (t TTL) Cancel(key keyed.Key) {
	if t.timers != nil {
		t.timers.Cancel(key)
	}
}

// Expire calls expired for each key whose time is up.
func (t TTL) Expire(now int64, expired func(key keyed.Key)) {
	if t.timers != nil {
		t.timers.Fire(now, expired)
	}
}
