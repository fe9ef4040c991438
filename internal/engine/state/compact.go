package state

// Segments are dropped oldest first. So whatever a manifest says against earlier ones, such as that a table is dropped,
// lasts as long as they do. A segment in the middle that nothing uses gives up its data, and keeps its manifest.

// compact drops the oldest segments while the store holds too much, and rewrites what is still in use of them.
//
// It works off the excess a few parts at a commit, at four times the rate of the commits' own writes, so that no batch
// waits for all of the state to be written. Only past a higher limit does it finish at once.
func (s *State) compact() {
	const perCommit, rate = 256 << 10, 4
	all := &s.segments
	if s.excess() <= 0 {
		all.credit = 0
		return
	}
	all.credit += perCommit + rate*all.written
	isUrgent := s.excess() > s.live/2
	// Runs that share no segment with logs free their space as soon as they are rewritten.
	if s.live > segmentBytes {
		all.flush()
	}
	for len(all.committed) > 0 && s.excess() > 0 && s.vacate(all.committed[0], isUrgent) {
		all.dropOldest()
	}
}

// excess returns by how much the segments take more than about twice the live state.
func (s *State) excess() int64 {
	const (
		// A part takes this much even if it has one entry.
		partOverhead = 64
		// Some slack lets a small state be rewritten less often.
		leastSlack, mostSlack = 256 << 10, 8 << 20
	)
	all := &s.segments
	live := s.live + int64(s.divided*s.config.Groups.Len()*partOverhead)
	// Each segment counts for more than its bytes, which keeps their number, and so the time to open, within bounds.
	overhead := min(max(live>>10, 1<<10), 64<<10)
	stored := all.weight + int64(len(all.committed))*overhead
	for _, fresh := range all.fresh {
		stored += fresh.bytes
	}
	return stored - (2*live + leastSlack + min(live, mostSlack))
}

// vacate moves what is in use out of the oldest segment, as far as the credit goes, and reports whether that is all.
func (s *State) vacate(oldest *segment, isUrgent bool) bool {
	for ; len(oldest.tables) > 0; oldest.tables = oldest.tables[1:] {
		t := oldest.tables[0]
		for index := 0; index < len(t.parts) && oldest.users > 0; index++ {
			p := &t.parts[index]
			if !p.startsIn(oldest) {
				continue
			}
			if !isUrgent && s.segments.credit < p.live {
				return false
			}
			s.segments.credit = max(0, s.segments.credit-p.live)
			t.replayLogs(index)
			t.writeRun(index, true)
			s.makeRoom()
			s.segments.freeUnused()
		}
		if t.namedIn == oldest {
			t.addPending()
		}
	}
	return true
}

// startsIn reports whether a part uses the oldest of all segments.
func (p *part) startsIn(oldest *segment) bool {
	return len(p.runs) > 0 && p.runs[0].pieces[0].index.segment == oldest || len(p.logs) > 0 && p.logs[0].segment == oldest
}

// dropSpent drops the oldest segments for as long as that takes no rewriting.
func (s *segments) dropSpent() {
	for len(s.committed) > 0 && s.committed[0].users == 0 {
		oldest := s.committed[0]
		for ; len(oldest.tables) > 0; oldest.tables = oldest.tables[1:] {
			if oldest.tables[0].namedIn == oldest {
				return
			}
		}
		s.dropOldest()
	}
}

func (s *segments) dropOldest() {
	oldest := s.committed[0]
	s.committed[0] = nil
	s.committed = s.committed[1:]
	s.weight -= oldest.weight()
	s.writer.Delete(oldest.manifest)
	*oldest = segment{manifest: Manifest{Sequence: oldest.manifest.Sequence}}
}

// freeUnused gives up the data of the segments that nothing uses. It is part of a commit.
func (s *segments) freeUnused() {
	// Putting the manifest again must cost much less than it frees.
	const worthFreeing = 16
	s.discardUnused()
	var filling []*segment
	for _, unused := range s.unused {
		switch {
		case unused == s.filling:
			filling = append(filling, unused)
		case unused.users == 0 && unused.bytes > worthFreeing*int64(len(unused.manifest.Data)):
			s.weight -= unused.bytes
			unused.bytes = 0
			unused.manifest.Segment = ""
			s.writer.Put(unused.manifest)
		}
	}
	s.unused = filling
}
