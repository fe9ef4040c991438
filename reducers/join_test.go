package reducers

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// The inputs of a join.
const (
	joinLeft = iota
	joinRight
)

var joinByK = spi.Pairs{{Left: "k", Right: "id"}}

// joinModel compares every row with every other, and gives what is due at a watermark.
func joinModel(step Join, sides [2][]rigRow, watermark int64) (want []string) {
	groups := map[windows.Span][2][]rigRow{}
	for side, rows := range sides {
		for _, row := range rows {
			spans := []windows.Span{{}}
			if step.Within == nil {
				spans = rigWindows(row.time, step.Over, step.Every)
			}
			for _, window := range spans {
				if group := groups[window]; window.End <= watermark {
					group[side] = append(group[side], row)
					groups[window] = group
				}
			}
		}
	}
	for window, group := range groups {
		add := func(t int64, left, right rigRow, key record.Value) {
			fields := rigFields("k", key, "v", left.get("v"), "v_right", right.get("v"))
			if step.Over > 0 {
				fields, t = append(fields, rigWindowFields(window)...), window.End-1
			} else if step.Over == All {
				t = 0
			}
			want = append(want, rigText(t, fields))
		}
		var within int64 = math.MaxInt64 / 4
		if step.Within != nil {
			within = int64(*step.Within)
		}
		match := func(left, right rigRow) bool {
			equal := !left.get("k").IsNull() && record.Equal(left.get("k"), right.get("id"), time.UTC)
			return equal && max(left.time-right.time, right.time-left.time) <= within
		}
		due := func(row rigRow, kind string) bool {
			return (step.Kind == kind || step.Kind == "full") && (step.Within == nil || row.time+within < watermark)
		}
		for _, left := range group[joinLeft] {
			for _, right := range group[joinRight] {
				if match(left, right) {
					add(left.time, left, right, left.get("k"))
				}
			}
			if due(left, "left") && !slices.ContainsFunc(group[joinRight], func(right rigRow) bool { return match(left, right) }) {
				add(left.time, left, rigRow{}, left.get("k"))
			}
		}
		for _, right := range group[joinRight] {
			if due(right, "right") && !slices.ContainsFunc(group[joinLeft], func(left rigRow) bool { return match(left, right) }) {
				add(right.time, rigRow{}, right, right.get("id"))
			}
		}
	}
	return want
}

func TestJoinMatchesComparingAllRows(t *testing.T) {
	steps := map[string]Join{
		"all": {Over: All}, "tumbling": {Over: Over(4 * time.Second)}, "sliding": {Over: Over(6 * time.Second), Every: 4 * time.Second},
		"gaps":      {Over: Over(2 * time.Second), Every: 3 * time.Second},
		"within 0s": {Within: new(time.Duration(0))}, "within 1s": {Within: new(time.Second)}, "within 5s": {Within: new(5 * time.Second)},
	}
	for name, step := range steps {
		inputs := [][2]spi.Stream{{rigEvents, rigEvents}, {rigWindowed, rigEvents}, {rigEvents, rigWindowed}, {rigWindowed, rigWindowed}}
		if step.Over == All {
			inputs = append(inputs, [2]spi.Stream{rigTotals, rigTotals})
		}
		for i, input := range inputs {
			kinds := []string{"inner", "left", "right", "full", "full", "full", "full", "full", "left", "right"}
			for seed, kind := range kinds[:testserver.Effort(4, len(kinds))] {
				t.Run(fmt.Sprintf("%s inputs %d %s", name, i, kind), func(t *testing.T) {
					step.By, step.Kind, step.MaxRows = joinByK, kind, 1000
					joinRunRandomly(t, step, input, rand.New(rand.NewPCG(uint64(seed), uint64(i))))
				})
			}
		}
	}
}

