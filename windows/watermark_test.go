package windows

import (
	"math"
	"testing"
)

func TestTheWatermarkFollowsTheSlowestPartThatIsNotIdle(t *testing.T) {
	const disorder, idleAfter = 5, 100
	busy := []Part{{Name: "a"}, {Name: "b"}}
	aIdle := []Part{{Name: "a", CaughtUp: true}, {Name: "b"}}
	allIdle := []Part{{Name: "a", CaughtUp: true}, {Name: "b", CaughtUp: true}}
	clock := NewEventClock(disorder, idleAfter, 0, map[string]int64{}, 1000)
	for _, step := range []struct {
		why   string
		now   int64
		fresh map[string]int64
		parts []Part
		want  int64
	}{
		{"a part that has given nothing holds it back", 1010, map[string]int64{"a": 50}, busy, math.MinInt64},
		{"the slowest part leads", 1020, map[string]int64{"b": 80}, busy, 45},
		{"a part is not idle at once", 1030, nil, aIdle, 45},
		{"an idle part holds nothing back", 1110, nil, aIdle, 75},
		{"it runs on from the last record", 1130, nil, allIdle, 75 + 110},
		{"a late record does not set it back", 1140, map[string]int64{"a": 60}, busy, 185},
		{"it stays behind arrival time", 1150, map[string]int64{"a": 9000, "b": 9000}, busy, 1145},
	} {
		clock.Advance(step.now, step.fresh, step.parts)
		if got := clock.Watermark(); got != step.want {
			t.Fatalf("%s: the watermark is %d, want %d", step.why, got, step.want)
		}
	}
}

func TestAPartIsForgottenOnlyOnceItsReaderHasListedTheOthers(t *testing.T) {
	clock := NewEventClock(0, 100, 40, map[string]int64{"old": 50}, 1000)
	clock.Advance(1010, nil, []Part{{Unlisted: true}})
	if len(clock.Latest()) != 1 || clock.Watermark() != 40 {
		t.Fatalf("before the list it has %v at %d", clock.Latest(), clock.Watermark())
	}
	clock.Advance(1020, nil, []Part{{Name: "new"}})
	if len(clock.Latest()) != 0 {
		t.Errorf("after the list it has %v", clock.Latest())
	}
}
