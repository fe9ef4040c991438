package job_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/job"
)

// savedBy returns the state that a job leaves, in which every step but the sinks has something to lose.
func savedBy(t *testing.T, plan *job.Plan, before job.Saved) job.Saved {
	t.Helper()
	edit, err := plan.Match(before, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i := range edit.Saved.Steps[:len(plan.Receivers)+len(plan.Reducers)] {
		edit.Saved.Steps[i].Holds = true
	}
	return edit.Saved
}

func TestEditsKeepResetOrOrphanState(t *testing.T) {
	const (
		in    = "files: {path: in, format: json} | "
		byK   = "count: {by: k, over: all} | "
		byJ   = "count: {by: j, over: all} | "
		named = "count: {by: k, over: all, id: totals} | "
	)
	for _, c := range []struct {
		name, before, after, reset string
		// want has the outcomes other than kept.
		want string
	}{
		{"no edit", in + byK + "print", in + byK + "print", "", ""},
		{"a filter", in + byK + "print", in + "filter: ok | " + byK + "print", "", ""},
		{"emit, ttl and the result's name", in + byK + "print", in + "count: {by: k, over: all, emit: all, ttl: 1h, as: n} | print", "", ""},
		{"a step after", in + byK + "print", in + byK + "sum: count | print", "", "new sum"},
		{"a move into a fork", in + byK + "print", in + "fork: {a: [{count: {by: k, over: all}}, print], b: [stdout]}", "", "new b/stdout"},
		{"a like step before", in + "fork: {b: [{count: k}, print]}", in + "fork: {a: [{count: k}, print], b: [{count: k}, print]}", "", "new a/count, new a/print"},
		{"another path", in + byK + "print", "files: {path: moved, format: json} | " + byK + "print", "", ""},
		{"an id is added", in + byK + "print", in + named + "print", "", ""},
		{"an id is taken off", in + named + "print", in + byK + "print", "", ""},
		{"a sink with nothing undelivered", in + "files: a", in + "files: b", "", "new files#2"},
		{"another key", in + byK + "print", in + byJ + "print", "", "new count, orphaned count"},
		{"another key under one id", in + named + "print", in + "count: {by: j, over: all, id: totals} | print", "", "new totals, orphaned totals"},
		{"another window", in + "count: {over: 1m} | print", in + "count: {over: 2m} | print", "", "new count, orphaned count"},
		{"another clock", in + "count: {over: 1m} | print", in + "time: at | count: {over: 1m} | print", "", "new count, orphaned count"},
		{"a step is deleted", in + byK + "print", in + "print", "", "orphaned count"},
		{"another kind of receiver", in + "print", "stdin | print", "", "new stdin, orphaned files"},
		{"an aggregate is deleted", in + "aggregate: {into: {a: sum(x), b: max(x)}} | print", in + "aggregate: {into: {a: sum(x)}} | print", "", "new aggregate, orphaned aggregate"},
		{"a reset", in + byK + "print", in + byJ + "print", "count", "reset count, new count"},
		{"a reset takes the steps that hold its rows", in + byK + "sum: count | print", in + byK + "sum: count | print", "count", "reset count, reset sum, new count, new sum"},
		{"a reset leaves the steps before it", in + byK + "sum: count | print", in + byK + "max: count | print", "sum", "reset sum, new max"},
	} {
		t.Run(c.name, func(t *testing.T) {
			saved := savedBy(t, planSteps(t, c.before, false), job.Saved{})
			edit, err := planSteps(t, c.after, false).Match(saved, strings.Fields(c.reset))
			var got []string
			fresh := 0
			for _, outcome := range edit.Outcomes {
				if outcome.Fate != job.Kept {
					got = append(got, string(outcome.Fate)+" "+outcome.Handle)
				}
				if outcome.Fate == job.New {
					fresh++
				}
			}
			if strings.Join(got, ", ") != c.want || (err != nil) != strings.Contains(c.want, "orphaned") {
				t.Errorf("got %q and the error %v, want %q", got, err, c.want)
			}
			numbers := map[int]bool{}
			for _, step := range edit.Saved.Steps {
				if numbers[step.Number] = true; step.Number > saved.Numbered {
					fresh--
				}
			}
			if fresh != 0 || len(numbers) != len(edit.Saved.Steps) {
				t.Errorf("a number is used twice: %+v", edit.Saved.Steps)
			}
		})
	}
}

func TestStateFollowsItsStepAndNotItsPlace(t *testing.T) {
	for _, c := range []struct{ name, before, after string }{
		{"branches", "stdin | fork: {a: [count, print], b: [count, print]}", "stdin | fork: {b: [count, print], a: [count, print]}"},
		{"ids", "stdin | fork: {a: [{count: {id: x}}, print], b: [{count: {id: y}}, print]}", "stdin | fork: {a: [{count: {id: y}}, print], b: [{count: {id: x}}, print]}"},
		{"receivers", "files: a | union: [{files: b}] | print", "files: b | union: [{files: a}] | print"},
	} {
		pair := func(plan *job.Plan) [2]int {
			if len(plan.Reducers) == 0 {
				return [2]int{plan.Receivers[0].Number, plan.Receivers[1].Number}
			}
			return [2]int{plan.Reducers[0].Number, plan.Reducers[1].Number}
		}
		before, after := planSteps(t, c.before, false), planSteps(t, c.after, false)
		savedBy(t, after, savedBy(t, before, job.Saved{}))
		if was, now := pair(before), pair(after); now != [2]int{was[1], was[0]} {
			t.Errorf("swapping %s took the numbers %v to %v", c.name, was, now)
		}
	}
}

func TestAggregatesKeepTheirSlots(t *testing.T) {
	var saved job.Saved
	for _, c := range []struct {
		into  string
		slots []int
	}{
		{"a: sum(x), b: max(x)", []int{0, 1}},
		{"n: count(), highest: max( x ), a: sum(x)", []int{2, 1, 0}},
		{"a: sum(x), m: min(x), b: max(x), n: count()", []int{0, 3, 1, 2}},
	} {
		plan := planSteps(t, readJSON+"aggregate: {into: {"+c.into+"}} | print", false)
		if saved = savedBy(t, plan, saved); !slices.Equal(plan.Reducers[0].Slots, c.slots) {
			t.Errorf("%s: got the slots %v, want %v", c.into, plan.Reducers[0].Slots, c.slots)
		}
	}
}

func TestRefusalsNameTheStepAndTheWayOn(t *testing.T) {
	saved := savedBy(t, planSteps(t, readJSON+"count: {by: k, over: all} | stdout", false), job.Saved{})
	saved.Steps[2].Holds = true
	for _, c := range []struct{ steps, reset, want string }{
		{"count: {by: j, over: all} | stdout", "", "job.yaml:3: this edit would orphan the saved state of step \"count\" (count() by [\"k\"] over all); " +
			"undo it, or discard that with `--reset count`, or start the whole job again with `--reset all`"},
		{"count: {by: k, over: all} | print", "", `job.yaml: this edit would orphan the undelivered output of step "stdout"`},
		{"count: {by: k, over: all} | stdout", "cont", `job.yaml: --reset: no step with saved state is called "cont"; did you mean "count"?`},
	} {
		if _, err := planSteps(t, readJSON+c.steps, false).Match(saved, strings.Fields(c.reset)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("got %v\nwant %s", err, c.want)
		}
	}
}
