package reducers

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// topModel sorts each group by `v desc`, and gives the rows of the windows that end by a time.
func topModel(step Top, rows []rigRow, upTo int64) (want []string) {
	type group struct {
		key    string
		window windows.Span
	}
	groups := map[group][]rigRow{}
	for _, row := range rows {
		spans := []windows.Span{{Start: row.start, End: row.time + 1}}
		if step.Over != 0 {
			spans = rigWindows(row.time, step.Over, step.Every)
		}
		for _, window := range spans {
			if g := (group{row.get("g").String(), window}); window.End <= upTo {
				groups[g] = append(groups[g], row)
			}
		}
	}
	byValue := func(a, b rigRow) int { return -record.Compare(a.get("v"), b.get("v"), time.UTC) }
	for g, rows := range groups {
		slices.SortFunc(rows, func(a, b rigRow) int {
			return cmp.Or(byValue(a, b), record.Compare(a.get("name"), b.get("name"), time.UTC), cmp.Compare(a.start, b.start))
		})
		for i, row := range rows {
			if step.Ties {
				i, _ = slices.BinarySearchFunc(rows, row, byValue)
			}
			if i >= step.N {
				break
			}
			fields, t := slices.Concat(row.fields, rigFields("rank", i+1)), g.window.End-1
			if step.Over == All {
				t = 0
			} else if step.Over > 0 {
				fields = append(fields, rigWindowFields(g.window)...)
			}
			want = append(want, rigText(t, fields))
		}
	}
	return want
}

func TestTopMatchesSorting(t *testing.T) {
	tumbling, sliding := Window{Over: Over(4 * time.Second)}, Window{Over: Over(6 * time.Second), Every: 4 * time.Second}
	changing, repeating := sliding, sliding
	changing.Emit, repeating.Emit = "changed", "all"
	cases := []struct {
		input  spi.Stream
		window Window
	}{
		{rigEvents, Window{Over: All}}, {rigEvents, tumbling}, {rigEvents, sliding}, {rigEvents, changing},
		{rigTotals, Window{Over: All}}, {rigTotals, Window{Over: All, Emit: "all"}},
		{rigWindowed, Window{}}, {rigWindowed, Window{Emit: "closed"}}, {rigWindowed, Window{Over: All}},
		{rigWindowed, tumbling}, {rigWindowed, sliding}, {rigWindowed, repeating},
	}
	for i, c := range cases {
		for seed := range testserver.Effort[uint64](2, 4) {
			t.Run(fmt.Sprintf("%d %+v seed %d", i, c.window, seed), func(t *testing.T) {
				step := Top{N: 1 + int(seed%3)*2, Order: []string{"v desc"}, By: []string{"g"}, Ties: seed%2 == 1, Window: c.window}
				topRunRandomly(t, step, c.input, rand.New(rand.NewPCG(seed, uint64(i))))
			})
		}
	}
}

func topRunRandomly(t *testing.T, step Top, input spi.Stream, random *rand.Rand) {
	planner := rigPlanner(input, spi.Stream{})
	r, names, values := newRig(t, &step, planner), []int{6, 110}[random.IntN(2)], []int{4, 1000}[random.IntN(2)]
	source := rigSource{stream: input, random: random, fields: func(name string) []record.Field {
		if random.IntN(10) == 0 {
			return rigFields("name", name, "g", nil, "v", nil)
		}
		return rigFields("name", name, "g", random.IntN(2), "v", random.IntN(values))
	}}
	waits := step.Emit == "closed" || step.Emit == "" && step.Over > 0
	drained := false
	for now := 20 * rigSecond; now < 45*rigSecond; now += rigSecond {
		for range 2 {
			r.send(0, input, source.next(now, names)...)
			r.shake(random)
		}
		drain, upTo := now > 35*rigSecond && random.IntN(3) == 0, int64(math.MaxInt64)
		if r.tick(now-2*rigSecond, drain); waits && !drain {
			upTo = r.progress.Watermark
		}
		if drained = drained || drain; !drained || upTo == math.MaxInt64 {
			r.expect(topModel(step, source.live, upTo)...)
		}
	}
	want := topModel(step, source.live, math.MaxInt64)
	r.expectRows(true, want)
	r.tick(100*rigSecond, false)
	r.expect(want...)
	if r.lapse(100 * rigSecond); step.Over != All && r.entries() != 0 {
		t.Errorf("%d entries outlive their windows", r.entries())
	}

	planner.Once = true
	once := newRig(t, &step, planner)
	random.Shuffle(len(source.live), func(i, j int) { source.live[i], source.live[j] = source.live[j], source.live[i] })
	once.send(0, input, source.live...)
	once.tick(math.MaxInt64, true)
	if once.expect(want...); once.plan.Computes != r.plan.Computes {
		t.Errorf("%q is %q in a batch job", r.plan.Computes, once.plan.Computes)
	}
}

