package job

import (
	"slices"
	"strconv"
)

// InputID identifies an edge among the edges into one step, in a way that lasts across edits. It combines the
// [Step.Number] of the edge's producer with the input that the edge enters: 1 for the second side of a join, and
// otherwise 0. It is stored as a number.
type InputID int

// inputsPerStep is part of the stored form of an [InputID].
const inputsPerStep = 2

func newInputID(producer, input int) InputID { return InputID(producer*inputsPerStep + input) }

// Producer returns the [Step.Number] of the step at which the edge starts.
func (id InputID) Producer() int { return int(id) / inputsPerStep }

// Input returns the edge's [Edge.Input].
func (id InputID) Input() int { return int(id) % inputsPerStep }

// id is valid once [Plan.Match] has numbered the edge's producer.
func (e *Edge) id() InputID { return newInputID(e.From.Number, e.Input) }

// tagInputs sets the [Edge.Tag] of a step's inputs, and returns the step's [SavedStep.Tagged]. before says which edges
// were tagged until now.
//
// Two streams of a union may use the same row IDs, so at most one stream may lack a tag. An edge keeps its tag, or
// its lack of a tag, through every edit, because the step already holds rows under those IDs. A new edge stays untagged
// if it takes over from the untagged edge, as after a reset, so that its rows replace the rows of that edge.
func tagInputs(inputs []*Edge, before map[InputID]bool) map[InputID]bool {
	after := map[InputID]bool{}
	for _, edge := range inputs {
		if !edge.Identified {
			continue
		}
		tagged, known := before[edge.id()]
		if !known {
			staysUntagged := func(other *Edge) bool {
				otherTagged, otherKnown := before[other.id()]
				return other.Input == edge.Input && otherKnown && !otherTagged
			}
			tagged = edge.merged || slices.ContainsFunc(inputs, staysUntagged)
		}
		after[edge.id()] = tagged
		edge.Tag = tagOf(edge.From.Number, tagged)
	}
	return after
}

func tagOf(reducer int, tagged bool) string {
	if !tagged {
		return ""
	}
	return "\x00" + strconv.Itoa(reducer)
}
