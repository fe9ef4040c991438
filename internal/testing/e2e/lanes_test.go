//go:build unix

package e2e

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

// busySinks has enough output in an epoch for its producers to store segments, and for lanes to prepare those.
const busySinks = `
batch: 100ms
steps:
  - files: {path: in, format: json, node: any}
  - fork:
      copy:
        - files: {path: copy, roll: 0s, node: any}
      table:
        - files: {path: table, format: csv, compression: gzip, roll: 1h}
      counts:
        - count: {by: [n, pad], over: all}
        - files: {path: counts, roll: 0s, node: any}
`

// busyInput feeds busySinks, and knows what must come out.
type busyInput struct {
	*job
	records, cells, counts []string
	unfit                  int
}

// feed adds about 4 MB to the one input file. A few records have a field for which the table has no column.
func (b *busyInput) feed() {
	pad := strings.Repeat("x", 500)
	first := len(b.records)
	for n := first; n < first+8000; n++ {
		b.counts = append(b.counts, fmt.Sprintf(`{"n":%d,"pad":%q,"count":1}`, n, pad))
		if n%3000 == 2999 {
			b.records = append(b.records, fmt.Sprintf(`{"n":%d,"pad":%q,"odd":1}`, n, pad))
			b.unfit++
			continue
		}
		b.records = append(b.records, fmt.Sprintf(`{"n":%d,"pad":%q}`, n, pad))
		b.cells = append(b.cells, fmt.Sprintf("%d,%s", n, pad))
	}
	b.append("in/records", asFile(b.records[first:]))
}

func (b *busyInput) wantOutput() {
	b.t.Helper()
	if copied := strings.Join(b.parts("copy"), ""); copied != asFile(b.records) {
		wantRows(b.t, lines(copied), b.records...)
		b.t.Fatal("the copy is out of order")
	}
	var table strings.Builder
	for _, part := range b.parts("table") {
		reader, err := gzip.NewReader(strings.NewReader(part))
		must(b.t, err)
		text, err := io.ReadAll(reader)
		must(b.t, err)
		rows, hasHeader := strings.CutPrefix(string(text), "n,pad\n")
		if !hasHeader {
			b.t.Fatalf("a file of the table starts with %s", excerpt(rows))
		}
		table.WriteString(rows)
	}
	if table.String() != asFile(b.cells) {
		wantRows(b.t, lines(table.String()), b.cells...)
		b.t.Fatal("the table is out of order")
	}
	wantRows(b.t, lines(strings.Join(b.parts("counts"), "")), b.counts...)
}

func TestLanesKeepEveryRowInOrderThroughKillsAndOtherCores(t *testing.T) {
	t.Parallel()
	b := &busyInput{job: newJob(t, busySinks)}
	for round := range testserver.Effort(2, 12) {
		b.feed()
		cores := fmt.Sprint("--cores=", 2+round%3)
		b.command("run", "--drain", "--log-level=debug", cores).killOnLog(logCommitted, 3+round%4).wait()
	}
	b.drain("--cores=3").wait()
	b.wantOutput()
	b.wantLetters(b.unfit)
}

func TestLanesOnOtherNodesKeepEveryRowInOrderThroughKills(t *testing.T) {
	testserver.Long(t, "is a long run of kills")
	t.Parallel()
	f := newFleet(t, busySinks).startThree()
	b := &busyInput{job: f.job}
	f.members[0].weir("submit", "job.yaml").exits(0)
	f.awaitSpread()
	for _, m := range f.members {
		shown := len(b.parts("copy"))
		for range 4 {
			b.feed()
		}
		f.await(func(context.Context) error {
			if len(b.parts("copy")) == shown {
				return fmt.Errorf("there are still %d files", shown)
			}
			return nil
		})
		m.crash()
		m.start()
		f.awaitSpread()
	}
	f.awaitJob("demo", "through its input", func(info control.JobInfo) bool {
		return len(info.Steps) > 0 && info.Steps[0].In == int64(len(b.records))
	})
	f.members[0].weir("stop", "demo").exits(0, "demo stopped")
	b.wantOutput()
}
