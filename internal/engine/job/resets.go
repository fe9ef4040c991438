package job

import "slices"

// What a list of resets may hold beside the names of steps.
const (
	ResetAll         = "all"
	ResetDeadLetters = "dead-letters"
)

// Preview is [Plan.Match] for a list of resets as users give it.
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
