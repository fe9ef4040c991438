package coordinator

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/persistence"
)

// fieldWatch finds the fields that a job names and no record has had, which are most likely misspelled.
type fieldWatch struct {
	plan *job.Plan
	// fields goes by [job.Watch.Index].
	fields []watchedField
}

type watchedField struct {
	// seen says that a record has had the field, missed that one has not, and missedInHeader that a header has not.
	seen, missed, missedInHeader bool
	// others has, sorted, the fields that there were instead.
	others []string
}

func newFieldWatch(plan *job.Plan, saved *checkpoint.Checkpoint) fieldWatch {
	w := fieldWatch{plan: plan, fields: make([]watchedField, len(plan.Watches))}
	for i, watch := range plan.Watches {
		w.fields[i].seen = saved.Has(checkpoint.SeenKey(watch))
	}
	return w
}

// take returns the changes that remember the fields seen for the first time.
func (w *fieldWatch) take(sightings []epoch.FieldSighting) []persistence.Change {
	var changes []persistence.Change
	for _, s := range sightings {
		field := &w.fields[s.Watch]
		switch {
		case !s.Seen:
			field.missed = true
			field.missedInHeader = field.missedInHeader || s.Headed
			field.others = slices.Compact(slices.Sorted(slices.Values(slices.Concat(field.others, s.Others))))
		case !field.seen:
			field.seen = true
			changes = append(changes, checkpoint.ByteFlag(checkpoint.SeenKey(w.plan.Watches[s.Watch])))
		}
	}
	return changes
}

func (w *fieldWatch) hasUnseen() bool {
	return slices.ContainsFunc(w.fields, func(f watchedField) bool { return !f.seen })
}

// judge fails the job for a field that cannot turn up any more: a header lacks it, or a batch job's input has ended.
func (w *fieldWatch) judge(isDrained bool) error {
	problems := w.missing(func(f watchedField) bool { return f.missedInHeader || isDrained && w.plan.Once })
	if len(problems) == 0 {
		return nil
	}
	return problems
}

// warnings describes the missing fields that may yet turn up.
func (w *fieldWatch) warnings() []string {
	var warnings []string
	for _, problem := range w.missing(func(f watchedField) bool { return !f.missedInHeader && !w.plan.Once }) {
		warnings = append(warnings, problem.String())
	}
	return warnings
}

// missing describes some of the fields that records have come without, and none with.
func (w *fieldWatch) missing(include func(watchedField) bool) job.Problems {
	var problems job.Problems
	for i, field := range w.fields {
		if field.seen || !field.missed || !include(field) {
			continue
		}
		format := "%s: no record has had a field %q%s"
		if field.missedInHeader {
			format = "%s: the header has no column %q%s"
		}
		watch := w.plan.Watches[i]
		names := slices.DeleteFunc(slices.Clone(field.others), func(name string) bool { return name == "" })
		cause := fmt.Sprintf(format, watch.Step.Name, watch.Field, suggest.Suggest(watch.Field, names))
		problems = append(problems, job.Problem{File: w.plan.File, Line: watch.Step.Line, Cause: cause})
	}
	return problems
}
