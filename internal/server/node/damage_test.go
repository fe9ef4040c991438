package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/persistence"
)

// patience is only ever used up by a test that fails.
const patience = time.Minute

func startIn(t *testing.T, dir, token string) *Node {
	t.Helper()
	return startNode(t, Options{Name: "lone", Dir: dir, Token: token, Cores: 1})
}

// startNode starts a silent node until the test's end. It has a new folder and the usual token unless options has others.
func startNode(t *testing.T, options Options) *Node {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	options.Token = cmp.Or(options.Token, "token")
	options.Log = slog.New(slog.DiscardHandler)
	n := must(Start(t.Context(), options))
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// drain submits a job, and returns how it has ended.
func drain(t *testing.T, n *Node, s control.Submission) (control.JobInfo, error) {
	t.Helper()
	s.Mode = "drain"
	info, err := n.Submit(t.Context(), s)
	waitUntil(patience, func() bool { return err != nil || entryIn(n.cluster.View(), info.Name).ended() })
	if err != nil {
		return info, err
	}
	return n.Job(t.Context(), info.Name)
}

// counting is a job that counts the lines of a file, which has these.
func counting(t *testing.T, lines string) control.Submission {
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "in"), []byte(lines), 0o600))
	return control.Submission{Source: "name: job\nsteps: [files: in, count: {by: line, over: all}, stdout]", Dir: dir}
}

var damages = map[string]func(path string, content []byte) error{
	"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
	"emptied":   func(path string, _ []byte) error { return os.Truncate(path, 0) },
	"cut short": func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
	"flipped":   flipAt(func(content []byte) int { return len(content) / 2 }),
	// This is the job's newest record or piece, where the file has any.
	"flipped late": flipAt(func(content []byte) int { return max(0, bytes.LastIndex(content, []byte("commit-"))) }),
}

func flipAt(offset func(content []byte) int) func(path string, content []byte) error {
	return func(path string, content []byte) error {
		content[offset(content)] ^= 4
		return os.WriteFile(path, content, 0o600)
	}
}

func TestDamageToAnyFileOfJetStreamGivesAnErrorOrTheWholeState(t *testing.T) {
	t.Parallel()
	s, stopped, killed := counting(t, "a\nb\na\n"), t.TempDir(), t.TempDir()
	n := startIn(t, stopped, "token")
	must(drain(t, n, s))
	must(0, os.CopyFS(killed, os.DirFS(stopped)))
	must(0, n.Close())

	tried := 0
	for ending, whole := range map[string]string{"stopped": stopped, "killed": killed} {
		for _, stream := range streamsToDamage(whole) {
			for _, name := range filesUnder(whole, stream) {
				if len(must(os.ReadFile(filepath.Join(whole, name)))) == 0 {
					continue
				}
				for how, damage := range damages {
					if filepath.Ext(name) != ".blk" && how != "flipped" {
						continue
					}
					tried++
					t.Run(fmt.Sprint(ending, " ", name[strings.Index(name, "WEIR"):], " ", how), func(t *testing.T) {
						t.Parallel()
						dir := t.TempDir()
						must(0, os.CopyFS(dir, os.DirFS(whole)))
						path := filepath.Join(dir, name)
						must(0, damage(path, must(os.ReadFile(path))))
						wantErrorOrWholeState(t, dir, s)
					})
				}
			}
		}
	}
	if tried < 4*len(damages) {
		t.Errorf("only %d damages were tried", tried)
	}
}

// streamsToDamage returns the folders of a node's streams. Those of segments are alike, so the quick run takes only the
// one that has the most.
func streamsToDamage(root string) []string {
	streams := must(fs.Glob(os.DirFS(root), "nats/jetstream/*/streams/*"))
	ofSegments := must(fs.Glob(os.DirFS(root), "nats/jetstream/*/streams/WEIR_SEGMENTS_*"))
	size := func(stream string) int {
		block, _ := os.ReadFile(filepath.Join(root, stream, "msgs/1.blk"))
		return len(block)
	}
	largest := slices.MaxFunc(ofSegments, func(a, b string) int { return size(a) - size(b) })
	isAlike := func(stream string) bool { return stream != largest && slices.Contains(ofSegments, stream) }
	return testserver.Effort(slices.DeleteFunc(slices.Clone(streams), isAlike), streams)
}

func filesUnder(root, name string) (files []string) {
	must(0, fs.WalkDir(os.DirFS(root), name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, name)
		}
		return err
	}))
	return files
}

// started waits until a node has joined or ended, and returns why it has ended.
func started(n *Node) error {
	waitUntil(patience, func() bool { return n.Healthy() == nil || n.cluster.Err() != nil })
	return n.cluster.Err()
}

func wantErrorOrWholeState(t *testing.T, dir string, s control.Submission) {
	n := startIn(t, dir, "token")
	if err := started(n); err != nil {
		_ = n.Close()
		again := started(startIn(t, dir, "token"))
		if !errors.Is(err, persistence.ErrDamaged) || !errors.Is(again, persistence.ErrDamaged) {
			t.Fatalf("the node ended with %v, and then with %v", err, again)
		}
		return
	}
	must(n.Job(t.Context(), "job"))
	info, err := drain(t, n, s)
	if !errors.Is(err, persistence.ErrDamaged) && !strings.Contains(info.Error, persistence.ErrDamaged.Error()) {
		if err != nil || info.State != "finished" || info.Run.Read != 0 || info.Steps[1].Keys != 2 {
			t.Fatalf("the job gave %v and %+v", err, info.Status)
		}
		return
	}
	s.Reset = []string{job.ResetAll}
	if info := must(drain(t, n, s)); info.State != "finished" || info.Run.Read != 3 {
		t.Fatalf("after a reset the job has %+v", info.Status)
	}
}

func TestHeadThatHasGoneBackIsDamageAndRemovalClearsIt(t *testing.T) {
	t.Parallel()
	s, n := counting(t, "a\n"), startIn(t, t.TempDir(), "token")
	must(drain(t, n, s))
	// The job's records stay, as when they are in another file than its head.
	must(0, n.cluster.Erase(t.Context(), must(n.entry(t.Context(), "job")).State))
	if _, err := drain(t, n, s); !errors.Is(err, persistence.ErrDamaged) {
		t.Fatalf("submitting gave %v", err)
	}
	must(0, n.Remove(t.Context(), "job"))
	if info := must(drain(t, n, s)); info.Run.Read != 1 {
		t.Errorf("after its removal the job has %+v", info.Status)
	}
}

func TestStateThatIsRemovedWhileItIsReadIsNotCalledDamaged(t *testing.T) {
	t.Parallel()
	s, n := counting(t, "a\n"), startIn(t, t.TempDir(), "token")
	must(drain(t, n, s))
	removed := must(n.entry(t.Context(), "job")).jobRecord
	backUp := func(snapshot *inspect.Snapshot) error { return snapshot.WriteBackup(io.Discard) }
	during := n.readState(t.Context(), removed, func(snapshot *inspect.Snapshot) error {
		must(0, n.Remove(t.Context(), "job"))
		return backUp(snapshot)
	})
	must(0, os.RemoveAll(n.jobDir(removed)))
	before := n.readUsedState(t.Context(), removed, backUp)
	if !errors.Is(during, control.ErrConflict) || !errors.Is(before, control.ErrConflict) {
		t.Errorf("a removal during the reading gave %v, and one just before it %v", during, before)
	}
}
