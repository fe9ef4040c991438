//go:build unix

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

func inState(state string) func(control.JobInfo) bool {
	return func(info control.JobInfo) bool { return info.State == state }
}

func TestJobsOfALoneNodeFailAloneAndComeBackAfterARestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	m := f.add().start()
	f.awaitMembers()
	f.write("second.yaml", wordTotals)
	f.write("resting.yaml", wordTotals)
	f.write("broken.yaml", "batch: 50ms\nsteps: [files: in, files: job.yaml/out]")
	f.write("in/1", "a b a\n")
	for _, name := range []string{"job", "second", "resting", "broken"} {
		m.weir("submit", name+".yaml").exits(0)
	}
	wantText(t, f.awaitJob("broken", "failed", inState("failed")).Error, "must be a folder")
	f.awaitState("resting", total("a", 2), total("b", 1))
	m.weir("stop", "resting").exits(0, "resting stopped")

	for i, end := range []func(){m.leave, m.crash} {
		end()
		f.write(fmt.Sprint("in/more", i), "a\n")
		m.start()
		f.awaitState("demo", total("a", 3+i), total("b", 1))
		f.awaitState("second", total("a", 3+i), total("b", 1))
	}
	var states []string
	for _, info := range decode[control.JobInfo](t, m.weir("jobs", "--json").output()) {
		states = append(states, info.Name+" "+info.State)
	}
	wantRows(t, states, "broken failed", "demo running", "resting stopped", "second running")
	f.awaitState("resting", total("a", 2), total("b", 1))
	m.weir("submit", "resting.yaml").exits(0)
	f.awaitState("resting", total("a", 4), total("b", 1))
}

func TestUnnamedNodeKeepsItsJobsWhenItsFolderMoves(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	m := f.add()
	m.name = ""
	m.start().awaitLog("msg=listening")
	f.write("in/1", "a\n")
	m.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", total("a", 1))
	m.leave()
	must(t, os.Rename(m.data, m.data+"-moved"))
	m.data += "-moved"
	f.write("in/2", "a\n")
	m.start()
	f.awaitState("demo", total("a", 2))
}

func TestSubmittedEditKeepsStateAndARefusedOneChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	home := f.startOne()
	other := f.addGuest().start()
	f.write("in/1", "a b a\n")
	home.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()
	f.awaitState("demo", total("a", 2), total("b", 1))

	f.write("job.yaml", strings.Replace(wordTotals, "- split", "- split\n  - filter: word != \"b\"", 1))
	other.weir("submit", "job.yaml").exits(0)
	edited := f.awaitJob("demo", "edited", func(info control.JobInfo) bool { return len(info.Steps) == 5 })
	f.write("in/2", "a b\n")
	f.awaitState("demo", total("a", 3), total("b", 1))

	byLength := strings.Replace(wordTotals, "- count: {by: word", "- set: {size: len(word)}\n  - count: {by: size", 1)
	for hint, source := range map[string]string{`"split"`: strings.Replace(wordTotals, "split", "spilt", 1), "--reset": byLength} {
		f.write("job.yaml", source)
		checked := other.weir("check", "job.yaml").exits(2, hint).stderr.String()
		wantRows(t, lines(other.weir("submit", "job.yaml").exits(2).stderr.String()), lines(checked)...)
	}
	f.write("in/3", "a b\n")
	f.awaitState("demo", total("a", 4), total("b", 1))
	f.awaitJob("demo", "the same run", func(info control.JobInfo) bool { return info.RunID == edited.RunID })

	f.write("job.yaml", byLength)
	other.weir("submit", "job.yaml", "--reset", "all").exits(0)
	f.awaitState("demo", `{"size":1,"count":7}`)
}

