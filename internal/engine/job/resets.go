package job

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/suggest"
)

// A list of resets may hold these words as well as the handles of steps.
const (
	ResetAll         = "all"
	ResetDeadLetters = "dead-letters"
)

// Preview is [Plan.Match] for a list of resets as users give it, which may hold [ResetAll] and [ResetDeadLetters].
func (p *Plan) Preview(saved Saved, resets []string) (Edit, error) {
	isNoStep := func(name string) bool { return name == ResetAll || name == ResetDeadLetters }
	steps := slices.DeleteFunc(slices.Clone(resets), isNoStep)
	if slices.Contains(resets, ResetAll) {
		for _, step := range saved.Steps {
			steps = append(steps, step.Handle)
		}
	}
	return p.Match(saved, steps)
}

// checkResets refuses a reset that names no saved step. A job that has no saved steps accepts any reset.
func (p *Plan) checkResets(saved Saved, resets []string) error {
	var handles []string
	for _, old := range saved.Steps {
		handles = append(handles, old.Handle)
	}
	for _, reset := range resets {
		if len(handles) > 0 && !slices.Contains(handles, reset) {
			hint := suggest.Suggest(reset, handles)
			cause := fmt.Sprintf("--reset: no step with saved state is called %q%s", reset, hint)
			return Problems{{File: p.File, Cause: cause}}
		}
	}
	return nil
}

// reset drops the saved steps with these handles. It also drops the reducers that hold rows from a dropped step, since
// nothing could retract those rows any more. One pass is enough, because a saved step comes after its inputs.
func (m *matcher) reset(handles []string) {
	dropped := map[int]bool{}
	isFromDropped := func(input InputID) bool { return dropped[input.Producer()] }
	var kept []SavedStep
	for _, old := range m.unclaimed {
		if slices.Contains(handles, old.Handle) || slices.ContainsFunc(old.Upstream, isFromDropped) {
			dropped[old.Number] = true
			m.addOutcome(Reset, old)
		} else {
			kept = append(kept, old)
		}
	}
	m.unclaimed = kept
}
