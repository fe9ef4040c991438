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
	inputs, planner := []flow{f}, b.planner(f.Stream)
	if joiner, ok := options.(keyed.Joiner); ok {
		inputs = append(inputs, b.open(step, joiner.SecondInput(), path.Join(branch, "with")))
		planner.Second = inputs[1].Stream
	}
	if slices.ContainsFunc(inputs, func(f flow) bool { return f.broken }) {
		// No window is refused for following a clock that is only unknown.
		planner.Input, planner.Second = spi.Stream{Time: spi.EventTime}, spi.Stream{Time: spi.EventTime}
	}
	plan, err := options.PlanReducer(planner)
	if !b.planned(step, err, inputs...) {
		return flow{broken: true}
	}
	r := &Reducer{ReducerPlan: plan, Stage: Stage{InOrder: plan.Ordered || plan.Serial}}
	r.Producer = Producer{Step: b.newStep(step, spi.KindReducer, branch, plan.Computes), Root: &Node{}, Reducer: r}
	b.plan.Reducers = append(b.plan.Reducers, r)
	for i, input := range inputs {
		b.checkFields(step, input, plan.Reads[i].Required, plan.Keys[i]...)
		b.connect(input, Edge{Reducer: r, Input: i, Recipe: strings.Join(slices.Sorted(slices.Values(plan.Parts)), ";")}, &r.Stage)
		r.Clocks, r.Keep = append(r.Clocks, input.clocks...), max(r.Keep, input.Keep)
		// A window of arrival takes rows that have an event time as they come.
		if plan.Clock == input.Time {
			r.Lag = max(r.Lag, input.lag)
		}
	}
	for _, edge := range r.Inputs {
		r.Sources = append(r.Sources, edge.From.Sources...)
		// An aggregate gives its row whenever one comes in, so it passes on the repeats that were asked for.
		r.Repeats = r.Repeats || r.SkipsUnchanged && edge.Identified && edge.From.Reducer.Repeats
	}
	out := flow{Stream: plan.Output, ends: []end{{
		producer: &r.Producer, node: r.Root, identified: plan.Output.Identified, recipe: rowsRecipe(&plan),
		eventTime: plan.Output.Time == spi.EventTime || plan.Output.Time == spi.MixedTime,
	}}}
	out.ends[0].tracing = b.startPath(r, step, inputs)
	if first := f.ends[0]; first.identified {
		out.ends[0].trail = first.trail
	}
	r.zoned = r.zoned || r.usesZone(b.plan.Batch)
	out.ends[0].influences = r.influencesOut(inputs)
	out.lag = r.Lag + plan.Delay
	out.TypeOf = typesAfterReducer(inputs, plan.Output)
	if out.ends[0].eventTime {
		out.clocks = r.Clocks
	}
	return out
}

func (b *builder) sink(f flow, step spi.Step, options spi.Sink, branch string) flow {
	f.finished = true
	f.Typed = !f.hasSource(func(r *Receiver) bool { return !r.Reading.Typed })
	plan, err := options.PlanSink(b.planner(f.Stream))
	if b.planned(step, err, f) {
		b.checkFields(step, f, plan.Required)
		for _, r := range b.plan.Receivers {
			if r.Name == step.Name && writesInto(plan.Destination, r.Source) {
				b.report(step, fmt.Errorf("it writes into %s, which the job reads, so the job would feed on its own output", r.Source))
			}
		}
		s := &Sink{Step: b.newStep(step, spi.KindSink, branch, plan.Destination), Stage: Stage{InOrder: true}, SinkPlan: plan}
		s.Given = f.givenFields()
		b.planMarking(s, options, f.Stream)
		b.plan.Sinks = append(b.plan.Sinks, s)
		b.connect(b.through(f, step, s), Edge{Sink: s}, &s.Stage)
	}
	return f
}

// planMarking sets a sink's ByFields, Picked and Replan.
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

// through plans the reducer that a sink has asked for, if any, and returns what comes out of it.
func (b *builder) through(f flow, step spi.Step, s *Sink) flow {
	if s.Through == nil {
		return f
	}
	out := b.reducer(f, spi.Step{Name: "key", Line: step.Line, Options: s.Through}, s.Through.(keyed.Reducer), s.Handle)
	if !out.broken {
		out.ends[0].producer.Derived = true
	}
	return out
}

// writesInto reports whether files written in a folder would be read by a path or glob. Hidden folders are not.
func writesInto(folder, source string) bool {
	for at := filepath.Join(folder, "part-0"); filepath.IsAbs(source) && at != filepath.Dir(at); at = filepath.Dir(at) {
		if matches, _ := doublestar.Match(source, filepath.ToSlash(at)); matches || filepath.ToSlash(at) == source {
			return true
		}
		if strings.ContainsAny(filepath.Base(at)[:1], "._") {
			break
		}
	}
	return false
}

// connect leads each end of a flow to a stage.
func (b *builder) connect(f flow, to Edge, stage *Stage) {
	for _, e := range f.ends {
		edge := to
		edge.From, edge.EventTime, edge.Identified, edge.merged = e.producer, e.eventTime, e.identified, e.merged
		edge.Last = cmp.Or(e.node.Step, e.producer.Step)
		// Paths count from the job's folder, which may move.
		steps := strings.ReplaceAll(e.recipe, cmp.Or(b.plan.Dir, "\x00"), "")
		edge.Recipe += steps
		edge.To().via += xxh3.HashString(steps)
		if to.Reducer != nil && to.Reducer.Clock != spi.NoTime && f.lag > 0 {
			edge.Recipe += "timed by the left;" // format 1 gave a join's rows other times, so they are sent again
		}
		if to.Reducer != nil && e.identified && !b.plan.Once {
			replaces := to.Reducer.Replaces && e.node == e.producer.Root && f.fixes(to.Reducer.Keys[to.Input])
			edge.Remembers = !replaces || e.producer.Reducer.Output.Removes
		}
		if to.Reducer != nil {
			to.Reducer.shapeWith(e, to.Input)
		}
		edge.Names, edge.tracing = f.names(), e.tracing
		edge.Fields, edge.Splits = f.Fields, e.splits
		edge.Code, edge.trail = e.code, e.trail
		e.feed(edge.To())
		e.node.Next = append(e.node.Next, &Node{Step: edge.To(), Edge: &edge})
		e.producer.Edges, stage.Inputs = append(e.producer.Edges, &edge), append(stage.Inputs, &edge)
	}
}
