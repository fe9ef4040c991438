package lawtest

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// outline has a memory for each step and sink of the job, which says what it is and whose rows it holds.
func (j *randomJob) outline() history {
	outline := j.answer(nil).history
	delete(outline, "")
	return outline
}

func (j *randomJob) repeats() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(j.answer(nil).tables)), func(s stream) bool { return s.repeats })
}

// only returns the ids of the steps that pass a test, and that another outline lacks.
func (h history) only(other history, test func(*memory) bool) (ids []string) {
	for _, id := range slices.Sorted(maps.Keys(h)) {
		if other[id] == nil && test(h[id]) {
			ids = append(ids, id)
		}
	}
	return ids
}

func isSink(own *memory) bool     { return own.sinks }
func isReceiver(own *memory) bool { return own.receives }
func ownsState(own *memory) bool  { return !own.sinks && own.clock == nil }
func isReducer(own *memory) bool  { return ownsState(own) && !own.receives }

// settle sees that the saved state has closed and dropped the windows that the model has.
// In event time that takes some batches.
func (l *life) settle() {
	const batchesToDrop = 6
	for l.job.punctual && l.quiet < batchesToDrop {
		l.endBatchAndCheck(steppedBatch)
	}
	// A batch with no input and no output is not committed, though the clock may have moved a watermark in it.
	followsClock := func(own *memory) bool { return !own.dropped.IsZero() || own.clock != nil && own.clock.capped }
	if l.uncommitted && len(l.history.only(nil, followsClock)) > 0 {
		l.stop()
	}
}

func (l *life) editSteps() {
	for range 10 {
		e, edited := l.job.randomEdit(), *l.job
		edited.steps = e.apply(l.job.steps)
		if edited.steps != nil && edited.text() != l.job.text() && !edited.tooBig() {
			l.change(e.what, e.kept, edited.steps, l.job.zone)
			return
		}
	}
}

func (l *life) editZone() {
	l.change("the zone is changed", false, l.job.steps, l.zone())
}

var advisedReset = regexp.MustCompile("discard that with `--reset ([^`]+)`")

// change starts an edited job. If that is refused, either the old job goes on or the refusal's advice is taken.
func (l *life) change(what string, kept bool, steps chain, zone *time.Location) {
	old, edited := *l.job, *l.job
	edited.steps, edited.zone = steps, zone
	before, after := old.outline(), edited.outline()
	lost, lostSinks := before.only(after, ownsState), before.only(after, isSink)
	l.settle()
	// What a sink has not made durable may go to the one that takes its place.
	if len(lostSinks) > 0 && len(after.only(before, isSink)) > 0 {
		l.stop()
	}
	l.halt()
	// So may the state of a step that is deleted, which the model keeps apart.
	var resets []string
	gained := after.only(before, ownsState)
	if len(gained) > 0 {
		resets = lost
	}
	l.note("%s:\n%s", what, edited.text())
	l.job.steps, l.job.zone = steps, zone
	l.edited.Store(true)
	for {
		refusal := l.start(spi.Follow, resets...)
		if refusal == nil {
			break
		}
		l.note("  refused: %v", refusal)
		if kept && len(lost) == 0 && (len(lostSinks) == 0 || !l.undelivered) {
			l.t.Fatalf("an edit that keeps the state is refused: %v", refusal)
		}
		advice := advisedReset.FindStringSubmatch(refusal.Error())
		if advice == nil || l.oneIn(4) {
			l.job.steps, l.job.zone = old.steps, old.zone
			return
		}
		resets = append(resets, advice[1])
	}
	maps.DeleteFunc(l.history, func(id string, _ *memory) bool { return after[id] == nil })
	// Another reducer's rows are other results, and what a job with `emit: all` has sent may still be on its way.
	l.doubted = l.doubted || l.left
	l.resends = l.resends || len(gained) > 0 || len(lost) > 0 || old.repeats()
	l.changed(before, resets...)
	// Whether a job that is killed at once has saved a new ttl, or let go of a clock, would show in a later edit.
	unfollowed := func(own *memory) bool { return own.clock != nil && !own.clock.followed }
	letsGo := len(after.only(nil, unfollowed)) > len(before.only(nil, unfollowed))
	if what == varied || letsGo || len(gained) > 0 && len(lost) > 0 {
		l.stop()
	}
}

