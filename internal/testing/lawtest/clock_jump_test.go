package lawtest

import (
	"strings"
	"testing"
	"time"
)

const year = 365 * 24 * time.Hour

func TestAClockThatJumpsAheadAndBackCountsEachRecordOnceAndSaysSo(t *testing.T) {
	r := newStory(t, "sum: {of: n, over: 1h}", "select: sum").follow()
	r.send(`{"n":1}`)
	r.passTime(year)
	r.send(`{"n":2}`)
	r.passTime(-year)
	r.send(`{"n":4}`)
	if warnings := strings.Join(r.Status().Warnings, "\n"); !strings.Contains(warnings, "clock is 87") {
		t.Errorf("the warnings are %q", warnings)
	}
	r.passTime(year + hour)
	r.holds("1", "6")
	if warnings := r.Status().Warnings; len(warnings) > 0 {
		t.Errorf("with the clocks together again, the warnings are %q", warnings)
	}
}

func TestAClockThatJumpsAheadAndBackMovesNoRecordInEventTime(t *testing.T) {
	r := newStory(t, "time: at", "count: {by: key, over: 1h}").follow()
	r.send(event("a", noon))
	r.passTime(year)
	r.passTime(-year)
	r.send(event("a", noon.Add(hour)))
	r.send(event("a", noon.Add(hour)))
	r.comesToHold("a 1 12:00:00 13:00:00", "a 2 13:00:00 14:00:00")
	r.hasLetters(0)
}
