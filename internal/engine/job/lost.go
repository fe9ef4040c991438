package job

import (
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
	// Guess stands in for the path that format 1 did not save. It is nil if the reducer cannot be made again.
	Guess *Path `json:"guess,omitempty"`
}

// Tag returns what [Edge.Tag] was.
func (l LostInput) Tag() string { return tagOf(l.Reducer, l.Tagged) }

func (l LostInput) id() InputID { return newInputID(l.Reducer, 0) }

func tagOf(reducer int, tagged bool) string {
	if !tagged {
		return ""
	}
	return "\x00" + strconv.Itoa(reducer)
}

// Inputs returns a map like Tagged, of every edge down which rows may have come to the step and still stand.
func (s SavedStep) Inputs() map[InputID]bool {
	inputs := map[InputID]bool{}
	maps.Copy(inputs, s.Tagged)
	for _, lost := range s.Lost {
		inputs[lost.id()] = lost.Tagged
	}
	return inputs
}

// lostInputs returns the inputs that a sink had and has no more.
func (m *matcher) lostInputs(sink *Sink, old, now SavedStep) []LostInput {
	all := slices.Clone(old.Lost)
	for _, number := range slices.Sorted(maps.Keys(old.Tagged)) {
		if m.before.step(number.Producer()).Holds {
			all = append(all, LostInput{Reducer: number.Producer(), Tagged: old.Tagged[number]})
		}
	}
	all = slices.DeleteFunc(all, func(input LostInput) bool {
		_, stays := now.Tagged[input.id()]
		return stays
	})
	for i := range all {
		if all[i].Guess == nil && m.before.isFormat1() {
			all[i].Guess = m.guessPath(m.before.step(all[i].Reducer), old.Recipes[all[i].id()], sink.Inputs[0].trail)
		}
	}
	return all
}

func (s Saved) step(number int) SavedStep {
	if at := slices.IndexFunc(s.Steps, func(step SavedStep) bool { return step.Number == number }); at >= 0 {
		return s.Steps[at]
	}
	return SavedStep{}
}
