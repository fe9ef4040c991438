package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

// Saved lists the steps that own a job's saved state. It is stored as JSON.
type Saved struct {
	Steps []SavedStep `json:"steps"`
	// Numbered is the highest number that a step has had. None is used twice.
	Numbered int `json:"numbered"`
	// Zone is the job's. Format 1 lacks it.
	Zone string `json:"zone,omitempty"`
}

// SavedStep is a receiver, reducer or sink as its state knows it.
type SavedStep struct {
	Number   int      `json:"number"`
	Kind     spi.Kind `json:"kind"`
	Name     string   `json:"name"`
	Handle   string   `json:"handle"`
	ID       string   `json:"id,omitempty"`
	Branch   string   `json:"branch,omitempty"`
	Computes string   `json:"computes"`
	// Parts are a reducer's, by slot.
	Parts []string `json:"parts,omitempty"`
	// Upstream numbers the reducers whose rows it holds and can be asked to take back.
	Upstream []InputID `json:"follows,omitempty"`
	// Sides numbers the receivers behind each input of a join.
	Sides [][]int `json:"sides,omitempty"`
	// Via is a hash of the steps that lead to a reducer, which tells apart those that compute the same.
	Via uint64 `json:"via,omitempty"`
	// Derived is [Step.Derived]. Such a step's state is made again from that of the step before it.
	Derived bool `json:"derived,omitempty"`
	// Tagged says, of each reducer whose rows it gets, whether their identities have a tag there. It goes by numbers like
	// those of Upstream.
	Tagged map[InputID]bool `json:"tagged,omitempty"`
	// Lost are the reducers whose rows a sink must still remove, and Naming is what a table knows its rows by.
	Lost   []LostInput `json:"lost,omitempty"`
	Naming string      `json:"naming,omitempty"`
	// Given and Owner are those of [Sink], and Fields and Names those of its first [Edge]. Format 1 lacks them.
	Given  []string `json:"given,omitzero"`
	Owner  string   `json:"owner,omitempty"`
	Fields []string `json:"fields,omitzero"`
	Names  []string `json:"names,omitzero"`
	// Recipes has the hash of the recipe by which each reducer has fed a sink, by numbers like those of Upstream. It is
	// worked out, not stored.
	Recipes map[InputID]string `json:"recipes,omitempty"`
	// Zoned says that the plan makes a reducer's state depend on the job's zone.
	Zoned bool `json:"zoned,omitempty"`
	// Zone is the zone that its state depends on, for that reason or because a time has gone into it. It is worked out, not stored.
	Zone string `json:"zone,omitempty"`
	// Unreached says that a sink has never got through to its destination. It is worked out, not stored.
	Unreached bool `json:"unreached,omitempty"`
	// HalfDone says that a sink was cut short between the two steps of a write. It is worked out, not stored.
	HalfDone bool `json:"half_done,omitempty"`
	// Holds says that losing the step's state would lose something. It is worked out, not stored.
	Holds bool `json:"holds,omitempty"`
}

// Fate is what an edit does to a step's state.
type Fate string

