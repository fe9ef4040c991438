package job_test

import (
	"strings"
	"testing"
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
