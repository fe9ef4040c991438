package datadir

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/web"
	"github.com/weir/weir/persistence"
)

// Inspector reads a job's last commit. A running job answers by its own plan, so load is called only for a stopped one.
type Inspector interface {
	Saved() (job.Saved, error)
	Status(load LoadPlan) (status.Status, error)
	WriteRows(w io.Writer, load LoadPlan, query inspect.Query) error
	WriteLetters(w io.Writer, load LoadPlan) error
	WriteBackup(w io.Writer) error
	// Replay feeds the dead letters in again. A job that is stopped in a folder is run for that with config, of which
	// it sets the plan and the folder. Only Close may follow.
	Replay(load LoadPlan, config actors.Config) (status.Replayed, error)
	Close() error
}

// LoadPlan plans a job from its file.
type LoadPlan func() (*job.Plan, error)

type stopped struct {
	ctx context.Context
	dir string
	// store is nil once it has been handed over to a replay.
	store    *persistence.Badger
	snapshot *inspect.Snapshot
}

func (s *stopped) Saved() (job.Saved, error) { return s.snapshot.Saved(), nil }

func (s *stopped) plan(load LoadPlan) (*job.Plan, error) {
	plan, err := load()
	if err == nil {
		_, err = plan.Match(s.snapshot.Saved(), nil)
	}
	return plan, err
}

func (s *stopped) Status(load LoadPlan) (status.Status, error) {
	plan, err := s.plan(load)
	if err != nil {
		return status.Status{}, err
	}
	return withFailure(s.snapshot.Status(plan), s.dir), nil
}

func (s *stopped) WriteRows(w io.Writer, load LoadPlan, query inspect.Query) error {
	plan, err := s.plan(load)
	if err != nil {
		return err
	}
	return s.snapshot.WriteRows(w, plan, query)
}

func (s *stopped) WriteLetters(w io.Writer, load LoadPlan) error {
	return s.snapshot.WriteLetters(w, ZoneOf(load))
}

// ZoneOf falls back on UTC, so that dead letters can be read while the job file is being mended.
func ZoneOf(load LoadPlan) *time.Location {
	if plan, err := load(); err == nil {
		return plan.Zone
	}
	return time.UTC
}

func (s *stopped) WriteBackup(w io.Writer) error { return s.snapshot.WriteBackup(w) }

func (s *stopped) Replay(load LoadPlan, config actors.Config) (replayed status.Replayed, err error) {
	if config.Plan, err = s.plan(load); err != nil || s.snapshot.Status(config.Plan).DeadLetters == 0 {
		return replayed, err
	}
	if err := s.Close(); err != nil {
		return replayed, err
	}
	config.Dir, config.ReadNothing = s.dir, true
	running, err := Run(config)
	if err != nil {
		return replayed, err
	}
	replayed, err = running.Replay(s.ctx)
	running.Stop()
	err = cmp.Or(running.Wait(), err)
	// A sink may have refused rows again while the job was stopping.
	replayed.Left = running.Status().DeadLetters
	return replayed, cmp.Or(err, running.Close())
}

func (s *stopped) Close() error {
	store := s.store
	if s.store = nil; store == nil {
		return nil
	}
	return store.Close()
}

// Remote inspects a job through the API of the process that has it. That has the job's plan, so no file is loaded.
func Remote(ctx context.Context, client *web.Client, name string) Inspector {
	return remote{ctx, client, name}
}

type remote struct {
	ctx    context.Context
	client *web.Client
	name   string
}

// Saved is empty for a batch job, whose state no later run goes on from.
func (r remote) Saved() (job.Saved, error) {
	if info, err := r.client.Job(r.ctx, r.name); err != nil || info.Mode == "once" {
		return job.Saved{}, err
	}
	return r.client.Saved(r.ctx, r.name)
}

func (r remote) Status(LoadPlan) (status.Status, error) {
	info, err := r.client.Job(r.ctx, r.name)
	return info.Status, err
}

func (r remote) WriteRows(w io.Writer, _ LoadPlan, query inspect.Query) error {
	return r.client.WriteRows(r.ctx, w, r.name, query)
}

func (r remote) WriteLetters(w io.Writer, _ LoadPlan) error {
	return r.client.WriteLetters(r.ctx, w, r.name)
}

func (r remote) Replay(LoadPlan, actors.Config) (status.Replayed, error) {
	return r.client.Replay(r.ctx, r.name)
}

func (r remote) WriteBackup(w io.Writer) error { return r.client.WriteBackup(r.ctx, w, r.name) }
func (r remote) Close() error                  { return nil }
