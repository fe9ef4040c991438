package actors

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/state"
)

// assigned has a slot for each letter, on the node of that name.
func assigned(slots string, previous Placement) Placement {
	p := Placement{Slots: strings.Split(slots, "")}
	p.AssignGroups(previous)
	return p
}

func groupsOn(p Placement, node string) (groups state.Groups) {
	for slot, owned := range p.Owners {
		if p.Slots[slot] == node {
			groups = groups.Union(owned)
		}
	}
	return groups
}

func TestANewNodeTakesItsShareAndNothingElseMoves(t *testing.T) {
	three := assigned("aabbdd", Placement{})
	four := assigned("aabbccdd", three)
	if got := four.KeyGroups("c"); got != 32 {
		t.Errorf("the new node has %d groups, want 32", got)
	}
	for slot, groups := range three.Owners {
		if now := four.Owners[slot+slot/4*2]; !groups.Covers(now) {
			t.Errorf("slot %d has gained %d groups", slot, now.Without(groups).Len())
		}
	}
}

func TestGroupsGoBackToANodeThatReturns(t *testing.T) {
	for _, absences := range [][]string{{"ab"}, {"bc", "abc", "ac", "abc", "ab"}, {"ab", "a", "ac"}, {"c", "b"}} {
		all := assigned("abc", assigned("ac", Placement{}))
		p := all
		for _, slots := range append(absences, "abc") {
			p = assigned(slots, p)
		}
		if !slices.Equal(p.Owners, all.Owners) {
			t.Errorf("after %v the groups are %x, want %x", absences, p.Owners, all.Owners)
		}
	}
}

func TestANodeWithOtherCoresKeepsWhatItCan(t *testing.T) {
	before := assigned("aaaabbbb", Placement{})
	after := assigned("aabb", before)
	for _, node := range []string{"a", "b"} {
		if groupsOn(after, node) != groupsOn(before, node) {
			t.Errorf("node %s had %x, and has %x", node, groupsOn(before, node), groupsOn(after, node))
		}
	}
}

func TestEveryGroupHasOneOwnerAndOneHome(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var p Placement
	for range 500 {
		slots := "a"
		for _, node := range "bcdefgh" {
			slots += strings.Repeat(string(node), random.IntN(2)*random.IntN(19))
		}
		p = assigned(slots, p)
		var owned, homed state.Groups
		for _, groups := range p.Owners {
			if share := groups.Len() - 128/len(slots); owned.Overlaps(groups) || share < 0 || share > 1 {
				t.Fatalf("%s: a slot has %d groups, or another's", slots, groups.Len())
			}
			owned = owned.Union(groups)
		}
		for _, groups := range p.Homes {
			if homed.Overlaps(groups) {
				t.Fatalf("%s: a group has two homes", slots)
			}
			homed = homed.Union(groups)
		}
		if owned != state.AllGroups || homed != state.AllGroups {
			t.Fatalf("%s: %d groups have an owner, and %d a home", slots, owned.Len(), homed.Len())
		}
	}
}
