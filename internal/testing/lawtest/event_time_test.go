package lawtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
)

const (
	minute = time.Minute
	hour   = time.Hour
)

// eventsAt makes records of the key "a".
func eventsAt(from time.Time, offsets ...time.Duration) (lines []string) {
	for _, offset := range offsets {
		lines = append(lines, event("a", from.Add(offset)))
	}
	return lines
}

const secondFeed = "union: {feed: {name: $RIG/second, format: json}}"

func TestASilentInputHoldsWindowsOpenOnlyUntilItIsIdle(t *testing.T) {
	r := newStory(t, secondFeed, "time: {field: at, idle: 30m}", "count: {by: key, over: 1m}").follow()
	r.send(eventsAt(noon, 0, time.Second, 5*minute)...)
	r.passTime(20 * minute)
	r.holds()
	r.send(event("a", noon.Add(20*minute)))
	r.passTime(11 * minute)
	r.holds("a 2 12:00:00 12:01:00", "a 1 12:05:00 12:06:00")
}

func TestASlowBacklogLosesNoRecordAsLate(t *testing.T) {
	story := newStory(t, secondFeed, "time: {field: at, idle: 10m, keep: 1s}", "count: {over: 30m}")
	var backlog []string
	for i := range 60 {
		backlog = append(backlog, event("a", noon.Add(-3*hour+time.Duration(i)*minute)))
	}
	story.feed("second").add(backlog...)
	story.feed("second").withhold(50)
	r := story.follow()
	r.send(backlog...)
	r.passTime(5 * hour)
	r.passTime(5 * hour)
	r.holds()
	r.feed("second").withhold(0)
	r.awaitRead()
	r.passTime(hour)
	r.holds("60 09:00:00 09:30:00", "60 09:30:00 10:00:00")
	r.hasLetters(0)
}

func TestTheLastWindowClosesAfterSilenceButNotOnAStop(t *testing.T) {
	story := newStory(t, "time: {field: at, idle: 30m}", "count: {over: 10s}")
	r := story.follow()
	r.send(eventsAt(noon, 0, time.Second, 2*time.Second)...)
	r.passTime(20 * minute)
	r.stop()
	story.holds()
	r = story.follow()
	r.settle()
	r.passTime(31 * minute)
	r.holds("3 12:00:00 12:00:10")
}

func TestADayStaysWholeThroughQuietHours(t *testing.T) {
	r := newStory(t, "time: at", "count: {over: 1d}").follow()
	r.send(eventsAt(noon, -11*hour, 0)...)
	r.passTime(90 * minute)
	r.holds()
	r.send(event("a", noon.Add(90*minute)))
	r.passTime(11 * hour)
	r.holds("3 00:00:00 2026-06-11T00:00:00")
	r.hasLetters(0)
}

func TestADailyDrainKeepsEachDayWhole(t *testing.T) {
	story := newStory(t, "time: at", "count: {over: 1d}")
	for i := range 4 {
		story.setClock(noon.AddDate(0, 0, i))
		if status := story.drain(eventsAt(noon.AddDate(0, 0, i), -23*hour, -13*hour, -11*hour, -minute)...); status.DeadLetters > 0 {
			t.Fatalf("on day %d: %s", i, status.Run.FirstDead)
		}
	}
	story.holds("2 2026-06-09T00:00:00 00:00:00", "4 00:00:00 2026-06-11T00:00:00", "4 2026-06-11T00:00:00 2026-06-12T00:00:00",
		"4 2026-06-12T00:00:00 2026-06-13T00:00:00", "2 2026-06-13T00:00:00 2026-06-14T00:00:00")
}

func TestAStampFarInTheFutureMovesNoTime(t *testing.T) {
	story := newStory(t, "time: at", "count: {over: 1h}")
	ten := slices.Repeat([]string{event("a", noon)}, 10)
	r := story.follow()
	r.send(event("a", noon), event("a", noon.AddDate(73, 0, 0)))
	r.settle()
	r.send(ten...)
	r.stop()
	r = story.follow()
	r.send(ten...)
	r.settle()
	r.holds()
	r.passTime(2 * hour)
	r.holds("21 12:00:00 13:00:00")
	r.hasLetters(1)
}

