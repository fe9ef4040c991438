package state

import (
	"encoding/binary"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// The log is a run of operations, each on the table that was last named. Deletions are written as they happen, and an
// entry once per commit, as it then stands. These numbers are stored.
const (
	opTable  = iota + 1 // name, start, end, changed
	opDrop              //
	opUnmark            //
	opDelete            // group, key
	opPut               // group, key, value
	opAppend            // group, key, tail

	opMarked = 0x80 // added to opPut and opAppend
)

const pieceBytes = 4 << 20

type logWriter struct {
	write   func(piece []byte)
	piece   []byte
	table   *table // the last one named in this piece
	changed int64  // with this time
}

// name makes t the table of the next operation.
func (w *logWriter) name(t *table) {
	if len(w.piece) >= pieceBytes {
		w.flush()
	}
	if w.table != t || w.changed != t.changed {
		w.piece = record.AppendBytes(append(w.piece, opTable), t.id.Name)
		for _, n := range [...]int64{t.id.Start, t.id.End, t.changed} {
			w.piece = binary.AppendVarint(w.piece, n)
		}
		w.table, w.changed, t.logged = t, t.changed, true
	}
}

func (w *logWriter) flush() {
	if len(w.piece) > 0 && w.write != nil {
		w.write(w.piece)
	}
	w.piece, w.table = w.piece[:0], nil
}

func (w *logWriter) drop(t *table) {
	w.name(t)
	w.piece = append(w.piece, opDrop)
}

func (w *logWriter) unmark(t *table) {
	w.name(t)
	w.piece = append(w.piece, opUnmark)
}

func (w *logWriter) delete(t *table, key keyed.Key) {
	w.name(t)
	w.piece = record.AppendBytes(append(w.piece, opDelete, key.Group()), key.Text)
}

// entry writes an entry, leaving out so many bytes of its value, which the log already holds.
func (w *logWriter) entry(p *page, where place, held int) {
	op, e := byte(opPut), p.at(where)
	if held > 0 {
		op = opAppend
	}
	if p.marked.has(where) {
		op, p.table.loggedMarks = op|opMarked, true
	}
	w.name(p.table)
	key := e.key()
	w.piece = record.AppendBytes(record.AppendBytes(append(w.piece, op, key.Group()), key.Text), e.value()[held:])
}

func (w *logWriter) page(p *page) {
	t := p.table
	for where := range p.dirty.below(len(p.arena)) {
		held := 0
		if len(t.loggedLen) > 0 {
			text := p.at(where).text()
			held = t.loggedLen[text]
			delete(t.loggedLen, text)
		}
		w.entry(p, where, held)
	}
	p.dirty.clear()
}

// Commit logs all that changed since the last one.
func (s *State) Commit() {
	for _, t := range s.pending {
		t.pending = false
		if t.directory != nil {
			s.log.name(t)
			for p := range t.pages() {
				s.log.page(p)
			}
		}
	}
	clear(s.pending)
	s.pending = s.pending[:0]
	s.log.flush()
	s.Recycle()
}

// Snapshot logs everything, so that earlier pieces are no longer needed. It must directly follow Commit or Replay.
func (s *State) Snapshot() {
	for _, t := range s.tables {
		s.log.name(t)
		for p, where := range t.entries(false) {
			s.log.entry(p, where, 0)
		}
	}
	s.log.flush()
}

// Replay applies a piece of one operator's log, leaving out the keys of other groups. It logs nothing.
func (s *State) Replay(piece []byte) error {
	defer s.quietly()()
	var t *table
	r := record.NewReader(piece)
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
			if key, value := keyed.KeyIn(r.Byte(), r.Text()), r.Bytes(); s.Owns(key) {
				t.restore(key, value, op&^opMarked == opAppend, op&opMarked != 0)
			}
		default:
			return record.ErrDamaged
		}
	}
	return r.Err()
}

func (t *table) restore(key keyed.Key, value []byte, appending, marked bool) {
	p, where := t.write(key, value, appending)
	if p.marked.remove(where); marked {
		p.marked.add(where)
		t.hasMarks, t.loggedMarks = true, true
	}
	t.tidy(p)
}

// Absorb moves every table of other, whose keys are not in s, into s. It logs nothing, so a snapshot must follow.
func (s *State) Absorb(other *State) { s.AbsorbRegrouped(other, nil) }

// AbsorbRegrouped is Absorb for entries whose groups change, unless regroup is nil. It leaves out those of other groups.
func (s *State) AbsorbRegrouped(other *State, regroup func(table keyed.TableID, key keyed.Key) uint8) {
	defer s.quietly()()
	for id, from := range other.tables {
		s.now = from.changed
		if t := s.tables[id]; t != nil {
			s.now = max(s.now, t.changed)
		}
		into := s.table(id)
		into.changed = s.now
		for p, where := range from.entries(false) {
			key := p.at(where).key()
			if regroup != nil {
				key = keyed.KeyIn(regroup(id, key), key.Text)
			}
			if s.Owns(key) {
				into.restore(key, p.at(where).value(), false, p.marked.has(where))
			}
		}
		other.Drop(id)
		other.Recycle()
	}
}

// quietly turns the log off, until the function that it returns takes all changes since as logged.
func (s *State) quietly() (end func()) {
	now := s.now
	s.log.write = nil
	return func() {
		s.Commit()
		s.log.write, s.now = s.config.Log, now
	}
}
