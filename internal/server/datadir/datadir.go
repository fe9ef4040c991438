// Package datadir is one process's side of a job: its data folder, and the private address at which other commands
// reach it while it runs.
package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/persistence"
)

// Default is the data folder of a command or program that names none.
const Default = ".weir"

// TokenName is the file in a data folder that holds the API's token.
const TokenName = "token"

// sharedNames are what a data folder may hold beside its jobs: a node's files, and the folder that earlier versions gave
// to a job called token.
var sharedNames = []string{TokenName, TokenName + ".job", "address", "id", "jobs", "name", "nats", "node.lock"}

// JobDir is where a job keeps its state in a data folder. That is the job's name, unless something else may have it.
func JobDir(data, name string) string {
	if !slices.ContainsFunc(sharedNames, func(shared string) bool { return strings.EqualFold(name, shared) }) {
		return filepath.Join(data, name)
	}
	earlier := filepath.Join(data, name)
	if strings.EqualFold(name, TokenName) {
		earlier += ".job"
	}
	// No job's name starts with a dot.
	own := filepath.Join(data, ".job-"+name)
	if persistence.HasBadger(earlier) && !persistence.HasBadger(own) {
		return earlier
	}
	return own
}

// Running is a job that this process runs in a data folder.
type Running struct {
	*actors.Job
	dir     string
	store   *persistence.Badger
	service *service
	control *controlServer
}

// Run starts a job in config.Dir, which no other process may be running it in. It sets config.Store.
func Run(config actors.Config) (*Running, error) {
	r, err := start(config)
	if !errors.Is(err, persistence.ErrDamaged) || !slices.Contains(config.Reset, job.ResetAll) {
		return r, err
	}
	// A reset is a commit, which a damaged store cannot take.
	if err := cmp.Or((spool.Folder{Dir: config.Dir}).Delete(), persistence.DeleteBadger(config.Dir)); err != nil {
		return nil, err
	}
	return start(config)
}

func start(config actors.Config) (*Running, error) {
	store, owner, err := openOrDial(config.Dir, persistence.OpenBadger)
	if owner != nil {
		return nil, fmt.Errorf("job %q is already running, as process %d, with its state in %s", config.Plan.Name, owner.PID, config.Dir)
	}
	if err != nil {
		return nil, err
	}
	config.Store = store
	r := &Running{store: store, dir: config.Dir}
	if r.Job, err = actors.Start(config); err != nil {
		return nil, cmp.Or(err, store.Close())
	}
	noteFailure(r.dir, "")
	r.service = newService(r.Job, config)
	if !config.Plan.Once {
		if r.control, err = serveControl(config, r.service); err != nil {
			r.Abort()
			return nil, cmp.Or(err, r.Wait(), r.Close())
		}
	}
	return r, nil
}

// Service returns the job as the API sees it.
func (r *Running) Service() control.Service { return r.service }

// Close frees the data folder of a job that has ended. Any server of its [Running.Service] must be closed first.
func (r *Running) Close() (err error) {
	if r.control != nil {
		err = r.control.close()
	}
	r.service.close()
	noteFailure(r.dir, r.Status().Error)
	return errors.Join(err, r.store.Close())
}

// openOrDial opens a job's store or, if a running job has it, returns that job's address. A store that is locked while
// nobody answers is being read by another command, or its job is starting or stopping, so that is waited out.
func openOrDial(dir string, open func(dir string) (*persistence.Badger, error)) (*persistence.Badger, *controlAddress, error) {
	const patience = 10 * time.Second
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		store, err := open(dir)
		if !errors.Is(err, persistence.ErrLocked) {
			return store, nil, err
		}
		if address := dialControl(dir); address != nil {
			return nil, address, nil
		}
		if time.Since(began) > patience {
			return nil, nil, fmt.Errorf("%w, in %s, and does not answer", err, dir)
		}
	}
}

// Restore fills the data folder of a job that has no state from a backup.
func Restore(dir string, backup io.Reader) error {
	store, owner, err := openOrDial(dir, persistence.OpenBadger)
	if owner != nil {
		return fmt.Errorf("the job is running, as process %d", owner.PID)
	}
	if err != nil {
		return err
	}
	return cmp.Or(checkpoint.Restore(store, backup), store.Close())
}

// ExitCode is what a process that ran a job to its end exits with.
func ExitCode(status status.Status, err error) int {
	switch {
	case errors.As(err, new(job.Problems)):
		return 2
	case err != nil:
		return 1
	case status.State == "finished" && status.Run.Dead > 0:
		return 3
	}
	return 0
}

// ErrNoState means that a job has not run with this data folder.
var ErrNoState = errors.New("the job has no saved state")

// Inspect opens a job's state for reading, whether or not it is running.
func Inspect(ctx context.Context, dir string) (Inspector, error) {
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", ErrNoState, dir)
	}
	store, address, err := openOrDial(dir, persistence.ReadBadger)
	if address != nil {
		return Remote(ctx, address.client, address.Job), nil
	}
	if err != nil {
		return nil, err
	}
	snapshot, err := inspect.OpenSnapshot(store, dir, "")
	if err != nil {
		return nil, cmp.Or(err, store.Close())
	}
	return &stopped{ctx: ctx, dir: dir, store: store, snapshot: snapshot}, nil
}