func TestAStrayStampInAReplaySpoilsNoWindow(t *testing.T) {
	r := newStory(t, "time: at", "count: {over: 1h}").follow()
	then := time.Date(2015, 3, 1, 0, 0, 0, 0, time.UTC)
	r.send(eventsAt(then, 0, 61*minute)...)
	r.send(event("a", then.AddDate(5, 0, 0)))
	r.settle()
	r.send(eventsAt(then, 62*minute, 2*hour)...)
	r.settle()
	r.send(eventsAt(then, 121*minute, 122*minute)...)
	r.comesToHold("1 2015-03-01T00:00:00 2015-03-01T01:00:00", "2 2015-03-01T01:00:00 2015-03-01T02:00:00",
		"3 2015-03-01T02:00:00 2015-03-01T03:00:00")
	r.hasLetters(0)
}

func TestWindowsFollowTheJobsZone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		zone, over   string
		stamps, want []string
	}{
		"midnight in Shanghai": {"Asia/Shanghai", "1d", []string{"2025-05-01T15:59:59Z", "2025-05-01T16:00:00Z"}, []string{
			"1 2025-05-01T00:00:00+08:00 2025-05-02T00:00:00+08:00", "1 2025-05-02T00:00:00+08:00 2025-05-03T00:00:00+08:00",
		}},
		"a day of 25 hours": {"Europe/Paris", "1d", []string{"2025-10-25T22:00:00Z", "2025-10-26T22:59:59Z"}, []string{
			"2 2025-10-26T00:00:00+02:00 2025-10-27T00:00:00+01:00",
		}},
		"a day with no midnight": {"America/Sao_Paulo", "1d", []string{"2018-11-04T02:59:59Z", "2018-11-04T03:00:00Z"}, []string{
			"1 2018-11-03T00:00:00-03:00 2018-11-04T01:00:00-02:00", "1 2018-11-04T01:00:00-02:00 2018-11-05T00:00:00-02:00",
		}},
		"a repeated hour": {"Europe/Paris", "1h", []string{"2025-10-26T00:30:00Z", "2025-10-26T01:30:00Z"}, []string{
			"1 2025-10-26T02:00:00+02:00 2025-10-26T02:00:00+01:00", "1 2025-10-26T02:00:00+01:00 2025-10-26T03:00:00+01:00",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			story := newStory(t, "time: at", "count: {over: "+c.over+"}")
			story.text += "timezone: " + c.zone
			for _, stamp := range c.stamps {
				story.feed("in").add(fmt.Sprintf(`{"at":%q}`, stamp))
			}
			story.drain()
			story.holds(c.want...)
		})
	}
}

func TestALateRecordCorrectsItsRow(t *testing.T) {
	story := newStory(t, "time: {field: at, idle: 1h}", "count: {by: key, over: 1m}")
	story.setClock(noon.Add(2 * minute))
	r := story.follow()
	r.send(event("a", noon), event("b", noon), event("a", noon.Add(2*minute)))
	r.comesToHold("a 1 12:00:00 12:01:00", "b 1 12:00:00 12:01:00")
	r.send(event("a", noon.Add(time.Second)))
	r.settle()
	if later := brief(r.table("out").changes()[2:]); !slices.Equal(later, []string{"a 2 12:00:00 12:01:00"}) {
		t.Errorf("the late record gave %q", later)
	}
}

// eachWindowedStep runs a test on each kind of step that drops windows. A lone record of the key "a" gives one row
// there, or two if windows overlap.
func eachWindowedStep(t *testing.T, test func(t *testing.T, story *rig, rowsEach int)) {
	t.Parallel()
	other := "with: [feed: {name: $RIG/second, format: json}, time: at]"
	for name, step := range map[string]string{
		"tumbling":     "count: {by: key, over: 1m}",
		"sliding":      "count: {by: key, over: 2m, every: 1m}",
		"sessions":     "count: {by: key, gap: 1m}",
		"top":          "top: {order: at, over: 1m}",
		"sliding top":  "top: {order: at, over: 2m, every: 1m}",
		"join":         "join: {by: key, kind: left, over: 1m, " + other + "}",
		"sliding join": "join: {by: key, kind: left, over: 2m, every: 1m, " + other + "}",
		"join within":  "join: {by: key, kind: left, within: 1m, " + other + "}",
	} {
		t.Run(name, func(t *testing.T) { test(t, newStory(t, "time: at", step), 1+strings.Count(step, "every")) })
	}
}