func joinRunRandomly(t *testing.T, step Join, inputs [2]spi.Stream, random *rand.Rand) {
	var sources [2]rigSource
	keys, spelled := []int{2, 3, 12}[random.IntN(3)], []int{1, 3, 5}[random.IntN(3)]
	for side, name := range []string{"k", "id"} {
		inputs[side].Fields = []string{name, "v"}
		sources[side] = rigSource{stream: inputs[side], random: random, fields: func(string) []record.Field {
			k := random.IntN(keys)
			spellings := []any{k, fmt.Sprint(k), fmt.Sprint(k, ".0"), fmt.Sprint(k, ".00"), fmt.Sprint("0", k)}
			if k == 0 {
				return rigFields(name, nil, "v", random.IntN(50))
			}
			return rigFields(name, spellings[random.IntN(spelled)], "v", random.IntN(50))
		}}
	}
	model := func(watermark int64) []string {
		return joinModel(step, [2][]rigRow{sources[joinLeft].live, sources[joinRight].live}, watermark)
	}
	planner := rigPlanner(inputs[joinLeft], inputs[joinRight])
	r, drained := newRig(t, &step, planner), false
	for now := 20 * rigSecond; now < 45*rigSecond; now += rigSecond {
		for range 4 {
			side := random.IntN(2)
			r.send(side, inputs[side], sources[side].next(now, 4)...)
			r.shake(random)
		}
		drain := now > 35*rigSecond && random.IntN(3) == 0
		r.tick(now-2*rigSecond, drain)
		if drained = drained || drain; drain {
			r.expect(model(math.MaxInt64)...)
		} else if !drained {
			want := model(r.progress.Watermark)
			r.expect(want...)
			r.expectRows(false, want)
		}
	}
	want := model(math.MaxInt64)
	r.expectRows(true, want)
	r.lapse(100 * rigSecond)
	if r.expect(want...); step.Over != All && r.entries() != 0 {
		t.Errorf("%d entries outlive their time", r.entries())
	}

	planner.Once = true
	once := newRig(t, &step, planner)
	once.send(joinRight, inputs[joinRight], sources[joinRight].live...)
	once.send(joinLeft, inputs[joinLeft], sources[joinLeft].live...)
	once.tick(math.MaxInt64, true)
	once.expect(want...)
}

// Records that come in time are joined rightly while old state is being dropped, and the state stays small.
func TestJoinDropsOldRowsAsTimeGoesOn(t *testing.T) {
	for _, step := range []Join{{Over: Over(4 * time.Second), Every: 2 * time.Second}, {Within: new(3 * time.Second)}} {
		for _, clock := range []spi.TimeKind{spi.EventTime, spi.ArrivalTime} {
			step.By, step.Kind, step.MaxRows = joinByK, "full", 1000
			inputs := [2]spi.Stream{{Time: clock, Fields: []string{"k", "v"}}, {Time: clock, Fields: []string{"id", "v"}}}
			r, random := newRig(t, &step, rigPlanner(inputs[0], inputs[1])), rand.New(rand.NewPCG(7, 8))
			var sides [2][]rigRow
			for now := 10 * rigSecond; now < 300*rigSecond; now += rigSecond {
				side := random.IntN(2)
				row := rigRow{time: now, fields: rigFields(inputs[side].Fields[0], random.IntN(2), "v", random.IntN(1000))}
				sides[side] = append(sides[side], row)
				r.send(side, inputs[side], row)
				r.shake(random)
				r.lapse(now + rigSecond)
			}
			if r.expect(joinModel(step, sides, r.progress.Watermark)...); r.entries() > 60 || len(r.letters) > 0 {
				t.Errorf("%d entries are left, with dead letters %q", r.entries(), r.letters)
			}
			if clock == spi.EventTime {
				r.send(joinLeft, inputs[joinLeft], sides[joinLeft][0])
				if len(r.letters) != 1 || !strings.Contains(r.letters[0], "dropped") {
					t.Errorf("a record for dropped rows gave the dead letters %q", r.letters)
				}
			}
		}
	}
}

