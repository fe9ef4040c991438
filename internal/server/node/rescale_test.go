package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestANodeThatJoinsFetchesItsShareAndTheOthersNothing(t *testing.T) {
	t.Parallel()
	address := testserver.FreeAddress(t)
	nodes := []*Node{startNode(t, Options{Name: "home", Cores: 2, Listen: address})}
	home := nodes[0]

	// Each file is several chunks with all the keys, so that a node's mappers have partial sums to merge.
	const keys, repeats = 2000, 20
	s := counting(t, "")
	s.Source = `name: job
batch: 50ms
steps:
  - files: {path: 'in*', format: csv, columns: [k, v, padding], poll: 20ms}
  - aggregate: {by: k, over: all, into: {n: count(), total: sum(v), values: distinct(v)}}
  - stdout`
	must(home.Submit(t.Context(), s))
	for round, joiner := range []string{"", "b", "a"} {
		if joiner != "" {
			nodes = append(nodes, startNode(t, Options{Name: joiner, Cores: 2, NATS: address}))
		}
		share := func() int {
			return entryIn(home.cluster.View(), "job").owner.Placement.KeyGroups(nodes[round].Name())
		}
		waitUntil(patience, func() bool { return share() > 0 })
		if want := 128 / len(nodes); share() < want || share() > want+2 {
			t.Fatalf("the new one of %d nodes has %d key groups", len(nodes), share())
		}
		var before []int64
		for _, n := range nodes {
			before = append(before, n.Traffic().FetchedBytes["state"])
		}
		var input strings.Builder
		for i := range keys * repeats {
			fmt.Fprintf(&input, "%d,%d,%060d\n", i%keys, i/keys, round)
		}
		must(0, os.WriteFile(filepath.Join(s.Dir, fmt.Sprint("in", round)), []byte(input.String()), 0o600))
		awaitRecords := func() bool { return must(home.Job(t.Context(), "job")).Run.Read == int64((round+1)*keys*repeats) }
		waitUntil(patience, awaitRecords)
		for i, n := range nodes[:round] {
			if fetched := n.Traffic().FetchedBytes["state"] - before[i]; fetched > 0 {
				t.Errorf("%s has fetched %d bytes of state since %s joined", n.Name(), fetched, joiner)
			}
		}
	}
	var rows strings.Builder
	must(0, home.WriteRows(t.Context(), &rows, "job", inspect.Query{}))
	want := fmt.Sprintf(`"n":%d,"total":%d,"values":%d}`, 3*repeats, 3*repeats*(repeats-1)/2, repeats)
	if right := strings.Count(rows.String(), want); right != keys {
		t.Errorf("%d of %d keys have %s", right, keys, want)
	}
}
