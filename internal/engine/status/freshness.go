package status

import (
	"slices"
	"time"
)

// Stale says why the figures of a [Status] are not current, and how old they are.
type Stale struct {
	Cause string `json:"cause"`
	// AsOf is when the figures were last current, and Age how many seconds ago. Both are missing if there are none.
	AsOf time.Time `json:"as_of,omitzero"`
	Age  float64   `json:"age_seconds,omitempty"`
	// OutOfTouch says that the node which answers cannot tell how the job is doing now.
	OutOfTouch bool `json:"out_of_touch,omitempty"`
}

// StaleSince describes figures that were last current at a time, which is zero if there are none.
func StaleSince(asOf time.Time, cause string) *Stale {
	stale := &Stale{Cause: cause, AsOf: asOf}
	if !asOf.IsZero() {
		stale.Age = max(0, time.Since(asOf).Round(time.Millisecond).Seconds())
	}
	return stale
}

// Frozen returns the status without what only holds at the moment: its rates and its bottleneck.
func (s Status) Frozen(stale *Stale) Status {
	s.Stale = stale
	s.RateSeconds = 0
	s.Bottleneck = ""
	s.Steps = slices.Clone(s.Steps)
	for i := range s.Steps {
		s.Steps[i].Rate = nil
	}
	return s
}

// commitGrace is how long after its end a batch may be uncommitted before the figures are called stale.
const commitGrace = 5 * time.Second

// addRates gives the status of a running job its rates, or says why its figures stand still.
func (t *Tracker) addRates(s *Status) {
	switch {
	case s.State != running:
		s.Waiting = false
		return
	case s.Waiting:
		s.Stale = StaleSince(t.committedAt, "none of the job's steps is running, so the counts are those of its last commit")
		return
	case len(t.meter.marks) == 0:
		return
	}
	last := t.meter.last()
	age := time.Since(last.seen)
	inBatches := !t.plan.Once && !t.delivering
	switch {
	case inBatches && age > t.plan.Batch+commitGrace:
		s.Stale = StaleSince(last.seen, "the next batch has not been committed yet")
	case !inBatches && age >= time.Second:
		t.meter.add(mark{at: last.at + age, seen: time.Now(), steps: t.steps()})
	}
	t.meter.fill(s, inBatches)
}
