// Package tally has a keyed actor that tests offer both built in and as a program. It registers nothing.
package tally

import (
	"errors"

	"github.com/weir/weir/plugin"
)

// Actor is `count` as a keyed actor. It refuses the key "bad".
type Actor struct{}

// Reads needs no field but the key.
func (*Actor) Reads() []string { return nil }

// Receive counts.
func (*Actor) Receive(a *plugin.Actor[int64], _ plugin.Record) error {
	if key, _ := a.Key().AsText(); key == "bad" {
		return errors.New("a bad key")
	}
	a.State++
	return nil
}

// Tick emits the count.
func (*Actor) Tick(a *plugin.Actor[int64]) error {
	a.Emit(plugin.Field("count", a.State))
	return nil
}
