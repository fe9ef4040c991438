//go:build unix

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/server/control"
)

// threeBranches copies events, keeps running totals of them, and counts them by minute of event time.
const threeBranches = `
batch: 200ms
steps:
  - files: {path: in, format: json, node: any}
  - fork:
      copy:
        - files: {path: copy, roll: 0s, node: any}
      totals:
        - aggregate: {by: key, over: all, into: {count: count(), sum: sum(n)}}
        - files: {path: totals, roll: 0s, node: any}
      minutes:
        - time: at
        - aggregate: {by: key, over: 1m, into: {count: count(), sum: sum(n)}}
        - files: {path: minutes, roll: 1s, node: any}
`

// trafficEvent is a record of the input.
type trafficEvent struct {
	N   int64
	Key string
	At  int64
}

func (e trafficEvent) String() string {
	return fmt.Sprintf(`{"n":%d,"key":%q,"at":%d}`, e.N, e.Key, e.At)
}

// traffic feeds the job threeBranches all the while, and follows its output.
type traffic struct {
	*fleet
	stopFeeding func()
	// events belongs to the feeder until that has stopped.
	events []trafficEvent
	fed    atomic.Int64
	// shown has each output file as it was when it was first seen, by folder and name.
	shown map[string]map[string]string
	// copied is the last event that has come out.
	copied int64
}

func (f *fleet) startTraffic() *traffic {
	tr := &traffic{fleet: f, shown: map[string]map[string]string{"copy": {}, "totals": {}, "minutes": {}}}
	ctx, cancel := context.WithCancel(f.t.Context())
	var feeder sync.WaitGroup
	tr.stopFeeding = func() {
		cancel()
		feeder.Wait()
	}
	f.t.Cleanup(tr.stopFeeding)
	feeder.Go(func() { tr.feed(ctx) })
	f.members[0].weir("submit", "job.yaml").exits(0)
	f.awaitSpread()
	tr.awaitFlow("the start")
	return tr
}

func (tr *traffic) feed(ctx context.Context) {
	const perFile, start = 40, 1_740_000_000
	random := rand.New(rand.NewPCG(1, 2))
	for ; ctx.Err() == nil; time.Sleep(150 * time.Millisecond) {
		events := make([]trafficEvent, perFile)
		for i := range events {
			n := int64(len(tr.events) + i + 1)
			events[i] = trafficEvent{n, fmt.Sprint("k", random.IntN(50)), start + n/4}
			if random.IntN(20) == 0 {
				events[i].At -= random.Int64N(200) // often late for its window
			}
		}
		tr.put(events...)
	}
}

func (tr *traffic) put(events ...trafficEvent) {
	var text strings.Builder
	for _, e := range events {
		fmt.Fprintln(&text, e)
	}
	tr.events = append(tr.events, events...)
	if err := writeWhole(tr.path(fmt.Sprintf("in/%09d", len(tr.events))), text.String()); err != nil {
		tr.t.Error(err)
	}
	tr.fed.Store(int64(len(tr.events)))
}

// look takes note of new output files, and returns how many there are in all.
func (tr *traffic) look() (files int) {
	for folder, shown := range tr.shown {
		entries, _ := os.ReadDir(tr.path(folder)) // it is made when there is output
		for _, entry := range entries {
			if name := entry.Name(); name[0] != '.' && shown[name] == "" {
				shown[name] = tr.read(folder + "/" + name)
				if folder == "copy" {
					for _, e := range decode[trafficEvent](tr.t, shown[name]) {
						tr.copied = max(tr.copied, e.N)
					}
				}
			}
		}
		files += len(shown)
	}
	return files
}

// awaitFlow waits for the output of an event that is yet to be fed.
func (tr *traffic) awaitFlow(after string) {
	tr.t.Helper()
	began, fed := time.Now(), tr.fed.Load()
	tr.await(func(context.Context) error {
		if tr.look(); tr.copied <= fed {
			return fmt.Errorf("after %s, the output stays at event %d of %d", after, tr.copied, tr.fed.Load())
		}
		return nil
	})
	tr.t.Logf("%s output %.1fs after %s", time.Now().Format("15:04:05.000"), time.Since(began).Seconds(), after)
}

// trafficRow is a row of totals, or of minutes.
type trafficRow struct {
	trafficGroup
	Count, Sum int64
}

type trafficGroup struct {
	Key    string
	Window string `json:"window_start"`
}

// wantLaw ends the input and the job, and compares all the output with what is worked out here.
func (tr *traffic) wantLaw() {
	tr.t.Helper()
	tr.stopFeeding()
	last := tr.events[len(tr.events)-1]
	closing := trafficEvent{last.N + 1, "closing", last.At + 3600}
	tr.put(closing)
	tr.awaitJob("demo", "through its input", func(info control.JobInfo) bool { return len(info.Steps) > 0 && info.Steps[0].In >= closing.N })
	tr.present()[0].weir("stop", "demo").exits(0, "demo stopped")

	tr.look()
	output := map[string]string{}
	for folder, shown := range tr.shown {
		var first strings.Builder
		for _, name := range slices.Sorted(maps.Keys(shown)) {
			first.WriteString(shown[name])
		}
		if output[folder] = strings.Join(tr.parts(folder), ""); output[folder] != first.String() {
			tr.t.Fatalf("a file in %s has changed or gone since it was shown", folder)
		}
	}
	var events []string
	for _, e := range tr.events {
		events = append(events, e.String())
	}
	wantRows(tr.t, lines(output["copy"]), events...)
	tr.wantGroups(output["totals"], tr.events, func(trafficEvent) string { return "" })
	tr.wantGroups(output["minutes"], tr.events[:last.N], func(e trafficEvent) string {
		return time.Unix(e.At-e.At%60, 0).UTC().Format(time.RFC3339)
	})
}

func (tr *traffic) wantGroups(output string, events []trafficEvent, window func(trafficEvent) string) {
	tr.t.Helper()
	got, want := map[trafficGroup]trafficRow{}, map[trafficGroup]trafficRow{}
	for _, row := range decode[trafficRow](tr.t, output) {
		// A row is only ever replaced because it has counted more.
		if before := got[row.trafficGroup]; row.Count <= before.Count {
			tr.t.Fatalf("the row %v came after %v", row, before)
		}
		got[row.trafficGroup] = row
	}
	for _, e := range events {
		group := trafficGroup{e.Key, window(e)}
		want[group] = trafficRow{group, want[group].Count + 1, want[group].Sum + e.N}
	}
	spell := func(table map[trafficGroup]trafficRow) (rows []string) {
		for _, row := range table {
			rows = append(rows, fmt.Sprint(row))
		}
		return rows
	}
	wantRows(tr.t, spell(got), spell(want)...)
}
