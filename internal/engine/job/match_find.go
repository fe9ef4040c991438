package job

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
)

// find returns the index of the unclaimed step whose state belongs to now, or -1. It tries three rules in order:
//
//  1. A saved step with the same id. If that step's state does not fit, no other state is considered.
//  2. The first saved step in the same branch that has no id and suits now.
//  3. The only saved step that could be meant, wherever it was.
func (m *matcher) find(now SavedStep) int {
	hasSameID := func(old SavedStep) bool { return now.ID != "" && old.ID == now.ID }
	if at := slices.IndexFunc(m.unclaimed, hasSameID); at >= 0 {
		// With an id, a receiver or sink keeps its state at any address.
		if old := m.unclaimed[at]; old.suits(now) || old.Kind != spi.KindReducer && old.isSameKind(now) {
			return at
		}
		return -1
	}
	suitsInBranch := func(old SavedStep) bool { return old.ID == "" && old.Branch == now.Branch && old.suits(now) }
	if at := slices.IndexFunc(m.unclaimed, suitsInBranch); at >= 0 {
		return at
	}
	return m.findOnlyCandidate(now)
}

// findOnlyCandidate finds the state of a step that has moved to another branch, or of a receiver or a sink whose
// address has changed. A sink counts only if it never reached its old address. With two candidates, the result is -1.
func (m *matcher) findOnlyCandidate(now SavedStep) int {
	found := -1
	for at, old := range m.unclaimed {
		mayChangeAddress := old.Kind == spi.KindReceiver || old.Unreached
		readdressed := mayChangeAddress && old.isSameKind(now) && old.Branch == now.Branch
		if (readdressed || old.suits(now)) && !m.hasRival(old, now) {
			if found >= 0 {
				return -1
			}
			found = at
		}
	}
	return found
}

// hasRival reports whether another step, which has no number yet, has as good a claim to old as now does.
func (m *matcher) hasRival(old, now SavedStep) bool {
	return slices.ContainsFunc(m.plan.Steps, func(s *Step) bool {
		rival := s.asSaved()
		rival.Via = s.via
		switch {
		case s.Number != 0 || rival.Handle == now.Handle || !old.isSameKind(rival):
			return false
		case old.ID != "" && rival.ID == old.ID:
			return true
		case rival.Computes != old.Computes:
			return false
		case rival.Kind == spi.KindReceiver || now.Computes != old.Computes:
			// A step that still has the old source or destination comes before a step that would have moved.
			return true
		}
		return old.likeness(rival) >= old.likeness(now)
	})
}

// likeness ranks the steps that compute what s did. Each sign outweighs all the signs after it.
func (s SavedStep) likeness(now SavedStep) (rank int) {
	if now.Branch == s.Branch {
		rank += 4
	}
	if now.ID != "" {
		rank += 2
	}
	if now.Via == s.Via {
		rank++
	}
	return rank
}

// isSameKind reports whether two steps are the same kind of step, such as two `files` receivers.
func (s SavedStep) isSameKind(other SavedStep) bool {
	return s.Kind == other.Kind && s.Name == other.Name
}

// suits reports whether the state that s saved would mean the same to now.
func (s SavedStep) suits(now SavedStep) bool {
	if !s.isSameKind(now) || s.Computes != now.Computes || s.swapsSides(now) {
		return false
	}
	zoneFits := s.Zone == "" || s.Zone == now.Zone || !s.Holds
	// A reducer may gain parts and upstream reducers, but may lose none. Nor may it gain its first upstream reducer.
	keepsParts := containsAll(now.Parts, s.Parts)
	keepsUpstream := containsAll(now.Upstream, s.Upstream) && (len(s.Upstream) > 0) == (len(now.Upstream) > 0)
	return zoneFits && keepsParts && keepsUpstream
}

// swapsSides reports whether a receiver has gone from one side of a join to the other.
func (s SavedStep) swapsSides(now SavedStep) bool {
	if now.Sides == nil {
		return false
	}
	for side, sources := range s.Sides {
		for _, source := range sources {
			if slices.Contains(now.Sides[1-side], source) {
				return true
			}
		}
	}
	return false
}

func containsAll[T comparable](list, wanted []T) bool {
	return !slices.ContainsFunc(wanted, func(item T) bool { return !slices.Contains(list, item) })
}
