package state

import "slices"

// Inherit takes over what another state has in memory of this one's key groups, so that it need not be loaded again.
//
// This state must be just opened, and old must be the last that was given a writer for its own groups. Inherit does
// nothing unless all that old has is in the commit that this state was opened from. old must not be used afterwards.
func (s *State) Inherit(old *State) {
	isLastOfOld := func(held *segment) bool {
		return held.manifest.Sequence == old.segments.sequence && held.manifest.Groups == old.config.Groups
	}
	isAtRest := len(old.pending)+len(old.dropped)+old.unfinished+old.loops == 0
	if !isAtRest || !slices.ContainsFunc(s.segments.committed, isLastOfOld) {
		return
	}
	for id, t := range s.tables {
		from := old.tables[id]
		switch {
		case from == nil || from.isDivided() != t.isDivided():
		case t.isDivided() || old.config.Groups.Covers(s.config.Groups):
			t.inherit(from)
		}
	}
	s.memory.clock += old.memory.clock
	s.memory.hasEvicted = old.memory.hasEvicted
}

func (t *table) inherit(from *table) {
	s := t.state
	kept := s.config.Groups.Intersect(from.state.config.Groups)
	t.depth = from.depth
	t.directory = from.directory
	for p := range t.pages(AllHashes) {
		p.table = t
		p.charged = 0
		p.pins = 0 // A generation may have ended inside a loop.
	}
	t.forget(AllHashes, AllGroups.Without(kept))
	for index := range t.parts {
		p := &t.parts[index]
		if !kept.Overlaps(t.hashesOf(index).Groups()) {
			continue
		}
		// The slices that held only for lost groups are gone, which may leave less to load.
		switch was := from.parts[index].residence; {
		case was == unread:
		case was == overlaid && len(p.runs) > 0:
			t.setResidence(p, overlaid)
		default:
			t.setResidence(p, whole)
		}
	}
}
