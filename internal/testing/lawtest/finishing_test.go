package lawtest

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// filesJob is a random job whose last sink writes files. Its steps make one batch of all the input.
type filesJob struct {
	*randomJob
	// trunk is the steps before that sink.
	trunk       chain
	partitioned bool
	// sinkID, if set, lets the sink keep its state when its path changes.
	sinkID string
}

// newFilesJob makes a job that has some output. With plain, that is records and not a reducer's rows.
func newFilesJob(d dice, plain bool) filesJob {
	for {
		j := newRandomJob(d, style{small: true})
		last := j.steps[len(j.steps)-1]
		if last.branches != nil || plain && last.before.revised {
			continue
		}
		f := filesJob{randomJob: j, trunk: j.steps[:len(j.steps)-1]}
		if name, ok := j.column(last.before, counts); ok && !d.oneIn(4) {
			f.trunk = splice(f.trunk, len(f.trunk), len(f.trunk), setStep("folder", binary(field(name), "%", constant("3"))))
			f.partitioned = true
		}
		f.writeTo("first")
		// With `emit: all`, each drain would write the rows again.
		if out := f.answer(f.input).tables["first"]; len(out.rows) > 0 && !out.repeats {
			return f
		}
	}
}

func (f filesJob) endWith(sink step) { f.steps = slices.Concat(f.trunk, chain{sink}) }

func (f filesJob) writeTo(folder string) { f.endWith(filesStep(folder, f.sinkID, f.partitioned)) }

// filesStep writes to the rig's disk, if partitioned by the field "folder".
func filesStep(folder, id string, partitioned bool) step {
	options := []string{`path: "disk://$RIG/` + folder + `"`}
	if id != "" {
		options = append(options, "id: "+id)
	}
	if partitioned {
		options = append(options, "partition_by: folder")
	}
	return sinkStep(flow("files", options), folder)
}

// wanted returns the rows of the files, which lack the field that is in their paths.
func (f filesJob) wanted(folder string) (rows []row) {
	for _, r := range f.answer(f.input).tables[folder].rows {
		rows = append(rows, r.with("folder", nil))
	}
	return rows
}

// newRig gives the feeds all their input.
func (f filesJob) newRig(t *testing.T) *rig {
	r := newRig(t, f.text())
	r.step(time.Now())
	r.power.switchOn(forever)
	for name, lines := range f.input {
		r.feed(name).add(lines...)
	}
	return r
}

// runPowered runs a job until it ends or its power fails. It returns the run if that has finished, and a refusal.
func (r *rig) runPowered(d dice, config actors.Config, lasts int) (finished *run, refusal error) {
	r.t.Helper()
	r.power.switchOn(lasts)
	running, err := r.tryStart(r.withRandomSettings(d, config))
	if errors.As(err, new(job.Problems)) {
		r.note("  refused: %v", err)
		return nil, err
	}
	if err == nil {
		select {
		case <-running.Done():
		case <-r.power.failed:
			running.Abort()
		case <-time.After(patience):
			r.t.Fatalf("the job does not end: %+v", running.Status())
		}
		err = running.end()
		running.close()
	}
	select {
	case <-r.power.failed:
		r.note("  killed after %q", r.power.made())
		return nil, nil
	default:
		r.must(err)
		return running, nil
	}
}

// changes returns those that a whole run makes.
func (f filesJob) changes(t *testing.T, config actors.Config) []string {
	trial := f.newRig(t)
	trial.finish(f.dice, config)
	return trial.power.made()
}

// killPoint picks how many changes a run gets to make. Mostly it ends among its files' renames.
func (f filesJob) killPoint(t *testing.T, config actors.Config) int {
	changes := f.changes(t, config)
	from := slices.Index(changes, "rename") - 1
	if from < 0 || f.oneIn(3) {
		from = 0
	}
	return from + f.IntN(len(changes)-from)
}

func (r *rig) checkFiles(want []row, folders ...string) {
	r.t.Helper()
	var lines []string
	for _, folder := range folders {
		lines = append(lines, r.disk.lines(folder)...)
	}
	if problem := difference(lines, want); problem != "" {
		r.t.Fatalf("the files in %q: %s", folders, problem)
	}
}

var draining = actors.Config{Mode: spi.Drain}

// What may follow a kill.
const (
	aRestart          = "a restart"
	anotherPath       = "another path"
	aDeletion         = "the sink's deletion"
	aRestore          = "a restore"
	aRestoreElsewhere = "a restore where the folder is empty"
)

var sequels = []string{aRestart, anotherPath, aDeletion, aRestore, aRestoreElsewhere}

