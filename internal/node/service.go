package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/datadir"
	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// entry reads a job's records as they are now. It returns their revisions even if there is no such job.
func (n *Node) entry(ctx context.Context, name string) (entry, error) {
	wanted, err := n.cluster.Read(ctx, orderKey(name))
	if err != nil {
		return entry{}, err
	}
	owned, err := n.cluster.Read(ctx, ownerKey(name))
	e := newEntry(wanted, owned)
	if err == nil && e.Name == "" {
		err = described{ErrNotFound, fmt.Sprintf("there is no job %q%s", name, plugin.Suggest(name, slices.Sorted(maps.Keys(entriesIn(n.cluster.View())))))}
	}
	return e, err
}

// described is one of the service's errors in words of its own.
type described struct {
	kind error
	text string
}

func (d described) Error() string { return d.text }
func (d described) Unwrap() error { return d.kind }

func conflict(format string, args ...any) error {
	return described{ErrConflict, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return described{ErrBadRequest, fmt.Sprintf(format, args...)}
}

var uploadID = regexp.MustCompile(`^[A-Z2-7]{26}$`)

func (n *Node) inUse(state string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(entriesIn(n.cluster.View()))), func(e entry) bool { return e.State == state })
}

// Submit implements [Service].
func (n *Node) Submit(ctx context.Context, s Submission) (JobInfo, error) {
	workingDir, _ := os.Getwd()
	s.File, s.Dir, s.Mode = cmp.Or(s.File, "job.yaml"), cmp.Or(s.Dir, workingDir), cmp.Or(s.Mode, "follow")
	if err := s.check(); err != nil {
		return JobInfo{}, err
	}
	plan, err := s.plan()
	if err != nil {
		return JobInfo{}, err
	}
	old, err := n.entry(ctx, plan.Name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return JobInfo{}, err
	}
	if s.repeats(old) {
		return n.describe(ctx, old), nil
	}
	o, err := n.replace(ctx, old, s, plan)
	if err == nil {
		return entry{order: o}.info(actors.Status{Name: o.Name, State: "running"}), nil
	}
	// What stood in the way may be an earlier try, which has only now been recorded.
	if isRefusal := errors.Is(err, ErrConflict) || errors.Is(err, ErrBadRequest); isRefusal {
		if now, _ := n.entry(ctx, plan.Name); s.repeats(now) {
			return n.describe(ctx, now), nil
		}
	}
	return JobInfo{}, err
}

func (s Submission) check() error {
	switch _, known := modes[s.Mode]; {
	case !known:
		return badRequest("mode: there is no %q; write follow, drain or once", s.Mode)
	case !filepath.IsAbs(s.Dir):
		return badRequest("dir: %q is not an absolute path, so each node would take it for another folder", s.Dir)
	case s.Restore != "" && s.Mode == "once":
		return badRequest("a batch job starts from empty state, so it cannot be restored from a backup")
	case s.Restore != "" && !uploadID.MatchString(s.Restore):
		return errNoUpload
	}
	return nil
}

var errNoUpload = badRequest("restore: no uploaded backup has that id; an upload serves one job, and is kept for an hour")

// repeats reports whether the job's last submission was an earlier try of this one.
func (s Submission) repeats(e entry) bool {
	return s.RequestID != "" && s.RequestID == e.RequestID && s.Source == e.Source
}

// replace records a submission in place of the job's last, if it has had one.
func (n *Node) replace(ctx context.Context, old entry, s Submission, plan *job.Plan) (order, error) {
	o := order{Name: plan.Name, Submission: s, State: cmp.Or(s.Restore, rand.Text()), Run: rand.Text(), Submitted: time.Now(), Home: n.Name()}
	o.Needs = needsOf(plan.Spec)
	if old.Name != "" {
		if err := n.succeed(&o, old, plan); err != nil {
			return order{}, err
		}
	}
	if err := n.checkEdit(ctx, o, plan); err != nil {
		return order{}, err
	}
	if _, err := n.cluster.Write(ctx, orderKey(o.Name), o, old.orderRevision); errors.Is(err, cluster.ErrChanged) {
		return order{}, conflict("job %q was changed by another request at the same time", o.Name)
	} else if err != nil {
		return order{}, err
	}
	if old.Name == "" {
		return o, nil
	}
	err := n.cluster.EraseOutput(ctx, old.State, old.Run)
	if old.State != o.State {
		err = n.cluster.Erase(ctx, old.State)
	}
	if err != nil {
		n.options.Log.Warn("cannot delete what is left of an earlier run", "job", o.Name, "error", err)
	}
	return o, nil
}

