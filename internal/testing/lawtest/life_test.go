package lawtest

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

func TestSteppedJobsFollowTheModelInEveryBatch(t *testing.T) {
	forSeeds(t, 200, func(t *testing.T, d dice) {
		l := newLife(t, d)
		events := []func(){l.batch, l.batch, l.batch, l.batch, l.batch, l.batch, l.batch, l.leap, l.restart, l.drain}
		if !l.job.frozen {
			events = append(events, l.editSteps, l.editSteps, l.editSteps, l.editSteps, l.editZone)
			events = append(events, l.reset, pick(d, l.resetSink, l.resetReceiver), l.backUp, l.restoreBackup)
		}
		l.live(events)
	})
}

// life takes a stepped job and the model through the same batches and events, and compares them after every batch.
type life struct {
	dice
	*rig
	job     *randomJob
	history history
	// running is nil while the job is down.
	running *run
	// undelivered says that the state may hold output.
	undelivered bool
	// resends says that the next batch may send rows again unchanged, as after a reset.
	resends bool
	// left says that the last commit may be one from the middle of a batch, since a batch with no output makes none.
	left bool
	// doubted says that an edit has come after such a commit. Any row that was there may then come once more, at any time.
	doubted bool
	// quiet counts the batches since the last input, and uncommitted says that the last may have left no commit.
	quiet       int
	uncommitted bool
	saved       *savedLife
	born        time.Time
	// undecided says that the model has lost track of the job, so that nothing more is compared.
	undecided bool
}

func newLife(t *testing.T, d dice) *life {
	s := style{stepped: true, small: true, punctual: d.oneIn(5)}
	j := newRandomJob(d, s)
	for !j.hasResults() && !d.oneIn(8) {
		j = newRandomJob(d, s)
	}
	l := &life{dice: d, rig: newRig(t, j.text()), job: j, history: history{}}
	l.note("the first job:\n%s", l.text)
	l.feed("labels").add(labels...)
	// A clock among the records' times has some of them in its future.
	start := noon
	if !j.punctual && d.oneIn(3) {
		start = j.calendar.start.Add(time.Duration(d.Int64N(int64(j.calendar.length)))).Truncate(steppedBatch)
	}
	l.step(start)
	l.born = start
	return l
}

// live goes through some of these events, and then reads the rest of the input.
func (l *life) live(events []func()) {
	l.send(2)
	l.endBatchAndCheck(steppedBatch)
	for range 6 + l.IntN(14) {
		pick(l.dice, events...)()
	}
	l.send(1)
	l.endBatchAndCheck(steppedBatch)
	l.drain()
}

// start starts the job with resets, and says why it was refused, if it was.
func (l *life) start(mode spi.Mode, resets ...string) (refusal error) {
	l.text = l.job.text()
	l.sinkLag.Store(pick[int64](l.dice, 0, 0, 3))
	for name := range l.job.input {
		l.feed(name).taken.Store(-1)
	}
	head := l.head()
	l.running, refusal = l.tryStart(l.withRandomSettings(l.dice, actors.Config{Mode: mode, Reset: resets}))
	if !errors.As(refusal, new(job.Problems)) {
		l.must(refusal)
	} else if l.head() != head {
		l.t.Fatalf("an edit that was refused has changed the state: %v", refusal)
	}
	for _, own := range l.history {
		if own.clock != nil {
			own.clock.restart()
		}
	}
	return refusal
}

func (l *life) ensureRunning() {
	if l.running == nil {
		l.must(l.start(spi.Follow))
	}
}

// send gives each feed, on average, one part in so many of what it has yet to get.
func (l *life) send(parts int) {
	l.ensureRunning()
	for _, receiver := range l.running.plan.Receivers {
		f := l.feed(receiver.Source)
		sent, _, _ := f.look()
		rest := l.job.input[receiver.Source][len(sent):]
		if parts > 1 {
			rest = rest[:min(len(rest), l.IntN(2*len(rest)/parts+2))]
		}
		if len(rest) == 0 {
			continue
		}
		f.add(rest...)
		l.quiet = 0
		l.note("  %s gets lines %d to %d", receiver.Source, len(sent), len(sent)+len(rest))
	}
}

func (l *life) batch() {
	if !l.oneIn(5) {
		l.send(5)
	}
	l.endBatchAndCheck(steppedBatch)
}

