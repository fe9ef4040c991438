package job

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
