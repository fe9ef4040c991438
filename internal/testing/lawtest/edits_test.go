package lawtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
)

// keyed makes a record for each letter.
func keyed(letters string) (lines []string) {
	for _, letter := range letters {
		lines = append(lines, event(string(letter), noon))
	}
	return lines
}

const runningCount = "count: {by: key, over: all}"

func (r *rig) isRefused(mentioning string) {
	r.t.Helper()
	_, err := r.tryStart(actors.Config{})
	if !errors.As(err, new(job.Problems)) || !strings.Contains(err.Error(), mentioning) {
		r.t.Fatalf("the edit gave %v, not a refusal with %q", err, mentioning)
	}
}

func TestAddedStepsAndSettingsKeepStateButANewKeyIsRefused(t *testing.T) {
	story := newStory(t, "aggregate: {by: key, over: all, into: {n: count()}}")
	story.drain(keyed("aaaaab")...)
	story.text = strings.Replace(jobOf(`filter: key != "c"`, "aggregate: {by: key, over: all, into: {fresh: count(at), n: count()}}",
		"table: $RIG/new"), "10ms", "50ms", 1)
	story.drainWith(actors.Config{Cores: 5}, keyed("ac")...)
	if problem := story.mismatch("new", []string{"a 1 6", "b 0 1"}); problem != "" {
		t.Error(problem)
	}
	if rows := brief(story.table("out").rows()); !slices.Contains(rows, "a 1 6") {
		t.Errorf("the old sink holds %q", rows)
	}

	story.text = strings.Replace(story.text, "by: key", "by: at", 1)
	story.isRefused("--reset aggregate")
}

func TestAChangedFilterBetweenReducersAppliesToEarlierRows(t *testing.T) {
	story := newStory(t, runningCount, "filter: count > 1", "sum: count")
	story.drain(keyed("aaabbc")...)
	story.holds("5")
	story.text = jobOf(runningCount, "filter: count < 3", "sum: count")
	story.drainWith(actors.Config{Cores: 3})
	story.holds("3")
	story.drain(keyed("abd")...)
	story.holds("2")
	story.text = jobOf(runningCount, "sum: count")
	story.drain(keyed("a")...)
	story.holds("10")
}

func TestAFilterCanComeAndGoBeforeATop(t *testing.T) {
	const top = "top: {n: 1, order: [count desc]}"
	story := newStory(t, runningCount, top, "select: [key, count]")
	story.drain(keyed("aaabbc")...)
	story.holds("a 3")
	story.text = jobOf(runningCount, "filter: count < 3", top, "select: [key, count]")
	story.drainWith(actors.Config{Cores: 3})
	story.holds("b 2")
	story.drain(keyed("b")...)
	story.holds("c 1")
	story.text = jobOf(runningCount, top, "select: [key, count]")
	story.drain(keyed("bb")...)
	story.holds("b 5")
}

func TestAFilterAddedBeforeASinkRemovesEarlierRows(t *testing.T) {
	story := newStory(t, runningCount)
	story.drain(keyed("aabc")...)
	story.text = jobOf(runningCount, "filter: count == 1")
	story.drain(keyed("b")...)
	story.holds("c 1")
}

func TestARemovedFilterBeforeASinkBringsRowsBack(t *testing.T) {
	story := newStory(t, runningCount, "filter: count == 1")
	story.drain(keyed("aabc")...)
	story.text = jobOf(runningCount)
	story.drain(keyed("b")...)
	story.holds("a 2", "b 2", "c 1")
}

func TestAnAggregateAddedToASecondReducerCoversTheFirstsRows(t *testing.T) {
	story := newStory(t, runningCount, "aggregate: {into: {total: sum(count)}}")
	story.drain(keyed("aaabbc")...)
	story.text = jobOf(runningCount, "aggregate: {into: {least: min(count), total: sum(count), keys: count()}}")
	story.drain()
	story.holds("1 6 3")
	story.drainWith(actors.Config{Cores: 1}, keyed("cc")...)
	story.holds("2 8 3")
}

