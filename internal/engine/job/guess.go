package job

import (
	"cmp"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// isFormat1 relies on every later format storing a zone.
func (s Saved) isFormat1() bool { return s.Zone == "" }

// passedStep is a transform that rows have gone through. Its definition is nil if the step cannot be rebuilt.
type passedStep struct {
	definition *Definition
	recipe     string
}

// guessPath guesses the [Path] of an edge from the reducer old. Format 1 saved no paths, so a guess is needed when such
// state is first opened by a job that has also been edited. The result is nil if nothing can read the reducer's state.
//
// hash is the hash of the old edge's recipe, and trail has the transforms that now come before the sink. If a run of
// those transforms gives that hash, the run becomes the path's steps. Otherwise the path has no steps.
func (m *matcher) guessPath(old SavedStep, hash string, trail []passedStep) *Path {
	path := cmp.Or(m.pathOfAlike(old), m.recoveredPath(old))
	if path == nil {
		return nil
	}
	trace, err := m.plan.Retrace(path)
	if err != nil {
		return nil
	}
	for from := range trail {
		recipe := rowsRecipe(&trace.ReducerPlan)
		var steps []Definition
		for _, step := range trail[from:] {
			if step.definition == nil {
				break
			}
			recipe += step.recipe
			steps = append(steps, *step.definition)
			if HashRecipe(recipe) == hash {
				path.Steps = steps
				return path
			}
		}
	}
	return path
}

// pathOfAlike returns the path of a reducer in the new plan that can read the state of old, or nil.
func (m *matcher) pathOfAlike(old SavedStep) *Path {
	for _, r := range m.plan.Reducers {
		alike := r.Name == old.Name && r.computes == old.Computes
		if r.path == nil || !alike || !containsAll(r.Parts, old.Parts) {
			continue
		}
		path := *r.path
		path.Slots = slotsOf(r.Parts, appendMissing(old.Parts, r.Parts))
		return &path
	}
	return nil
}

// recoveredPath asks the kind of reducer that saved the state to rebuild its options from old. It returns nil if that
// kind cannot do so.
func (m *matcher) recoveredPath(old SavedStep) *Path {
	entry, known := m.plan.registry.Step(old.Name, false)
	if !known || len(old.Upstream) > 0 {
		return nil
	}
	recoverable, ok := entry.New().(keyed.Recoverable)
	if !ok {
		return nil
	}
	former, ok := recoverable.Former(old.Computes, old.Parts)
	if !ok {
		return nil
	}
	definition := define(former.Step, m.plan.registry)
	if definition == nil {
		return nil
	}
	return &Path{
		Reducer: *definition,
		Clocks:  [2]spi.TimeKind{former.Clock, former.Clock},
		Slots:   slotsOf(old.Parts, old.Parts),
		Zone:    cmp.Or(former.Zone, m.plan.Zone.String()),
		Batch:   m.plan.Batch,
	}
}
