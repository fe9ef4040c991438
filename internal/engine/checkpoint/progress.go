package checkpoint

import (
	"math"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// Identity says whose state a checkpoint is.
type Identity struct {
	// Instance is new whenever the job starts from no state.
	Instance string `json:"instance"`
	// Generation counts the starts of the job's actors.
	Generation uint64    `json:"generation"`
	Steps      job.Saved `json:"steps"`
	// Run is the ID of the run that last started, if it had one, and Before is what had been done by then.
	Run    string `json:"run,omitempty"`
	Before Totals `json:"before"`
	// Restored says that the state comes from a backup, and that no plan has adopted it yet.
	Restored bool `json:"restored,omitempty"`
}

// Identity returns the zero value if the job has never started.
func (c *Checkpoint) Identity() Identity { return Decode[Identity](c.Get(identityKey)) }

// Change returns the change that stores the identity.
func (i Identity) Change() persistence.Change { return Set(identityKey, i) }

// Progress says where time stands in a checkpoint, and what has become of the records so far.
type Progress struct {
	// Now is the arrival time.
	Now     int64  `json:"now"`
	Batches uint64 `json:"batches"`
	// Finished says that a batch job has committed its results, and has only to deliver them.
	Finished bool `json:"finished,omitempty"`
	// Unemitted says that reducers have taken records since the last batch ended.
	Unemitted bool `json:"unemitted,omitempty"`
	// Reducers goes by number. Clocks and Balance go by handle.
	Reducers map[int]Watermarks `json:"stages"`
	Clocks   map[string]Clock   `json:"clocks"`
	Balance  Balance            `json:"balance"`
}

// Progress returns the zero value if no epoch has been committed.
func (c *Checkpoint) Progress() Progress { return Decode[Progress](c.Get(progressKey)) }

// Change returns the change that stores the progress.
func (p Progress) Change() persistence.Change { return Set(progressKey, p) }

// WatermarksOf returns where time stands for a reducer. For one that has not run, that is before all times.
func (p Progress) WatermarksOf(reducer int) Watermarks {
	if saved, hasRun := p.Reducers[reducer]; hasRun {
		return saved
	}
	return Watermarks{Close: math.MinInt64, Expiry: math.MinInt64}
}

// Watermarks says where time stands for one reducer.
type Watermarks struct {
	// Close closes the windows that end at or before it.
	Close int64 `json:"watermark"`
	// Expiry lets the closed windows that end at or before it be dropped.
	Expiry int64 `json:"horizon"`
}

// At returns the watermarks as an operator is given them, at an arrival time.
func (w Watermarks) At(now int64) keyed.Progress {
	return keyed.Progress{Now: now, Watermark: w.Close, Expiry: w.Expiry}
}

// Capped lowers a saved watermark that is ahead of what the clock allows. Windows that may have expired stay closed.
func (w Watermarks) Capped(r *job.Reducer, now int64) Watermarks {
	if r.Clock != spi.EventTime || w.Close == math.MaxInt64 {
		return w
	}
	ceiling := w.Expiry
	for _, clock := range r.Clocks {
		ceiling = max(ceiling, now-int64(clock.Disorder+r.Lag))
	}
	w.Close = min(w.Close, ceiling)
	return w
}

// Clock is the state of one `time` step.
type Clock struct {
	Field     string `json:"field"`
	Watermark int64  `json:"watermark"`
	// Latest has the greatest event time of each part of the input, under PRODUCER/PART.
	Latest map[string]int64 `json:"latest"`
}
