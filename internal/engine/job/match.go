package job

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir/weir/plugin/spi"
)

// Fate is what an edit does to a step's state.
type Fate string

// The fates.
const (
	// Kept means that the step goes on with its saved state.
	Kept Fate = "kept"
	// New means that the step starts empty.
	New Fate = "new"
	// Reset means that the state is discarded, as the user asked.
	Reset Fate = "reset"
	// Orphaned means that no step can use the state, so the edit is refused.
	Orphaned Fate = "orphaned"
)

// Outcome is the fate of one step.
type Outcome struct {
	Fate   Fate
	Handle string
	Detail string
}

// Edit is what running a plan does to the saved state.
type Edit struct {
	// Saved describes the plan's steps. The state of any other number is to be deleted.
	Saved    Saved
	Outcomes []Outcome
}

// Match gives each receiver, reducer and sink of the plan the number of its saved state, or a new number. resets has
// the handles of saved steps whose state is to be discarded. If the edit would orphan state or leave a sink unable to
// go on, Match returns the edit together with [Problems].
func (p *Plan) Match(saved Saved, resets []string) (Edit, error) {
	if err := p.checkResets(saved, resets); err != nil {
		return Edit{}, err
	}
	m := matcher{plan: p, before: saved, unclaimed: slices.Clone(saved.Steps)}
	m.edit.Saved = Saved{Numbered: saved.Numbered, Zone: p.Zone.String()}
	m.reset(resets)
	for _, step := range p.Steps {
		step.Number = 0
	}
	for _, r := range p.Receivers {
		m.claim(r.Step, r.asSaved(), nil)
	}
	for _, r := range p.Reducers {
		m.claimReducer(r)
	}
	for _, s := range p.Sinks {
		m.claimSink(s)
	}
	for _, old := range m.unclaimed {
		if old.Holds && !old.Derived {
			m.addOutcome(Orphaned, old)
			m.refuseOrphan(old)
		}
	}
	if len(m.problems) > 0 {
		return m.edit, m.problems
	}
	return m.edit, nil
}

// matcher matches a plan to the state that an earlier plan saved.
//
// State is stored under a step's number, not its position or handle, because an edit can change both of those. Matching
// decides which step of the new plan gets each number:
//
//  1. The saved steps that the user resets are dropped, with the reducers that hold their rows.
//  2. Each step claims the saved step that [matcher.find] picks for it, or takes a new number. Receivers go first, then
//     reducers, then sinks, so that a step's inputs have their numbers by the time the step is compared.
//  3. An unclaimed step that has something to lose is an orphan, and the edit is refused.
//
// Invariants:
//   - A saved step is claimed at most once, and a number is never used again for other state.
//   - A reducer gets only state that means the same to it ([SavedStep.suits]). A receiver or sink may keep its state
//     at a new address.
//   - State is discarded only if the user resets it, it holds nothing, or it is derived and can be rebuilt.
//
// In the matcher's methods, old is a saved step, and now is a step of the new plan in the same form.
type matcher struct {
	plan      *Plan
	before    Saved
	unclaimed []SavedStep
	edit      Edit
	problems  Problems
}

func (m *matcher) addOutcome(fate Fate, step SavedStep) {
	m.edit.Outcomes = append(m.edit.Outcomes, Outcome{Fate: fate, Handle: step.Handle, Detail: step.describe()})
}

// refuse adds a problem at a line of the job file.
func (m *matcher) refuse(line int, format string, args ...any) {
	m.problems = append(m.problems, Problem{File: m.plan.File, Line: line, Cause: fmt.Sprintf(format, args...)})
}

// asSaved returns the part of a [SavedStep] that every kind of step has, without a number.
func (s *Step) asSaved() SavedStep {
	return SavedStep{
		Kind:     s.Kind,
		Name:     s.Name,
		Handle:   s.Handle,
		ID:       s.id,
		Branch:   s.branch,
		Computes: s.computes,
		Derived:  s.Derived,
	}
}