// changed tells the model of an edit or of resets that a job of some outline has started with.
func (l *life) changed(outline history, resets ...string) {
	for _, id := range resets {
		l.history.reset(id, outline)
		l.resends = true
	}
	for id, own := range l.job.outline() {
		if own.clock != nil && own.clock.afterReducer {
			l.history.clockOf(id).unsure = true
		}
	}
	l.undelivered = true
}

// reset discards the state of a reducer, or all state.
func (l *life) reset() {
	outline := l.job.outline()
	reducers := outline.only(nil, isReducer)
	l.settle()
	l.ensureRunning()
	l.halt()
	if len(reducers) > 0 && !l.oneIn(3) {
		id := pick(l.dice, reducers...)
		l.must(l.start(spi.Follow, id))
		l.changed(outline, id)
		return
	}
	l.becomeAnother(history{}, true)
	l.must(l.start(spi.Follow, job.ResetAll))
}

// resetSink empties a table and resets its sink, which must then get the current rows and no removal.
func (l *life) resetSink() {
	l.settle()
	l.ensureRunning()
	sink := pick(l.dice, l.running.plan.Sinks...)
	l.halt()
	l.table(sink.Destination).disown(true)
	// A sink with no state numbers its deliveries from the clock.
	l.moveClock(steppedBatch)
	l.must(l.start(spi.Follow, sink.Handle))
	l.changed(nil, sink.Destination)
}

// resetReceiver reads a feed again, into the state that is kept.
func (l *life) resetReceiver() {
	// Its records would come too late for the windows that a punctual job has dropped.
	if l.job.punctual {
		return
	}
	id := pick(l.dice, l.job.outline().only(nil, isReceiver)...)
	l.settle()
	l.ensureRunning()
	l.halt()
	l.must(l.start(spi.Follow, id))
	l.changed(nil)
	receiver := l.history.of(id)
	receiver.linesBeforeReset += receiver.linesRead
	receiver.linesRead = 0
	for _, own := range l.history {
		if own.clock != nil {
			own.clock.forget(id)
		}
	}
	l.quiet = 0
	l.endBatchAndCheck(steppedBatch)
}

// becomeAnother makes the job a new instance with some history. What the tables hold is then not its own.
func (l *life) becomeAnother(h history, guarded bool) {
	for _, table := range l.tables {
		table.disown(guarded)
	}
	maps.DeleteFunc(h, func(_ string, own *memory) bool { return own.sinks })
	l.history, l.quiet = h, 0
	// A new instance numbers its deliveries from the clock.
	l.moveClock(steppedBatch)
}

// savedLife is a backup, with all that the test needs to go back to it.
type savedLife struct {
	backup  []byte
	job     randomJob
	history history
	input   map[string][]string
}

func (l *life) backUp() {
	l.settle()
	// A restored job writes its undelivered output again, and the model's tables have that already.
	l.stop()
	l.note("backed up")
	l.saved = &savedLife{l.backup(), *l.job, l.history.clone(), l.input()}
	if l.oneIn(2) {
		l.restoreBackup()
	}
}

// restoreBackup goes back to the last backup, its job and its input. The tables stay as they are.
func (l *life) restoreBackup() {
	if l.saved == nil {
		return
	}
	l.halt()
	l.job.steps, l.job.zone = l.saved.job.steps, l.saved.job.zone
	l.note("restored:\n%s", l.job.text())
	l.restore(l.saved.backup)
	for name, f := range l.feeds {
		f.change(func() { f.lines = slices.Clip(l.saved.input[name]) })
	}
	l.becomeAnother(l.saved.history.clone(), false)
	l.quiet++ // no input is left to read
	l.changed(nil)
	l.endBatchAndCheck(steppedBatch)
}
