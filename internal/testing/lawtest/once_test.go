package lawtest

import (
	"fmt"
	"testing"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// onANode is how a node runs a batch job: it starts the same run again, with the same resets, until it ends well.
func onANode(resets ...string) actors.Config {
	return actors.Config{Mode: spi.Once, RunID: "the run", Reset: resets}
}

func TestSteppedBatchJobsOnANodeGiveTheModelsAnswerThroughKills(t *testing.T) {
	forSeeds(t, 40, func(t *testing.T, d dice) {
		f, config := newFilesJob(d, false), pick(d, onANode(), onANode(job.ResetAll))
		f.runOnANode(t, config, f.killPoint(t, config))
	})
}

func TestABatchJobOnANodeShowsItsFilesAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	for lasts := range threeFolders(0).changes(t, onANode()) {
		t.Run(fmt.Sprint("after ", lasts), func(t *testing.T) { threeFolders(lasts).runOnANode(t, onANode(), lasts) })
	}
}

// runOnANode kills the job after so many changes, and perhaps again, and compares what it ends with.
func (f filesJob) runOnANode(t *testing.T, config actors.Config, lasts int) {
	r := f.newRig(t)
	var finished *run
	for ; finished == nil; lasts = pick(f.dice, forever, f.IntN(12)) {
		r.sinkLag.Store(pick[int64](f.dice, 0, 3))
		var refusal error
		finished, refusal = r.runPowered(f.dice, config, lasts)
		r.must(refusal)
	}
	r.checkFiles(f.wanted("first"), "first")
	want := f.answer(f.input)
	delete(want.tables, "first")
	finished.checkTables(want)
	var dead int
	for _, step := range want.tallies {
		dead += step.dead
	}
	finished.hasLetters(dead)
	if counted := finished.Status().Run.Dead; counted != int64(dead) {
		t.Errorf("the run counts %d dead letters, not %d", counted, dead)
	}
}