func topTotal(name string, v int, removed bool) rigRow {
	return rigRow{id: "\x00" + name, fields: rigFields("name", name, "v", v), removed: removed}
}

func TestTopRefillsAsItsRowsAreTakenAway(t *testing.T) {
	r := newRig(t, &Top{N: 2, Order: []string{"v"}}, rigPlanner(rigTotals, spi.Stream{}))
	const rows = 500
	for _, v := range rand.New(rand.NewPCG(5, 6)).Perm(rows) {
		r.send(0, rigTotals, topTotal(fmt.Sprint(v), v, false))
	}
	for v := range rows {
		r.tick(0, false)
		var want []string
		for rank := range min(2, rows-v) {
			want = append(want, rigText(0, rigFields("name", fmt.Sprint(v+rank), "v", v+rank, "rank", rank+1)))
		}
		r.expect(want...)
		r.send(0, rigTotals, topTotal(fmt.Sprint(v), v, true))
	}
	r.tick(0, false)
	if r.expect(); r.entries() != 0 {
		t.Errorf("%d entries outlive their rows", r.entries())
	}
}

// Most rows arrive in the first batch and so wait in the journal, which the later changes come to need.
func TestTopFollowsRowsThatAreReplacedWithoutBeingTakenBack(t *testing.T) {
	for seed := range testserver.Effort[uint64](6, 12) {
		step := Top{N: 1 + int(seed%3), Order: []string{"v desc"}, Ties: seed%2 == 1, Window: Window{Over: All}}
		r, random := newRig(t, &step, rigPlanner(rigTotals, spi.Stream{})), rand.New(rand.NewPCG(seed, 0))
		const names = 400
		live := map[int]rigRow{}
		for batch := range 60 {
			changed := random.Perm(names)
			if batch > 0 {
				changed = changed[:random.IntN(50)]
			}
			var rows []rigRow
			for _, name := range changed {
				// With half the seeds values only rise, so that no leader is lost and the journal reaches its limit.
				v, removed := random.IntN(1000), batch > 0 && random.IntN(4) == 0
				if old, known := live[name]; seed >= 6 && known {
					v, removed = int(old.get("v").Float64())+v/10, false
				}
				row := topTotal(fmt.Sprintf("n%03d", name), v, removed)
				if rows, live[name] = append(rows, row), row; removed {
					delete(live, name)
				}
			}
			r.send(0, rigTotals, rows...)
			r.shake(random)
			r.tick(0, false)
			r.expect(topModel(step, slices.Collect(maps.Values(live)), math.MaxInt64)...)
			if batch == 0 && r.entries() > names {
				t.Errorf("%d rows that have not changed take %d entries", names, r.entries())
			}
		}
		for len(live) > 0 {
			name := slices.MaxFunc(slices.Sorted(maps.Keys(live)), func(a, b int) int { return record.Compare(live[a].get("v"), live[b].get("v"), time.UTC) })
			r.send(0, rigTotals, topTotal(fmt.Sprintf("n%03d", name), 0, true))
			delete(live, name)
			r.tick(0, false)
			r.expect(topModel(step, slices.Collect(maps.Values(live)), math.MaxInt64)...)
		}
		if r.entries() != 0 {
			t.Errorf("%d entries outlive their rows", r.entries())
		}
	}
}

func TestTopEmitsOnlyWhatChanged(t *testing.T) {
	r := newRig(t, &Top{N: 2, Order: []string{"v DESC"}}, rigPlanner(rigTotals, spi.Stream{}))
	r.send(0, rigTotals, topTotal("a", 9, false), topTotal("b", 5, false), topTotal("c", 1, false))
	r.tick(0, false)
	r.emitted = 0
	r.send(0, rigTotals, topTotal("b", 5, true), topTotal("b", 6, false), topTotal("c", 1, true), topTotal("c", 2, false))
	if r.tick(0, false); r.emitted != 1 {
		t.Errorf("emitted %d rows for one change", r.emitted)
	}
}

