package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// StallWatch decides when a finite run has waited long enough for something that is down. It reads no clock: it is
// shown the job's status now and then.
type StallWatch struct {
	patience time.Duration

	read, written int64
	// owed is how many rows each sink had been given when the job last had input to wait for. While a source is down,
	// writing those is progress, and writing the same totals again in every batch is not.
	owed map[string]int64
	// outages has each receiver's count at the last look, which shows an outage that fell between two looks.
	outages map[string]int
	// troubleBegan is the first look since the last progress at which something was down, and troubleSeen the latest.
	troubleBegan, troubleSeen time.Time
}

// NewStallWatch returns a watch that gives up after so long with no progress.
func NewStallWatch(patience time.Duration) *StallWatch {
	return &StallWatch{patience: patience, owed: map[string]int64{}, outages: map[string]int{}}
}

// Look returns an error that names what is down, once the run has made no progress for the whole of its patience.
func (w *StallWatch) Look(steps []StepStatus, now time.Time) error {
	var down []string
	var read int64
	sourceDown := false
	for _, step := range steps {
		failing := step.isDown()
		switch step.Kind {
		case spi.KindReceiver:
			read += step.ReadBytes + step.In
			failing = failing || step.Outages > w.outages[step.Step]
			w.outages[step.Step] = step.Outages
			sourceDown = sourceDown || failing
		case spi.KindSink:
		default:
			// Records have got through a step between two of its outages, and go through a table that is only stale.
			read += int64(step.Outages)
			failing = failing && step.Blocking
		}
		if failing {
			down = append(down, fmt.Sprintf("%s is down (%s)", step.Step, step.LastError))
		}
	}
	written := w.writtenOfOwed(steps, !sourceDown || read != w.read)
	// A source that fails soon after each connection is still down, but one that has long been well is not.
	hasLongBeenWell := len(down) == 0 && now.Sub(w.troubleSeen) > w.patience/2
	if read != w.read || written != w.written || hasLongBeenWell {
		w.troubleBegan = time.Time{}
	}
	w.read, w.written = read, written
	if len(down) == 0 {
		return nil
	}
	w.troubleSeen = now
	if w.troubleBegan.IsZero() {
		w.troubleBegan = now
	}
	if now.Sub(w.troubleBegan) < w.patience {
		return nil
	}
	return fmt.Errorf("gave up after %v with no progress: %s", w.patience, strings.Join(down, ", and "))
}

func (w *StallWatch) writtenOfOwed(steps []StepStatus, owesMore bool) (written int64) {
	for _, step := range steps {
		if step.Kind != spi.KindSink {
			continue
		}
		if owesMore {
			w.owed[step.Step] = step.In
		}
		written += min(step.Used+step.Dead, w.owed[step.Step])
	}
	return written
}
