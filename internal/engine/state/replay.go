package state

import (
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// Replay applies a segment of one operator's changelog. It skips keys outside the state's groups, and logs nothing.
func (s *State) Replay(segment []byte) error {
	resume := s.pauseLog()
	defer resume()
	var t *table
	r := record.NewReader(segment)
	for r.Len() > 0 {
		op := r.Byte()
		if op == opTable {
			id := keyed.TableID{Name: strings.Clone(r.Text()), Start: r.Varint(), End: r.Varint()}
			s.now = r.Varint()
			t = s.table(id)
			t.changed = s.now
			continue
		}
		if t == nil {
			return record.ErrDamaged
		}
		switch op &^ opMarked {
		case opDrop:
			s.Drop(t.id)
			t = nil
		case opUnmark:
			t.Unmark()
		case opDelete:
			t.Delete(keyed.KeyIn(r.Byte(), r.Text()))
		case opPut, opAppend:
			key := keyed.KeyIn(r.Byte(), r.Text())
			value := r.Bytes()
			if s.Owns(key) {
				t.restore(key, value, op&^opMarked == opAppend, op&opMarked != 0)
			}
		default:
			return record.ErrDamaged
		}
	}
	return r.Err()
}

// restore writes an entry and sets its mark, without making the entry dirty.
func (t *table) restore(key keyed.Key, value []byte, appending, marked bool) {
	p, ref := t.write(key, value, appending)
	p.marked.remove(ref)
	if marked {
		p.marked.add(ref)
		t.hasMarks = true
		t.loggedMarks = true
	}
	t.tidy(p)
}

// Absorb moves every table of other into s. The two states must have no key in common. Absorb skips keys outside the
// groups of s. It logs nothing, so a snapshot must follow.
func (s *State) Absorb(other *State) { s.AbsorbRegrouped(other, nil) }

// AbsorbRegrouped is like [State.Absorb], but first moves each key to the group that regroup returns. A nil regroup
// leaves the keys as they are.
func (s *State) AbsorbRegrouped(other *State, regroup func(table keyed.TableID, key keyed.Key) uint8) {
	resume := s.pauseLog()
	defer resume()
	for id, from := range other.tables {
		s.now = from.changed
		if t := s.tables[id]; t != nil {
			s.now = max(s.now, t.changed)
		}
		into := s.table(id)
		into.changed = s.now
		for p, ref := range from.entries(false) {
			key := p.at(ref).key()
			if regroup != nil {
				key = keyed.KeyIn(regroup(id, key), key.Text)
			}
			if s.Owns(key) {
				into.restore(key, p.at(ref).value(), false, p.marked.has(ref))
			}
		}
		other.Drop(id)
		other.Recycle()
	}
}

// pauseLog turns the changelog off. Calling resume turns it on again, treats the changes in between as logged, and
// restores the arrival time.
func (s *State) pauseLog() (resume func()) {
	now := s.now
	s.log.write = nil
	return func() {
		s.Commit()
		s.log.write = s.config.Log
		s.now = now
	}
}
