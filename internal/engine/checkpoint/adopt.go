package checkpoint

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
)

// Adoption is a run's claim on the saved state, with a plan that has been matched to it.
type Adoption struct {
	Plan *job.Plan
	// RunID is the same when one run is started again on another node. It may be empty.
	RunID  string
	Resets []string
	// Before has the steps that own the state so far, and After those of the plan.
	Before, After job.Saved
}

// HasBegun reports whether a run has adopted the state already, and so has made its resets.
func (c *Checkpoint) HasBegun(runID string) bool { return runID != "" && c.Identity().Run == runID }

// Adopt returns the changes that make a plan the owner of the state: they carry out its resets, and delete what no
// step of the plan owns.
func (c *Checkpoint) Adopt(a Adoption) []persistence.Change {
	identity := c.Identity()
	if !c.HasBegun(a.RunID) {
		identity.Run = a.RunID
		identity.Before = c.Progress().Balance.Totals(a.Plan)
	}
	var changes []persistence.Change
	resetsAll := slices.Contains(a.Resets, job.ResetAll)
	switch {
	case resetsAll:
		changes = c.RemoveUnder("")
		identity.Instance = ""
		identity.Before = Totals{}
	case slices.Contains(a.Resets, job.ResetDeadLetters):
		changes = c.RemoveUnder(DeadLetterPrefix)
	}
	for _, sink := range a.Plan.Sinks {
		if identity.Restored && sink.Table {
			changes = append(changes, c.resend(sink)...)
		}
	}
	if !resetsAll {
		changes = append(changes, c.keepOutputAfterLoss(a.Before, a.After)...)
	}
	changes = append(changes, flagsOfPlan(a.Plan, a.Before)...)
	changes = append(changes, c.noteMoves(a)...)
	changes = append(changes, c.discard(a.After)...)

	identity.Instance = cmp.Or(identity.Instance, strings.ToLower(rand.Text()[:12]))
	identity.Steps = a.After
	identity.Restored = false
	return append(changes, identity.Change())
}

// discard returns the changes that delete the state of every step that is not among the kept, unless a sink has yet to
// retract that step's rows. It also forgets the edges that the last plan lacked, so that one which comes back is new.
func (c *Checkpoint) discard(kept job.Saved) []persistence.Change {
	numbers := map[string]bool{}
	for _, step := range kept.Steps {
		numbers[strconv.Itoa(step.Number)] = true
		for _, input := range step.Lost {
			numbers[strconv.Itoa(input.Reducer)] = true
		}
	}
	edges := map[string]bool{}
	for _, step := range c.Identity().Steps.Steps {
		for input := range step.Inputs() {
			edges[inputKey(input, step.Number)] = true
		}
	}
	var changes []persistence.Change
	for rest := range c.Under(stepPrefix) {
		key := stepPrefix + rest
		number, kind, _ := strings.Cut(rest, "/")
		isStaleEdge := strings.HasPrefix(kind, string(edge)) && !edges[key]
		if !numbers[number] || isStaleEdge {
			changes = append(changes, Remove(key))
		}
	}
	return changes
}
