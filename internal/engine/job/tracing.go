package job

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
)

// tracing follows a reducer's rows through later steps, for as long as they meet the conditions for a [Path]. A nil
// tracing means that they no longer do.
type tracing struct {
	// steps are the transforms since the reducer.
	steps []Definition
	// results has the current names of the fields in which two versions of one row may differ.
	results []string
	// unknown is true if the plan does not know those fields.
	unknown bool
}

// startPath sets a reducer's path, and returns the tracing of its output. It returns nil if no [Path] can start at the
// reducer.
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

// through returns the tracing after a transform. It returns nil if the transform could hide a change to a row, or could
// fail on one version of a row and not on another.
func (t *tracing) through(definition *Definition, plan *spi.TransformPlan) *tracing {
	if t == nil || t.unknown || definition == nil || !plan.Pure || !plan.KeepsAll || plan.Splits {
		return nil
	}
	next := &tracing{steps: append(slices.Clip(t.steps), *definition), results: newNames(t.results, plan)}
	// A step that copies fields only passes them on. Any other step computes with every field that it reads.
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

// chooseRetractionCaches decides which edges to sinks remember their rows. The choice for one sink depends on the other
// sinks, so it is made once all of them are planned.
func (p *Plan) chooseRetractionCaches() {
	// A sink whose rows expire needs unchanged rows again. The reducers then emit such repeats, and an edge to any
	// other sink needs its cache in order to leave them out.
	expiring := slices.ContainsFunc(p.Sinks, func(s *Sink) bool { return s.Expires })
	for _, sink := range p.Sinks {
		for _, edge := range sink.Inputs {
			if !edge.Identified || p.Once {
				continue
			}
			from := edge.From.Reducer
			edge.Repeats = sink.Expires || from.Repeats
			mustDropRepeats := !edge.Repeats && !from.Appends
			edge.Remembers = edge.tracing == nil || expiring && mustDropRepeats
			if mustDropRepeats && !edge.Remembers {
				from.MustSkipUnchanged = true
			}
		}
	}
}

// Path returns the path of an edge to a sink that does not remember its rows, and nil for any other edge. Call it after
// [Plan.Match], which sets the slots.
func (e *Edge) Path() *Path {
	if e.Sink == nil || e.Remembers || e.tracing == nil {
		return nil
	}
	path := *e.From.Reducer.path
	path.Slots = e.From.Reducer.Slots
	path.Steps = e.tracing.steps
	return &path
}
