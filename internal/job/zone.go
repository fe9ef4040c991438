package job

import (
	"slices"

	"github.com/weir/weir/plugin"
)

// zoned says what about plain records depends on the job's zone. They are not read again after an edit, so state that is
// made from such things would mix two zones.
type zoned struct {
	fields []string
	// presence says that the zone decides which records there are.
	presence bool
}

func (z zoned) touches(reads plugin.Reads) bool {
	overlaps := func(path string) bool {
		return covers(z.fields, path) || slices.ContainsFunc(z.fields, func(field string) bool { return covers([]string{path}, field) })
	}
	return reads.Zoned || !reads.Only && len(z.fields) > 0 ||
		slices.ContainsFunc(slices.Concat(reads.Required, reads.Optional), overlaps)
}

func (z zoned) through(plan *plugin.TransformPlan) zoned {
	if !z.touches(plan.Reads) {
		return z
	}
	next := zoned{fields: slices.Clone(z.fields), presence: z.presence || !plan.KeepsAll}
	if plan.OnlyWrites {
		next.fields = nil
	}
	for _, name := range plan.Writes {
		source, copied := plan.Copies[name]
		if !copied || z.touches(plugin.Reads{Only: true, Required: []string{source}}) {
			next.fields = append(next.fields, name)
		}
	}
	return next
}

// dependsOnZone reports whether a reducer's state would mean something else in another zone.
func dependsOnZone(plan *plugin.ReducerPlan, inputs []flow) bool {
	// A window's bounds are part of its rows' names, and are written in the zone. Those of single batches are gone at once.
	out := plan.Output
	if out.Identified && out.Windowed && (out.Time == plugin.EventTime || out.Every == 0) {
		return true
	}
	for i, input := range inputs {
		reads := plan.Reads[i]
		reads.Only = reads.Only || !out.Identified // it passes on the fields that it does not name, and keeps none
		taints := func(e end) bool { return !e.identified && (e.zoned.presence || e.zoned.touches(reads)) }
		if reads.Zoned || slices.ContainsFunc(input.ends, taints) {
			return true
		}
	}
	return false
}
