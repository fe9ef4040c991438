package job

import (
	"slices"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// influence is what one step has decided about the records of a stream.
//
// Influences show which states depend on the job's time zone. An edit does not read plain records again, nor the rows
// of dropped windows. If the zone went into a reducer's state through such records, a new zone would leave that state
// with a mix of two zones. So the builder follows each step's influence down the stream, and notes in [Step.Shapes] the
// reducers whose state it reaches. For some steps the plan shows that they use the zone. The engine watches the other
// steps for times as they run.
type influence struct {
	step *Step
	// zoned is true if the plan shows that the step uses the zone.
	zoned bool
	// fields lists the fields whose values the step may have decided.
	fields []string
	// all is true if the step may have decided any field, or which records exist.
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

// reaches reports whether a step that makes these reads sees anything that the influence has decided.
func (i influence) reaches(reads spi.Reads) bool {
	if i.all || !reads.Only && len(i.fields) > 0 {
		return true
	}
	overlaps := func(path string) bool {
		isInPath := func(field string) bool { return covers([]string{path}, field) }
		return covers(i.fields, path) || slices.ContainsFunc(i.fields, isInPath)
	}
	return slices.ContainsFunc(slices.Concat(reads.Required, reads.Optional), overlaps)
}

// through extends an influence to everything that a transform decides.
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

// shapeWith notes which influences at the end e go into the reducer's state.
func (r *Reducer) shapeWith(e end, input int) {
	if e.identified && e.producer.Reducer.holdsAllRows() {
		return // These rows go through their steps again when the zone changes.
	}
	for _, i := range e.influences {
		if i.reaches(r.Keeps(input)) {
			i.step.Shapes = append(i.step.Shapes, r)
			r.zoned = r.zoned || i.zoned
		}
	}
}

// holdsAllRows reports whether every row that the reducer has emitted, and not removed, is still in its state.
func (r *Reducer) holdsAllRows() bool { return r.Output.Identified && r.Output.Time == spi.NoTime }

// influencesOut returns the influences on a reducer's output. An influence that has gone into the reducer's state may
// have decided the whole output.
func (r *Reducer) influencesOut(inputs []flow) []influence {
	after := []influence{{step: r.Step, zoned: r.zoned, all: true}}
	for _, input := range inputs {
		for _, e := range input.ends {
			for _, i := range e.influences {
				i.all = slices.Contains(i.step.Shapes, r)
				if i.all || r.PassesOn {
					after = append(after, i)
				}
			}
		}
	}
	return after
}

// Keeps returns the parts of an input's records that go into the reducer's state.
func (r *Reducer) Keeps(input int) spi.Reads {
	reads := r.Reads[input]
	reads.Only = reads.Only || r.PassesOn
	return reads
}

// usesZone reports whether the plan shows that the reducer itself uses the zone. A window's bounds are written in the
// zone, and are part of the identity of its rows. A window of a single batch does not count, because it is gone at
// once.
func (r *Reducer) usesZone(batch time.Duration) bool {
	out := r.Output
	timed := r.Clock == spi.EventTime || out.Windowed && (out.Time == spi.EventTime || out.Every != batch)
	return out.Identified && timed || r.Reads[0].Zoned || r.Reads[1].Zoned
}
