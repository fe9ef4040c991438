package job

import (
	"maps"
	"slices"
)

// LostInput is a reducer that fed a sink before an edit, and whose rows have yet to be removed from that sink. It is
// stored as JSON.
type LostInput struct {
	// Reducer is the number of the reducer's state, which is kept until the rows are removed.
	Reducer int  `json:"reducer"`
	Tagged  bool `json:"tagged,omitempty"`
	// Guess stands in for the path that format 1 did not save. It is nil if the reducer cannot be rebuilt.
	Guess *Path `json:"guess,omitempty"`
}

// Tag returns the [Edge.Tag] that the lost edge had.
func (l LostInput) Tag() string { return tagOf(l.Reducer, l.Tagged) }

func (l LostInput) id() InputID { return newInputID(l.Reducer, 0) }

// lostInputs returns the inputs that may have left rows in a sink, and that the sink no longer has.
func (m *matcher) lostInputs(sink *Sink, old, now SavedStep) []LostInput {
	lost := slices.Clone(old.Lost)
	for _, input := range slices.Sorted(maps.Keys(old.Tagged)) {
		if m.before.step(input.Producer()).Holds {
			lost = append(lost, LostInput{Reducer: input.Producer(), Tagged: old.Tagged[input]})
		}
	}
	lost = slices.DeleteFunc(lost, func(input LostInput) bool {
		_, stays := now.Tagged[input.id()]
		return stays
	})
	for i, input := range lost {
		if input.Guess == nil && m.before.isFormat1() {
			lost[i].Guess = m.guessPath(m.before.step(input.Reducer), old.Recipes[input.id()], sink.Inputs[0].trail)
		}
	}
	return lost
}
