package teststeps

import (
	"errors"

	"github.com/weir/weir/plugin"
)

// Tally is `count` as a keyed actor. It refuses the key "bad".
type Tally struct{}

// Reads needs no field but the key.
func (*Tally) Reads() []string { return nil }

// Receive counts.
func (*Tally) Receive(a *plugin.Actor[int64], _ plugin.Record) error {
	if key, _ := a.Key().AsText(); key == "bad" {
		return errors.New("a bad key")
	}
	a.State++
	return nil
}

// Tick emits the count.
func (*Tally) Tick(a *plugin.Actor[int64]) error {
	a.Emit(plugin.Field("count", a.State))
	return nil
}
