package job

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// Format 1 saved no [Path]. When its state is first opened by a job that has also been edited, the path is guessed from
// what the state says of itself and from the new plan.

func (s Saved) isFormat1() bool { return s.Zone == "" }

// passedStep is a transform that rows have gone through. Its definition may be nil.
type passedStep struct {
	definition *Definition
	recipe     string
}

// guessPath returns nil if nothing can read an old reducer's state. The path has steps if some that the sink still has
// before it give the hash of the old edge's recipe.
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
		recipe, steps := rowsRecipe(&trace.ReducerPlan), []Definition(nil)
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

// pathOfAlike returns the path of one of the plan's reducers that can read the state.
func (m *matcher) pathOfAlike(old SavedStep) *Path {
	for _, r := range m.plan.Reducers {
		alike := r.Name == old.Name && r.computes == old.Computes
		if r.path == nil || !alike || slices.ContainsFunc(old.Parts, func(part string) bool { return !slices.Contains(r.Parts, part) }) {
			continue
		}
		path := *r.path
		path.Slots = slotsOf(r.Parts, addParts(old.Parts, r.Parts))
		return &path
	}
	return nil
}

// recoveredPath asks the kind of step that saved the state.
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
		Reducer: *definition, Clocks: [2]spi.TimeKind{former.Clock, former.Clock}, Slots: slotsOf(old.Parts, old.Parts),
		Zone: cmp.Or(former.Zone, m.plan.Zone.String()), Batch: m.plan.Batch,
	}
}
