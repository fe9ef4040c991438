//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/server/control"
)

func TestNodesReadRangesOfLargeFilesInOrderAndOutliveOne(t *testing.T) {
	t.Parallel()
	f := newFleet(t, `
batch: 50ms
steps:
  - files: {path: in, format: json, node: any}
  - select: [n]
  - files: {path: out, roll: 0s}
`)
	first := f.startOne()
	second := f.addGuest()
	second.flags = append(second.flags, "--log-level=debug")
	second.start()
	f.awaitMembers()

	const perFile, badLine = 5000, 4321
	pad := strings.Repeat("x", 600)
	var rows, origins []string
	put := func() {
		name := fmt.Sprint("in/", len(origins))
		records := numbered(`{"n":%d,"pad":"`+pad+`"}`, len(rows)+1, len(rows)+perFile)
		rows = append(rows, numbered(`{"n":%d}`, len(rows)+1, len(rows)+perFile)...)
		origins = append(origins, fmt.Sprintf(`"%s:%d"`, f.path(name), badLine))
		must(t, writeWhole(f.path(name), asFile(slices.Insert(records, badLine-1, "no object"))))
	}
	awaitAll := func() {
		f.awaitJob("demo", "through its input", func(info control.JobInfo) bool {
			return len(info.Steps) > 0 && int(info.Steps[0].In) == len(rows)+len(origins)
		})
	}
	put()
	first.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()
	put()
	second.awaitLog("reading ranges")
	put()
	second.leave()
	second.start()
	f.awaitSpread()
	put()
	second.awaitLog("reading ranges")
	second.crash()
	put()
	awaitAll()

	var got []string
	for _, letter := range decode[letter](t, first.weir("dead", "demo").output()) {
		got = append(got, string(letter.Origin))
	}
	wantRows(t, got, origins...)
	first.weir("stop", "demo").exits(0)
	if got := lines(strings.Join(f.parts("out"), "")); !slices.Equal(got, rows) {
		t.Errorf("the %d rows are not the %d records in their order", len(got), len(rows))
	}
}