// claim numbers a step, which now describes, and adds the step to the edit. It returns the edit's entry for the step,
// which is valid until the next claim.
func (m *matcher) claim(step *Step, now SavedStep, inputs []*Edge) *SavedStep {
	fate := Kept
	if at := m.find(now); at >= 0 {
		old := m.unclaimed[at]
		m.unclaimed = slices.Delete(m.unclaimed, at, at+1)
		now.Number = old.Number
		now.Parts = appendMissing(old.Parts, now.Parts) // The saved parts keep their slots.
		now.Tagged = old.Inputs()
		now.Zoned = now.Zoned || old.Zoned && old.Holds
	} else {
		fate = New
		m.edit.Saved.Numbered++
		now.Number = m.edit.Saved.Numbered
	}
	step.Number = now.Number
	now.Tagged = tagInputs(inputs, now.Tagged)
	now.Zone = "" // The zone was set only for the comparison, and is not stored.
	m.addOutcome(fate, now)
	m.edit.Saved.Steps = append(m.edit.Saved.Steps, now)
	return &m.edit.Saved.Steps[len(m.edit.Saved.Steps)-1]
}

func (m *matcher) claimReducer(r *Reducer) {
	now := r.asSaved()
	now.Parts = r.Parts
	now.Via = r.via
	now.Zone = m.plan.Zone.String()
	now.Zoned = r.zoned
	sides := make([][]int, 2)
	for _, edge := range r.Inputs {
		for _, source := range edge.From.Sources {
			sides[edge.Input] = append(sides[edge.Input], source.Number)
		}
		if edge.Input == 1 {
			now.Sides = sides
		}
		if edge.Identified {
			now.Upstream = append(now.Upstream, edge.id())
		}
	}
	claimed := m.claim(r.Step, now, r.Inputs)
	r.Slots = slotsOf(r.Parts, claimed.Parts)
	if r.OldStateIsSerial {
		old := m.before.step(r.Number)
		claimed.Spread = old.Number == 0 || old.Spread
		r.Serial = !claimed.Spread
	}
}

// slotsOf returns the index of each part in bySlot.
func slotsOf(parts, bySlot []string) (slots []int) {
	for _, part := range parts {
		slots = append(slots, slices.Index(bySlot, part))
	}
	return slots
}

func (m *matcher) claimSink(sink *Sink) {
	now := m.claim(sink.Step, sink.asSaved(), sink.Inputs)
	old := m.before.step(sink.Number)
	now.Naming = naming(sink)
	now.Given = sink.Given
	now.Fields = sink.Inputs[0].Fields
	now.Names = sink.Inputs[0].Names
	now.Owner = m.ownerOf(sink, old)
	now.Lost = m.lostInputs(sink, old, *now)
	sink.Owner = now.Owner
	sink.Lost = now.Lost
	m.checkNaming(sink, old, *now)
	// Only the old destination knows whether the second phase of the write happened, so only it can finish the write.
	if old.HalfDone && old.Computes != now.Computes {
		m.refuse(sink.Line,
			"step %q was cut short while it finished a write to %s; run the job once more as it was, "+
				"or discard its undelivered output with `--reset %s`", old.Handle, old.Computes, old.Handle)
	}
}

// ownerOf returns the name by which the destination knows a sink. The name is the sink's first handle, and is kept when
// the sink moves or is reset, so that the sink still owns what it has written.
func (m *matcher) ownerOf(sink *Sink, old SavedStep) string {
	if old.Number != 0 {
		return cmp.Or(old.Owner, old.Handle, sink.Handle)
	}
	// A sink that was reset has a new number, but the same handle and destination.
	for _, step := range m.before.Steps {
		if step.Handle == sink.Handle && step.Computes == sink.computes {
			return cmp.Or(step.Owner, step.Handle)
		}
	}
	return sink.Handle
}

func (m *matcher) refuseOrphan(old SavedStep) {
	line := 0
	for _, step := range m.plan.Steps {
		if step.Handle == old.Handle {
			line = step.Line
		}
	}
	what := map[spi.Kind]string{
		spi.KindReceiver: "reading position",
		spi.KindReducer:  "saved state",
		spi.KindSink:     "undelivered output",
	}[old.Kind]
	m.refuse(line, "this edit would orphan the %s of step %q (%s); undo it, or discard that with `--reset %s`, "+
		"or start the whole job again with `--reset all`", what, old.Handle, old.describe(), old.Handle)
}
