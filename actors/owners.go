package actors

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
)

// owners returns the key groups of each slot. A placement that has assigned none gives them even ranges.
func (p Placement) owners() []state.Groups {
	if p.Owners == nil {
		return state.EvenRanges(len(p.Slots))
	}
	return p.Owners
}

// KeyGroups returns how many of a step's key groups a node owns.
func (p Placement) KeyGroups(node string) int {
	owned := 0
	for slot, groups := range p.owners() {
		if p.Slots[slot] == node {
			owned += groups.Len()
		}
	}
	return owned
}

// slotName names a slot by its node and its place there, which outlasts changes to the other nodes.
func (p Placement) slotName(slot int) string {
	return p.Slots[slot] + "/" + strconv.Itoa(slot-slices.Index(p.Slots, p.Slots[slot]))
}

func (p Placement) hasSlot(name string) bool {
	for slot := range p.Slots {
		if p.slotName(slot) == name {
			return true
		}
	}
	return false
}

// AssignGroups gives each slot an even share of the key groups, and moves as few as that allows from where the previous
// placement had them. The groups of a node that is away remember it, and go back to the disk that has their state.
func (p *Placement) AssignGroups(previous Placement) {
	if len(previous.Slots) == 0 {
		previous = Placement{Slots: p.Slots}
	}
	a := newAssigner(*p, previous)
	quotas := a.quotas()
	for slot, quota := range quotas {
		a.shed(slot, quota)
	}
	// A group that stays on its node need not be fetched.
	for slot, quota := range quotas {
		a.fill(slot, quota, a.wereOn[p.Slots[slot]])
	}
	for slot, quota := range quotas {
		a.fill(slot, quota, state.AllGroups)
	}
	p.Owners = a.owners
	p.Homes = map[string]state.Groups{}
	for slot, groups := range a.owners {
		p.Homes[p.slotName(slot)] = groups.Without(a.away)
	}
	maps.Copy(p.Homes, a.absent)
}

type assigner struct {
	// owners goes by slot, and free has the groups that none has yet.
	owners []state.Groups
	free   state.Groups
	// absent has the homes that are no slots now, and away their groups.
	absent map[string]state.Groups
	away   state.Groups
	// wereOn has the groups that each node had.
	wereOn map[string]state.Groups
}

// newAssigner puts each group in its home or, if that is absent, where it was.
func newAssigner(next, previous Placement) *assigner {
	a := &assigner{absent: maps.Clone(previous.Homes), free: state.AllGroups, wereOn: map[string]state.Groups{}}
	had := map[string]state.Groups{}
	for slot, groups := range previous.owners() {
		had[previous.slotName(slot)] = groups
		a.wereOn[previous.Slots[slot]] = a.wereOn[previous.Slots[slot]].Union(groups)
	}
	if a.absent == nil {
		a.absent = maps.Clone(had)
	}
	for slot := range next.Slots {
		a.owners = append(a.owners, a.absent[next.slotName(slot)])
		delete(a.absent, next.slotName(slot))
	}
	maps.DeleteFunc(a.absent, func(_ string, groups state.Groups) bool { return groups.IsEmpty() })
	for _, groups := range a.absent {
		a.away = a.away.Union(groups)
	}
	for slot := range a.owners {
		a.owners[slot] = a.owners[slot].Union(had[next.slotName(slot)].Intersect(a.away))
		a.free = a.free.Without(a.owners[slot])
	}
	return a
}

// quotas returns how many groups each slot is to have. The odd ones go to the slots that have most already.
func (a *assigner) quotas() []int {
	n := len(a.owners)
	slots := make([]int, n)
	for slot := range slots {
		slots[slot] = slot
	}
	slices.SortStableFunc(slots, func(x, y int) int { return cmp.Compare(a.owners[y].Len(), a.owners[x].Len()) })
	quotas := slices.Repeat([]int{keyed.KeyGroups / n}, n)
	for _, slot := range slots[:keyed.KeyGroups%n] {
		quotas[slot]++
	}
	return quotas
}

// shed frees a slot's groups down to its quota, starting with those whose home is another.
func (a *assigner) shed(slot, quota int) {
	for _, among := range []state.Groups{a.away, state.AllGroups} {
		shed := firstOf(a.owners[slot].Intersect(among), a.owners[slot].Len()-quota)
		a.owners[slot] = a.owners[slot].Without(shed)
		a.free = a.free.Union(shed)
	}
}

// fill gives a slot free groups up to its quota.
func (a *assigner) fill(slot, quota int, among state.Groups) {
	taken := firstOf(a.free.Intersect(among), quota-a.owners[slot].Len())
	a.owners[slot] = a.owners[slot].Union(taken)
	a.free = a.free.Without(taken)
}

// firstOf returns at most n of some groups. Neighbours stay together, since they share segments.
func firstOf(groups state.Groups, n int) (first state.Groups) {
	for group := range groups.All() {
		if first.Len() < n {
			first = first.Union(state.Group(group))
		}
	}
	return first
}