func TestOnlyARecordForADroppedWindowIsADeadLetter(t *testing.T) {
	eachWindowedStep(t, func(t *testing.T, story *rig, rowsEach int) {
		r := story.follow()
		r.send(event("a", noon))
		r.passTime(2 * hour)
		r.passTime(2 * hour)
		r.stop()
		before := r.table("out").rows()
		r = story.follow()
		r.send(event("a", noon.Add(time.Second)))
		r.settle()
		r.hasLetters(1)
		if after := r.table("out").rows(); len(before) != rowsEach || !slices.Equal(before, after) {
			t.Fatalf("the dropped window had %q, and has %q", before, after)
		}
		r.send(event("a", noon.Add(-5*hour)), event("a", noon.Add(30*minute)))
		r.settle()
		r.hasLetters(1)
		if rows := r.table("out").rows(); len(rows) != 3*rowsEach {
			t.Fatalf("windows that never existed have given %q", rows)
		}
	})
}

func TestAWindowIsKeptWhileItChanges(t *testing.T) {
	eachWindowedStep(t, func(_ *testing.T, story *rig, _ int) {
		r := story.follow()
		for range 4 {
			r.send(event("a", noon))
			r.passTime(45 * minute)
		}
		r.hasLetters(0)
	})
}

func TestAWindowIsKeptWhileInputIsUnread(t *testing.T) {
	eachWindowedStep(t, func(_ *testing.T, story *rig, _ int) {
		r := story.follow()
		r.send(event("a", noon), event("a", noon.Add(10*minute)))
		r.passTime(20 * minute)
		r.stop()
		story.feed("in").add(event("a", noon))
		story.feed("in").withhold(1)
		r = story.follow()
		r.passTime(5 * hour)
		r.feed("in").withhold(0)
		r.awaitRead()
		r.settle()
		r.hasLetters(0)
	})
}

func TestASecondReducerKeepsItsWindowWhileTheFirstCanCorrectIt(t *testing.T) {
	r := newStory(t, "time: at", "count: {by: key, over: 1m}", "sum: {of: count, over: 10m}").follow()
	r.send(event("a", noon), event("b", noon.Add(5*minute)))
	for range 4 {
		r.passTime(45 * minute)
		r.send(event("a", noon))
	}
	r.settle()
	r.holds("6 12:00:00 12:10:00")
	r.hasLetters(0)
}

func TestAKeptSessionTakesALateRecordAfterAnotherKeysWasDropped(t *testing.T) {
	story := newStory(t, "time: at", "count: {by: key, gap: 1m}")
	r := story.start(actors.Config{Cores: 1})
	r.send(event("a", noon), event("b", noon))
	for range 4 {
		r.passTime(45 * minute)
		r.send(event("b", noon))
	}
	r.settle()
	r.hasLetters(0)
	r.holds("a 1 12:00:00 12:01:00", "b 5 12:00:00 12:01:00")
}

func TestFewerCoresDoNotBringADroppedWindowBackEmpty(t *testing.T) {
	const others = "bcdefghijklm"
	story := newStory(t, "time: at", "count: {by: key, over: 1m}", "select: [key, count]")
	r := story.start(actors.Config{Cores: 5})
	r.send(keyed("a" + others + others)...)
	// Only the reducer that owns this key keeps the window.
	for range 3 {
		r.passTime(45 * minute)
		r.send(keyed("a")...)
	}
	r.stop()
	r = story.start(actors.Config{Cores: 1})
	r.send(keyed("a" + others)...)
	r.settle()
	corrected := 0
	for _, row := range brief(r.table("out").rows()) {
		switch count := row[2:]; {
		case row == "a 5":
		case count == "3":
			corrected++
		case count != "2":
			t.Errorf("a row has become %q", row)
		}
	}
	r.hasLetters(len(others) - corrected)
}

func TestAStoppedJobShowsTheWatermarkOfItsLastCommit(t *testing.T) {
	story := newStory(t, "time: {field: at, disorder: 10s}", "count: {over: 1m}")
	r := story.follow()
	r.send(eventsAt(noon, -hour)...)
	r.Stop()
	r.must(r.end())
	last := r.Snapshot()
	defer last.Close()
	want := noon.Add(-hour - 10*time.Second)
	if got := last.Status(r.plan).Steps[1].Watermark; !got.Equal(want) {
		t.Errorf("the watermark is %s, not %s", got.UTC(), want)
	}
}
