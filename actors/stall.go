package actors

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/plugin"
)

// stallWatch decides when a finite run has waited long enough for something that is down. It reads no clock: it is
// shown the job's status now and then.
type stallWatch struct {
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

func newStallWatch(patience time.Duration) *stallWatch {
	return &stallWatch{patience: patience, owed: map[string]int64{}, outages: map[string]int{}}
}

// look returns an error that names what is down, once the run has made no progress for the whole of its patience.
func (w *stallWatch) look(steps []StepStatus, now time.Time) error {
	var down []string
	var read int64
	sourceDown := false
	for _, step := range steps {
		failing := !step.DownSince.IsZero()
		switch step.Kind {
		case plugin.KindReceiver:
			read += step.ReadBytes + step.In
			failing = failing || step.Outages > w.outages[step.Step]
			w.outages[step.Step] = step.Outages
			sourceDown = sourceDown || failing
		case plugin.KindSink:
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
	if read != w.read || written != w.written || now.Sub(w.troubleSeen) > w.patience/2 && len(down) == 0 {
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

func (w *stallWatch) writtenOfOwed(steps []StepStatus, owesMore bool) (written int64) {
	for _, step := range steps {
		if step.Kind != plugin.KindSink {
			continue
		}
		if owesMore {
			w.owed[step.Step] = step.In
		}
		written += min(step.Used+step.Dead, w.owed[step.Step])
	}
	return written
}

// stopWhenStalled stops a finite run that gets nowhere, as a signal would, so that what has been read is committed and
// the sinks that work are given all of it.
func (j *Job) stopWhenStalled() {
	const looksPerPatience = 20
	watch := newStallWatch(j.config.StallPatience)
	every := time.NewTicker(min(time.Second, j.config.StallPatience/looksPerPatience))
	defer every.Stop()
	for {
		select {
		case now := <-every.C:
			err := watch.look(j.board.snapshot(nil).Steps, now)
			if err == nil {
				continue
			}
			if !j.config.Plan.Once {
				err = fmt.Errorf("%w; the state and the undelivered output are saved, and the next start goes on from there", err)
			}
			j.stalled.Store(&err)
			j.requestStop()
			return
		case <-j.stopping.Done():
			return
		case <-j.done:
			return
		}
	}
}
