package job

import (
	"slices"

	"github.com/weir/weir/plugin"
)

// Plain records are not read again after an edit, so state that the job's zone has gone into would mix two zones. This
// file finds the steps whose work goes into a state. The plan knows of some that they use the zone, and the engine watches
// the others for times.

// influence is what one transform has decided about the records of a stream.
type influence struct {
	step *Step
	// zoned says that the step is known to use the zone.
	zoned  bool
	fields []string
	// all says that it may have decided any field, or which records there are.
	all bool
}

// influencesAfter returns the influences on a stream once a step has run.
func influencesAfter(before []influence, step *Step, plan *plugin.TransformPlan) []influence {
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

func (i influence) reaches(reads plugin.Reads) bool {
	overlaps := func(path string) bool {
		return covers(i.fields, path) || slices.ContainsFunc(i.fields, func(field string) bool { return covers([]string{path}, field) })
	}
	return i.all || !reads.Only && len(i.fields) > 0 || slices.ContainsFunc(slices.Concat(reads.Required, reads.Optional), overlaps)
}

// through spreads an influence to what a step decides.
func (i influence) through(plan *plugin.TransformPlan) influence {
	next := i
	next.all = i.all || !plan.KeepsAll || plan.Splits || !plan.Known && !plan.OnlyWrites
	next.fields = slices.Clone(i.fields)
	if plan.OnlyWrites {
		next.fields = nil
	}
	for _, name := range plan.Writes {
		source, copied := plan.Copies[name]
		if !copied || i.reaches(plugin.Reads{Only: true, Required: []string{source}}) {
			next.fields = append(next.fields, name)
		}
	}
	return next
}

// shaping returns the influences that go into a reducer's state by one end. A reducer's rows have none, since they go
// through their steps again when the zone changes.
func (e end) shaping(reads plugin.Reads) []influence {
	return slices.DeleteFunc(slices.Clone(e.influences), func(i influence) bool { return e.identified || !i.reaches(reads) })
}

// Keeps returns what of an input's records the reducer's state is made from.
func (r *Reducer) Keeps(input int) plugin.Reads {
	reads := r.Reads[input]
	reads.Only = reads.Only || !r.Output.Identified // it passes on the fields that it does not name
	return reads
}

// usesZone reports whether the plan shows that a reducer uses the zone itself. A window's bounds are part of its rows'
// names, and are written in the zone; those of single batches are gone at once.
func (r *Reducer) usesZone() bool {
	out := r.Output
	timed := r.Clock == plugin.EventTime || out.Windowed && (out.Time == plugin.EventTime || out.Every == 0)
	return out.Identified && timed || r.Reads[0].Zoned || r.Reads[1].Zoned
}
