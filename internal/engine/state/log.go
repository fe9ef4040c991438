package state

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// The changelog is a sequence of operations, each on the table that the last opTable named. Each segment names its own
// first table. A deletion is written when it happens. A changed entry is written once per commit, with the value that
// it has then. These numbers are stored.
const (
	opTable  = iota + 1 // name, start, end, changed
	opDrop              // no operands
	opUnmark            // no operands
	opDelete            // group, key
	opPut               // group, key, value
	opAppend            // group, key, tail

	opMarked = 0x80 // added to opPut and opAppend
)

// segmentBytes is the size from which the changelog starts a new segment.
const segmentBytes = 4 << 20

// logWriter encodes the changelog.
type logWriter struct {
	write   func(segment []byte) // nil discards the segments
	segment []byte
	// table and changed are what the last opTable in this segment said.
	table   *table
	changed int64
}

// name makes t the table of the next operation.
func (w *logWriter) name(t *table) {
	if len(w.segment) >= segmentBytes {
		w.flush()
	}
	if w.table != t || w.changed != t.changed {
		w.segment = record.AppendBytes(append(w.segment, opTable), t.id.Name)
		for _, n := range [...]int64{t.id.Start, t.id.End, t.changed} {
			w.segment = binary.AppendVarint(w.segment, n)
		}
		w.table = t
		w.changed = t.changed
		t.logged = true
	}
}

func (w *logWriter) flush() {
	if len(w.segment) > 0 && w.write != nil {
		w.write(w.segment)
	}
	w.segment = w.segment[:0]
	w.table = nil
}

func (w *logWriter) drop(t *table) {
	w.name(t)
	w.segment = append(w.segment, opDrop)
}

func (w *logWriter) unmark(t *table) {
	w.name(t)
	w.segment = append(w.segment, opUnmark)
}

func (w *logWriter) delete(t *table, key keyed.Key) {
	w.name(t)
	w.segment = record.AppendBytes(append(w.segment, opDelete, key.Group()), key.Text)
}

// entry writes an entry. It leaves out the first logged bytes of the value, which the changelog already holds.
func (w *logWriter) entry(p *page, ref entryRef, logged int) {
	e := p.at(ref)
	op := byte(opPut)
	if logged > 0 {
		op = opAppend
	}
	if p.marked.has(ref) {
		op |= opMarked
		p.table.loggedMarks = true
	}
	w.name(p.table)
	key := e.key()
	segment := append(w.segment, op, key.Group())
	segment = record.AppendBytes(segment, key.Text)
	w.segment = record.AppendBytes(segment, e.value()[logged:])
}

// page writes a page's dirty entries.
func (w *logWriter) page(p *page) {
	t := p.table
	for ref := range p.dirty.below(len(p.arena)) {
		logged := 0
		if len(t.loggedLen) > 0 {
			text := p.at(ref).text()
			logged = t.loggedLen[text]
			delete(t.loggedLen, text)
		}
		w.entry(p, ref, logged)
	}
	p.dirty.clear()
}

// Commit logs everything that has changed since the last Commit.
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

// Snapshot logs everything, so that earlier segments are no longer needed. It must directly follow Commit or Replay.
func (s *State) Snapshot() {
	for _, t := range s.tables {
		s.log.name(t)
		for p, ref := range t.entries(false) {
			s.log.entry(p, ref, 0)
		}
	}
	s.log.flush()
}
