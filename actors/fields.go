package actors

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// fieldWatch finds the fields that a job names and no record has had, which are most likely misspelled.
type fieldWatch struct {
	plan *job.Plan
	// sightings has, by watch, all that is known: seen, or missed among other fields, or neither.
	sightings []fieldSighting
}

func newFieldWatch(plan *job.Plan, view *persistence.View) *fieldWatch {
	f := &fieldWatch{plan, make([]fieldSighting, len(plan.Watches))}
	for i, watch := range plan.Watches {
		f.sightings[i].Seen = view.Get(seenKey(watch)).Value != nil
	}
	return f
}

// take returns the changes that remember the fields seen for the first time.
func (f *fieldWatch) take(sightings []fieldSighting) (changes []persistence.Change) {
	for _, s := range sightings {
		known := &f.sightings[s.Watch]
		if s.Seen && !known.Seen {
			changes = append(changes, set(seenKey(f.plan.Watches[s.Watch]), []byte{1}))
		}
		known.Seen, known.Headed = known.Seen || s.Seen, known.Headed || s.Headed
		if !s.Seen {
			known.Others = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known.Others, s.Others, []string{""}))))
		}
	}
	return changes
}

func (f *fieldWatch) waiting() bool {
	return slices.ContainsFunc(f.sightings, func(s fieldSighting) bool { return !s.Seen })
}

// missing describes the fields that records have come without, and none with.
func (f *fieldWatch) missing(which func(s fieldSighting) bool) (problems job.Problems) {
	for i, s := range f.sightings {
		if s.Seen || s.Others == nil || !which(s) {
			continue
		}
		watch, cause := f.plan.Watches[i], "%s: no record has had a field %q%s"
		if s.Headed {
			cause = "%s: the header has no column %q%s"
		}
		// The first of the others is the empty name, which marks that there was a record.
		cause = fmt.Sprintf(cause, watch.Step.Name, watch.Field, plugin.Suggest(watch.Field, s.Others[1:]))
		problems = append(problems, job.Problem{File: f.plan.File, Line: watch.Step.Line, Cause: cause})
	}
	return problems
}

// judge fails the job for a field that cannot turn up any more: a header lacks it, or a batch job's input has ended.
func (f *fieldWatch) judge(last bool) error {
	if problems := f.missing(func(s fieldSighting) bool { return s.Headed || last && f.plan.Once }); len(problems) > 0 {
		return problems
	}
	return nil
}
