package reducers

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

// Bursts of keys take the working copy out of memory and back, and late records change it wherever it is.
func TestSlidingWindowsAreTheSameInAnyMemory(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 7))
		window := Window{
			Over:  Over(time.Duration(5+seed%2*4) * time.Second),
			Every: time.Duration(1+seed%4/2) * time.Second,
			Emit:  []string{"closed", "closed", "changed"}[seed%3],
		}
		step := &Sum{Measure: Measure{Of: "v", By: []string{"k"}, As: "sum", Window: window}}
		r := newRig(t, step, rigPlanner(rigEvents, spi.Stream{}))
		r.memory = []int64{1, 8 << 10}[seed/6]
		r.restart(1)
		type keyWindow struct {
			key    int
			window windows.Span
		}
		sums := map[keyWindow]int{}
		usedTables := false
		for now := 100 * rigSecond; now < 150*rigSecond; now += rigSecond {
			keys := []int{60, 2, 2}[now/(15*rigSecond)%3]
			var rows []rigRow
			for range random.IntN(1 + keys) {
				key, v := random.IntN(keys), random.IntN(100)
				at := now - random.Int64N([]int64{1, 1, 14}[random.IntN(3)]*rigSecond)
				rows = append(rows, rigRow{time: at, fields: rigFields("k", key, "v", v)})
				for _, span := range rigWindows(at, window.Over, window.Every) {
					sums[keyWindow{key, span}] += v
				}
			}
			r.send(0, rigEvents, rows...)
			if random.IntN(20) == 0 {
				r.restart(1 + random.IntN(2))
			}
			r.tick(now-rigSecond, false)
			usedTables = usedTables || len(r.states[0].Tables("slider heads")) > 0
		}
		var want []string
		for at, sum := range sums {
			want = append(want, rigText(at.window.End-1, rigFields("k", at.key, "sum", sum), rigWindowFields(at.window)))
		}
		entries := r.entries()
		r.expectRows(true, want)
		r.tick(r.progress.Watermark, true)
		r.expect(want...)
		if !usedTables || r.entries() != entries {
			t.Errorf("seed %d: used tables: %t; listing the rows made %d entries of %d", seed, usedTables, r.entries(), entries)
		}
		r.lapse(1000 * rigSecond)
		if r.entries() > 0 {
			t.Errorf("seed %d: %d entries outlive the windows", seed, r.entries())
		}
	}
}

// Sets of long values have frames that are appended, and not merged.
func TestLargeSlidingCellsAreTheSameInAnyMemory(t *testing.T) {
	var tables []map[string]rigOutput
	for _, memory := range []int64{0, 1} {
		random := rand.New(rand.NewPCG(8, 9))
		window := Window{Over: Over(8 * time.Second), Every: time.Second}
		r := newRig(t, &Distinct{Measure: Measure{Of: "v", As: "n", Window: window}}, rigPlanner(rigEvents, spi.Stream{}))
		r.memory = memory
		r.restart(1)
		for now := rigSecond; now < 30*rigSecond; now += rigSecond {
			for range 20 {
				r.send(0, rigEvents, rigRow{time: now, fields: rigFields("v", fmt.Sprintf("%040d", random.IntN(200)))})
			}
			r.tick(now, false)
		}
		tables = append(tables, r.table)
	}
	if len(tables[0]) == 0 || !maps.Equal(tables[0], tables[1]) {
		t.Errorf("got %v in memory, and %v in tables", tables[0], tables[1])
	}
}

func TestMoreKeysExpireThanAListHoldsInMemory(t *testing.T) {
	const keys = 1500
	r := newRig(t, &Dedupe{By: []string{"k"}, TTL: time.Second}, rigPlanner(rigEvents, spi.Stream{}))
	w := r.meter()
	for key := range keys {
		r.send(0, rigEvents, rigRow{fields: rigFields("k", fmt.Sprint(key, strings.Repeat("x", 1000)))})
	}
	*w = work{}
	r.lapse(10 * rigSecond)
	isList := func(id keyed.TableID) bool { return strings.HasSuffix(id.Name, " due") }
	if w.written == 0 || r.entries() > 0 || slices.ContainsFunc(r.states[0].AllTables(), isList) {
		t.Errorf("%d bytes went to a table, and %d entries are left in %v", w.written, r.entries(), r.states[0].AllTables())
	}
}