func TestJoinNamesFieldsWhereThePlanKnowsNone(t *testing.T) {
	step := &Join{By: spi.Pairs{{Left: "k", Right: "user.id"}}, Kind: "full", Over: All, MaxRows: 9}
	r := newRig(t, step, rigPlanner(rigEvents, rigEvents))
	user := func(id any) record.Value { return record.Object(rigFields("id", id)) }
	r.send(joinLeft, rigEvents, rigRow{fields: rigFields("v", 1, "k", 7)}, rigRow{fields: rigFields("k", 8)})
	r.send(joinRight, rigEvents, rigRow{fields: rigFields("user", user("7"), "v", 2, "v_right", 3)}, rigRow{fields: rigFields("user", user(9), "k", 4)})
	r.tick(0, false)
	r.expect(`{"v":1,"k":7,"user":{"id":"7"},"v_right_right":2,"v_right":3}`, `{"k":8}`, `{"k":9,"user":{"id":9},"k_right":4}`)
}

func TestJoinOfTwoTablesHasAKey(t *testing.T) {
	left, right := rigTotals, rigTotals
	left.By, left.Fields = []string{"k"}, []string{"k", "day"}
	right.By, right.Fields = []string{"id", "day"}, []string{"id", "day", "n"}
	r := newRig(t, &Join{By: joinByK, Over: All, MaxRows: 1}, rigPlanner(left, right))
	if by := r.plan.Output.By; !slices.Equal(by, []string{"k", "day_right"}) {
		t.Errorf("its key is %q", by)
	}
}

func TestJoinLimitsTheRowsOfAKey(t *testing.T) {
	r := newRig(t, &Join{By: joinByK, Kind: "left", Over: All, MaxRows: 200}, rigPlanner(rigEvents, rigEvents))
	for range 203 {
		r.send(joinLeft, rigEvents, rigRow{fields: rigFields("k", 1)})
	}
	if r.tick(0, false); len(r.table) != 200 || len(r.letters) != 3 || !strings.Contains(r.letters[0], "max_rows") {
		t.Errorf("%d rows, and dead letters %q", len(r.table), r.letters)
	}
}

func TestJoinRefusals(t *testing.T) {
	minute, events := new(time.Minute), rigPlanner(rigEvents, rigEvents)
	rigExpectRefusal(t, &Join{By: joinByK, MaxRows: 1}, events, "", "`within: 1m`")
	rigExpectRefusal(t, &Join{By: joinByK, MaxRows: 1, Over: All, Within: minute}, events, "within", "leave out")
	rigExpectRefusal(t, &Join{By: joinByK, MaxRows: 1, Within: minute}, rigPlanner(rigEvents, spi.Stream{}), "within", "both sides")
	rigExpectRefusal(t, &Join{By: joinByK, MaxRows: 1, Over: Over(time.Minute)}, rigPlanner(rigEvents, rigTotals), "over", "`over: all`")
	rigExpectRefusal(t, &Join{MaxRows: 1, Over: All}, events, "by", "required")
}

func BenchmarkJoin(b *testing.B) {
	for name, step := range map[string]Join{"over": {Over: Over(time.Second)}, "within": {Within: new(time.Second)}} {
		b.Run(name, func(b *testing.B) {
			step.By, step.Kind, step.MaxRows = spi.Pairs{{Left: "k", Right: "k"}}, "left", 1e7
			r, blocks := newRig(b, &step, rigPlanner(spi.Stream{}, spi.Stream{})), rigManyRecords(20_000, 20_000)
			rigBenchmark(b, r, func() {
				r.lapse(r.progress.Now + 10*rigSecond)
				for _, block := range blocks {
					for row := range block.Times {
						block.Times[row] += 10 * rigSecond
					}
				}
			}, blocks, blocks)
		})
	}
}

// BenchmarkJoinHotKey adds to one key for ever, which must not get slower.
func BenchmarkJoinHotKey(b *testing.B) {
	step := Join{By: spi.Pairs{{Left: "k", Right: "k"}}, Kind: "left", Over: All, MaxRows: math.MaxInt32}
	r := newRig(b, &step, rigPlanner(rigEvents, rigEvents))
	r.route(joinRight, rigManyRecords(1, 1))
	rigBenchmark(b, r, func() { r.tick(0, false) }, rigManyRecords(1000, 1))
}
