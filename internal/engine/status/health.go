package status

import (
	"time"

	"github.com/weir/weir/internal/engine/job"
)

// Health is a step's record of outages in this run.
type Health struct {
	// DownSince is when the present outage began, if there is one.
	DownSince time.Time `json:"down_since,omitzero"`
	Outages   int       `json:"outages,omitempty"`
	LastError string    `json:"last_error,omitempty"`
	// Blocking says that records wait for a transform or reducer that needs something outside the job.
	Blocking bool `json:"blocking,omitempty"`
}

func (h Health) isDown() bool { return !h.DownSince.IsZero() }

// After returns the record with the outcome of one more attempt.
func (h Health) After(err error) Health {
	if err == nil {
		h.DownSince = time.Time{}
		return h
	}
	if !h.isDown() {
		h.DownSince = time.Now()
		h.Outages++
	}
	h.LastError = err.Error()
	return h
}

// worse combines the health of one step on two nodes.
func worse(a, b Health) Health {
	blocking := a.Blocking || b.Blocking
	if !a.isDown() && (b.isDown() || b.Outages > a.Outages) {
		a = b
	}
	a.Blocking = blocking
	return a
}

// What a job keeps its state on, as [StorageHealth] names it.
const (
	StorageDisk      = "disk"
	StorageJetStream = "jetstream"
)

// StorageHealth is the record of outages of something that holds a job's state.
type StorageHealth struct {
	What string `json:"what"`
	Health
}

// WithStorage adds the outages, if there were any, of something that holds the job's state. While such an outage lasts,
// the job reads no input.
func (s Status) WithStorage(what string, health Health) Status {
	if health != (Health{}) {
		s.Storage = append(s.Storage, StorageHealth{What: what, Health: health})
	}
	if health.isDown() && s.State == running {
		s.Paused = health.LastError
	}
	return s
}

// SetDiskHealth records that a full disk keeps the job from running or, with nil, that it has got a commit through.
func (t *Tracker) SetDiskHealth(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil && !t.disk.isDown():
		t.log.Warn("waiting for room on the disk", "cause", err)
	case err == nil && t.disk.isDown():
		t.log.Info("the disk has room again")
	}
	t.disk = t.disk.After(err)
}

// SetHealth records how a step's last attempt went, and logs the start and the end of an outage.
func (t *Tracker) SetHealth(step *job.Step, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setHealth(step, err)
}

func (t *Tracker) setHealth(step *job.Step, err error) {
	health := &t.status.Steps[step.Index].Health
	switch {
	case err == nil && health.isDown():
		t.log.Info("working again", "step", step.Handle, "after", time.Since(health.DownSince).Round(time.Millisecond))
	case err != nil && !health.isDown():
		t.log.Warn("failing, and trying again", "step", step.Handle, "error", err)
		t.remindedAt = time.Now()
	case err != nil && time.Since(t.remindedAt) > time.Minute:
		lasted := time.Since(health.DownSince).Round(time.Second)
		t.log.Warn("still failing, and trying again", "step", step.Handle, "for", lasted, "error", err)
		t.remindedAt = time.Now()
	}
	*health = health.After(err)
}

// IsUp reports whether a step has no outage on this node.
func (t *Tracker) IsUp(step *job.Step) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.status.Steps[step.Index].isDown()
}
