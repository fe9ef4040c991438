package lawtest

import (
	"testing"

	"github.com/weir/weir/actors"
)

const hourOfAt = `set: {hour: 'format_time(at, "%H")'}`

// rezonedStory runs one batch in UTC, lets its window close, and then gives the job another zone.
func rezonedStory(t *testing.T, steps ...string) *rig {
	story := newStory(t, steps...)
	story.step(noon)
	story.feed("in").add(keyed("a")...)
	running := story.start(actors.Config{Cores: 1})
	for range 6 {
		running.endBatch(steppedBatch)
	}
	running.stop()
	story.text = "timezone: Asia/Tokyo\n" + story.text
	return story
}

func TestAChangeOfZoneIsRefusedWhereItHasGoneIntoATotalByWayOfAnotherReducer(t *testing.T) {
	t.Parallel()
	const byHour = "count: {by: hour, over: all, id: total}"
	for name, steps := range map[string][]string{
		"a field that dedupe passes on":    {hourOfAt, "dedupe: key", byHour},
		"a key of batches that are gone":   {hourOfAt, "count: {by: hour}", byHour},
		"the bounds of those batches":      {"count", `set: {hour: 'format_time(window_end, "%H")'}`, byHour},
		"a time that only the input shows": {"count", `filter: window_end > "2026-06-10T11:00:00"`, "count: {over: all, id: total}"},
		"windows that are gone":            {"count: {by: key, over: 2s}", "max: {of: count, over: all, id: total}"},
	} {
		t.Run(name, func(t *testing.T) { rezonedStory(t, steps...).isRefused("--reset total") })
	}
}

func TestAChangeOfZoneKeepsATotalThatItHasNotGoneInto(t *testing.T) {
	t.Parallel()
	const byKey = "count: {by: key, over: all}"
	for name, steps := range map[string][]string{
		"after dedupe":  {hourOfAt, "dedupe: key", byKey},
		"after batches": {hourOfAt, "count: {by: key}", `set: {hour: 'format_time(window_end, "%H")'}`, byKey},
	} {
		t.Run(name, func(t *testing.T) {
			story := rezonedStory(t, steps...)
			story.drain(keyed("b")...)
			story.holds("a 1", "b 1")
		})
	}
}

func TestAChangeOfZoneIsRefusedForATimeThatComesAfterOtherValues(t *testing.T) {
	story := newStory(t, "max: {of: d, by: key, over: all, id: total}")
	story.drain(`{"key":"a","d":"-"}`, `{"key":"a","d":"2020-01-02T03:00:00"}`, `{"key":"a","d":"2020-01-02T00:00:00Z"}`)
	story.text = "timezone: Asia/Tokyo\n" + story.text
	story.isRefused("--reset total")
}