// leap lets minutes pass with no input, while the job runs or while it is down.
func (l *life) leap() {
	l.endBatchAndCheck(steppedBatch)
	if l.oneIn(2) {
		l.endBatchAndCheck(pick(l.dice, leaps...))
		return
	}
	l.halt()
	l.moveClock(pick(l.dice, leaps...))
	l.endBatchAndCheck(steppedBatch)
}

func (l *life) endBatchAndCheck(length time.Duration) {
	l.ensureRunning()
	began := l.now()
	l.note("  a batch of %s from %s", length, began.Format(time.RFC3339))
	l.running.endBatch(length)
	l.undelivered = l.sinkLag.Load() > 0
	l.uncommitted = l.quiet > 0
	l.check(began, false)
}

func (l *life) restart() {
	if l.oneIn(3) {
		l.send(5)
	}
	l.halt()
}

// halt ends the run in one of three ways.
func (l *life) halt() {
	if l.running == nil {
		return
	}
	// How far time has run on for an idle input is saved only with some change.
	idle := func(own *memory) bool { return own.clock != nil && own.clock.anyIdle }
	if l.oneIn(3) || slices.ContainsFunc(slices.Collect(maps.Values(l.history)), idle) {
		l.stop()
	} else if l.oneIn(3) {
		l.leave()
	} else {
		l.kill()
	}
}

// leave commits some input in the middle of a batch, as a job does that is under load or that moves to another node.
func (l *life) leave() {
	l.send(5)
	l.note("  left in the middle of a batch")
	if l.running.leave(l.history) {
		m := l.model(l.now())
		m.cut = true
		l.runModel(m)
		// The state now holds rows that are yet to be sent. An edit takes those back too, and so may remove what they
		// would have written over.
		for _, table := range l.tables {
			table.unguard()
		}
	}
	l.running = nil
	// After such a commit, the state does not tell what was last sent.
	l.undelivered, l.resends, l.left = true, true, true
}

// kill may come at once after a start, or with input that is read and not committed.
func (l *life) kill() {
	if l.oneIn(2) {
		l.running.awaitTaken()
	}
	l.note("  killed")
	l.running.close()
	l.running = nil
}

// stop ends a batch that takes no time.
func (l *life) stop() {
	l.ensureRunning()
	l.running.awaitTaken()
	l.note("  stopped")
	l.running.stop()
	l.check(l.now(), false)
	l.running = nil
	l.undelivered, l.uncommitted, l.left = false, false, false
}

func (l *life) drain() {
	l.halt()
	l.must(l.start(spi.Drain))
	l.must(l.running.end())
	l.running.close()
	l.check(l.now(), true)
	l.running = nil
	l.undelivered, l.uncommitted, l.left = false, false, false
}

// model returns that of a batch which lasts until now.
func (l *life) model(began time.Time) *model {
	return &model{
		zone: l.job.zone, input: l.input(), born: l.born, began: began, now: l.now(), forgetful: l.job.punctual,
		history: l.history, tables: map[string]stream{},
	}
}

func (l *life) runModel(m *model) {
	l.job.steps.run(m, stream{})
	l.undecided = l.undecided || m.undecided
	maps.DeleteFunc(l.history, func(_ string, own *memory) bool { return own.clock != nil && !own.clock.followed })
}

// check runs the batch that has just ended through the model, and compares.
func (l *life) check(began time.Time, drain bool) {
	m := l.model(began)
	m.drain = drain
	l.runModel(m)
	if !l.undecided {
		l.checkWatermarks()
		l.checkTables(m)
	}
	l.resends = false
	l.quiet++
}

func (l *life) checkTables(m *model) {
	for name, want := range m.tables {
		got := l.table(name)
		if problem := difference(got.rows(), want.rows); problem != "" && (m.drain || !want.unsettled) {
			l.t.Fatalf("table %s: %s", name, problem)
		}
		// A repeat spoils no later batch, so the test goes on.
		if repeated := got.takeRepeated(); len(repeated) > 0 && !want.repeats && !l.resends && !l.doubted {
			l.t.Errorf("table %s: %s", name, firstFew("sent again unchanged", repeated, len(got.rows())))
			l.note("  table %s gets rows again", name)
		}
	}
}

func (l *life) checkWatermarks() {
	for _, step := range l.running.Status().Steps {
		own := l.history[step.Step]
		if own == nil || own.clock == nil || own.clock.unsure {
			continue
		}
		if want := own.clock.watermark; !step.Watermark.Equal(want) {
			l.t.Fatalf("the watermark of %s is %s, not %s", step.Step, step.Watermark.UTC(), want.UTC())
		}
	}
}
