package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

// moment is where a kill landed, going by the last line about a commit that the process logged.
type moment int

const (
	beforeCommit moment = iota
	insideCommit
	afterCommit
)

// killAround runs the job and kills it, aiming at its nth commit or, for beforeCommit, ahead of its first. It may miss.
func (j *job) killAround(aim moment, nth int) (*process, moment) {
	j.t.Helper()
	if aim == beforeCommit {
		nth = 1
	}
	p := j.command("run", "--log-level=debug").killOnLog([]string{logRunning, logCommitting, logCommitted}[aim], nth)
	p.wait()
	return p, landing(p)
}

func landing(p *process) moment {
	p.t.Helper()
	log := p.stderr.String()
	if strings.Contains(log, "weir: ") || strings.Contains(log, "restarting") {
		p.t.Fatalf("a failure came before the kill of %s", p)
	}
	switch begun, ended := strings.LastIndex(log, logCommitting), strings.LastIndex(log, logCommitted); {
	case begun < 0:
		return beforeCommit
	case begun > ended:
		return insideCommit
	}
	return afterCommit
}

// keys is how many running totals the numbers are shared among.
const keys = 37

func numberRecords(first, last int) (records []string) {
	for n := first; n <= last; n++ {
		records = append(records, fmt.Sprintf(`{"n":%d,"key":%d}`, n, n%keys))
	}
	return records
}

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, `
batch: 20ms
steps:
  - files: {path: in, format: json}
  - fork:
      totals:
        - sum: {of: n, by: key, over: all}
        - files: {path: totals, roll: 0s}
      records:
        - files: {path: records, roll: 60ms}
`)
	killWhileFeeding(t, j, func(first, last int) error {
		return writeWhole(j.path(fmt.Sprintf("in/%09d.json", first)), asFile(numberRecords(first, last)))
	})
}

func TestKillsLoseAndRepeatNothingInStepsFromAnotherPackage(t *testing.T) {
	testserver.Long(t, "is a long run of kills")
	t.Parallel()
	j := newJob(t, fmt.Sprintf(`
batch: 20ms
steps:
  - test_numbers: limit
  - test_remainder: %d
  - fork:
      totals: [test_sum, test_journal: totals]
      records: [test_journal: records]
`, keys))
	killWhileFeeding(t, j, func(_, last int) error { return writeWhole(j.path("limit"), strconv.Itoa(last)) })
}

// killWhileFeeding kills a job over and over while feed gives it more numbers. The job writes their sums by key to
// the folder `totals`, and the records to `records`.
func killWhileFeeding(t *testing.T, j *job, feed func(first, last int) error) {
	const mostKills, perFeed = 1000, 150
	leastKills, leastAtEachMoment := testserver.Effort(16, 50), testserver.Effort(2, 5)
	must(t, feed(1, perFeed))
	fed := perFeed
	feeding, stopFeeding := context.WithCancel(t.Context())
	var feeder sync.WaitGroup
	defer feeder.Wait()
	defer stopFeeding()
	feeder.Go(func() {
		for pace := time.Tick(30 * time.Millisecond); feeding.Err() == nil; <-pace {
			// Windows refuses to replace a file that is being read, which only skips a turn.
			if feed(fed+1, fed+perFeed) == nil {
				fed += perFeed
			}
		}
	})

	random := rand.New(rand.NewPCG(1, 2))
	landed := make([]int, afterCommit+1)
	shown := map[string][]string{}
	checkShown := func() {
		for _, folder := range []string{"totals", "records"} {
			parts := j.parts(folder)
			if earlier := shown[folder]; len(parts) < len(earlier) || !slices.Equal(parts[:len(earlier)], earlier) {
				t.Fatalf("a finished file in %s has changed, gone, or got another ahead of it", folder)
			}
			for _, part := range parts[len(shown[folder]):] {
				if !strings.HasSuffix(part, "}\n") {
					t.Fatalf("a file in %s is torn: %q", folder, excerpt(part))
				}
			}
			shown[folder] = parts
		}
	}
	// A run that is killed early finishes no file, and kills of such runs alone would prove little.
	wroteNothing := func() bool { return len(shown["totals"]) == 0 || len(shown["records"]) == 0 }
	for kills := 0; kills < leastKills || slices.Min(landed) < leastAtEachMoment || wroteNothing(); kills++ {
		if kills == mostKills && wroteNothing() {
			t.Fatal("the runs that were killed wrote nothing")
		}
		if kills == mostKills {
			t.Fatalf("kills before, inside and after a commit: %v; want %d of each", landed, leastAtEachMoment)
		}
		if kills%4 == 3 {
			// This one is not aimed, so that start-up, recovery and delivery are hit too.
			p := j.weir("run", "--log-level=debug")
			time.Sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
			if p.kill(); strings.Contains(p.stderr.String(), logRunning) {
				landed[landing(p)]++
			}
		} else {
			_, at := j.killAround(moment(kills%4), 1+random.IntN(8))
			landed[at]++
		}
		checkShown()
	}
	stopFeeding()
	feeder.Wait()
	t.Logf("%d records; kills before, inside and after a commit: %v", fed, landed)
	j.drain().exits(0)
	checkShown()

	wantRows(t, lines(strings.Join(shown["records"], "")), numberRecords(1, fed)...)
	totals, sums := strings.Join(shown["totals"], ""), make([]int64, keys)
	for _, row := range decode[struct{ Key, Sum int64 }](t, totals) {
		if row.Sum <= sums[row.Key] {
			t.Fatalf("key %d went from %d to %d, so output was repeated", row.Key, sums[row.Key], row.Sum)
		}
		sums[row.Key] = row.Sum
	}
	var want []string
	for key := range keys {
		var sum int64
		for n := key; n <= fed; n += keys {
			sum += int64(n)
		}
		want = append(want, fmt.Sprintf(`{"key":%d,"sum":%d}`, key, sum))
	}
	wantRows(t, applied(t, totals, "key"), want...)
	j.wantState(want...)
	if status := j.status(); status.Steps[0].In != int64(fed) || status.DeadLetters != 0 {
		t.Errorf("the status does not account for %d records: %+v", fed, status)
	}
}
