package job

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

func (b *builder) reducer(f flow, step spi.Step, options keyed.Reducer, branch string) flow {
	inputs := []flow{f}
	planner := b.planner(f.Stream)
	if joiner, ok := options.(keyed.Joiner); ok {
		inputs = append(inputs, b.open(step, joiner.SecondInput(), path.Join(branch, "with")))
		planner.Second = inputs[1].Stream
	}
	if anyBroken(inputs) {
		// A broken input's clock is unknown. Assuming event time keeps a window from being refused for lack of a clock.
		planner.Input = spi.Stream{Time: spi.EventTime}
		planner.Second = spi.Stream{Time: spi.EventTime}
	}
	plan, err := options.PlanReducer(planner)
	if !b.planned(step, err, inputs...) {
		return flow{broken: true}
	}
	r := &Reducer{ReducerPlan: plan, Stage: Stage{InOrder: plan.Ordered}}
	r.Producer = Producer{Step: b.newStep(step, spi.KindReducer, branch, plan.Computes), Root: &Node{}, Reducer: r}
	b.plan.Reducers = append(b.plan.Reducers, r)
	b.connectReducer(r, step, inputs)
	r.zoned = r.zoned || r.usesZone(b.plan.Batch)
	return b.reducerOutput(r, step, inputs)
}

// connectReducer leads the inputs to a reducer, and sets what the reducer inherits from them.
func (b *builder) connectReducer(r *Reducer, step spi.Step, inputs []flow) {
	parts := strings.Join(slices.Sorted(slices.Values(r.Parts)), ";")
	for i, input := range inputs {
		b.checkFields(step, input, r.Reads[i].Required, r.Keys[i]...)
		b.connect(input, Edge{Reducer: r, Input: i, Recipe: parts}, &r.Stage)
		r.Clocks = append(r.Clocks, input.clocks...)
		r.Keep = max(r.Keep, input.Keep)
		// A window of arrival time does not wait for rows that lag in event time.
		if r.Clock == input.Time {
			r.Lag = max(r.Lag, input.lag)
		}
	}
	for _, edge := range r.Inputs {
		r.Sources = append(r.Sources, edge.From.Sources...)
		// An aggregate emits its row whenever a row comes in, so it passes on the repeats that were asked for upstream.
		r.Repeats = r.Repeats || r.SkipsUnchanged && edge.Identified && edge.From.Reducer.Repeats
	}
}

// reducerOutput returns the flow that starts at a reducer.
func (b *builder) reducerOutput(r *Reducer, step spi.Step, inputs []flow) flow {
	start := end{
		producer:   &r.Producer,
		node:       r.Root,
		identified: r.Output.Identified,
		eventTime:  r.Output.Time == spi.EventTime || r.Output.Time == spi.MixedTime,
		recipe:     rowsRecipe(&r.ReducerPlan),
		influences: r.influencesOut(inputs),
	}
	start.tracing = b.startPath(r, step, inputs)
	if first := inputs[0].ends[0]; first.identified {
		start.trail = first.trail
	}
	out := flow{Stream: r.Output, ends: []end{start}, lag: r.Lag + r.Delay}
	out.TypeOf = typesAfterReducer(inputs, r.Output)
	if start.eventTime {
		out.clocks = r.Clocks
	}
	return out
}

func (b *builder) sink(f flow, step spi.Step, options spi.Sink, branch string) flow {
	f.finished = true
	f.Typed = !f.hasSource(func(r *Receiver) bool { return !r.Reading.Typed })
	plan, err := options.PlanSink(b.planner(f.Stream))
	if !b.planned(step, err, f) {
		return f
	}
	b.checkFields(step, f, plan.Required)
	b.checkFeedback(step, plan.Destination)
	s := &Sink{
		Step:     b.newStep(step, spi.KindSink, branch, plan.Destination),
		Stage:    Stage{InOrder: true},
		SinkPlan: plan,
		Given:    f.givenFields(),
	}
	b.planMarking(s, options, f.Stream)
	b.plan.Sinks = append(b.plan.Sinks, s)
	b.connect(b.through(f, step, s), Edge{Sink: s}, &s.Stage)
	return f
}

