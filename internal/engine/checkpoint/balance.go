package checkpoint

import (
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// Counts is a step's record balance: what came in and is neither filtered nor dead was passed on or used.
type Counts struct {
	In       int64 `json:"in"`
	Filtered int64 `json:"filtered"`
	Dead     int64 `json:"dead"`
	// Out is the number of records or rows that the step gave.
	Out int64 `json:"out"`
}

// Sum adds two sets of counts.
func Sum(a, b Counts) Counts {
	return Counts{In: a.In + b.In, Filtered: a.Filtered + b.Filtered, Dead: a.Dead + b.Dead, Out: a.Out + b.Out}
}

// Balance has each step's counts, by handle.
type Balance map[string]Counts

// Add adds to a step's counts.
func (b Balance) Add(handle string, counts Counts) { b[handle] = Sum(b[handle], counts) }

// Totals sums a balance over the whole job.
type Totals struct {
	Read    int64 `json:"read"`
	Written int64 `json:"written"`
	Dead    int64 `json:"dead"`
	// Emitted counts the rows that were meant for sinks, written or not.
	Emitted int64 `json:"-"`
}

// Totals counts only the steps that a plan has.
func (b Balance) Totals(plan *job.Plan) Totals {
	var total Totals
	for _, step := range plan.Steps {
		counts := b[step.Handle]
		total.Dead += counts.Dead
		switch step.Kind {
		case spi.KindReceiver:
			total.Read += counts.In
		case spi.KindSink:
			total.Written += counts.Out
			total.Emitted += counts.In
		}
	}
	return total
}

// Since returns what has been added since earlier totals. A replay takes dead letters off the balance, but the
// difference never goes below zero.
func (t Totals) Since(earlier Totals) Totals {
	return Totals{
		Read:    t.Read - earlier.Read,
		Written: t.Written - earlier.Written,
		Dead:    max(0, t.Dead-earlier.Dead),
		Emitted: t.Emitted - earlier.Emitted,
	}
}
