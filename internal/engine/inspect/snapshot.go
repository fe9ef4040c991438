package inspect

import (
	"encoding/json"
	"io"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
)

// Snapshot reads one commit of a job, running or stopped.
type Snapshot struct {
	saved  *checkpoint.Checkpoint
	spools spool.Folder
	// Close lets the job delete what only this commit needed.
	Close func()
	// latest returns the job's ledger as it is by then.
	latest func() (*persistence.Ledger, error)
}

// OpenSnapshot returns the last commit of a job that is not running. dir is the job's folder on this node.
func OpenSnapshot(store persistence.Store, dir, node string) (*Snapshot, error) {
	latest := func() (*persistence.Ledger, error) { return persistence.OpenLedger(store) }
	ledger, err := latest()
	if err != nil {
		return nil, err
	}
	return newSnapshot(ledger, spool.Folder{Dir: dir, Node: node}, latest), nil
}

// SnapshotOf returns the last commit of a running job, whose ledger changes with each generation.
func SnapshotOf(ledger func() *persistence.Ledger, spools spool.Folder) *Snapshot {
	return newSnapshot(ledger(), spools, func() (*persistence.Ledger, error) { return ledger(), nil })
}

func newSnapshot(ledger *persistence.Ledger, spools spool.Folder, latest func() (*persistence.Ledger, error)) *Snapshot {
	saved, release := checkpoint.Last(ledger)
	return &Snapshot{saved: saved, spools: spools, Close: release, latest: latest}
}

// Saved returns the steps that own state.
func (s *Snapshot) Saved() job.Saved { return s.saved.Steps(s.HasUnreadSpool) }

// Run returns the ID of the run that last started.
func (s *Snapshot) Run() string { return s.saved.Identity().Run }

// HasUnreadSpool reports whether a step's spool on this node holds input that the commit has not read.
func (s *Snapshot) HasUnreadSpool(step int) bool { return s.spools.HasUnread(s.saved, step) }

// Status returns what the commit can tell of a stopped job.
func (s *Snapshot) Status(plan *job.Plan) status.Status { return status.OfStopped(s.saved, plan) }

// WaitingStatus returns what the commit can tell of a run that has no coordinator, and whether that run has begun.
func (s *Snapshot) WaitingStatus(plan *job.Plan, runID string) (status.Status, bool) {
	return status.OfWaiting(s.saved, plan, runID)
}

// WriteLetters writes the dead letters as JSON lines, oldest first.
func (s *Snapshot) WriteLetters(w io.Writer, zone *time.Location) error {
	return deadletter.WriteAll(w, s.saved, zone)
}

// RecentLetters returns the newest dead letters as JSON, newest first, after skipping some.
func (s *Snapshot) RecentLetters(skip, limit int, zone *time.Location) ([]json.RawMessage, error) {
	return deadletter.Recent(s.saved, skip, limit, zone)
}

// WriteBackup writes the commit, or a later one, for [checkpoint.Restore], with the input that waits in this node's
// spools.
func (s *Snapshot) WriteBackup(w io.Writer) error {
	held, err := s.spools.Hold()
	if err != nil {
		return err
	}
	defer held.Release()
	saved := s.saved
	if !held.IsEmpty() {
		// The spools may have been trimmed to a later commit than the snapshot's.
		ledger, err := s.latest()
		if err != nil {
			return err
		}
		latest, release := checkpoint.Last(ledger)
		defer release()
		saved = latest
	}
	return saved.WriteBackup(w, func(backup *persistence.BackupWriter) error { return held.AddUnread(backup, saved) })
}
