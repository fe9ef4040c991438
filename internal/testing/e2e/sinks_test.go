package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
)

// sinkUnderTest is a sink that is given running totals with the fields n and count.
type sinkUnderTest struct {
	step string
	env  []string
	// row spells a total, from its n and its count.
	row string
	// held returns the rows that are left at the destination, given what all runs printed.
	held func(j *job, printed string) []string
}

func withEachSink(t *testing.T, test func(t *testing.T, j *job, sink sinkUnderTest)) {
	const jsonRow = `{"n":%d,"count":%d}`
	// Files are exact, so with one record for each key there is nothing to apply.
	inFiles := func(j *job, _ string) []string { return lines(strings.Join(j.parts("out"), "")) }
	run := func(t *testing.T, sink sinkUnderTest) {
		test(t, newJob(t, `
batch: 20ms
steps:
  - files: {path: in, format: json}
  - count: {by: n, over: all}
  - `+sink.step, sink.env...), sink)
	}
	for name, sink := range map[string]sinkUnderTest{
		"print":                   {"print: 10000", nil, "(%d,%d)", func(_ *job, printed string) []string { return appliedPrint(printed) }},
		"stdout":                  {"stdout", nil, jsonRow, func(j *job, printed string) []string { return applied(j.t, printed, "n") }},
		"files":                   {"files: {path: out, roll: 0s}", nil, jsonRow, inFiles},
		"files that span batches": {"files: {path: out, roll: 200ms, format: csv, header: false}", nil, "%d,%d", inFiles},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, sink)
		})
	}
	t.Run("elasticsearch", func(t *testing.T) {
		t.Parallel()
		withEachSearchServer(t, func(t *testing.T, x index) {
			run(t, sinkUnderTest{searchSink, x.env(), jsonRow, func(*job, string) []string { return x.documents() }})
		})
	})
}

const searchSink = "elasticsearch: {url: $ELASTICSEARCH_URL, index: $INDEX}"

func TestEverySinkEndsAsIfThereWereNoKills(t *testing.T) {
	t.Parallel()
	withEachSink(t, func(t *testing.T, j *job, sink sinkUnderTest) {
		const perRun = 100
		var printed string
		var want []string
		feed := func() {
			first := len(want) + 1
			j.write(fmt.Sprint("in/", first), asFile(numbered(`{"n":%d}`, first, first+perRun-1)))
			for n := range perRun {
				want = append(want, fmt.Sprintf(sink.row, first+n, 1))
			}
		}
		// New input brings at least two commits: its own, and one for the delivery of its output.
		for _, nth := range testserver.Effort([]int{2}, []int{1, 2, 1}) {
			for _, aim := range []moment{beforeCommit, insideCommit, afterCommit} {
				feed()
				p, _ := j.killAround(aim, nth)
				printed += wholeLines(p.stdout.String())
			}
		}
		feed()
		printed += j.drain().output()
		wantRows(t, sink.held(j, printed), want...)
	})
}

func TestLongIntegerKeysStayApartInEverySink(t *testing.T) {
	t.Parallel()
	withEachSink(t, func(t *testing.T, j *job, sink sinkUnderTest) {
		var printed string
		var want []string
		for _, n := range []int64{9007199254740992, 9007199254740993} {
			j.append("in/numbers", fmt.Sprintf("{\"n\":%d}\n", n))
			printed += j.drain().output()
			want = append(want, fmt.Sprintf(sink.row, n, 1))
		}
		wantRows(t, sink.held(j, printed), want...)
		j.wantState(`{"n":9007199254740992,"count":1}`, `{"n":9007199254740993,"count":1}`)
	})
}

func TestClosedOutputPipeEndsTheJobAndLosesNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	j.write("in/1", "a\n")
	p := j.command("run")
	pipe := p.pipeStdout()
	first, err := bufio.NewReader(pipe).ReadString('\n')
	must(t, err)
	must(t, pipe.Close())
	j.write("in/2", "b\n")
	p.exits(1, "closed")
	wantRows(t, applied(t, first+j.drain().output(), "word"), total("a", 1), total("b", 1))
}

func TestBacklogBehindASlowSinkGivesOutputEarlyAndTakesNoMemory(t *testing.T) {
	testserver.Long(t, "floods weir")
	t.Parallel()
	// A gzip file may be many joined together. This one holds several times what a job keeps for a sink, so the job
	// cannot get to its end while the sink is stuck.
	const recordBytes, perMember, members, stretch = 400, 10_000, 1000, 500_000
	var member bytes.Buffer
	zipper := gzip.NewWriter(&member)
	send(t, zipper, strings.Repeat(strings.Repeat("x", recordBytes-1)+"\n", perMember))
	must(t, zipper.Close())
	j := newJob(t, "steps: [files: in, stdout]", usualCollector)
	j.write("in/backlog.gz", strings.Repeat(member.String(), members))

	p := j.command("run")
	first, err := bufio.NewReader(p.pipeStdout()).ReadString('\n')
	must(t, err)
	wantText(t, first, `{"line":"xxx`)
	read := j.awaitRead(p, stretch/2).Run.Read
	before, known := p.peakMemory()
	if read >= perMember*members {
		t.Fatal("the whole backlog was read for a sink that takes nothing")
	}
	if !known {
		t.Skip("output came early, but this system does not tell a process's peak memory")
	}
	j.awaitStatus(p, "further reading", func(s status.Status) bool { return s.Run.Read >= read+stretch || s.Paused != "" })
	after, _ := p.peakMemory()
	t.Logf("peak memory: %d MiB, then %d MiB", before>>20, after>>20)
	if after-before > stretch*recordBytes/2 {
		t.Errorf("memory grew by %d MiB while %d MiB were read", (after-before)>>20, stretch*recordBytes>>20)
	}
}
