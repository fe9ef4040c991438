package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// Open returns the saved state of the config's key groups. It reads only manifests.
func Open(config Config) (*State, error) {
	s := New(config)
	o := opener{state: s, histories: map[keyed.TableID]*history{}}
	all := &s.segments
	for _, m := range config.Reader.Manifests() {
		held := &segment{manifest: m, groups: m.Groups.Intersect(s.config.Groups)}
		if held.groups.IsEmpty() {
			continue
		}
		if err := o.read(held); err != nil {
			return nil, err
		}
		all.committed = append(all.committed, held)
		all.weight += held.weight()
		all.sequence = m.Sequence
		all.foreign = m.Groups != s.config.Groups
	}
	for _, h := range o.histories {
		h.finish()
	}
	for _, held := range all.committed {
		if held.users == 0 {
			all.unused = append(all.unused, held)
		}
	}
	return s, nil
}

// opener follows the manifests of a state's key groups, oldest first.
//
// The oldest manifests may have been dropped, so a record may build on slices that are not there. Such a part has always
// been rewritten since, and a later record replaces it.
type opener struct {
	state     *State
	histories map[keyed.TableID]*history
}

// history is what is known of a table so far.
type history struct {
	*table
	// namings has the last time that each of the state's predecessors has named the table, unless it has dropped it.
	namings []naming
	// unmarkedBy has the last manifests that have voided the marks of some groups.
	unmarkedBy []*segment
}

type naming struct {
	groups  Groups
	changed int64
}

func (h *history) unname(groups Groups) {
	h.namings = slices.DeleteFunc(h.namings, func(n naming) bool { return groups.Overlaps(n.groups) })
}

func (o *opener) read(held *segment) error {
	m := held.manifest
	header, records := readHeader(m.Data)
	if m.Segment != "" {
		held.bytes = header.segmentBytes * int64(held.groups.Len()) / int64(m.Groups.Len())
	}
	var h *history
	for records.Len() > 0 {
		kind, group, body := records.Byte(), records.Byte(), record.NewReader(records.Bytes())
		switch {
		case kind == kindTable:
			h = o.name(held, &body)
		case h == nil || kind < kindTable || kind > kindSize || group > allGroups:
			return record.ErrDamaged
		case kind == kindDrop:
			o.drop(h, held)
			h = nil
		case kind == kindUnmark:
			isEarlier := func(other *segment) bool { return held.groups.Covers(other.groups) }
			h.unmarkedBy = append(slices.DeleteFunc(h.unmarkedBy, isEarlier), held)
		default:
			h.apply(held, kind, group, &body)
		}
		if body.Err() != nil {
			return body.Err()
		}
	}
	return records.Err()
}

func (o *opener) name(held *segment, body *record.Reader) *history {
	id := keyed.TableID{Name: body.Text(), Start: body.Varint(), End: body.Varint()}
	changed := body.Varint()
	h := o.histories[id]
	if h == nil {
		id.Name = strings.Clone(id.Name)
		h = &history{table: o.state.newTable(id)}
		o.histories[id] = h
	}
	h.unname(held.groups)
	h.namings = append(h.namings, naming{held.groups, changed})
	h.namedIn = held
	held.tables = append(held.tables, h.table)
	return h
}

func (o *opener) drop(h *history, held *segment) {
	h.unname(held.groups)
	if len(h.namings) > 0 {
		h.apply(held, kindClear, allGroups, nil)
		return
	}
	h.directory = nil
	h.parts = nil
	h.namedIn = nil
	delete(o.histories, h.id)
	delete(o.state.tables, h.id)
}

// apply takes a record about one part, or about all that the manifest has.
func (h *history) apply(held *segment, kind, group byte, body *record.Reader) {
	owned := h.state.config.Groups
	switch {
	case group == allGroups && !h.isDivided():
		h.parts[0].apply(held, kind, body, held.manifest.Groups == owned)
	case group == allGroups:
		// Another of the state's predecessors had a part for each group.
		for group := range held.groups.All() {
			var again record.Reader
			if body != nil {
				again = *body
			}
			h.parts[group].apply(held, kind, &again, false)
		}
	case held.groups.Has(group):
		if !h.isDivided() {
			h.parts = h.parts[0].divided(owned)
		}
		h.parts[group].apply(held, kind, body, true)
	}
}

// apply takes a record from a segment's manifest. sizeFits says that a size in it is for exactly the part's key groups.
func (p *part) apply(held *segment, kind byte, body *record.Reader, sizeFits bool) {
	if kind == kindSize {
		if sizeFits {
			p.count, p.live = int(body.Uvarint()), int64(body.Uvarint())
			p.uncounted = false
		}
		return
	}
	p.uncounted = true
	switch kind {
	case kindClear:
		p.cut(held.groups, 0)
	case kindLog:
		marks := uint32(body.Byte())
		log := readSlice(body, held)
		log.marks = marks
		p.logs = append(p.logs, log)
	case kindRun:
		p.cut(held.groups, int(body.Uvarint()))
		r := &run{marks: uint32(body.Byte())}
		r.add(readPiece(body, held))
		p.runs = append(p.runs, r)
	case kindPiece:
		p.continueRun(readPiece(body, held))
	}
}

func (p *part) continueRun(next *piece) {
	for _, r := range slices.Backward(p.runs) {
		if !r.groups().Overlaps(next.index.segment.groups) {
			continue
		}
		// The parts of a table that has been divided share the run, and another may have added the piece.
		if r.pieces[len(r.pieces)-1].index != next.index {
			r.add(next)
		}
		return
	}
}

// cut deletes the logs that hold for some key groups, and all such runs but the oldest few.
func (p *part) cut(groups Groups, keptRuns int) {
	p.logs = slices.DeleteFunc(p.logs, func(log slice) bool { return log.segment.groups.Overlaps(groups) })
	keptRuns = min(keptRuns, len(p.runs))
	rest := slices.DeleteFunc(p.runs[keptRuns:], func(r *run) bool { return r.groups().Overlaps(groups) })
	p.runs = p.runs[:keptRuns+len(rest)]
}

// finish makes the table ready for use.
func (h *history) finish() {
	s := h.state
	s.live += h.overhead()
	h.changed = slices.MaxFunc(h.namings, func(a, b naming) int { return cmp.Compare(a.changed, b.changed) }).changed
	if h.isDivided() {
		s.divided++
	}
	for i := range h.parts {
		p := &h.parts[i]
		s.segments.retain(p)
		h.setResidence(p, p.storedResidence())
		count, live := p.count, p.live
		p.count, p.live = 0, 0
		p.uncounted = p.uncounted && p.isStored()
		h.hasUncounted = h.hasUncounted || p.uncounted
		if p.isStored() && !p.uncounted {
			h.resize(p, count, live)
		}
		for _, r := range p.runs {
			r.marks = h.marksNow(r.marks, r.pieces[0].index.segment)
		}
		for j := range p.logs {
			log := &p.logs[j]
			log.marks = h.marksNow(log.marks, log.segment)
			p.loggedMarks = max(p.loggedMarks, log.marks)
		}
	}
}

// marksNow returns the [slice.marks] of a slice that was written to a segment with or without marks.
func (h *history) marksNow(marks uint32, in *segment) uint32 {
	voids := func(by *segment) bool {
		return by.manifest.Sequence > in.manifest.Sequence && by.groups.Overlaps(in.groups)
	}
	if marks == 0 || slices.ContainsFunc(h.unmarkedBy, voids) {
		return 0
	}
	h.hasMarks = true
	h.storedMarks = true
	return h.markEra()
}
