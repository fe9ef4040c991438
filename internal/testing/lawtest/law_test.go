package lawtest

import (
	"slices"
	"testing"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

func TestABatchJobGivesTheModelsAnswer(t *testing.T) {
	forSeeds(t, 24, func(t *testing.T, d dice) {
		j := newRandomJob(d, style{})
		o := newOrdeal(newRig(t, j.text()), d, j.input, "10ms", "1s")
		o.send(1)
		o.finite(spi.Once, j.check)
	})
}

func TestStopsKillsAndSettingsDoNotChangeTheAnswer(t *testing.T) {
	forSeeds(t, 28, func(t *testing.T, d dice) {
		j := newRandomJob(d, style{})
		newOrdeal(newRig(t, j.text()), d, j.input, "10ms", "10ms", "25ms").undergo(j.check)
	})
}

func TestDroppingClosedWindowsDoesNotChangeTheAnswer(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, d dice) {
		j := newRandomJob(d, style{punctual: true})
		newOrdeal(newRig(t, j.text()), d, j.input, "10ms").undergo(j.check)
	})
}

func TestAfterAFilterOnAReducersRowsIsEditedTheAnswerIsTheNewJobs(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, d dice) {
		after := newRandomJob(d, style{})
		for after.filterOnRows() < 0 {
			after = newRandomJob(d, style{})
		}
		at, before := after.filterOnRows(), *after
		if before.steps = slices.Delete(slices.Clone(after.steps), at, at+1); d.oneIn(2) {
			before, *after = *after, before
		}
		o := newOrdeal(newRig(t, before.text()), d, after.input, "10ms")
		o.send(2)
		o.finite(spi.Drain, before.check)
		o.note("the job so far was:\n%s", o.job)
		o.job = after.text()
		o.undergo(func(r *run) { r.checkTables(after.answer(r.input())) })
	})
}

// check compares a run that has read all the input so far with the model.
func (j *randomJob) check(r *run) {
	want, status := j.answer(r.input()), r.Status()
	if len(status.Steps) != len(want.tallies) {
		r.t.Fatalf("the status lists %d steps, not %d", len(status.Steps), len(want.tallies))
	}
	var dead int64
	rowFailed := false
	for i, step := range status.Steps {
		dead += step.Dead
		rowFailed = rowFailed || step.Dead > 0 && want.tallies[i].in.revised
		r.checkBalance(r.plan.Steps[i].Name, step, want.tallies[i])
		if want.tallies[i].keepsRows && !j.punctual {
			if problem := difference(r.savedRows(step.Step), want.tallies[i].out); problem != "" {
				r.t.Fatalf("the saved state of %s: %s", step.Step, problem)
			}
		}
	}
	if letters := int64(len(r.letters())); letters != dead || status.DeadLetters != dead {
		r.t.Errorf("the steps count %d dead letters, the job counts %d, and %d are kept", dead, status.DeadLetters, letters)
	}
	for name := range want.tables {
		if r.table(name).unannounced && !rowFailed {
			r.t.Errorf("a row was removed from table %s, though the plan says that none is", name)
		}
	}
	r.checkTables(want)
}

func (r *run) checkTables(want *model) {
	for name, table := range want.tables {
		if problem := difference(r.table(name).rows(), table.rows); problem != "" {
			r.t.Errorf("table %s: %s", name, problem)
		}
	}
}

func (r *run) checkBalance(name string, step status.StepStatus, want tally) {

	oneForOne := step.Kind != spi.KindSink && !want.keepsRows && name != "split" && name != "explode"
	if oneForOne && step.In != step.Out+step.Filtered+step.Dead {
		r.t.Errorf("the records of %s do not add up: %+v", step.Step, step.Counts)
	}
	// How many versions of a row a step sees depends on the batches.
	if want.in.revised && !r.plan.Once {
		return
	}
	if counts := (checkpoint.Counts{In: int64(len(want.in.rows)), Filtered: int64(want.filtered), Dead: int64(want.dead), Out: step.Out}); step.Counts != counts {
		r.t.Errorf("%s counts %+v, not %+v", step.Step, step.Counts, counts)
	}
}

func TestAKeyIsANumberAgainOnceTheRowThatHadItAsTextIsGone(t *testing.T) {
	story := newStory(t, "last: {of: code, by: key, over: all}", "count: last")
	story.drain(`{"key":"a","code":7}`, `{"key":"b","code":"7"}`)
	story.drain(`{"key":"b","code":7}`)
	if rows := story.table("out").rows(); !slices.Equal(rows, []string{`{"last":7,"count":2}`}) {
		t.Errorf("the rows are %s", rows)
	}
}

func TestARowWhoseNewVersionFailsAStepIsRemoved(t *testing.T) {
	story := newStory(t, runningCount, "set: {share: 6 / (2 - count)}")
	story.drain(keyed("ab")...)
	story.drain(keyed("a")...)
	story.holds("b 1 6")
}