// succeed makes o the next run of a job that there is.
func (n *Node) succeed(o *order, old entry, plan *job.Plan) error {
	const another = "write a `name` in the job file"
	wasOnce := old.Mode == "once"
	switch sameFile := old.Dir == o.Dir && filepath.Base(old.File) == filepath.Base(o.File); {
	case wasOnce && !old.ended():
		return conflict("job %q is running as a batch job; wait for it, stop it, or %s", o.Name, another)
	case wasOnce:
		// It has left nothing to keep.
	case !sameFile && !plan.Named:
		return conflict("job %q came from another file, %s; to replace it or run both, %s", o.Name, filepath.Join(old.Dir, filepath.Base(old.File)), another)
	case o.Mode == "once":
		return conflict("job %q has saved state, which a batch job would replace; remove it, or %s", o.Name, another)
	case o.Restore != "":
		return conflict("%s; `weir remove %s` deletes it", actors.ErrHasState, o.Name)
	default:
		o.State = old.State
		// Its local paths and its spool are there.
		if _, alive := n.cluster.View().Members[old.Home]; alive {
			o.Home = old.Home
		}
	}
	// Nodes tell the later of two runs by this, and their clocks may differ.
	if !o.Submitted.After(old.Submitted) {
		o.Submitted = old.Submitted.Add(time.Millisecond)
	}
	return nil
}

func (n *Node) checkEdit(ctx context.Context, o order, plan *job.Plan) error {
	return n.readState(ctx, o, func(snapshot *actors.Snapshot) error {
		if o.Restore != "" && (len(snapshot.Saved().Steps) == 0 || n.inUse(o.Restore)) {
			return errNoUpload
		}
		_, err := actors.Preview(plan, snapshot.Saved(), o.Reset)
		return err
	})
}

func (n *Node) readState(ctx context.Context, o order, read func(snapshot *actors.Snapshot) error) error {
	release, err := n.cluster.Pin(ctx, o.State)
	if err != nil {
		return err
	}
	defer release()
	store := n.cluster.Store(ctx, o.State, nil)
	defer store.Close()
	snapshot, err := actors.OpenSnapshot(store, n.jobDir(o), n.Name())
	if err != nil {
		return err
	}
	return read(snapshot)
}

func (n *Node) readJob(ctx context.Context, name string, read func(e entry, snapshot *actors.Snapshot) error) error {
	e, err := n.entry(ctx, name)
	if err != nil {
		return err
	}
	return n.readState(ctx, e.order, func(snapshot *actors.Snapshot) error { return read(e, snapshot) })
}

// Saved implements [Service].
func (n *Node) Saved(ctx context.Context, name string) (saved job.Saved, err error) {
	err = n.readJob(ctx, name, func(_ entry, snapshot *actors.Snapshot) error {
		saved = snapshot.Saved()
		return nil
	})
	return saved, err
}

// WriteRows implements [Service].
func (n *Node) WriteRows(ctx context.Context, w io.Writer, name string, query actors.Query) error {
	return n.readJob(ctx, name, func(e entry, snapshot *actors.Snapshot) error {
		plan, err := e.plan()
		if err == nil {
			// Only a run that has yet to start can differ from the state, by the resets that it is about to make.
			if _, err = plan.Match(snapshot.Saved(), nil); err != nil {
				_, err = actors.Preview(plan, snapshot.Saved(), e.Reset)
			}
		}
		if err == nil {
			err = snapshot.WriteRows(w, plan, query)
		}
		if errors.Is(err, actors.ErrNoResults) {
			return badRequest("%v", err)
		}
		return err
	})
}

// WriteLetters implements [Service].
func (n *Node) WriteLetters(ctx context.Context, w io.Writer, name string) error {
	return n.readJob(ctx, name, func(e entry, snapshot *actors.Snapshot) error {
		return snapshot.WriteLetters(w, datadir.ZoneOf(e.plan))
	})
}

// WriteBackup implements [Service].
func (n *Node) WriteBackup(ctx context.Context, w io.Writer, name string) error {
	return n.readJob(ctx, name, func(_ entry, snapshot *actors.Snapshot) error { return snapshot.WriteBackup(w) })
}

// Upload implements [Service].
func (n *Node) Upload(ctx context.Context, backup io.Reader) (string, error) {
	state := rand.Text()
	store := n.cluster.Store(ctx, state, nil)
	defer store.Close()
	err := actors.Restore(store, backup)
	if errors.Is(err, persistence.ErrNotBackup) {
		err = badRequest("cannot restore the file: %v", err)
	}
	if err != nil {
		return "", cmp.Or(err, n.cluster.Erase(n.ctx, state))
	}
	return state, nil
}

// WriteOutput implements [Service].
func (n *Node) WriteOutput(ctx context.Context, w io.Writer, name, run string) error {
	e, err := n.entry(ctx, name)
	if err != nil || run != "" && e.Run != run {
		return cmp.Or(err, conflict("job %q has been submitted again since", name))
	}
	err = n.cluster.FollowOutput(ctx, w, e.State, e.Run, func() bool {
		now := entryIn(n.cluster.View(), name)
		return now.orderRevision >= e.orderRevision && (now.Run != e.Run || now.ended())
	})
	if err != nil || e.Mode == "follow" {
		return err
	}
	// Output is erased after its run is replaced, so only a run that is still there has been read whole.
	now, err := n.entry(ctx, name)
	if err == nil && now.Run != e.Run {
		return conflict("job %q was submitted again before all its output was read", name)
	}
	return err
}
