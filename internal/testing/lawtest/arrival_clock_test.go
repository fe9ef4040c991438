package lawtest

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestASlidingSumForgetsALargeTermWithoutATrace(t *testing.T) {
	r := newStory(t, "sum: {of: n, over: 2h, every: 1h}", "select: [window_end, sum]").follow()
	for _, n := range []string{"1e16", "1", "1"} {
		r.send(`{"n":` + n + `}`)
		r.passTime(hour)
	}
	if last := brief(r.table("out").changes()); len(last) != 3 || last[2] != "15:00:00 2" {
		t.Errorf("the sums are %q", last)
	}
}

func TestAQuickRestartAddsToTheOpenWindow(t *testing.T) {
	story := newStory(t, "sum: {of: n, over: 1h}")
	story.setClock(noon.Add(20 * minute))
	r := story.follow()
	r.send(`{"n":1}`)
	r.stop()
	story.setClock(noon.Add(40 * minute))
	r = story.follow()
	r.send(`{"n":2}`)
	r.passTime(30 * minute)
	if changes := brief(r.table("out").changes()); !slices.Equal(changes, []string{"3 12:00:00 13:00:00"}) {
		t.Errorf("the rows are %q", changes)
	}
}

func TestAClockThatStepsBackUsesNoWindowTwice(t *testing.T) {
	story := newStory(t, "sum: {of: n, over: 1h}")
	r := story.follow()
	r.send(`{"n":1}`)
	r.passTime(70 * minute)
	r.passTime(-hour)
	r.send(`{"n":2}`)
	r.stop()
	story.setClock(noon)
	r = story.follow()
	r.send(`{"n":4}`)
	r.passTime(3 * hour)
	r.holds("1 12:00:00 13:00:00", "6 13:00:00 14:00:00")
}

func TestAClockThatStepsBackOverAKillUsesNoWindowTwice(t *testing.T) {
	story := newStory(t, "sum: {of: n, over: 1h}")
	r := story.follow()
	r.send(`{"n":1}`)
	r.passTime(70 * minute)
	r.close()
	story.setClock(noon)
	story.drain(`{"n":2}`)
	story.holds("1 12:00:00 13:00:00", "2 13:00:00 14:00:00")
}

func TestAWeekOfDowntimeGivesNoFloodOfBatches(t *testing.T) {
	story := newStory(t, "count")
	began := time.Now()
	story.drain(`{}`)
	story.setClock(noon.Add(week))
	r := story.follow()
	r.settle()
	r.stop()
	// Each batch that the job ran through may give a row, and so may the last of each run.
	most := int(time.Since(began)/(10*time.Millisecond)) + 4
	if batches, rows := int(r.Status().Batch), len(r.table("out").rows()); batches > most || rows > most {
		t.Errorf("%d batches and %d rows came in the time for %d", batches, rows, most)
	}
}

func TestAQuietBatchCountsZero(t *testing.T) {
	r := newStory(t, "count", "select: count").follow()
	r.send(`{}`)
	r.await(func() string {
		if counts := strings.Join(brief(r.table("out").changes()), ""); !strings.HasPrefix(strings.TrimLeft(counts, "0"), "100") {
			return "the counts are " + counts
		}
		return ""
	})
}

func TestAQuietWindowCountsZeroOnlyWithoutAKey(t *testing.T) {
	r := newStory(t, "fork: {keyed: [count: {by: key, over: 1h}, table: $RIG/keyed], plain: [count: {over: 1h}, table: $RIG/out]}")
	r.text = strings.TrimSuffix(r.text, "  - table: $RIG/out\n")
	running := r.follow()
	running.send(event("a", noon))
	running.passTime(hour)
	running.passTime(hour)
	r.holds("1 12:00:00 13:00:00", "0 13:00:00 14:00:00")
	if problem := r.mismatch("keyed", []string{"a 1 12:00:00 13:00:00"}); problem != "" {
		t.Error(problem)
	}
}

func TestTTLRemovesIdleKeysAndTheirRows(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{
		"count": "count: {by: key, over: all, ttl: 1h}",
		"fold":  "fold: {by: key, start: 0, update: state + 1, ttl: 1h}",
	} {
		t.Run(name, func(t *testing.T) {
			story := newStory(t, step, "table: $RIG/keys", "count")
			r := story.follow()
			r.send(event("a", noon), event("b", noon))
			r.passTime(40 * minute)
			r.send(event("a", noon))
			r.settle()
			r.holds("2")
			r.close()
			r = story.follow()
			r.passTime(40 * minute)
			r.holds("1")
			r.send(event("b", noon))
			r.await(func() string { return r.mismatch("keys", []string{"a 2", "b 1"}) })
			r.passTime(2 * hour)
			r.holds()
		})
	}
}

func TestDedupeForgetsAKeyAfterItsTTL(t *testing.T) {
	r := newStory(t, "dedupe: {by: key, ttl: 1h}").follow()
	r.send(`{"key":"a","n":1}`)
	r.passTime(40 * minute)
	r.send(`{"key":"a","n":2}`)
	r.passTime(2 * hour)
	r.send(`{"key":"a","n":3}`)
	r.comesToHold("a 1", "a 3")
}
