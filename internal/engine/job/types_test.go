package job_test

import (
	"strings"
	"testing"

	"github.com/weir/weir/plugin/spi"
)

func TestThePlanKnowsWhichComputedFieldsMayHaveFractions(t *testing.T) {
	for steps, want := range map[string]string{
		`set: {a: x / y, b: x * 1.5, c: x * 1.8 + 32, d: y * (x / 2)}`: "a b c d",
		`set: {a: x * y, b: x * 1000, c: x + 0.5, d: x / 2 > 1}`:       "",
		`set: {a: x / 2} | rename: {a: b}`:                             "b",
		`set: {a: x / 2} | set: {a: upper(a)}`:                         "",
	} {
		plan := planSteps(t, "stdin: {format: json} | "+steps+" | top: {order: [x], over: all} | stdout", false)
		if got := strings.Join(plan.Reducers[0].Output.Numbers, " "); got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}

func TestThePlanProvesTheScaleOfAResult(t *testing.T) {
	const counts = "count: {by: [k, j], over: all} | "
	var unproved spi.Scale
	whole, bigint := spi.Scale{Exact: true}, spi.Scale{Exact: true, Int64: true}
	cents := spi.Scale{Exact: true, Places: 2}
	of := func(call string) string { return "aggregate: {by: k, over: all, into: {r: '" + call + "'}}" }
	for steps, want := range map[string]spi.Scale{
		of("sum(x)"):                  unproved,
		of("sum(int(x))"):             whole,
		of("sum(round(x, 2) ?? 0)"):   cents,
		of("sum(round(x, 2) ?? y)"):   unproved,
		of("sum(round(x, y))"):        unproved,
		of("sum(round(x, 19))"):       unproved,
		of("sum(floor(x, -2) - 1)"):   whole,
		of("sum(round(x, 1) * 1.5)"):  cents,
		of("max(len(x))"):             bigint,
		of("avg(len(x))"):             unproved,
		counts + of("sum(count)"):     whole,
		counts + of("min(count)"):     bigint,
		counts + of("sum(count / 2)"): unproved,

		counts + "rename: {count: r} | count: {by: r, over: all}":    bigint,
		counts + "set: {count: count / 2} | " + of("sum(count)"):     unproved,
		"set: {a: len(x), b: a * 0.25, a2: x} | " + of("sum(b)"):     cents,
		"set: {b: a, a: len(x)} | " + of("sum(b)"):                   unproved,
		"set: {a: len(x)} | rename: {y: a} | " + of("sum(a)"):        unproved,
		"set: {a: len(x)} | parse: {format: json} | " + of("sum(a)"): unproved,
	} {
		plan := planSteps(t, "stdin: {format: json} | "+steps+" | top: {order: [r]} | stdout", false)
		if got := plan.Reducers[len(plan.Reducers)-1].Output.Scale("r"); got != want {
			t.Errorf("%s: got %+v, want %+v", steps, got, want)
		}
	}
}