// checkFeedback reports a sink that writes where a receiver of the same kind reads.
func (b *builder) checkFeedback(sink spi.Step, destination string) {
	for _, r := range b.plan.Receivers {
		if r.Name == sink.Name && writesInto(destination, r.Source) {
			b.report(sink, fmt.Errorf(
				"it writes into %s, which the job reads, so the job would feed on its own output", r.Source))
		}
	}
}

// planMarking sets the fields of a sink that say how it shows removed rows: ByFields, Picked, Replan and Marks.
func (b *builder) planMarking(s *Sink, options spi.Sink, input spi.Stream) {
	encoding, encodes := options.(spi.EncodingSink)
	s.ByFields = !s.Table && (encodes || s.IgnoresIDs)
	if encodes {
		s.Picked = encoding.Picked()
	}
	if !encodes || !encoding.HasColumns(b.registry) {
		return
	}
	s.Replan = func(fields []string, marks bool) (spi.SinkPlan, error) {
		stream := input
		if fields != nil {
			stream = spi.Stream{Fields: fields, Identified: marks, Time: spi.NoTime}
		}
		stream.Removes = marks
		return options.PlanSink(b.planner(stream))
	}
	s.Marks = input.Removes
}

// through plans the reducer that a sink has asked for, if any, and returns the flow that enters the sink.
func (b *builder) through(f flow, step spi.Step, s *Sink) flow {
	if s.Through == nil {
		return f
	}
	derived := spi.Step{Name: "key", Line: step.Line, Options: s.Through}
	out := b.reducer(f, derived, s.Through.(keyed.Reducer), s.Handle)
	if !out.broken {
		out.ends[0].producer.Derived = true
	}
	return out
}

// writesInto reports whether source, a path or glob, would read the files that a sink writes in folder. It tries such a
// file and then each folder above the file, up to a hidden folder, which a receiver would not enter.
func writesInto(folder, source string) bool {
	if !filepath.IsAbs(source) {
		return false
	}
	for at := filepath.Join(folder, "part-0"); at != filepath.Dir(at); at = filepath.Dir(at) {
		matches, _ := doublestar.Match(source, filepath.ToSlash(at))
		if matches || filepath.ToSlash(at) == source {
			return true
		}
		if strings.ContainsAny(filepath.Base(at)[:1], "._") {
			break
		}
	}
	return false
}

// connect makes an edge from each end of a flow to a stage. Each edge starts as a copy of template.
func (b *builder) connect(f flow, template Edge, stage *Stage) {
	for _, e := range f.ends {
		edge := template
		edge.From = e.producer
		edge.Last = e.lastStep()
		edge.Fields = f.Fields
		edge.Names = f.names()
		edge.EventTime = e.eventTime
		edge.Identified = e.identified
		edge.Splits = e.splits
		edge.Code = e.code
		edge.merged = e.merged
		edge.tracing = e.tracing
		edge.trail = e.trail

		// The job's folder may move, so it is left out of any file paths in the recipe.
		steps := strings.ReplaceAll(e.recipe, cmp.Or(b.plan.Dir, "\x00"), "")
		edge.Recipe += steps
		edge.To().via += xxh3.HashString(steps)
		if edge.Reducer != nil {
			b.planReducerEdge(&edge, f, e)
		}

		e.feed(edge.To())
		e.node.Next = append(e.node.Next, &Node{Step: edge.To(), Edge: &edge})
		e.producer.Edges = append(e.producer.Edges, &edge)
		stage.Inputs = append(stage.Inputs, &edge)
	}
}

// planReducerEdge settles what applies only to an edge into a reducer. The edge leaves the flow f at the end e.
func (b *builder) planReducerEdge(edge *Edge, f flow, e end) {
	to := edge.Reducer
	if to.Clock != spi.NoTime && f.lag > 0 {
		// Format 1 gave a join's rows other times. This text changes the recipe, so that those rows are sent again.
		edge.Recipe += "timed by the left;"
	}
	if e.identified && !b.plan.Once {
		// A reducer that replaces rows by ID does not need the old row, as long as the row's key cannot change.
		replaces := to.Replaces && e.node == e.producer.Root && f.identityIncludes(to.Keys[edge.Input])
		edge.Remembers = !replaces || e.producer.Reducer.Output.Removes
	}
	to.shapeWith(e, edge.Input)
}
