// Keeper is the plugin of the stored jobs. It is also built against each release, so it uses only what the first had.
package main

import (
	"time"

	"github.com/weir/weir/plugin"
)

// Keeper has a state, named rows and a timer.
type Keeper struct{}

// Kept is a key's state.
type Kept struct {
	Records int64
	Total   float64
}

// Receive adds a record up. A key's timer is set only once, so it fires only if it has been saved.
func (*Keeper) Receive(a *plugin.Actor[Kept], r plugin.Record) error {
	v, err := r.Float("v")
	if err != nil {
		return err
	}
	if a.IsNew() {
		a.SetTimer(time.Date(2020, 3, 2, 12, 0, 0, 0, time.UTC))
	}
	a.State.Records++
	a.State.Total += v
	a.Emit(plugin.Field("records", a.State.Records), plugin.Field("total", a.State.Total))
	return nil
}

// Timer adds a row.
func (*Keeper) Timer(a *plugin.Actor[Kept]) error {
	a.EmitAs("timer", plugin.Field("j", "timer"))
	return nil
}

func main() {
	plugin.RegisterActor[Keeper, Kept]("keeper", "")
	plugin.Serve()
}