func TestSteppedJobsPutEachRowInOneFileWhateverFollowsAKill(t *testing.T) {
	forSeeds(t, 60, func(t *testing.T, d dice) {
		sequel := pick(d, sequels...)
		// A new sink is given a reducer's rows again, which would hide their loss from the old one.
		f := newFilesJob(d, sequel == anotherPath || d.oneIn(3))
		r := f.newRig(t)
		if d.oneIn(6) {
			r.stopWhileRenamesFail(d, f.wanted("first"))
		} else {
			_, refusal := r.runPowered(d, draining, f.killPoint(t, draining))
			r.must(refusal)
		}
		f.goOn(r, sequel)
	})
}

// threeFolders copies records to three partitions.
func threeFolders(seed int) filesJob {
	j := &randomJob{dice: newDice(seed), zone: time.UTC, input: map[string][]string{}}
	for n := range 7 {
		j.input["in"] = append(j.input["in"], fmt.Sprintf(`{"n":%d,"folder":%d}`, n, n%3))
	}
	f := filesJob{randomJob: j, trunk: chain{feedStep("in", "json")}, partitioned: true}
	f.writeTo("first")
	return f
}

func TestAKillAtEachStepOfFinishingFilesLosesNoRow(t *testing.T) {
	t.Parallel()
	for lasts := range threeFolders(0).changes(t, draining) {
		for _, sequel := range sequels {
			t.Run(fmt.Sprint(sequel, " after ", lasts), func(t *testing.T) {
				f := threeFolders(lasts)
				r := f.newRig(t)
				_, refusal := r.runPowered(f.dice, draining, lasts)
				r.must(refusal)
				f.goOn(r, sequel)
			})
		}
	}
}

func TestASinkWithAnIDLosesNoRowToAKillAndAnotherPath(t *testing.T) {
	t.Parallel()
	for lasts := range threeFolders(0).changes(t, draining) {
		t.Run(fmt.Sprint("after ", lasts), func(t *testing.T) {
			f := threeFolders(lasts)
			f.sinkID = "out"
			f.writeTo("first")
			r := f.newRig(t)
			_, refusal := r.runPowered(f.dice, draining, lasts)
			r.must(refusal)
			f.goOn(r, anotherPath)
		})
	}
}

// goOn takes a job that was cut short through a sequel and to its end. Each row must then be in one file.
func (f filesJob) goOn(r *rig, sequel string) {
	r.note("then comes %s", sequel)
	want, original := f.wanted("first"), r.text
	r.edited.Store(true)
	switch sequel {
	case anotherPath:
		f.writeTo("second")
	case aDeletion:
		f.endWith(tableStep("instead"))
		// Input that was not committed is for the next sink alone.
		if !r.holdsAny(spi.KindReceiver) {
			want = nil
		}
	case aRestore:
		r.restore(r.backup())
	case aRestoreElsewhere:
		// Once all files are shown their rows may count as delivered, and no restore would write them again.
		if len(r.disk.lines("first")) < len(want) {
			r.disk.wipe()
		}
		r.restore(r.backup())
	}
	r.text = f.text()
	mayRefuse := r.text != original && r.holdsAny(spi.KindSink)
	// The first try may be killed too.
	finished, refusal := r.runPowered(f.dice, draining, pick(f.dice, forever, forever, f.IntN(10)))
	if refusal != nil {
		if !mayRefuse {
			r.t.Fatalf("nothing would be lost, and the job is refused: %v", refusal)
		}
		r.text = original
		r.finish(f.dice, draining)
		r.text = f.text()
	}
	if finished == nil {
		r.finish(f.dice, draining)
	}
	r.checkFiles(want, "first", "second")
}

func (r *rig) finish(d dice, config actors.Config) {
	r.t.Helper()
	_, refusal := r.runPowered(d, config, forever)
	r.must(refusal)
}

// stopWhileRenamesFail stops a job that cannot show its files, which must then say that its output is not delivered.
func (r *rig) stopWhileRenamesFail(d dice, want []row) {
	r.t.Helper()
	r.disk.refuseRenames(true)
	defer r.disk.refuseRenames(false)
	running := r.start(r.withRandomSettings(d, actors.Config{Mode: spi.Drain, StopPatience: 10 * time.Millisecond}))
	running.await(func() string {
		if !r.disk.hasRefused() {
			return "no file is renamed"
		}
		return ""
	})
	running.Stop()
	r.note("  stopped while renames fail")
	if running.end() == nil {
		r.checkFiles(want, "first")
	}
	running.close()
}

// holdsAny reports whether a kind of step has something to lose in the last commit: a position, or output.
func (r *rig) holdsAny(kind spi.Kind) bool {
	r.t.Helper()
	snapshot := r.lastCommit()
	defer snapshot.Close()
	return slices.ContainsFunc(snapshot.Saved().Steps, func(s job.SavedStep) bool { return s.Kind == kind && s.Holds })
}
