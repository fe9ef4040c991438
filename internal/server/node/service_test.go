package node

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/persistence"
	_ "github.com/weir/weir/receivers"
	_ "github.com/weir/weir/reducers"
	_ "github.com/weir/weir/sinks"
	_ "github.com/weir/weir/sinks/http"
	_ "github.com/weir/weir/transforms"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startWithJob returns a lone node, and a job that it has not been given.
func startWithJob(t *testing.T, mode string) (*Node, control.Submission) {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "in"), []byte("a\n"), 0o600))
	n := must(Start(t.Context(), Options{Dir: t.TempDir(), Token: "token", Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { must(0, n.Close()) })
	return n, control.Submission{Source: "name: job\nsteps: [{files: in}, stdout]", Dir: dir, Mode: mode}
}

func runToEnd(t *testing.T, n *Node, s control.Submission) control.JobInfo {
	t.Helper()
	info := must(n.Submit(t.Context(), s))
	must(0, n.FollowOutput(t.Context(), info.Name, info.RunID, func(control.Output) error { return nil }))
	return info
}

func TestSubmissionThatIsSentAgainRunsOnce(t *testing.T) {
	n, s := startWithJob(t, "once")
	s.RequestID = "first"
	first := runToEnd(t, n, s)
	if first.Steps == nil {
		t.Error("the steps are null")
	}
	if again := runToEnd(t, n, s); again.RunID != first.RunID {
		t.Error("the same request ran twice")
	}
	s.RequestID = "second"
	if runToEnd(t, n, s).RunID == first.RunID {
		t.Error("another request did not run")
	}
}

func TestUploadOutlivesARefusalAndARepeat(t *testing.T) {
	n, s := startWithJob(t, "drain")
	runToEnd(t, n, s)
	var backup bytes.Buffer
	must(0, n.WriteBackup(t.Context(), &backup, "job"))
	s.Restore, s.RequestID = must(n.Upload(t.Context(), &backup)), "id"
	if _, err := n.Submit(t.Context(), s); !errors.Is(err, control.ErrConflict) {
		t.Fatalf("a restore over state gave %v", err)
	}
	must(0, n.Remove(t.Context(), "job"))
	runToEnd(t, n, s)
	runToEnd(t, n, s)
	if info := must(n.Job(t.Context(), "job")); info.Run.Read != 0 || info.Steps[0].In != 1 {
		t.Errorf("the restored job has %+v", info.Status)
	}
}

func TestOutputThatIsErasedWhileItIsReadIsNotTakenForWhole(t *testing.T) {
	n, s := startWithJob(t, "once")
	first := runToEnd(t, n, s)
	err := n.FollowOutput(t.Context(), "job", first.RunID, func(control.Output) error {
		_, err := n.Submit(t.Context(), s)
		return err
	})
	if !errors.Is(err, control.ErrConflict) {
		t.Errorf("reading gave %v", err)
	}
}

func TestRemovalSparesARunThatIsSubmittedWhileItWaits(t *testing.T) {
	n, s := startWithJob(t, "follow")
	// The node seems to be leading the job already, so it takes up no job record, and the stop never ends.
	n.mu.Lock()
	n.leading["job"] = &leadership{}
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.leading, "job")
	}()
	must(n.Submit(t.Context(), s))
	removed := make(chan error)
	go func() { removed <- n.Remove(t.Context(), "job") }()
	waitUntil(time.Minute, func() bool { return entryIn(n.cluster.View(), "job").Stopped })
	must(n.Submit(t.Context(), s))
	if err := <-removed; !errors.Is(err, control.ErrConflict) {
		t.Errorf("removing gave %v", err)
	}
}

func TestReplacedRunIsNotTakenUpAgain(t *testing.T) {
	n, s := startWithJob(t, "drain")
	s.Reset = []string{job.ResetAll}
	runToEnd(t, n, s)
	stale := must(n.entry(t.Context(), "job")).jobRecord
	s.Reset = nil
	runToEnd(t, n, s)
	now := must(n.entry(t.Context(), "job"))
	l := &leadership{peers: peers{node: n}, job: stale, owner: now.owner, revision: now.ownerRevision, leaving: t.Context()}
	if err := l.run(); !errors.Is(err, persistence.ErrFenced) || must(n.entry(t.Context(), "job")).ownerRevision != now.ownerRevision {
		t.Errorf("the old run was taken up, and gave %v", err)
	}
}
