package node

import (
	"io"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
)

// Inspector reads a job's last commit. A running job answers by its own plan, so load is called only for a stopped one.
type Inspector interface {
	Saved() (job.Saved, error)
	Status(load LoadPlan) (actors.Status, error)
	WriteRows(w io.Writer, load LoadPlan, query actors.Query) error
	WriteLetters(w io.Writer, load LoadPlan) error
	WriteBackup(w io.Writer) error
	Close() error
}

// LoadPlan plans a job from its file.
type LoadPlan func() (*job.Plan, error)

type stopped struct {
	store    *persistence.Badger
	snapshot *actors.Snapshot
}

func (s *stopped) Saved() (job.Saved, error) { return s.snapshot.Saved(), nil }

func (s *stopped) plan(load LoadPlan) (*job.Plan, error) {
	plan, err := load()
	if err == nil {
		_, err = plan.Match(s.snapshot.Saved(), nil)
	}
	return plan, err
}

func (s *stopped) Status(load LoadPlan) (actors.Status, error) {
	plan, err := s.plan(load)
	if err != nil {
		return actors.Status{}, err
	}
	return s.snapshot.Status(plan), nil
}

func (s *stopped) WriteRows(w io.Writer, load LoadPlan, query actors.Query) error {
	plan, err := s.plan(load)
	if err != nil {
		return err
	}
	return s.snapshot.WriteRows(w, plan, query)
}

func (s *stopped) WriteLetters(w io.Writer, load LoadPlan) error {
	return s.snapshot.WriteLetters(w, zoneOf(load))
}

// zoneOf falls back on UTC, so that dead letters can be read while the job file is being mended.
func zoneOf(load LoadPlan) *time.Location {
	if plan, err := load(); err == nil {
		return plan.Zone
	}
	return time.UTC
}

func (s *stopped) WriteBackup(w io.Writer) error { return s.snapshot.WriteBackup(w) }

func (s *stopped) Close() error { return s.store.Close() }
