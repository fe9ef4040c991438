package reducers

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

func init() {
	operator.RegisterReducer[Join]("join", "Pairs the records of two streams that have the same key and are near in time.")
}

// Join is the `join` step.
type Join struct {
	With    spi.Steps      `weir:"with,required" doc:"The steps that give the right side, starting with a receiver."`
	By      spi.Pairs      `weir:"by,required" doc:"The fields of the key: names, or a mapping of left names to right ones."`
	Kind    string         `weir:"kind" default:"inner" oneof:"inner,left,right,full" doc:"Which side's unmatched records give a row too."`
	Over    Over           `weir:"over" doc:"Pairs records of the same window: all, or a duration."`
	Every   time.Duration  `weir:"every" doc:"Makes the window slide by this much."`
	Within  *time.Duration `weir:"within" doc:"Pairs records that are at most this far apart in time."`
	MaxRows int            `weir:"max_rows" default:"10000000" doc:"How many plain records of one key a side holds in a window; later ones are dead letters."`
}

// SecondInput implements [operator.Joiner].
func (s *Join) SecondInput() spi.Steps { return s.With }

// The sides of a join, which are the numbers of its inputs.
const (
	joinLeft = iota
	joinRight
)

type joinPlan struct {
	zone   *time.Location
	by     [2][]string
	inputs [2]spi.Stream
	// outer says whether a side's unmatched rows are emitted.
	outer   [2]bool
	maxRows int64
	window  windowing
	// near says that rows are paired if they are at most within apart, and not by window.
	near   bool
	within int64
	output spi.Stream
}

// PlanReducer implements [operator.Reducer].
func (s *Join) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	j := &joinPlan{
		zone: p.Zone, inputs: [2]spi.Stream{p.Input, p.Second}, maxRows: int64(s.MaxRows),
		outer: [2]bool{s.Kind == "left" || s.Kind == "full", s.Kind == "right" || s.Kind == "full"},
	}
	for _, pair := range s.By {
		j.by[joinLeft], j.by[joinRight] = append(j.by[joinLeft], pair.Left), append(j.by[joinRight], pair.Right)
	}
	problems := []error{j.planWindow(s, p)}
	if len(s.By) == 0 {
		problems = append(problems, spi.BadOption("by", "it is required: the fields that must be equal on both sides"))
	}
	if s.MaxRows < 1 {
		problems = append(problems, spi.BadOption("max_rows", "it must be 1 or more"))
	}
	if err := errors.Join(problems...); err != nil {
		return operator.ReducerPlan{}, err
	}
	j.output = j.window.output(j.identityFields())
	j.output.Named = j.output.By != nil
	if j.output.Named && j.outer[joinLeft] && j.outer[joinRight] {
		j.output.Namesake = j.isLoneRightWithNull
	}
	j.output.Windowed = j.output.Windowed && !j.near
	j.output.Removes = !p.Once && (j.window.retracts || j.outer != [2]bool{})
	j.output.Fields = j.knownFields()
	return operator.ReducerPlan{
		Reads:  [2]spi.Reads{{Required: j.by[joinLeft]}, {Required: j.by[joinRight]}},
		Output: j.output, Clock: j.window.clock(), Keys: j.by, Ordered: true, Delay: time.Duration(j.within),
		Computes: fmt.Sprintf("outer %t by %q %s", j.outer, j.by, j.window.computes),
		NewRouter: func(_ *operator.ReducerEnv, side int) operator.Router {
			return &joinRouter{
				joinPlan: j, side: side, keys: operator.NewKeyReader(j.by[side], p.Zone),
				envelopes: rowEnvelopes{finder: paneFinder{window: j.window}},
			}
		},
		NewOperator: j.open, Replaces: true, GroupOf: j.groupOfID, Regroup: j.regroup,
		Appends: !j.output.Removes, SpanOf: j.spanOf(),
	}, nil
}

func (j *joinPlan) planWindow(s *Join, p *spi.Planner) (err error) {
	left, right := p.Input, p.Second
	option := "over"
	if j.near = s.Within != nil; j.near {
		option = "within"
	}
	switch {
	case s.Over == 0 && !j.near:
		return errors.New("join needs to know which records may pair: write `over: 1m`, `over: all` or `within: 1m`")
	case j.near && (s.Over != 0 || s.Every != 0):
		return spi.BadOption(option, "it takes the place of a window; leave out `over` and `every`, or `within`")
	case j.near && *s.Within > windows.Longest:
		return spi.BadOption(option, "it is at most 10 years; `over: all` pairs records however far apart they are")
	case s.Over == All:
	case left.Time == spi.NoTime || right.Time == spi.NoTime:
		return spi.BadOption(option, "running totals have no time; join them with `over: all`")
	case left.Time != right.Time || left.Time == spi.MixedTime:
		return spi.BadOption(option, "the records follow different clocks; give both sides a `time` step, or neither")
	}
	both := spi.Stream{Time: left.Time, Keep: max(left.Keep, right.Keep), Identified: left.Identified || right.Identified}
	if !j.near {
		j.window, err = Window{Over: s.Over, Every: s.Every}.plan(p, both)
		return err
	}
	// The clock and the keeping of state are those of any tumbling window.
	j.window, err = Window{Over: Over(p.Batch)}.plan(p, both)
	j.within = int64(*s.Within)
	j.window.computes = fmt.Sprintf("within %s, in event time: %t", *s.Within, j.window.eventTime)
	return err
}

// identityFields returns the fields that tell pairs apart, if both sides are tables that have a key.
func (j *joinPlan) identityFields() []string {
	for _, input := range j.inputs {
		if len(input.By) == 0 || !input.Named || input.Windowed || input.Fields == nil {
			return nil
		}
	}
	fields := slices.Clone(j.by[joinLeft])
	for _, name := range j.inputs[joinLeft].By {
		if !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
	}
	left, right := j.inputs[joinLeft].Fields, j.inputs[joinRight].Fields
	layout := j.layout(left, right)
	for _, name := range j.inputs[joinRight].By {
		if slices.Contains(j.by[joinRight], name) {
			continue
		}
		at := slices.Index(right, name)
		if at < 0 || !slices.Contains(layout.sources, len(left)+at) {
			return nil
		}
		fields = append(fields, layout.fields[slices.Index(layout.sources, len(left)+at)])
	}
	return fields
}

func (j *joinPlan) knownFields() []string {
	left, right := j.inputs[joinLeft].Fields, j.inputs[joinRight].Fields
	if left == nil || right == nil || j.outer[joinRight] && len(j.absentLeft(nil)) > len(left) {
		return nil
	}
	return j.layout(left, right).fields
}

// Under `within`, time is cut into buckets so narrow that all rows in one are near each other, and so wide that only
// those in the next and the last can be near them too. A pane is a run of buckets, so that tables stay few.

func (j *joinPlan) bucketOf(t int64) windows.Span { return joinAligned(t, j.within+1) }

func (j *joinPlan) paneOf(t int64) windows.Span {
	const shortestPane = int64(10 * time.Second)
	return joinAligned(t, (j.within+1)*max(1, shortestPane/(j.within+1)))
}

// spanOf is [operator.ReducerPlan.SpanOf].
func (j *joinPlan) spanOf() func(*record.Block, int) (start, end int64) {
	if !j.near {
		return j.window.spanOf()
	}
	return func(block *record.Block, row int) (start, end int64) {
		pane := j.paneOf(block.Times[row])
		return pane.Start, pane.End
	}
}

func joinAligned(t, width int64) windows.Span {
	start := t - (t%width+width)%width
	return windows.Span{Start: start, End: start + width}
}
