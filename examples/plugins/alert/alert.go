// Package alert is a keyed actor with a timer. It speaks when a reading has stayed too high for some time, even if no
// further reading comes, and again when that is over.
package alert

import (
	"time"

	"github.com/weir/weir/plugin"
)

func init() {
	plugin.RegisterActor[Alert, State]("alert", "Reports a field that stays above a limit, and its return.")
}

// Alert is the `alert` step.
type Alert struct {
	plugin.Events
	Field string        `weir:"field,required" doc:"The field that holds the reading."`
	Above float64       `weir:"above" doc:"The highest reading that is normal."`
	For   time.Duration `weir:"for" default:"5m" doc:"How long readings must stay above it."`
}

// State is kept only for a key whose last reading was too high.
type State struct {
	Since  time.Time
	Firing bool
}

// Receive handles a reading.
func (s *Alert) Receive(a *plugin.Actor[State], r plugin.Record) error {
	reading, err := r.Float(s.Field)
	if err != nil {
		return err
	}
	if a.IsNew() {
		a.State.Since = a.Now()
		a.SetTimer(a.Now().Add(s.For))
	} else if a.Now().Sub(a.State.Since) >= s.For {
		// Timers fire between batches, and one batch may hold hours of readings.
		s.fire(a)
	}
	if reading <= s.Above {
		if a.State.Firing {
			a.Emit(plugin.Field("alert", "resolved"), plugin.Field("at", a.Now()))
		}
		a.Delete()
	}
	return nil
}

// Timer is called when the time is up and no normal reading has come.
func (s *Alert) Timer(a *plugin.Actor[State]) error {
	s.fire(a)
	return nil
}

func (s *Alert) fire(a *plugin.Actor[State]) {
	if !a.State.Firing {
		a.State.Firing = true
		a.Emit(plugin.Field("alert", "firing"), plugin.Field("at", a.State.Since.Add(s.For)))
	}
}
