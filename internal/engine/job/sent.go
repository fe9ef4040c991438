package job

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
)

// The engine must know what each of a reducer's rows last was at a sink: to leave out one that has not changed, to
// remove one whose new version fails, and to take rows back after an edit. An edge can always remember that. This file
// finds the edges that need not, because their rows follow from the reducer's state and differ whenever they are emitted.

// tracing is what is known of a stream for as long as that holds.
type tracing struct {
	steps []Definition
	// results are the fields in which two versions of a row may differ, by their present names. With unknown, the
	// plan does not know them.
	results []string
	unknown bool
}

// startPath describes a reducer for the paths that start at it, if any can.
func (b *builder) startPath(r *Reducer, step spi.Step, inputs []flow) *tracing {
	definition := define(step, b.registry)
	if definition == nil || r.Output.Removes || !r.Appends && !r.SkipsUnchanged {
		return nil
	}
	r.path = &Path{Reducer: *definition, Zone: b.plan.Zone.String(), Batch: b.plan.Batch}
	for i, input := range inputs {
		r.path.Clocks[i] = input.Time
	}
	if r.Appends {
		return &tracing{}
	}
	results := slices.DeleteFunc(slices.Clone(r.Output.Fields), flow{Stream: r.Output}.namesRows)
	return &tracing{results: results, unknown: r.Output.Fields == nil}
}

// through returns what is known after a transform, or nil if that could hide a change or fail on only one version of a
// row.
func (t *tracing) through(definition *Definition, plan *spi.TransformPlan) *tracing {
	if t == nil || t.unknown || definition == nil || !plan.Pure || !plan.KeepsAll || plan.Splits {
		return nil
	}
	next := &tracing{steps: append(slices.Clip(t.steps), *definition), results: newNames(t.results, plan)}
	// A step that copies fields only passes them on. Any other computes with all that it reads.
	var used []string
	if plan.Copies == nil && len(plan.Writes) > 0 {
		used = slices.Concat(plan.Reads.Required, plan.Reads.Optional)
	}
	for i, result := range t.results {
		isPart := func(path string) bool { return covers([]string{result}, path) }
		name := next.results[i]
		copied := plan.Copies[name] == result
		passed := !plan.OnlyWrites && !slices.ContainsFunc(slices.Concat(plan.Writes, plan.Drops), isPart)
		if !plan.Reads.Only || slices.ContainsFunc(used, isPart) || !copied && !passed {
			return nil
		}
	}
	return next
}

// settleMemory decides which edges to sinks remember their rows, once all the sinks are known.
func (p *Plan) settleMemory() {
	// Rows that expire need the repeats, so the reducers then give them, and other sinks' edges leave them out.
	expiring := slices.ContainsFunc(p.Sinks, func(s *Sink) bool { return s.Expires })
	for _, sink := range p.Sinks {
		for _, edge := range sink.Inputs {
			if !edge.Identified || p.Once {
				continue
			}
			from := edge.From.Reducer
			edge.Repeats = sink.Expires || from.Repeats
			edge.Remembers = edge.tracing == nil || expiring && !edge.Repeats && !from.Appends
			from.MustSkipUnchanged = from.MustSkipUnchanged || !edge.Remembers && !edge.Repeats && !from.Appends
		}
	}
}

// Path returns the path of an edge to a sink that does not remember its rows, and otherwise nil. It comes after
// [Plan.Match].
func (e *Edge) Path() *Path {
	if e.Sink == nil || e.Remembers || e.tracing == nil {
		return nil
	}
	path := *e.From.Reducer.path
	path.Slots, path.Steps = e.From.Reducer.Slots, e.tracing.steps
	return &path
}

// names returns [Edge.Names].
func (f flow) names() []string {
	lacks := func(name string) bool { return f.Fields != nil && !covers(f.Fields, name) }
	if !f.Identified || !f.Named || slices.ContainsFunc(f.By, lacks) {
		return nil
	}
	return append([]string{}, f.By...)
}
