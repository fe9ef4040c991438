// Package join runs the `join` step, which pairs the rows of two streams that have equal keys.
//
// There are two operators. A window join (window.go) pairs the rows of one window, and an interval join (interval.go)
// pairs rows that are near in time. Both keep the two sides' rows in cells (cell.go, store.go), compare keys in the
// same way (match.go), and emit only what a batch has changed (writer.go).
package join

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// The sides of a join, which are the numbers of its inputs.
const (
	left = iota
	right
)

// Options are those of the step.
type Options struct {
	By          spi.Pairs
	Kind        string
	Over, Every time.Duration
	Within      *time.Duration
	MaxRows     int
}

// plan is shared by the routers and operators of a step.
type plan struct {
	zone   *time.Location
	by     [2][]string
	inputs [2]spi.Stream
	output spi.Stream
	// outer is true for a side whose unmatched rows are emitted.
	outer   [2]bool
	maxRows int64
	window  *windows.Spec
	// isInterval is true if rows pair when they are at most within apart, and not by window.
	isInterval bool
	within     int64
}

// Plan plans the step.
func Plan(p *spi.Planner, o Options) (keyed.ReducerPlan, error) {
	j := &plan{
		zone:       p.Zone,
		inputs:     [2]spi.Stream{p.Input, p.Second},
		outer:      [2]bool{o.Kind == "left" || o.Kind == "full", o.Kind == "right" || o.Kind == "full"},
		maxRows:    int64(o.MaxRows),
		isInterval: o.Within != nil,
	}
	for _, fields := range o.By {
		j.by[left] = append(j.by[left], fields.Left)
		j.by[right] = append(j.by[right], fields.Right)
	}
	problems := []error{j.planWindow(p, o)}
	if len(o.By) == 0 {
		problems = append(problems, spi.BadOption("by",
			"it is required: the fields that must be equal on both sides"))
	}
	if o.MaxRows < 1 {
		problems = append(problems, spi.BadOption("max_rows", "it must be 1 or more"))
	}
	if err := errors.Join(problems...); err != nil {
		return keyed.ReducerPlan{}, err
	}
	j.planOutput()
	return keyed.ReducerPlan{
		Reads:       [2]spi.Reads{{Required: j.by[left]}, {Required: j.by[right]}},
		Keys:        j.by,
		Output:      j.output,
		Computes:    fmt.Sprintf("outer %t by %q %s", j.outer, j.by, j.window.Computes),
		Clock:       j.window.Clock(),
		Delay:       time.Duration(j.within),
		Ordered:     true,
		Replaces:    true,
		Appends:     !j.output.Removes,
		SpanOf:      j.spanOf(),
		GroupOf:     j.groupOfID,
		Regroup:     j.regroup,
		NewRouter:   j.newRouter,
		NewOperator: j.newOperator,
	}, nil
}

func (j *plan) planWindow(p *spi.Planner, o Options) (err error) {
	l, r := j.inputs[left], j.inputs[right]
	option := "over"
	if j.isInterval {
		option = "within"
	}
	switch {
	case o.Over == 0 && !j.isInterval:
		return errors.New("join needs to know which records may pair: write `over: 1m`, `over: all` or `within: 1m`")
	case j.isInterval && (o.Over != 0 || o.Every != 0):
		return spi.BadOption(option, "it takes the place of a window; leave out `over` and `every`, or `within`")
	case j.isInterval && *o.Within > windows.Longest:
		return spi.BadOption(option, "it is at most 10 years; `over: all` pairs records however far apart they are")
	case o.Over == windows.OverAll: // it needs no clock
	case l.Time == spi.NoTime || r.Time == spi.NoTime:
		return spi.BadOption(option, "running totals have no time; join them with `over: all`")
	case l.Time != r.Time || l.Time == spi.MixedTime:
		return spi.BadOption(option,
			"the records follow different clocks; give both sides a `time` step, or neither")
	}
	both := spi.Stream{Time: l.Time, Keep: max(l.Keep, r.Keep), Identified: l.Identified || r.Identified}
	if !j.isInterval {
		j.window, err = windows.Options{Over: o.Over, Every: o.Every}.Plan(p, both)
		return err
	}
	// An interval join follows the clock and expires its state as any tumbling window does. It cuts its own panes.
	j.within = int64(*o.Within)
	j.window, err = windows.Options{Over: p.Batch}.Plan(p, both)
	j.window.Computes = fmt.Sprintf("within %s, in event time: %t", *o.Within, j.window.EventTime)
	return err
}

func (j *plan) planOutput() {
	j.output = j.window.Output(j.identityFields())
	j.output.Fields = j.knownFields()
	j.output.Windowed = j.isWindowed()
	j.output.Removes = !j.window.Once && (j.window.Retracts || j.isOuter())
	j.output.Named = j.output.By != nil
	if j.output.Named && j.outer[left] && j.outer[right] {
		j.output.Namesake = j.isUnmatchedRightWithNull
	}
}

func (j *plan) isOuter() bool { return j.outer[left] || j.outer[right] }

// isWindowed reports whether output rows have a window.
func (j *plan) isWindowed() bool { return j.window.Kind != windows.Global && !j.isInterval }

// spanOf returns the step's [keyed.ReducerPlan.SpanOf].
func (j *plan) spanOf() func(*record.Block, int) (start, end int64) {
	if !j.isInterval {
		return j.window.SpanOf()
	}
	return func(block *record.Block, row int) (start, end int64) {
		pane := j.paneOf(block.Times[row])
		return pane.Start, pane.End
	}
}

func (j *plan) newOperator(env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
	s := openStore(j, env, state, out)
	if j.isInterval {
		return openIntervalJoin(s, state)
	}
	return openWindowJoin(s, env)
}
