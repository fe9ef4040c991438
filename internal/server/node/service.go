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

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/persistence"
)

// entry reads a job's records as they are now. It returns their revisions even if there is no such job.
func (n *Node) entry(ctx context.Context, name string) (entry, error) {
	wanted, err := n.cluster.Read(ctx, jobKey(name))
	if err != nil {
		return entry{}, err
	}
	owned, err := n.cluster.Read(ctx, ownerKey(name))
	e := newEntry(wanted, owned)
	if err == nil && e.Name == "" {
		err = control.NoSuchJob(name, slices.Sorted(maps.Keys(entriesIn(n.cluster.View()))))
	}
	return e, err
}

var uploadID = regexp.MustCompile(`^[A-Z2-7]{26}$`)

func (n *Node) inUse(state string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(entriesIn(n.cluster.View()))), func(e entry) bool { return e.State == state })
}

// Submit implements [control.Service].
func (n *Node) Submit(ctx context.Context, s control.Submission) (control.JobInfo, error) {
	workingDir, _ := os.Getwd()
	s.File, s.Dir, s.Mode = cmp.Or(s.File, "job.yaml"), cmp.Or(s.Dir, workingDir), cmp.Or(s.Mode, "follow")
	if err := check(s); err != nil {
		return control.JobInfo{}, err
	}
	plan, err := n.planSubmission(ctx, s)
	if err != nil {
		return control.JobInfo{}, err
	}
	old, err := n.entry(ctx, plan.Name)
	if err != nil && !errors.Is(err, control.ErrNotFound) {
		return control.JobInfo{}, err
	}
	if n.repeats(s, old) {
		return n.describe(ctx, old), nil
	}
	j, warnings, err := n.replace(ctx, old, s, plan)
	if err == nil {
		for _, warning := range warnings {
			n.options.Log.Warn(warning, "job", j.Name)
		}
		return entry{jobRecord: j}.info(status.Status{Name: j.Name, State: "running", Warnings: warnings}), nil
	}
	// What stood in the way may be an earlier try, which has only now been recorded.
	if isRefusal := errors.Is(err, control.ErrConflict) || errors.Is(err, control.ErrBadRequest); isRefusal {
		if now, _ := n.entry(ctx, plan.Name); n.repeats(s, now) {
			return n.describe(ctx, now), nil
		}
	}
	return control.JobInfo{}, err
}

func check(s control.Submission) error {
	switch _, known := control.Modes[s.Mode]; {
	case !known:
		return control.BadRequest("mode: there is no %q; write follow, drain or once", s.Mode)
	case !filepath.IsAbs(s.Dir):
		return control.BadRequest("dir: %q is not an absolute path, so each node would take it for another folder", s.Dir)
	case s.Restore != "" && s.Mode == "once":
		return control.BadRequest("a batch job starts from empty state, so it cannot be restored from a backup")
	case s.Restore != "" && !uploadID.MatchString(s.Restore):
		return errNoUpload
	}
	return nil
}

var errNoUpload = control.BadRequest("restore: no uploaded backup has that id; an upload serves one job, and is kept for an hour")

// repeats reports whether the job's last submission was an earlier try of this one.
func (n *Node) repeats(s control.Submission, e entry) bool {
	last, _, _ := n.decrypted(e.jobRecord) // one that cannot be read has no source
	return s.RequestID != "" && s.RequestID == last.RequestID && s.Source == last.Source
}

