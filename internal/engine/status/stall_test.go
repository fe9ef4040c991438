package status

import (
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func TestAStallIsMinutesWithNoProgressWhileAStepIsDown(t *testing.T) {
	down := Health{DownSince: time.Unix(1, 0), Outages: 1, LastError: "refused"}
	// Each case says how the source, the lookup and the sink are in a minute, and in which minute the run gives up.
	for name, c := range map[string]struct {
		at      func(minute int64, source, lookup, sink *StepStatus)
		givesUp int64
	}{
		"a quiet source":   {func(int64, *StepStatus, *StepStatus, *StepStatus) {}, 0},
		"a source is down": {func(_ int64, source, _, _ *StepStatus) { source.Health = down }, 6},
		"a sink is down while input is read": {func(minute int64, source, _, sink *StepStatus) {
			source.ReadBytes, sink.Health = min(minute, 10), down
		}, 15},
		"a slow sink works off its backlog": {func(minute int64, source, _, sink *StepStatus) {
			source.Health, source.In = down, 10
			sink.In, sink.Used = 10, min(minute, 10)
		}, 15},
		"the same totals are written in each batch": {func(minute int64, source, _, sink *StepStatus) {
			source.Health, sink.In, sink.Used = down, minute, minute
		}, 6},
		"a source fails after each connection": {func(minute int64, source, _, _ *StepStatus) {
			source.Outages = int(minute / 2)
		}, 8},
		"short outages far apart": {func(minute int64, source, _, _ *StepStatus) {
			source.Outages = int(minute / 6)
		}, 0},
		"a lookup has no table": {func(_ int64, _, lookup, _ *StepStatus) {
			lookup.Health = down
			lookup.Blocking = true
		}, 6},
		"a lookup has an old table": {func(_ int64, _, lookup, _ *StepStatus) { lookup.Health = down }, 0},
	} {
		watch, gaveUp := NewStallWatch(5*time.Minute), int64(0)
		for minute := int64(1); minute <= 30 && gaveUp == 0; minute++ {
			steps := []StepStatus{
				{Step: "source", Kind: spi.KindReceiver}, {Step: "lookup", Kind: spi.KindTransform},
				{Step: "sink", Kind: spi.KindSink},
			}
			c.at(minute, &steps[0], &steps[1], &steps[2])
			if watch.Look(steps, time.Unix(60*minute, 0)) != nil {
				gaveUp = minute
			}
		}
		if gaveUp != c.givesUp {
			t.Errorf("%s: the run gives up in minute %d, want %d", name, gaveUp, c.givesUp)
		}
	}
}
