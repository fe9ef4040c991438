package job

import (
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/plugin/spi"
)

// Saved lists the steps that own a job's saved state. It is stored as JSON.
type Saved struct {
	Steps []SavedStep `json:"steps"`
	// Numbered is the highest number that a step has had. No number is used twice.
	Numbered int `json:"numbered"`
	// Zone is the job's time zone. Format 1 did not store it.
	Zone string `json:"zone,omitempty"`
}

// SavedStep describes a receiver, reducer or sink as it was when its state was saved.
type SavedStep struct {
	Number int      `json:"number"`
	Kind   spi.Kind `json:"kind"`
	Name   string   `json:"name"`
	Handle string   `json:"handle"`
	ID     string   `json:"id,omitempty"`
	Branch string   `json:"branch,omitempty"`
	// Computes is a receiver's source, a sink's destination, or a description of what a reducer's state means.
	Computes string `json:"computes"`
	// Parts has the parts of a reducer's state, such as its aggregates, in order of slot.
	Parts []string `json:"parts,omitempty"`
	// Upstream lists the edges by which other reducers have sent rows to this reducer, and can retract them.
	Upstream []InputID `json:"follows,omitempty"`
	// Sides has, for each input of a join, the numbers of the receivers that feed the input.
	Sides [][]int `json:"sides,omitempty"`
	// Via is a hash of the steps that lead to a reducer. It tells apart reducers that compute the same thing.
	Via uint64 `json:"via,omitempty"`
	// Derived is [Step.Derived]. A derived step's state can be rebuilt from the state of the step before it.
	Derived bool `json:"derived,omitempty"`
	// Tagged has an entry for each edge that brings rows with IDs. The value is true if the edge has an [Edge.Tag].
	Tagged map[InputID]bool `json:"tagged,omitempty"`
	// Lost lists the former inputs whose rows a sink has yet to remove.
	Lost []LostInput `json:"lost,omitempty"`
	// Naming describes how a sink that is a table identifies its rows.
	Naming string `json:"naming,omitempty"`
	// Given and Owner are copied from the [Sink], and Fields and Names from its first [Edge]. Format 1 lacks all four.
	Given  []string `json:"given,omitzero"`
	Owner  string   `json:"owner,omitempty"`
	Fields []string `json:"fields,omitzero"`
	Names  []string `json:"names,omitzero"`
	// Recipes has the hash of the recipe of each edge in Tagged. It is worked out from the checkpoint, not stored.
	Recipes map[InputID]string `json:"recipes,omitempty"`
	// Zoned is true if the plan shows that a reducer's state depends on the job's time zone.
	Zoned bool `json:"zoned,omitempty"`
	// Spread is true if a reducer that has [keyed.ReducerPlan.OldStateIsSerial] has no such old state.
	Spread bool `json:"spread,omitempty"`

	// The fields below are also worked out from the checkpoint, not stored.

	// Zone is the time zone that the state depends on, either because Zoned is true or because the engine has seen a
	// time go into the state.
	Zone string `json:"zone,omitempty"`
	// Unreached is true if a sink has never reached its destination.
	Unreached bool `json:"unreached,omitempty"`
	// HalfDone is true if a sink was stopped between the two phases of a write.
	HalfDone bool `json:"half_done,omitempty"`
	// Holds is true if the step has something to lose: keys, a position, spooled input or undelivered output.
	Holds bool `json:"holds,omitempty"`
}

// step returns the step that has a number, or the zero SavedStep.
func (s Saved) step(number int) SavedStep {
	if at := slices.IndexFunc(s.Steps, func(step SavedStep) bool { return step.Number == number }); at >= 0 {
		return s.Steps[at]
	}
	return SavedStep{}
}

// Inputs is like Tagged, but includes the lost inputs. It thus has every edge whose rows the step may still hold.
func (s SavedStep) Inputs() map[InputID]bool {
	inputs := map[InputID]bool{}
	maps.Copy(inputs, s.Tagged)
	for _, lost := range s.Lost {
		inputs[lost.id()] = lost.Tagged
	}
	return inputs
}

// describe says what the step's state is, for messages.
func (s SavedStep) describe() string {
	text := strings.TrimSpace(strings.Join(s.Parts, ", ") + " " + s.Computes)
	if s.Zone != "" {
		text += ", made in the `timezone` " + s.Zone
	}
	return text
}

// IsEdited reports whether a sink may get other fields or keys than at the last start. The sink's plan must have been
// matched to saved.
func (s *Sink) IsEdited(saved Saved) bool {
	old := saved.step(s.Number)
	return old.Given == nil || !slices.Equal(old.Given, s.Given) || old.Naming != naming(s)
}
