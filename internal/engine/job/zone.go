package job

import (
	"slices"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// Plain records are not read again after an edit, and nor are the rows of windows that have been dropped. So state that
// the job's zone has gone into by way of those would mix two zones. This file finds the steps whose work goes into a state.
// The plan knows of some that they use the zone, and the engine watches the others for times.

// influence is what one step has decided about the records of a stream.
type influence struct {
	step *Step
	// zoned says that the step is known to use the zone.
	zoned  bool
	fields []string
	// all says that it may have decided any field, or which records there are.
	all bool
}

// influencesAfter returns the influences on a stream once a step has run.
func influencesAfter(before []influence, step *Step, plan *spi.TransformPlan) []influence {
	var after []influence
	for _, i := range before {
		if i.reaches(plan.Reads) {
			i = i.through(plan)
		}
		after = append(after, i)
	}
	own := influence{step: step, zoned: plan.Reads.Zoned}
	return append(after, own.through(plan))
}

func (i influence) reaches(reads spi.Reads) bool {
	overlaps := func(path string) bool {
		return covers(i.fields, path) || slices.ContainsFunc(i.fields, func(field string) bool { return covers([]string{path}, field) })
	}
	return i.all || !reads.Only && len(i.fields) > 0 || slices.ContainsFunc(slices.Concat(reads.Required, reads.Optional), overlaps)
}

// through spreads an influence to what a step decides.
func (i influence) through(plan *spi.TransformPlan) influence {
	next := i
	next.all = i.all || !plan.KeepsAll || plan.Splits || !plan.Known && !plan.OnlyWrites
	next.fields = slices.Clone(i.fields)
	if plan.OnlyWrites {
		next.fields = nil
	}
	for _, name := range plan.Writes {
		source, copied := plan.Copies[name]
		if !copied || i.reaches(spi.Reads{Only: true, Required: []string{source}}) {
			next.fields = append(next.fields, name)
		}
	}
	return next
}

// shapeWith notes the influences that go into the reducer's state by one end.
func (r *Reducer) shapeWith(e end, input int) {
	if e.identified && e.producer.Reducer.holdsAllRows() {
		return // they go through their steps again when the zone changes
	}
	for _, i := range e.influences {
		if i.reaches(r.Keeps(input)) {
			i.step.Shapes = append(i.step.Shapes, r)
			r.zoned = r.zoned || i.zoned
		}
	}
}

// holdsAllRows reports whether every row that the reducer has given, and not removed, is still in its state.
func (r *Reducer) holdsAllRows() bool { return r.Output.Identified && r.Output.Time == spi.NoTime }

// influencesOut returns the influences on a reducer's output. Whatever has gone into its state may have decided all of it.
func (r *Reducer) influencesOut(inputs []flow) []influence {
	after := []influence{{step: r.Step, zoned: r.zoned, all: true}}
	for _, input := range inputs {
		for _, e := range input.ends {
			for _, i := range e.influences {
				i.all = slices.Contains(i.step.Shapes, r)
				if i.all || r.passesOn() {
					after = append(after, i)
				}
			}
		}
	}
	return after
}

// Keeps returns what of an input's records the reducer's state is made from.
func (r *Reducer) Keeps(input int) spi.Reads {
	reads := r.Reads[input]
	reads.Only = reads.Only || r.passesOn()
	return reads
}

// passesOn reports whether the reducer gives the very records that it takes, with the fields that it does not name.
func (r *Reducer) passesOn() bool { return r.Serial && !r.Output.Identified }

// usesZone reports whether the plan shows that a reducer uses the zone itself. A window's bounds are part of its rows'
// names, and are written in the zone; those of single batches are gone at once.
func (r *Reducer) usesZone(batch time.Duration) bool {
	out := r.Output
	timed := r.Clock == spi.EventTime || out.Windowed && (out.Time == spi.EventTime || out.Every != batch)
	return out.Identified && timed || r.Reads[0].Zoned || r.Reads[1].Zoned
}