// replace records a submission in place of the job's last, if it has had one. It returns the edit's warnings.
func (n *Node) replace(ctx context.Context, old entry, s control.Submission,
	plan *job.Plan) (jobRecord, []string, error) {
	j := jobRecord{Name: plan.Name, Submission: s, State: cmp.Or(s.Restore, rand.Text()), Run: rand.Text(), Submitted: time.Now(), Home: n.Name()}
	j.Needs, j.Answers = needsOf(plan.Spec), *plan.Answers
	if old.Name != "" {
		if err := n.succeed(&j, old, plan); err != nil {
			return jobRecord{}, nil, err
		}
	}
	warnings, err := n.checkEdit(ctx, j, plan)
	damaged := errors.Is(err, persistence.ErrDamaged) || old.owner.Ended.damaged()
	if damaged && j.State == old.State && slices.Contains(j.Reset, job.ResetAll) {
		// A reset is a commit, which damaged state cannot take, so the job gets a new state.
		j.State = rand.Text()
		if len(old.owner.Spools) > 0 {
			warnings = []string{"the reset discards any input that still waits in the job's spools"}
		}
		_, err = n.checkEdit(ctx, j, plan)
	}
	if err != nil {
		return jobRecord{}, nil, err
	}
	_, err = n.cluster.Write(ctx, jobKey(j.Name), n.encrypted(j, n.cluster.View().Members), old.jobRevision)
	if errors.Is(err, cluster.ErrChanged) {
		return jobRecord{}, nil, control.Conflict("job %q was changed by another request at the same time", j.Name)
	} else if err != nil {
		return jobRecord{}, nil, err
	}
	if old.Name == "" {
		return j, warnings, nil
	}
	err = n.cluster.EraseOutput(ctx, old.State, old.Run)
	if old.State != j.State {
		err = n.cluster.Erase(ctx, old.State)
	}
	if err != nil {
		n.options.Log.Warn("cannot delete what is left of an earlier run", "job", j.Name, "error", err)
	}
	return j, warnings, nil
}

// succeed makes o the next run of a job that there is.
func (n *Node) succeed(j *jobRecord, old entry, plan *job.Plan) error {
	const another = "write a `name` in the job file"
	wasOnce := old.Mode == "once"
	switch sameFile := old.Dir == j.Dir && filepath.Base(old.File) == filepath.Base(j.File); {
	case wasOnce && !old.ended():
		return control.Conflict("job %q is running as a batch job; wait for it, stop it, or %s", j.Name, another)
	case wasOnce:
		// It has left nothing to keep.
	case !sameFile && !plan.Named:
		return control.Conflict("job %q came from another file, %s; to replace it or run both, %s", j.Name, filepath.Join(old.Dir, filepath.Base(old.File)), another)
	case j.Mode == "once":
		return control.Conflict("job %q has saved state, which a batch job would replace; remove it, or %s", j.Name, another)
	case j.Restore != "":
		return control.Conflict("%s; `weir remove %s` deletes it", checkpoint.ErrHasState, j.Name)
	default:
		j.State = old.State
		// Its local paths and its spool are there.
		if _, alive := n.cluster.View().Members[old.Home]; alive {
			j.Home = old.Home
		}
	}
	j.Submitted = laterThan(old.Submitted)
	return nil
}

// laterThan is the time of a run that follows another. Nodes tell the later of two by it, and their clocks may differ.
func laterThan(earlier time.Time) time.Time {
	if now := time.Now(); now.After(earlier) {
		return now
	}
	return earlier.Add(time.Millisecond)
}

func (n *Node) checkEdit(ctx context.Context, j jobRecord, plan *job.Plan) (warnings []string, err error) {
	err = n.readState(ctx, j, func(snapshot *inspect.Snapshot) (err error) {
		if j.Restore != "" && (len(snapshot.Saved().Steps) == 0 || n.inUse(j.Restore)) {
			return errNoUpload
		}
		warnings, err = n.previewEdit(ctx, j, plan, snapshot.Saved())
		if err != nil {
			return err
		}
		// To another node, an address such as localhost means another server.
		reaches := func(s *job.Sink) bool { return isFree(s.Step, s.Reach) || cmp.Or(s.Node, j.Home) == n.Name() }
		return plan.VerifySinks(ctx, snapshot.Saved(), reaches)
	})
	return warnings, err
}