func TestAReducerAddedAfterAnotherIsGivenItsRows(t *testing.T) {
	story := newStory(t, "time: at", "count: {by: key, over: 1m}")
	story.drain(append(keyed("aab"), event("a", noon.Add(5*minute)))...)
	story.text = strings.Replace(jobOf("time: at", "count: {by: key, over: 1m}", "sum: count"), "$RIG/out", "$RIG/sums", 1)
	story.drain(keyed("b")...)
	if problem := story.mismatch("sums", []string{"4 12:00:00 12:01:00", "1 12:05:00 12:06:00"}); problem != "" {
		t.Error(problem)
	}
}

func TestAResetAlsoEmptiesTheReducersThatHoldTheStepsRows(t *testing.T) {
	story := newStory(t, runningCount, "sum: count")
	story.drain(keyed("aab")...)
	story.drainWith(actors.Config{Reset: []string{"count"}}, keyed("a")...)
	story.holds("1")
}

func TestAResetSecondReducerIsRebuiltFromTheFirst(t *testing.T) {
	story := newStory(t, runningCount, "sum: count")
	story.drain(keyed("aab")...)
	story.drainWith(actors.Config{Reset: []string{"sum"}}, keyed("a")...)
	story.holds("4")
}

func TestAResetOfAllReadsTheInputAgain(t *testing.T) {
	story := newStory(t, runningCount)
	story.drain(keyed("aab")...)
	if status := story.drainWith(actors.Config{Reset: []string{job.ResetAll}}, keyed("a")...); status.Run.Read != 4 {
		t.Errorf("it read %d records", status.Run.Read)
	}
	story.holds("a 3", "b 1")
}

func TestRemovingAReducerIsRefused(t *testing.T) {
	story := newStory(t, runningCount, "sum: count")
	story.drain(keyed("a")...)
	story.text = jobOf(runningCount)
	story.isRefused("--reset sum")
}

func TestAnAddedFilterAlsoRemovesRowsOfWindowsThatADrainLeftOpen(t *testing.T) {
	steps := []string{"time: at", "count: {by: key, over: 1h}"}
	story := newStory(t, steps...)
	story.drain(keyed("aab")...)
	story.text = jobOf(append(steps, "filter: count == 1")...)
	story.drain()
	story.holds("b 1 12:00:00 13:00:00")
}

func TestARemovedSplitTakesItsPiecesBack(t *testing.T) {
	story := newStory(t, runningCount, "split: key")
	story.drain(event("a b", noon))
	story.text = jobOf(runningCount)
	story.drain()
	story.holds("a b 1")
}

func TestALoneRightRecordKeepsTheNameThatLaterStepsUse(t *testing.T) {
	story := newStory(t, "join: {by: k, kind: full, over: all, with: [feed: {name: $RIG/second, format: json}]}", "select: [k, v, v_right]")
	story.feed("second").add(`{"k":"both","v":2}`, `{"k":"lone","v":3}`)
	story.drain(`{"k":"both","v":1}`)
	story.holds("both 1 2", "lone null 3")
}

func TestStateFollowsItsStepIntoAFork(t *testing.T) {
	story := newStory(t, runningCount)
	story.drain(keyed("aa")...)
	other := fmt.Sprintf(`[filter: key == "a", %s, %s]`, runningCount, tableStep("other").text)
	story.text = fmt.Sprintf("steps:\n  - %s\n  - fork:\n      some: %s\n      all: [%s, %s]\n", feedStep("in", "json").text, other, runningCount, tableStep("out").text)
	story.drain(keyed("a")...)
	story.holds("a 3")
}

func TestSwappingTheNamesOfResultsReachesLaterSteps(t *testing.T) {
	story := newStory(t, "aggregate: {by: key, over: all, into: {v: count(), w: sum(100)}}", "sum: v")
	story.drain(keyed("ab")...)
	story.text = jobOf("aggregate: {by: key, over: all, into: {w: count(), v: sum(100)}}", "sum: v")
	story.drain(keyed("a")...)
	story.holds("300")
}