func TestSubmitWaitsForABatchJobsOutputAndExitCode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	m := f.startOne()
	f.addGuest().start()
	f.awaitMembers()
	once := func(source string) *process {
		f.write("job.yaml", source)
		return m.weir("submit", "job.yaml", "--once", "--wait")
	}
	// Both the input and the output take several messages.
	const words = 100_000
	f.write("in/1", strings.Repeat(asFile(numbered("w%d", 1, words)), 2))
	wantRows(t, lines(once(wordTotals).output()), numbered(`{"word":"w%d","count":2}`, 1, words)...)

	f.write("in/1", "1\nmany\n2\n")
	once("steps: [files: in, files: job.yaml/out]").exits(1, "must be a folder")
	once("steps: [files: in, spilt, stdout]").exits(2, "job.yaml:1:", "split")
	once("steps: [files: in, count: {by: lien}, stdout]").exits(2, "lien", "line")
	p := once("steps: [files: in, sum: {of: line, over: all}, stdout]").exits(3, "1 dead letter", "many")
	wantRows(t, lines(p.stdout.String()), `{"sum":3}`)
	letters := decode[letter](t, m.weir("dead", "demo").output())
	if len(letters) != 1 || string(letters[0].Record) != `{"line":"many"}` {
		t.Fatalf("the dead letters are %s", letters)
	}
}

// stored returns the subjects and the size of all that JetStream holds for jobs, leaving out its small records.
func stored(ctx context.Context, t testing.TB, conn *nats.Conn) (subjects []string, size uint64) {
	js, err := jetstream.New(conn)
	must(t, err)
	for name := range js.StreamNames(ctx).Name() {
		stream, err := js.Stream(ctx, name)
		must(t, err)
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
		must(t, err)
		size += info.State.Bytes
		for subject := range info.State.Subjects {
			if !strings.HasPrefix(subject, "weir.record.") {
				subjects = append(subjects, subject)
			}
		}
	}
	return subjects, size
}

func filesUnder(dir string) (paths []string, size int64) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil { // files come and go meanwhile
				paths, size = append(paths, path), size+info.Size()
			}
		}
		return nil
	})
	return paths, size
}

func TestRemovedJobLeavesNothingEvenOnANodeThatWasDown(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	f := newFleet(t, strings.Replace(wordTotals, "files: in", "socket: {listen: "+port+", node: n2}", 1))
	home := f.startOne()
	listener := f.addGuest().start()
	f.awaitMembers()
	home.weir("submit", "job.yaml").exits(0)
	listener.awaitLog("127.0.0.1:" + port)
	sendAll(t, dial(t, port), "a b a\n")
	f.awaitState("demo", total("a", 2), total("b", 1))
	wantRows(t, lines(listener.weir("state", "demo", "b").output()), total("b", 1))
	conn := home.connectToNATS()
	spooled, _ := filesUnder(filepath.Join(listener.data, "jobs"))
	if subjects, _ := stored(t.Context(), t, conn); len(subjects) == 0 || len(spooled) == 0 {
		t.Fatalf("there is nothing to remove: %q, %q", subjects, spooled)
	}

	listener.leave()
	home.weir("remove", "demo").exits(0)
	home.weir("state", "demo").exits(1, `no job "demo"`)
	listener.start()
	f.awaitMembers()
	f.await(func(ctx context.Context) error {
		left, _ := stored(ctx, t, conn)
		for _, m := range f.members {
			folders, _ := filepath.Glob(filepath.Join(m.data, "jobs", "*"))
			copies, _ := filepath.Glob(filepath.Join(m.data, ".state", "*"))
			left = slices.Concat(left, folders, copies)
		}
		if len(left) > 0 {
			return fmt.Errorf("these are left: %q", left)
		}
		return nil
	})
	f.write("job.yaml", wordTotals)
	f.write("in/1", "a\n")
	home.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", total("a", 1))
}

func TestJobWaitsForTheNodeThatAStepIsPinnedTo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	f.startOne()
	home := f.addGuest().start()
	f.awaitMembers()
	f.write("in/1", "a\n")
	home.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", total("a", 1))
	home.crash()
	f.write("in/2", "a\n")
	f.awaitJob("demo", "waiting for n2", func(info control.JobInfo) bool { return strings.Contains(info.Paused, "node n2") })
	f.await(func(context.Context) error { return holds(f.members[0].weir("jobs").output(), "node n2") })
	f.awaitState("demo", total("a", 1))
	home.start()
	f.awaitState("demo", total("a", 2))
	f.awaitJob("demo", "going on", func(info control.JobInfo) bool { return info.Paused == "" })
}

