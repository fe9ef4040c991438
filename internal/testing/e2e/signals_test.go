//go:build unix

package e2e

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestSignalStopsTheJobAndFinishesItsFiles(t *testing.T) {
	t.Parallel()
	j := newJob(t, "batch: 50ms\nsteps: [files: in, files: {path: out, format: lines, roll: 1h}]")
	for i, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		j.append("in/log", signal.String()+"\n")
		p := j.run()
		j.awaitRead(p, 1)
		if parts := j.parts("out"); len(parts) != i {
			t.Fatalf("an open file shows: %q", parts)
		}
		p.signal(signal)
		p.exits(0, "demo stopped", "read 1 record,")
	}
	wantRows(t, j.parts("out"), "interrupt\n", "terminated\n")
}

// stuckOnOutput starts a job with far more output than a pipe holds, and returns once it is writing.
func stuckOnOutput(t *testing.T, args ...string) (j *job, p *process, output *bufio.Reader, records []string) {
	j, records = newJob(t, "steps: [files: in, stdout: lines]"), numbered("record %d", 1, 100_000)
	j.write("in/records", asFile(records))
	p = j.command("run", args...)
	output = bufio.NewReader(p.pipeStdout())
	_, err := output.Peek(1)
	must(t, err)
	return j, p, output, records
}

func TestStopInMidBatchWaitsForASlowSink(t *testing.T) {
	t.Parallel()
	j, p, output, records := stuckOnOutput(t)
	p.signal(syscall.SIGTERM)
	p.awaitLog("stopping")
	// timeout(1) signals the process and then its group.
	p.signal(syscall.SIGTERM)
	first, err := io.ReadAll(output)
	must(t, err)
	p.exits(0)
	if read := j.status().Steps[0].In; int64(len(lines(string(first)))) != read {
		t.Errorf("the job read %d records, and wrote %d before it stopped", read, len(lines(string(first))))
	}
	if string(first)+j.drain().output() != asFile(records) {
		t.Error("the two runs did not write each record once, in order")
	}
}

func TestRepeatedInterruptEndsAStopAtOnceAndLosesNothing(t *testing.T) {
	t.Parallel()
	j, p, output, records := stuckOnOutput(t)
	p.await(func() error {
		if p.running() {
			return cmp.Or(p.cmd.Process.Signal(syscall.SIGINT), errors.New("still running"))
		}
		return nil
	})
	p.exits(1, "resumes from its last commit")
	first, err := io.ReadAll(output)
	must(t, err)
	all := strings.ReplaceAll(wholeLines(string(first))+j.drain().output(), "record ", "")
	seen := map[string]bool{}
	for _, n := range lines(all) {
		seen[n] = true
	}
	if len(seen) != len(records) {
		t.Errorf("%d of %d records were written", len(seen), len(records))
	}
}

func TestStopGivesUpOnASinkThatIsDownAndLosesNothing(t *testing.T) {
	testserver.Long(t, "waits out the patience of a stop")
	t.Parallel()
	search := newSimulatedSearch(t)
	search.down.Store(true)
	j := newJob(t, "batch: 50ms\nsteps: [files: in, "+searchSink+"]", search.env()...)
	j.write("in/records", asFile(numbered("%d", 1, 100)))
	p := j.run()
	j.awaitStatus(p, "the outage", func(s status.Status) bool { return s.Run.Read == 100 && !s.Steps[1].DownSince.IsZero() })
	p.signal(syscall.SIGTERM)
	p.exits(1, "gave up waiting for sink elasticsearch", "503")

	search.down.Store(false)
	j.drain().exits(0)
	wantRows(t, search.documents(), numbered(`{"line":"%d"}`, 1, 100)...)
}

func TestInterruptedBatchJobFailsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	source := serve(t, port)
	j := newJob(t, "steps: [socket: 127.0.0.1:"+port+", count: line, stdout]")
	p := j.once()
	send(t, source.accept(), "a\n")
	p.signal(syscall.SIGINT)
	wantRows(t, lines(p.exits(1, "incomplete").stdout.String()))
	wantRows(t, j.files(), "demo/job.yaml")
}