func TestTopBreaksTiesByEachFieldOfTheKey(t *testing.T) {
	input := rigTotals
	input.By = []string{"a", "b"}
	r := newRig(t, &Top{N: 3, Order: []string{"v"}}, rigPlanner(input, spi.Stream{}))
	for i, key := range [][2]string{{"b", "a"}, {"ab", "c"}, {"ab", "cd"}, {"c", "a"}} {
		id := record.AppendKey([]byte{byte(9 - i)}, time.UTC, record.Text(key[0]), record.Text(key[1]))
		r.send(0, input, rigRow{id: string(id), fields: rigFields("i", -i, "window_end", 0, "rank", 7, "v", 1)})
	}
	r.tick(0, false)
	r.expect(`{"i":-1,"v":1,"rank":1,"window_end":0}`, `{"i":-2,"v":1,"rank":2,"window_end":0}`, `{"i":0,"v":1,"rank":3,"window_end":0}`)
}

func TestTopKeepsFewRecordsAndForgetsIdleGroups(t *testing.T) {
	r := newRig(t, &Top{N: 1, Order: []string{"v"}, Window: Window{Over: All, TTL: time.Minute}}, rigPlanner(rigEvents, spi.Stream{}))
	for v := 5000; v > 0; v-- {
		r.send(0, rigEvents, rigRow{fields: rigFields("v", v)})
	}
	if size := r.states[0].LiveBytes(); size > 2000 {
		t.Errorf("one row takes %d bytes", size)
	}
	r.tick(0, false)
	r.expect(`{"v":1,"rank":1}`)
	r.lapse(61 * rigSecond)
	if r.expect(); r.entries() != 0 {
		t.Errorf("%d entries outlive their group", r.entries())
	}
}

func TestTopLeavesDroppedWindowsAlone(t *testing.T) {
	step := Top{N: 1, Order: []string{"v desc"}, Window: Window{Over: Over(2 * time.Second), Every: time.Second}}
	r := newRig(t, &step, rigPlanner(rigEvents, spi.Stream{}))
	rows := []rigRow{{time: 10 * rigSecond, fields: rigFields("v", 9)}, {time: 11 * rigSecond, fields: rigFields("v", 1)}}
	r.send(0, rigEvents, rows...)
	r.lapse(12 * rigSecond)
	rows[1].fields = rigFields("v", 2)
	r.send(0, rigEvents, rows[1], rigRow{time: 10 * rigSecond, fields: rigFields("v", 10)})
	r.lapse(13 * rigSecond)
	if r.expect(topModel(step, rows, math.MaxInt64)...); len(r.letters) != 2 {
		t.Errorf("dead letters: %q", r.letters)
	}
}

func TestTopRefusals(t *testing.T) {
	p := rigPlanner(rigEvents, spi.Stream{})
	rigExpectRefusal(t, &Top{N: 1}, p, "order", "count desc")
	rigExpectRefusal(t, &Top{Order: []string{"v"}}, p, "n", "1 or more")
	rigExpectRefusal(t, &Top{N: 1, Order: []string{"v"}, Window: Window{Gap: time.Second}}, p, "gap", "no sessions")
}

func BenchmarkTopOfRecords(b *testing.B) {
	r := newRig(b, &Top{N: 10, Order: []string{"v desc"}, Window: Window{Over: All}}, rigPlanner(rigEvents, spi.Stream{}))
	rigBenchmark(b, r, func() { r.tick(0, false) }, rigManyRecords(100_000, 10_000))
}

// BenchmarkTopOfAMillionTotals has each batch send the first row to the last place.
func BenchmarkTopOfAMillionTotals(b *testing.B) {
	const rows = 1_000_000
	r := newRig(b, &Top{N: 10, Order: []string{"v"}}, rigPlanner(rigTotals, spi.Stream{}))
	r.counting = true
	for v := range rows {
		r.send(0, rigTotals, topTotal(fmt.Sprint(v), v, false))
	}
	r.tick(0, false)
	for v := 0; b.Loop(); v++ {
		r.send(0, rigTotals, topTotal(fmt.Sprint(v%rows), v, true), topTotal(fmt.Sprint(v%rows), v+rows, false))
		r.tick(0, false)
	}
}