func TestSwappingTheSidesOfAJoinIsRefused(t *testing.T) {
	join := "join: {by: key, over: all, with: [" + feedStep("second", "json").text + "]}"
	story := newStory(t, join)
	story.feed("second").add(keyed("a")...)
	story.drain(keyed("a")...)
	story.text = strings.NewReplacer("$RIG/in", "$RIG/second", "$RIG/second", "$RIG/in").Replace(story.text)
	story.isRefused("--reset join")
}

func TestRowsKeepTheirIdentityWhenTheirStreamIsPutUnderAUnion(t *testing.T) {
	story := newStory(t, "count: {by: key, over: all, id: kept}")
	story.drain(`{"key":"a"}`)
	story.text = "batch: 10ms\nsteps:\n  - " + feedStep("other", "json").text + "\n  - sum: {of: n, by: key, over: all}\n  - union: [{" +
		feedStep("in", "json").text + "}, {count: {by: key, over: all, id: kept}}]\n  - " + tableStep("out").text + "\n"
	story.feed("other").add(`{"key":"a","n":7}`)
	story.drain(`{"key":"a"}`)
	story.holds("a 2", "a 7")
}

func TestAChangeOfZoneIsRefusedOnlyWhereKeysAreTimes(t *testing.T) {
	for by, refused := range map[string]bool{"day": true, "key": false} {
		story := newRig(t, jobOf(`set: {day: 'parse_time(at, "%Y-%m-%d")'}`, "dedupe: "+by))
		story.drain(`{"key":"a","at":"2026-01-01"}`)
		story.text = "timezone: Asia/Tokyo\n" + story.text
		if _, err := story.tryStart(actors.Config{}); (err != nil) != refused || refused && !strings.Contains(err.Error(), "`timezone` UTC") {
			t.Errorf("with %s as the key, the edit gives %v", by, err)
		}
	}
}

func TestOutputForASinkThatWasNeverReachedGoesToItsMendedAddress(t *testing.T) {
	story := newStory(t)
	story.edit("$RIG/out", "$RIG/typo")
	story.table("typo").mu.Lock()
	running := story.start(actors.Config{Cores: 2})
	running.send(`{"n":1}`)
	running.Abort()
	<-running.Done()
	story.table("typo").mu.Unlock()
	running.close()
	story.edit("$RIG/typo", "$RIG/out")
	story.drain()
	story.holds("1")
}

func TestASinkThatIsAddedTakesNoOutputOfOneThatStays(t *testing.T) {
	story := newStory(t)
	story.step(noon)
	story.sinkLag.Store(3)
	running := story.start(actors.Config{Cores: 1})
	story.feed("in").add(`{"n":1}`)
	running.endBatch(steppedBatch)
	running.close()
	story.text = jobOf("table: $RIG/added")
	story.drain(`{"n":2}`)
	story.holds("1", "2")
	if problem := story.mismatch("added", []string{"2"}); problem != "" {
		t.Error(problem)
	}
}

func TestANewSinkGetsNoClosedWindowOfASlidingTopInArrivalTime(t *testing.T) {
	steps := []string{"top: {n: 1, order: [n desc], over: 2s, every: 1s}", "select: [n, window_end]"}
	story := newStory(t, steps...)
	story.step(noon)
	running := story.start(actors.Config{Cores: 1})
	for _, line := range []string{`{"n":9}`, `{"n":1}`} {
		story.feed("in").add(line)
		running.endBatch(steppedBatch)
	}
	running.stop()
	story.text = jobOf(append(steps, "table: $RIG/added")...)
	story.drain()
	story.holds("9 12:00:01", "9 12:00:02", "1 12:00:03")
	if problem := story.mismatch("added", []string{"1 12:00:03"}); problem != "" {
		t.Error(problem)
	}
}

