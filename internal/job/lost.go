package job

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// LostInput is a reducer that fed a sink before an edit, and whose rows the sink is yet to be told to remove. It is
// stored as JSON.
type LostInput struct {
	// Reducer is the number of its state, which is kept until then.
	Reducer int  `json:"reducer"`
	Tagged  bool `json:"tagged,omitempty"`
	// Guess stands in for the path that format 1 did not save. It is nil unless the new plan has such a reducer too.
	Guess *Path `json:"guess,omitempty"`
}

// Tag returns what [Edge.Tag] was.
func (l LostInput) Tag() string { return tagOf(l.Reducer, l.Tagged) }

func tagOf(reducer int, tagged bool) string {
	if !tagged {
		return ""
	}
	return "\x00" + strconv.Itoa(reducer)
}

// Inputs returns a map like Tagged, of every edge down which rows may have come to the step and still stand.
func (s SavedStep) Inputs() map[int]bool {
	inputs := map[int]bool{}
	maps.Copy(inputs, s.Tagged)
	for _, lost := range s.Lost {
		inputs[2*lost.Reducer] = lost.Tagged
	}
	return inputs
}

// lostInputs returns the inputs that a sink had and has no more.
func (m *matcher) lostInputs(old, now SavedStep) []LostInput {
	all := slices.Clone(old.Lost)
	for _, number := range slices.Sorted(maps.Keys(old.Tagged)) {
		all = append(all, LostInput{Reducer: number / 2, Tagged: old.Tagged[number]})
	}
	all = slices.DeleteFunc(all, func(input LostInput) bool {
		_, stays := now.Tagged[2*input.Reducer]
		return stays
	})
	for i := range all {
		if all[i].Guess == nil {
			all[i].Guess = m.guessPath(m.before.step(all[i].Reducer))
		}
	}
	return all
}

// guessPath returns the path of a reducer that can read an old one's state, if the plan has one.
func (m *matcher) guessPath(old SavedStep) *Path {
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

func (s Saved) step(number int) SavedStep {
	if at := slices.IndexFunc(s.Steps, func(step SavedStep) bool { return step.Number == number }); at >= 0 {
		return s.Steps[at]
	}
	return SavedStep{}
}

// naming spells out what a table knows its rows by.
func naming(sink *Sink) string {
	switch {
	case !sink.Table:
		return ""
	case sink.Key == nil && !slices.ContainsFunc(sink.Inputs, func(e *Edge) bool { return e.Identified }):
		return "their place in the output"
	case sink.Key == nil:
		return "a hash of their identity"
	case len(sink.Key) == 0:
		return "no field"
	}
	return fmt.Sprintf("the fields %q", sink.Key)
}

// checkNaming refuses an edit after which a table could not be told which of its rows to replace or remove.
func (m *matcher) checkNaming(step *Step, old, now SavedStep) {
	holds := len(old.Lost) > 0
	for number := range old.Tagged {
		holds = holds || m.before.step(number/2).Holds
	}
	if !holds || old.Naming == "" || old.Naming == now.Naming {
		return
	}
	m.problems = append(m.problems, Problem{File: m.plan.File, Line: step.Line, Cause: fmt.Sprintf(
		"step %q has named its rows by %s, and after this edit would name them by %s, so the old rows could not be replaced "+
			"or removed; undo the edit, or write to another table, or empty this one and add `--reset %s`",
		old.Handle, old.Naming, now.Naming, old.Handle)})
}
