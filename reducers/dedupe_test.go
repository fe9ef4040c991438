package reducers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func TestDedupePassesFirstRecordsInOrder(t *testing.T) {
	for i, ttl := range []time.Duration{0, 3 * time.Second, 0, 3 * time.Second} {
		random := rand.New(rand.NewPCG(3, 4))
		r := newRig(t, &Dedupe{By: []string{"k"}, TTL: ttl}, rigPlanner(rigEvents, spi.Stream{}))
		r.serial = i < 2
		var want []rigOutput
		seen, sent := map[int]int64{}, 0
		for range 100 {
			var rows []rigRow
			for range random.IntN(20) {
				k := random.IntN(40)
				sent++
				shapes := [][]any{{"k", k, "n", sent}, {"k", k, "n", sent}, {"other", nil, "k", fmt.Sprint(k)}}
				row := rigRow{time: int64(sent), fields: rigFields(shapes[random.IntN(3)]...)}
				if last, known := seen[k]; !known || ttl > 0 && last+int64(ttl) <= r.progress.Now {
					want = append(want, rigOutput{rigText(row.time, row.fields), row.time})
				}
				rows, seen[k] = append(rows, row), r.progress.Now
			}
			r.send(0, rigEvents, rows...)
			r.shake(random)
			r.tick(0, false)
		}
		if !r.serial {
			slices.SortFunc(r.passed, func(a, b rigOutput) int { return int(a.time - b.time) })
		}
		if !slices.Equal(r.passed, want) || r.filtered != sent-len(want) {
			t.Errorf("ttl %s: filtered %d of %d, and passed\n%v\nwant\n%v", ttl, r.filtered, sent, r.passed, want)
		}
	}
}

func TestDedupePassesEveryRecordThatHasNoKey(t *testing.T) {
	r := newRig(t, &Dedupe{By: []string{"a", "b"}}, rigPlanner(rigEvents, spi.Stream{}))
	for range 2 {
		r.send(0, rigEvents, rigRow{fields: rigFields("a", nil, "b", nil)}, rigRow{fields: rigFields("c", 1)},
			rigRow{fields: rigFields("a", "", "b", "")}, rigRow{fields: rigFields("a", 1)})
	}
	if len(r.passed) != 6 || r.filtered != 2 {
		t.Errorf("filtered %d, and passed %v", r.filtered, r.passed)
	}
}

func TestDedupeRefusesRowsThatAreReplaced(t *testing.T) {
	rigExpectRefusal(t, &Dedupe{By: []string{"k"}}, rigPlanner(rigTotals, spi.Stream{}), "", "cannot follow a reducer")
}

func BenchmarkDedupe(b *testing.B) {
	r := newRig(b, &Dedupe{By: []string{"k"}}, rigPlanner(rigEvents, spi.Stream{}))
	rigBenchmark(b, r, func() { r.tick(0, false) }, rigManyRecords(100_000, 10_000))
}
