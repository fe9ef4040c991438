package datadir

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
)

// service is the [control.Service] of a job that runs alone: one node with one job.
type service struct {
	job *actors.Job
	// started is the job's description without its status.
	started control.JobInfo
	cores   int

	// using keeps the store open while a request reads it.
	using  sync.RWMutex
	closed bool
}

func newService(running *actors.Job, config actors.Config) *service {
	host, _ := os.Hostname()
	s := &service{job: running, cores: cmp.Or(config.Cores, runtime.GOMAXPROCS(0))}
	s.started = control.JobInfo{RunID: rand.Text(), Submitted: time.Now(), Node: cmp.Or(host, "localhost")}
	for name, mode := range control.Modes {
		if mode == config.Mode {
			s.started.Mode = name
		}
	}
	return s
}

func (s *service) close() {
	s.using.Lock()
	defer s.using.Unlock()
	s.closed = true
}

// use answers a request for the job of that name.
func use[T any](s *service, name string, answer func() (T, error)) (none T, err error) {
	s.using.RLock()
	defer s.using.RUnlock()
	switch own := s.job.Plan().Name; {
	case name != own:
		return none, control.NoSuchJob(name, []string{own})
	case s.closed:
		return none, errors.New("the job has ended")
	}
	return answer()
}

func (s *service) read(name string, read func(*inspect.Snapshot) error) error {
	_, err := use(s, name, func() (struct{}, error) {
		snapshot := s.job.Snapshot()
		defer snapshot.Close()
		return struct{}{}, read(snapshot)
	})
	return err
}

func (s *service) info() control.JobInfo {
	info := s.started
	info.Status = s.job.Status()
	select {
	case <-s.job.Done():
		info.Status = s.job.Status()
		info.ExitCode = new(ExitCode(info.Status, s.job.Wait()))
	default:
	}
	return info
}

func (s *service) Healthy() error            { return nil }
func (s *service) Reported() []status.Status { return []status.Status{s.job.Status()} }

func (s *service) Jobs(context.Context) ([]control.JobInfo, error) {
	return []control.JobInfo{s.info()}, nil
}

func (s *service) Job(_ context.Context, name string) (control.JobInfo, error) {
	return use(s, name, func() (control.JobInfo, error) { return s.info(), nil })
}

func (s *service) Nodes(context.Context) ([]control.NodeInfo, error) {
	return []control.NodeInfo{{Name: s.started.Node, Cores: s.cores, KeyGroups: keyed.KeyGroups, Jobs: []string{s.job.Plan().Name}}}, nil
}

func (s *service) Stop(ctx context.Context, name string) (control.JobInfo, error) {
	return use(s, name, func() (control.JobInfo, error) {
		s.job.Stop()
		select {
		case <-s.job.Done():
			return s.info(), nil
		case <-ctx.Done():
			return control.JobInfo{}, ctx.Err()
		}
	})
}

func (s *service) History(_ context.Context, name string) (status.History, error) {
	return use(s, name, func() (status.History, error) { return s.job.History(), nil })
}

func (s *service) Browse(ctx context.Context, name string, browsing inspect.Browsing) (inspect.Results, error) {
	return use(s, name, func() (inspect.Results, error) { return s.job.Browse(ctx, browsing) })
}

func (s *service) Replay(ctx context.Context, name string) (status.Replayed, error) {
	return use(s, name, func() (status.Replayed, error) {
		if s.job.Plan().Once {
			return status.Replayed{}, control.ErrBatchReplay
		}
		return s.job.Replay(ctx)
	})
}

func (s *service) WriteRows(ctx context.Context, w io.Writer, name string, query inspect.Query) error {
	_, err := use(s, name, func() (struct{}, error) { return struct{}{}, s.job.WriteRows(ctx, w, query) })
	return err
}

func (s *service) RecentLetters(_ context.Context, name string, skip, limit int) (letters []json.RawMessage, err error) {
	err = s.read(name, func(snapshot *inspect.Snapshot) (err error) {
		letters, err = snapshot.RecentLetters(skip, limit, s.job.Plan().Zone)
		return err
	})
	return letters, err
}

func (s *service) Saved(_ context.Context, name string) (saved job.Saved, err error) {
	err = s.read(name, func(snapshot *inspect.Snapshot) error {
		saved = snapshot.Saved()
		return nil
	})
	return saved, err
}

func (s *service) WriteLetters(_ context.Context, w io.Writer, name string) error {
	return s.read(name, func(snapshot *inspect.Snapshot) error { return snapshot.WriteLetters(w, s.job.Plan().Zone) })
}

func (s *service) WriteBackup(_ context.Context, w io.Writer, name string) error {
	return s.read(name, func(snapshot *inspect.Snapshot) error { return snapshot.WriteBackup(w) })
}

var errNotANode = control.Conflict("that needs a node, which `weir node` starts; this address belongs to one job that runs by itself")

func (*service) Remove(context.Context, string) error              { return errNotANode }
func (*service) Upload(context.Context, io.Reader) (string, error) { return "", errNotANode }

func (*service) FollowOutput(context.Context, string, string, func(control.Output) error) error {
	return errNotANode
}

func (*service) Submit(context.Context, control.Submission) (control.JobInfo, error) {
	return control.JobInfo{}, errNotANode
}