func TestANewSinkLosesARowThatDropsOutOfATopWhichADrainHasShown(t *testing.T) {
	steps := []string{"time: at", "top: {n: 1, order: [key desc], over: 1h}", "select: key"}
	story := newStory(t, steps...)
	story.drain(keyed("a")...)
	running := story.follow()
	running.send(keyed("b")...)
	running.stop()
	story.text = jobOf(append(steps, "table: $RIG/added")...)
	story.drain(keyed("c")...)
	story.holds("c")
	if problem := story.mismatch("added", []string{"c"}); problem != "" {
		t.Error(problem)
	}
}

func TestALoneRowThatWasNotYetEmittedAtAnEditGivesWayToItsPair(t *testing.T) {
	t.Parallel()
	for _, window := range []string{"over: all", "within: 1h"} {
		t.Run(window, func(t *testing.T) {
			join := "join: {by: key, kind: left, " + window + ", with: [" + feedStep("second", "json").text + "]}"
			story := newStory(t, join, "select: [key, m]")
			story.step(noon)
			story.feed("in").add(`{"key":"a"}`)
			story.commitMidBatch()
			story.text = jobOf(join, "select: [key, m]", "table: $RIG/added")
			story.feed("second").add(`{"key":"a","m":1}`)
			story.drain()
			if problem := story.mismatch("added", []string{"a 1"}); problem != "" {
				t.Error(problem)
			}
		})
	}
}

// commitMidBatch starts a stepped job, and has it commit its input and end before the batch does.
func (r *rig) commitMidBatch() {
	for committed := false; !committed; {
		for name := range r.input() {
			r.feed(name).taken.Store(-1)
		}
		committed = r.start(actors.Config{Cores: 1}).leave(nil)
	}
}

// A new sink is given rows from a state that is ahead of what its reducer has emitted, and the next record undoes them.
func TestAnEditAfterACommitInTheMiddleOfABatchLeavesNoStaleRow(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		steps, input []string
		want         string
	}{
		"top":     {[]string{"top: {n: 1, order: [n desc], over: all}"}, []string{"1", "2", "3"}, "3"},
		"last":    {[]string{"last: {of: n, over: all, as: n}"}, []string{"1", "2", "1"}, "1"},
		"session": {[]string{"max: {of: n, gap: 1h, emit: changed, as: n}"}, []string{"1", "2", "3"}, "3"},
	} {
		t.Run(name, func(t *testing.T) {
			steps := append(c.steps, "select: n")
			story := newStory(t, steps...)
			story.step(noon)
			add := func(i int) { story.feed("in").add(`{"key":"a","n":` + c.input[i] + "}") }
			running := story.start(actors.Config{Cores: 1})
			add(0)
			running.endBatch(steppedBatch)
			running.close()
			add(1)
			story.commitMidBatch()
			story.moveClock(steppedBatch)
			story.text = jobOf(append(steps, "table: $RIG/added")...)
			add(2)
			story.drain()
			story.holds(c.want)
			if problem := story.mismatch("added", []string{c.want}); problem != "" {
				t.Error(problem)
			}
		})
	}
}

func TestAChangeOfZoneReachesTheRowsOfAJoinThatFollowsAReducer(t *testing.T) {
	right := feedStep("second", "json").text + ", " + runningCount
	story := newStory(t, "top: {n: 1, order: [key]}", "join: {by: key, over: all, with: ["+right+"]}", "select: window_start")
	story.step(noon)
	story.text = "timezone: Asia/Shanghai\n" + story.text
	story.feed("in").add(keyed("a")...)
	story.feed("second").add(keyed("a")...)
	running := story.start(actors.Config{Cores: 1})
	running.endBatch(steppedBatch)
	running.stop()
	story.holds("20:00:00+08:00")
	story.edit("Asia/Shanghai", "UTC")
	story.drain()
	story.holds("12:00:00")
}

func TestAReducerThatHeldNothingIsNotInTheWayOfTheEditAfterNext(t *testing.T) {
	story := newStory(t, runningCount)
	story.step(noon)
	story.drain()
	story.text = jobOf()
	story.start(actors.Config{Cores: 1}).close()
	story.text = jobOf("sum: {of: n, by: key, over: all}")
	story.drain()
}
