package status

import (
	"math"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/plugin/spi"
)

// metered returns the status after a minute or more of 20 rows a second, into a sink that takes pace rows a second and
// makes none of them durable.
func metered(interval time.Duration, batches int, pace float64) Status {
	var m rateMeter
	var steps []StepStatus
	perBatch := 20 * interval.Seconds()
	for batch := range batches + 1 {
		rows := int64(perBatch * float64(batch))
		// The sink gets each batch at its end, and answers for a whole batch at a time.
		busy := max(0, float64(batch-1)) * min(interval.Seconds(), perBatch/pace)
		sent := math.Floor(busy*pace/perBatch+1e-9) * perBatch
		steps = []StepStatus{
			{Step: "source", Kind: spi.KindReceiver, Counts: checkpoint.Counts{In: rows, Out: rows}},
			{
				Step: "sink", Kind: spi.KindSink, Counts: checkpoint.Counts{In: rows}, Waiting: rows,
				Flow: Flow{BusySeconds: busy, Sent: int64(sent), SentBy: sent / pace},
			},
		}
		m.add(mark{at: time.Duration(batch) * interval, steps: steps})
	}
	status := Status{Interval: interval.Seconds(), Steps: append([]StepStatus{}, steps...)}
	m.fill(&status, true)
	return status
}

func TestRatesAreTrueAtAnyInterval(t *testing.T) {
	near := func(got *float64, want float64) bool { return got != nil && math.Abs(*got-want) < 0.01 }
	for _, interval := range []time.Duration{100 * time.Millisecond, time.Second, 5 * time.Second, time.Minute, time.Hour} {
		for _, batches := range []int{1, 2, 101, 102} {
			s := metered(interval, batches, 1000)
			source, sink := s.Steps[0].Rate, s.Steps[1].Rate
			if !near(source.In, 20) || !near(source.Out, 20) || !near(sink.Out, 20) || s.Bottleneck != "" {
				t.Errorf("%d batches of %v: %v in, %v out, bottleneck %q", batches, interval, *source.In, *sink.Out, s.Bottleneck)
			}
		}
		for batches := 100; batches < 110; batches++ {
			s := metered(interval, batches, 2.5)
			if sink := s.Steps[1].Rate; !near(sink.In, 20) || !near(sink.Out, 2.5) || s.Bottleneck != "sink" {
				t.Errorf("a slow sink after %d batches of %v: %v out, bottleneck %q", batches, interval, *sink.Out, s.Bottleneck)
			}
		}
	}
}

func TestSliverOfABatchGivesNoRate(t *testing.T) {
	var m rateMeter
	m.add(mark{steps: []StepStatus{{}}})
	m.add(mark{at: 20 * time.Millisecond, steps: []StepStatus{{Counts: checkpoint.Counts{In: 3}}}})
	status := Status{Interval: 60, Steps: []StepStatus{{}}}
	if m.fill(&status, true); status.Steps[0].Rate != nil {
		t.Errorf("20 ms of a minute gave the rate %v", *status.Steps[0].Rate.In)
	}
}
