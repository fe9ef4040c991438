package actors

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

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

// After returns the record with the outcome of one more attempt.
func (h Health) After(err error) Health {
	switch {
	case err == nil:
		h.DownSince = time.Time{}
		return h
	case h.DownSince.IsZero():
		h.DownSince = time.Now()
		h.Outages++
	}
	h.LastError = err.Error()
	return h
}

// RemoteStore is a store that waits out outages by itself, and keeps their record.
type RemoteStore interface {
	persistence.Store
	Health() Health
}

// diskHealth records when a full disk has kept a job from running.
type diskHealth struct {
	mu     sync.Mutex
	health Health
}

// note records how an attempt went, and reports whether that began or ended an outage.
func (d *diskHealth) note(err error) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed = d.health.DownSince.IsZero() != (err == nil)
	d.health = d.health.After(err)
	return changed
}

func (d *diskHealth) get() Health {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.health
}

// waitsForRoom reports whether a full disk is an outage. A finite run outside a node fails instead.
func (h *host) waitsForRoom() bool {
	return !h.config.Stepped && (h.node != "" || h.config.Mode == plugin.Follow)
}

// pauseForRoom follows a generation that a full disk has ended, and reports whether to start another.
func (j *Job) pauseForRoom(cause error) bool {
	if !j.waitsForRoom() || j.stopping.Err() != nil {
		return false
	}
	if j.disk.note(cause) {
		j.config.Log.Warn("waiting for room on the disk", "cause", cause)
	}
	wait.For(j.aborting, time.Second)
	return true
}

// noteRoom follows a generation's first commit.
func (j *Job) noteRoom() {
	if j.disk.note(nil) {
		j.config.Log.Info("the disk has room again")
	}
}

// addStorage adds the outages of what holds the job's state. While one lasts, the job reads no input.
func (j *Job) addStorage(status *Status) {
	all := []StorageHealth{{StorageDisk, j.disk.get()}}
	if remote, ok := j.config.Store.(RemoteStore); ok {
		all = append(all, StorageHealth{StorageJetStream, remote.Health()})
	}
	for _, one := range all {
		if one.Health != (Health{}) {
			status.Storage = append(status.Storage, one)
		}
		if !one.DownSince.IsZero() && status.State == "running" {
			status.Paused = one.LastError
		}
	}
}
