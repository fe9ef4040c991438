package checkpoint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// outboxKinds are the entries that a sink can have before it has ever reached its destination, beside its output.
var outboxKinds = []Kind{NextSequence, MarksRemovals, Partial, Retracted}

// Steps returns the steps that own state, with what an edit needs to know of each. A spool is outside the checkpoint,
// so hasUnreadSpool says whether a step's holds any input.
func (c *Checkpoint) Steps(hasUnreadSpool func(step int) bool) job.Saved {
	saved := c.Identity().Steps
	for i := range saved.Steps {
		step := &saved.Steps[i]
		step.Zone = string(c.Get(Zone.Key(step.Number)).Value)
		if step.Zoned {
			step.Zone = cmp.Or(step.Zone, saved.Zone)
		}
		isRetracted := func(input job.LostInput) bool { return !c.Has(EdgeKey(input.Reducer, step.Number, 0)) }
		step.Lost = slices.DeleteFunc(step.Lost, isRetracted)
		step.Recipes = map[job.InputID]string{}
		for input := range step.Tagged {
			step.Recipes[input] = c.Edge(inputKey(input, step.Number)).Recipe
		}
		step.Holds = hasUnreadSpool(step.Number) || c.holdsState(step.Number)
		step.Unreached = step.Kind == spi.KindSink && step.Holds && c.hasOnlyOutbox(step.Number)
		step.HalfDone = c.Has(OutputKey(step.Number, c.DurableSequence(step.Number)))
	}
	return saved
}

// inputKey returns the key of an edge into the step that has the number to.
func inputKey(input job.InputID, to int) string { return EdgeKey(input.Producer(), to, input.Input()) }

// holdsState reports whether a step has keys, a position or undelivered output to lose.
func (c *Checkpoint) holdsState(step int) bool {
	if c.State(step).Size().Keys > 0 {
		return true
	}
	for split := range c.Under(Position.Key(step)) {
		if !strings.HasPrefix(split, spoolSplitPrefix) {
			return true
		}
	}
	for range c.Under(output.Key(step)) {
		return true
	}
	return false
}

func (c *Checkpoint) hasOnlyOutbox(sink int) bool {
	for rest := range c.Under(StepPrefix(sink)) {
		if !slices.Contains(outboxKinds, Kind(rest)) && !strings.HasPrefix(rest, string(output)) {
			return false
		}
	}
	return true
}
