package state

import "slices"

// Commit gives the writer everything that has changed since the last Commit. There must be a writer, and no loop under
// way.
func (s *State) Commit() {
	s.unfinished++
	all := &s.segments
	if all.foreign {
		s.takeOver()
	}
	s.pending = slices.DeleteFunc(s.pending, func(t *table) bool { return t.directory == nil })
	for _, t := range s.pending {
		t.writeLogs()
	}
	all.dropSpent()
	all.freeUnused()
	s.compact()
	all.flush()
	all.freeUnused()
	all.written = 0
	if len(s.pending)+len(s.dropped) > 0 || all.foreign && len(all.committed) > 0 {
		s.writeManifests()
	}
	all.foreign = false
	s.unfinished--
}

// takeOver makes the manifests the state's own after its key groups have changed. It also has every table described
// again, since a table that any predecessor had now exists for all the groups.
func (s *State) takeOver() {
	all := &s.segments
	for _, held := range all.committed {
		if held.groups == held.manifest.Groups {
			continue
		}
		all.writer.Delete(held.manifest)
		all.weight -= held.weight()
		held.manifest = held.manifest.narrowed(held.groups)
		all.weight += held.weight()
		all.writer.Put(held.manifest)
	}
	for _, t := range s.tables {
		t.countUncounted()
		t.addPending()
	}
}

// writeManifests describes the fresh segments. They are in the order written, and so the slices of each part are too.
func (s *State) writeManifests() {
	all := &s.segments
	if len(all.fresh) == 0 {
		all.fresh = append(all.fresh, &segment{groups: s.config.Groups})
	}
	w := manifestWriter{first: all.fresh[0], last: all.fresh[len(all.fresh)-1]}
	for _, fresh := range all.fresh {
		fresh.manifest.Data = header{fresh.bytes, Size{Keys: s.entries, Bytes: s.live}}.appendTo(nil)
	}
	for _, id := range s.dropped {
		data := appendRecord(w.first.manifest.Data, kindTable, allGroups, appendTableID(w.body[:0], id, 0))
		w.first.manifest.Data = appendRecord(data, kindDrop, allGroups, nil)
	}
	for _, t := range s.pending {
		t.pending = false
		w.describe(t)
	}
	for _, fresh := range all.fresh {
		all.sequence++
		fresh.manifest.Sequence = all.sequence
		fresh.manifest.Groups = fresh.groups
		all.writer.Put(fresh.manifest)
		all.weight += fresh.weight()
	}
	all.committed = append(all.committed, all.fresh...)
	all.fresh = nil
	s.pending = slices.Delete(s.pending, 0, len(s.pending))
	s.dropped = nil
}

// manifestWriter adds records to the manifests of a commit's segments.
type manifestWriter struct {
	first, last *segment
	table       *table
	body        []byte
}

// describe says what has happened to a table. What voids earlier slices goes before all new ones.
func (w *manifestWriter) describe(t *table) {
	w.table = t
	if t.unmarked {
		t.unmarked = false
		w.add(w.first, kindUnmark, allGroups, nil)
	}
	for index := range t.parts {
		group := byte(allGroups)
		if t.isDivided() {
			group = byte(index)
		}
		w.describePart(&t.parts[index], group)
	}
	if t.namedIn == nil || t.namedIn.isCommitted() {
		w.name(w.last)
	}
}

func (w *manifestWriter) describePart(p *part, group byte) {
	if p.cleared {
		w.add(w.first, kindClear, group, nil)
	}
	// The size goes with the last slice, and so is dropped no earlier than any.
	var sizedIn *segment
	if p.recounted && p.isStored() {
		sizedIn = w.last
	}
	p.cleared = false
	p.recounted = false
	for kept, r := range p.runs {
		for i, piece := range r.pieces {
			if piece.index.segment.isCommitted() {
				break
			}
			sizedIn = piece.index.segment
			if i == 0 {
				w.add(sizedIn, kindRun, group, appendPiece(w.appendMarked(appendNumbers(w.body[:0], int64(kept)), r.marks), piece))
			} else {
				w.add(sizedIn, kindPiece, group, appendPiece(w.body[:0], piece))
			}
		}
	}
	fresh := len(p.logs)
	for fresh > 0 && !p.logs[fresh-1].segment.isCommitted() {
		fresh--
	}
	for _, log := range p.logs[fresh:] {
		sizedIn = log.segment
		w.add(sizedIn, kindLog, group, appendSlice(w.appendMarked(w.body[:0], log.marks), &log))
	}
	if sizedIn != nil {
		w.add(sizedIn, kindSize, group, appendNumbers(w.body[:0], int64(p.count), p.live))
	}
}

func (w *manifestWriter) appendMarked(dst []byte, marks uint32) []byte {
	if marks == w.table.markEra() {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func (w *manifestWriter) add(to *segment, kind, group byte, body []byte) {
	w.name(to)
	to.manifest.Data = appendRecord(to.manifest.Data, kind, group, body)
	if body != nil {
		w.body = body
	}
}

// name makes the table that of a manifest's next records.
func (w *manifestWriter) name(in *segment) {
	t := w.table
	if len(in.tables) > 0 && in.tables[len(in.tables)-1] == t {
		return
	}
	var body [64]byte
	in.tables = append(in.tables, t)
	in.manifest.Data = appendRecord(in.manifest.Data, kindTable, allGroups, appendTableID(body[:0], t.id, t.changed))
	// Any of the commit's segments will do: if it is not the last, the table is only named again a little early.
	t.namedIn = in
}