func TestListeningSocketKeepsItsConnectionsWhileOtherNodesComeAndGo(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	f := newFleet(t, strings.Replace(wordTotals, "files: in", "socket: {listen: "+port+", node: n1}", 1))
	listener := f.startOne()
	coordinator := f.addGuest().start()
	f.awaitMembers()
	coordinator.weir("submit", "job.yaml").exits(0)
	listener.awaitLog("127.0.0.1:" + port)
	conn, third := dial(t, port), f.addGuest()
	// With the last of these, the node that listens becomes the coordinator.
	for i, change := range []func(){func() { third.start() }, third.leave, coordinator.leave, func() { third.start() }} {
		send(t, conn, "wh")
		change()
		f.awaitSpread()
		send(t, conn, "ole\n")
		f.awaitState("demo", total("whole", i+1))
	}
}

func TestJobMovesToAClusterByBackupAndRestore(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	f.write("in/1", "a b a\n")
	f.drain().exits(0)
	f.weir("backup", "whole").exits(0)
	whole := f.read("whole")
	f.write("short", whole[:len(whole)-5])
	m := f.startOne()
	f.addGuest().start()

	m.weir("submit", "job.yaml", "--restore", "short").exits(2, "not a whole weir backup")
	wantRows(t, lines(m.weir("jobs", "--json").output()))
	if left, _ := stored(t.Context(), t, m.connectToNATS()); len(left) > 0 {
		t.Fatalf("the refused backup has left %q", left)
	}
	f.write("in/2", "a c\n")
	m.weir("submit", "job.yaml", "--restore", "whole").exits(0)
	f.awaitSpread()
	f.awaitState("demo", total("a", 3), total("b", 1), total("c", 1))
	if p := m.weir("submit", "job.yaml", "--restore", "whole"); p.wait() == 0 {
		t.Fatal("a backup was restored over a job's state")
	}

	m.weir("backup", "demo", "back").exits(0)
	f.write("in/3", "c\n")
	f.drain("--restore", "back", "--data", "elsewhere").exits(0, "read 1 record")
	wantRows(t, lines(f.weir("state", "--data", "elsewhere").output()), total("a", 3), total("b", 1), total("c", 2))
}

// TestJetStreamHoldsLittleMoreThanTheLiveState runs WEIR_TEST_BATCHES batches, each of which changes every key.
func TestJetStreamHoldsLittleMoreThanTheLiveState(t *testing.T) {
	testserver.Long(t, "is a soak")
	t.Parallel()
	batches, err := strconv.Atoi(cmp.Or(os.Getenv("WEIR_TEST_BATCHES"), "200"))
	must(t, err)
	f := newFleet(t, "batch: 10ms\nsteps: [files: in, count: {by: line, over: all}, files: {path: out, roll: 0s}]")
	m := f.startOne()
	conn := m.connectToNATS()
	m.weir("submit", "job.yaml").exits(0)
	const keys = 2000
	input, api := asFile(numbered("a-rather-long-name-for-key-%d", 1, keys)), m.api()
	report := func(when string) {
		subjects, size := stored(t.Context(), t, conn)
		_, disk := filesUnder(filepath.Join(m.data, "nats"))
		t.Logf("%s: %d messages, %d kB in streams, %d kB on disk", when, len(subjects), size>>10, disk>>10)
		if _, copied := filesUnder(filepath.Join(m.data, ".state")); copied > 128<<20 {
			t.Errorf("%s the node's copy has %d bytes", when, copied)
		}
	}
	for batch := range batches {
		f.append("in/log", input)
		m.await(func() error {
			info, err := api.Job(t.Context(), "demo")
			if err == nil && info.Run.Read < int64(batch+1)*keys {
				err = fmt.Errorf("it has read %d records by batch %d", info.Run.Read, batch+1)
			}
			return err
		})
		if (batch+1)%max(batches/5, 1) == 0 {
			report(fmt.Sprint("after batch ", batch+1))
		}
	}
	f.await(func(ctx context.Context) error {
		subjects, size := stored(ctx, t, conn)
		// Each of six streams may have a last file of 4 MiB that it has yet to compact.
		_, disk := filesUnder(filepath.Join(m.data, "nats"))
		if len(subjects) > 400 || size > 2<<20 || disk > 32<<20 {
			return fmt.Errorf("%d messages of %d bytes are stored, in %d bytes of files", len(subjects), size, disk)
		}
		return nil
	})
	report("at rest")
}
