package status

import (
	"slices"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// Rate is how a step has done over the job's last few whole batches.
type Rate struct {
	// In and Out are records a second, and are missing while they are not known. A sink's Out is the rows that its
	// destination has taken, whether or not they are durable yet.
	In  *float64 `json:"in,omitempty"`
	Out *float64 `json:"out,omitempty"`
	// Pressure is the share of the time for which a receiver was held back, or a reducer or sink was busy.
	Pressure float64 `json:"pressure"`
}

const (
	// rateSpan is the least time that rates cover, once the job has run for that long.
	rateSpan = 5 * time.Second
	// From highPressure a sink is measured by its own writes, and from fullPressure a step is the bottleneck.
	highPressure, fullPressure = 0.5, 0.9
)

// rateMeter works out rates from the steps' totals. The totals move a batch at a time, so it compares them only at the
// ends of batches: any other span would hold a batch too many or too few.
type rateMeter struct {
	// marks go back to the last one that is at least rateSpan older than the newest.
	marks []mark
	// writes has, by step, the rows and the busy time of a sink's latest writes that have ended.
	writes map[int]writeSample
}

// mark is the steps' totals at one time.
type mark struct {
	// at is the time by the job's clock, and seen is when this process took the mark.
	at    time.Duration
	seen  time.Time
	steps []StepStatus
}

type writeSample struct{ rows, seconds float64 }

func (m *rateMeter) last() mark { return m.marks[len(m.marks)-1] }

func (m *rateMeter) add(next mark) {
	m.marks = append(m.marks, next)
	// Ticks come a little early or late, which must not add a batch to the span.
	for len(m.marks) > 2 && next.at-m.marks[1].at >= rateSpan*19/20 {
		m.marks = slices.Delete(m.marks, 0, 1)
	}
	if m.writes == nil {
		m.writes = map[int]writeSample{}
	}
	for i, step := range next.steps {
		first := m.marks[0].steps[i]
		if step.Sent > first.Sent && step.SentBy > first.SentBy {
			m.writes[i] = writeSample{float64(step.Sent - first.Sent), step.SentBy - first.SentBy}
		}
	}
}

// fill gives a status its rates and its bottleneck. inBatches says that the last mark is the end of a batch.
func (m *rateMeter) fill(s *Status, inBatches bool) {
	if len(m.marks) < 2 {
		return
	}
	first, last := m.marks[0], m.last()
	span := (last.at - first.at).Seconds()
	// A job's first batch may be a sliver of the interval, and would stand for all of the next.
	if span <= 0 || span < min(s.Interval/2, 1) {
		return
	}
	s.RateSeconds = span
	perSecond := func(grown float64) float64 { return max(0, grown) / span }
	most := fullPressure
	for i := range s.Steps {
		step := &s.Steps[i]
		from, to := first.steps[i], last.steps[i]
		waited := to.BusySeconds - from.BusySeconds + to.HeldSeconds - from.HeldSeconds
		step.Rate = &Rate{Pressure: min(1, perSecond(waited))}
		if step.Kind != spi.KindReceiver && step.Rate.Pressure >= most && !step.isDown() {
			s.Bottleneck, most = step.Step, step.Rate.Pressure
		}
		if s.Stale != nil {
			continue
		}
		step.Rate.In = new(perSecond(float64(to.In - from.In)))
		switch {
		case step.Kind != spi.KindSink:
			step.Rate.Out = new(perSecond(float64(to.Out - from.Out)))
		case step.isDown():
			step.Rate.Out = new(0.0)
		case inBatches && step.Rate.Pressure < highPressure:
			// It keeps up, so it writes each batch just after the mark that counts the batch.
			step.Rate.Out = new(perSecond(float64(to.Used + to.Waiting - from.Used - from.Waiting)))
		default:
			step.Rate.Out = m.sinkRate(i, to, step.Rate.Pressure)
		}
	}
}

// sinkRate goes by the pace of a sink's latest writes, since one write may outlast the span. A write that takes longer
// than those did lowers the pace.
func (m *rateMeter) sinkRate(index int, sink StepStatus, pressure float64) *float64 {
	sample, known := m.writes[index]
	if !known && pressure > 0 {
		return nil
	}
	if !known {
		return new(0.0)
	}
	return new(pressure * sample.rows / max(sample.seconds, sink.BusySeconds-sink.SentBy))
}
