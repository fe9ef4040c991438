package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/fakehbase"
	"github.com/weir/weir/internal/testing/conformance/realhbase"
)

// hbaseTotals spells the example's rows as word=count.
func hbaseTotals(cells []fakehbase.Cell) (totals []string) {
	for _, c := range cells {
		if c.Column == "cf:count" {
			totals = append(totals, c.Row+"="+c.Value)
		}
	}
	return totals
}

func testHBaseExample(t *testing.T, j *job) {
	gateway := fakehbase.Start(t, fakehbase.Limits{})
	countsIntoStore(t, j, func() []string { return hbaseTotals(gateway.Cells("wordcount")) }, "HBASE_URL="+gateway.URL)
}

func TestTheHBaseExampleOutlivesKillsAndATruncation(t *testing.T) {
	t.Parallel()
	const table = "wordcount"
	cluster, j := realhbase.Open(t), copyExample(t, "hbase")
	t.Cleanup(func() { cluster.Drop(table) })
	totals := func() []string { return hbaseTotals(cluster.Cells(table)) }
	countsIntoStore(t, j, totals, "HBASE_URL=http://"+cluster.Address)

	cluster.Truncate(table)
	p := j.run()
	p.awaitLog("truncated")
	p.await(func() error {
		if got := strings.Join(slices.Sorted(slices.Values(totals())), " "); got != "a=2 b=2 c=1" {
			return fmt.Errorf("the table has %q", got)
		}
		return nil
	})
}