// The fates.
const (
	Kept     Fate = "kept"
	New      Fate = "new"
	Reset    Fate = "reset"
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

// Match gives each of the plan's steps the saved state that belongs to it, or a new number. resets names steps that
// are to start empty. If state would be orphaned, it returns the edit and [Problems].
func (p *Plan) Match(saved Saved, resets []string) (Edit, error) {
	for _, reset := range resets {
		var handles []string
		for _, old := range saved.Steps {
			handles = append(handles, old.Handle)
		}
		if len(handles) > 0 && !slices.Contains(handles, reset) {
			cause := fmt.Sprintf("--reset: no step with saved state is called %q%s", reset, suggest.Suggest(reset, handles))
			return Edit{}, Problems{{File: p.File, Cause: cause}}
		}
	}
	m := matcher{plan: p, before: saved, free: slices.Clone(saved.Steps)}
	m.edit.Saved = Saved{Numbered: saved.Numbered, Zone: p.Zone.String()}
	m.reset(resets)
	for _, step := range p.Steps {
		step.Number = 0
	}
	for _, r := range p.Receivers {
		m.claim(r.Step, nil, nil)
	}
	for _, r := range p.Reducers {
		m.claim(r.Step, r, r.Inputs)
	}
	for _, s := range p.Sinks {
		m.claimSink(s)
	}
	for _, old := range m.free {
		if old.Holds && !old.Derived {
			m.edit.Outcomes = append(m.edit.Outcomes, Outcome{Orphaned, old.Handle, old.describe()})
			m.problems = append(m.problems, m.orphan(old))
		}
	}
	if len(m.problems) > 0 {
		return m.edit, m.problems
	}
	return m.edit, nil
}

type matcher struct {
	plan     *Plan
	before   Saved
	free     []SavedStep // not yet claimed
	edit     Edit
	problems Problems
}

// tag keeps apart the identities of the streams that a union brings to a step, in a way that no later edit changes. A
// stream that takes another's place, as after a reset, replaces that one's rows.
func (s *SavedStep) tag(inputs []*Edge) {
	before := s.Tagged
	s.Tagged = map[InputID]bool{}
	for _, edge := range inputs {
		if !edge.Identified {
			continue
		}
		tagged, known := before[edge.id()]
		if !known {
			tagged = edge.merged || slices.ContainsFunc(inputs, func(other *Edge) bool {
				otherTagged, otherKnown := before[other.id()]
				return other.Input == edge.Input && otherKnown && !otherTagged
			})
		}
		s.Tagged[edge.id()], edge.Tag = tagged, tagOf(edge.From.Number, tagged)
	}
}

// reset lets go of the named steps, and of the reducers that hold their rows.
func (m *matcher) reset(handles []string) {
	var numbers []int
	m.free = slices.DeleteFunc(m.free, func(old SavedStep) bool {
		follows := slices.ContainsFunc(old.Upstream, func(input InputID) bool { return slices.Contains(numbers, input.Producer()) })
		if !follows && !slices.Contains(handles, old.Handle) {
			return false
		}
		numbers, m.edit.Outcomes = append(numbers, old.Number), append(m.edit.Outcomes, Outcome{Reset, old.Handle, old.describe()})
		return true
	})
}

func (m *matcher) claimSink(sink *Sink) {
	m.claim(sink.Step, nil, sink.Inputs)
	old, now := m.before.step(sink.Number), &m.edit.Saved.Steps[len(m.edit.Saved.Steps)-1]
	now.Naming, now.Given = naming(sink), sink.Given
	now.Fields, now.Names = sink.Inputs[0].Fields, sink.Inputs[0].Names
	now.Owner = m.ownerOf(sink, old)
	now.Lost = m.lostInputs(sink, old, *now)
	sink.Owner, sink.Lost = now.Owner, now.Lost
	m.checkNaming(sink, old, *now)
	// Only the old destination can tell whether the write's second step was made, so nowhere else could it be finished.
	if old.HalfDone && old.Computes != now.Computes {
		m.problems = append(m.problems, Problem{File: m.plan.File, Line: sink.Line, Cause: fmt.Sprintf(
			"step %q was cut short while it finished a write to %s; run the job once more as it was, "+
				"or discard its undelivered output with `--reset %s`", old.Handle, old.Computes, old.Handle)})
	}
}

// ownerOf keeps the name by which a destination knows a sink through moves and resets.
func (m *matcher) ownerOf(sink *Sink, old SavedStep) string {
	for _, step := range m.before.Steps {
		if old.Number == 0 && step.Handle == sink.Handle && step.Computes == sink.computes {
			return cmp.Or(step.Owner, step.Handle)
		}
	}
	return cmp.Or(old.Owner, old.Handle, sink.Handle)
}

func (m *matcher) claim(step *Step, reducer *Reducer, inputs []*Edge) {
	now := SavedStep{Kind: step.Kind, Name: step.Name, Handle: step.Handle, ID: step.id, Branch: step.branch, Computes: step.computes, Derived: step.Derived}
	if reducer != nil {
		now.Parts, now.Via, now.Zone = reducer.Parts, step.via, m.plan.Zone.String()
		now.Zoned = reducer.zoned
		sides := make([][]int, 2)
		for _, edge := range reducer.Inputs {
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
	}
	fate := Kept
	if at := m.find(now); at >= 0 {
		old := m.free[at]
		m.free = slices.Delete(m.free, at, at+1)
		now.Tagged, now.Zoned = old.Inputs(), now.Zoned || old.Zoned && old.Holds
		now.Number, now.Parts = old.Number, addParts(old.Parts, now.Parts)
	} else {
		m.edit.Saved.Numbered++
		now.Number, fate = m.edit.Saved.Numbered, New
	}
	if step.Number = now.Number; reducer != nil {
		reducer.Slots = slotsOf(reducer.Parts, now.Parts)
	}
	now.tag(inputs)
	now.Zone = ""
	m.edit.Saved.Steps = append(m.edit.Saved.Steps, now)
	m.edit.Outcomes = append(m.edit.Outcomes, Outcome{fate, now.Handle, now.describe()})
}

// addParts returns a state's parts, by slot, once it has these too.
func addParts(saved, parts []string) []string {
	return fieldsAfter(append([]string{}, saved...), &spi.TransformPlan{Known: true, Writes: parts})
}

func slotsOf(parts, bySlot []string) (slots []int) {
	for _, part := range parts {
		slots = append(slots, slices.Index(bySlot, part))
	}
	return slots
}

// find looks for a step's state: by id, then by branch, and then wherever only one step could be meant, as when a step
// has moved into a fork or a receiver's address has changed, or that of a sink which was never reached.
func (m *matcher) find(now SavedStep) int {
	if now.ID != "" {
		if at := slices.IndexFunc(m.free, func(old SavedStep) bool { return old.ID == now.ID }); at >= 0 {
			if old := m.free[at]; old.suits(now) || old.Kind != spi.KindReducer && old.Kind == now.Kind && old.Name == now.Name {
				return at
			}
			return -1
		}
	}
	if at := slices.IndexFunc(m.free, func(old SavedStep) bool { return old.ID == "" && old.Branch == now.Branch && old.suits(now) }); at >= 0 {
		return at
	}
	found := -1
	for at, old := range m.free {
		moved := (old.Kind == spi.KindReceiver || old.Unreached) && now.Kind == old.Kind && old.Name == now.Name && old.Branch == now.Branch
		if (moved || old.suits(now)) && !m.spokenFor(old, now) {
			if found >= 0 {
				return -1
			}
			found = at
		}
	}
	return found
}

// spokenFor reports whether another step that has no state yet has as good a claim to old as now does.
func (m *matcher) spokenFor(old, now SavedStep) bool {
	return slices.ContainsFunc(m.plan.Steps, func(s *Step) bool {
		if s.Number != 0 || s.Handle == now.Handle || s.Kind != old.Kind || s.Name != old.Name {
			return false
		}
		rival := SavedStep{ID: s.id, Branch: s.branch, Via: s.via}
		// A step that still has the old source or destination comes before any that would have moved.
		better := s.Kind == spi.KindReceiver || now.Computes != old.Computes || old.likeness(rival) >= old.likeness(now)
		return old.ID != "" && s.id == old.ID || s.computes == old.Computes && better
	})
}

// likeness ranks the steps that compute what old did: the one in its branch, then one that was given an id, then one
// with the same steps before it.
func (old SavedStep) likeness(step SavedStep) (rank int) {
	for _, sign := range []bool{step.Branch == old.Branch, step.ID != "", step.Via == old.Via} {
		if rank *= 2; sign {
			rank++
		}
	}
	return rank
}

// swapsSides reports whether a receiver has gone from one side of a join to the other.
func (old SavedStep) swapsSides(now SavedStep) bool {
	for side, sources := range old.Sides {
		if now.Sides != nil && slices.ContainsFunc(sources, func(source int) bool { return slices.Contains(now.Sides[1-side], source) }) {
			return true
		}
	}
	return false
}

// suits reports whether state that old saved means the same to now.
func (old SavedStep) suits(now SavedStep) bool {
	lacks := func(have []string) func(string) bool {
		return func(part string) bool { return !slices.Contains(have, part) }
	}
	return old.Kind == now.Kind && old.Name == now.Name && old.Computes == now.Computes && !old.swapsSides(now) &&
		(old.Zone == "" || old.Zone == now.Zone || !old.Holds) &&
		!slices.ContainsFunc(old.Parts, lacks(now.Parts)) && (len(old.Upstream) > 0) == (len(now.Upstream) > 0) &&
		!slices.ContainsFunc(old.Upstream, func(input InputID) bool { return !slices.Contains(now.Upstream, input) })
}

func (old SavedStep) describe() string {
	text := strings.TrimSpace(strings.Join(old.Parts, ", ") + " " + old.Computes)
	if old.Zone != "" {
		text += ", made in the `timezone` " + old.Zone
	}
	return text
}

func (m *matcher) orphan(old SavedStep) Problem {
	problem := Problem{File: m.plan.File}
	for _, step := range m.plan.Steps {
		if step.Handle == old.Handle {
			problem.Line = step.Line
		}
	}
	what := map[spi.Kind]string{
		spi.KindReceiver: "reading position", spi.KindReducer: "saved state", spi.KindSink: "undelivered output",
	}[old.Kind]
	problem.Cause = fmt.Sprintf("this edit would orphan the %s of step %q (%s); undo it, or discard that with `--reset %s`, "+
		"or start the whole job again with `--reset all`", what, old.Handle, old.describe(), old.Handle)
	return problem
}