func (n *Node) readState(ctx context.Context, j jobRecord, read func(snapshot *inspect.Snapshot) error) error {
	release, err := n.cluster.Pin(ctx, j.State)
	if err != nil {
		return err
	}
	defer release()
	// The other nodes heed the pin only while this node's lease lasts.
	lapses := n.cluster.Lapses()
	pinned := func() bool { return n.cluster.InTouch() && n.cluster.Lapses() == lapses }
	store := n.cluster.Store(ctx, j.State, nil).WitnessedIn(n.jobDir(j))
	defer store.Close()
	snapshot, err := inspect.OpenSnapshot(store, n.jobDir(j), n.Name())
	if err == nil {
		err = read(snapshot)
	}
	if !errors.Is(err, persistence.ErrDamaged) {
		return err
	}
	if !pinned() {
		err = fmt.Errorf("%w: this node was out of touch while it read the job's state", persistence.ErrUnavailable)
	}
	return cmp.Or(n.checkStillUsed(ctx, j), err)
}

// checkStillUsed fails if the job no longer has this record's state. The state is then erased, whoever is reading it, and
// what the reader misses is no damage.
func (n *Node) checkStillUsed(ctx context.Context, j jobRecord) error {
	wanted, err := n.cluster.Read(ctx, jobKey(j.Name))
	if err == nil && newEntry(wanted, cluster.Record{}).State != j.State {
		return control.Conflict("job %q was removed or replaced by another request at the same time", j.Name)
	}
	return err
}

func (n *Node) readJob(ctx context.Context, name string, read func(e entry, snapshot *inspect.Snapshot) error) error {
	e, err := n.entry(ctx, name)
	if err != nil {
		return err
	}
	return n.readUsedState(ctx, e.jobRecord, func(snapshot *inspect.Snapshot) error { return read(e, snapshot) })
}

// readUsedState does not take a state that has just been erased for that of a job which has yet to start.
func (n *Node) readUsedState(ctx context.Context, j jobRecord, read func(snapshot *inspect.Snapshot) error) error {
	return n.readState(ctx, j, func(snapshot *inspect.Snapshot) error {
		if len(snapshot.Saved().Steps) == 0 {
			if err := n.checkStillUsed(ctx, j); err != nil {
				return err
			}
		}
		return read(snapshot)
	})
}

// Saved implements [control.Service].
func (n *Node) Saved(ctx context.Context, name string) (saved job.Saved, err error) {
	err = n.readJob(ctx, name, func(e entry, snapshot *inspect.Snapshot) error {
		saved = snapshot.Saved()
		for i, step := range saved.Steps {
			saved.Steps[i].Holds = step.Holds || len(n.holders(ctx, e.jobRecord, step.Number)) > 0
		}
		return nil
	})
	return saved, err
}

// WriteBackup implements [control.Service].
func (n *Node) WriteBackup(ctx context.Context, w io.Writer, name string) error {
	return n.readJob(ctx, name, func(_ entry, snapshot *inspect.Snapshot) error { return snapshot.WriteBackup(w) })
}

// Upload implements [control.Service].
func (n *Node) Upload(ctx context.Context, backup io.Reader) (string, error) {
	state := rand.Text()
	store := n.cluster.Store(ctx, state, nil)
	defer store.Close()
	err := checkpoint.Restore(store, backup)
	if errors.Is(err, persistence.ErrNotBackup) {
		err = control.BadRequest("cannot restore the file: %v", err)
	}
	if err != nil {
		return "", cmp.Or(err, n.cluster.Erase(n.ctx, state))
	}
	return state, nil
}

// FollowOutput implements [control.Service].
func (n *Node) FollowOutput(ctx context.Context, name, run string, take func(control.Output) error) error {
	e, err := n.entry(ctx, name)
	if err != nil || run != "" && e.Run != run {
		return cmp.Or(err, control.Conflict("job %q has been submitted again since", name))
	}
	err = n.cluster.FollowOutput(ctx, e.State, e.Run, take, func() bool {
		now := entryIn(n.cluster.View(), name)
		return now.jobRevision >= e.jobRevision && (now.Run != e.Run || now.ended())
	})
	if err != nil || e.Mode == "follow" {
		return err
	}
	// Output is erased after its run is replaced, so only a run that is still there has been read whole.
	now, err := n.entry(ctx, name)
	if err == nil && now.Run != e.Run {
		return control.Conflict("job %q was submitted again before all its output was read", name)
	}
	return err
}
