package join

import (
	"encoding/binary"
	"fmt"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// store is the part that the two operators share. It loads, changes and saves cells, and emits changed pairs.
type store struct {
	*writer
	*matcher
	*plan
	panes   *rows.Panes
	out     keyed.Emitter
	errFull error

	buffer, oldRow []byte
}

func openStore(j *plan, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *store {
	return &store{
		writer:  newWriter(j, env.Named, out),
		matcher: &matcher{plan: j},
		plan:    j,
		panes:   rows.OpenPanes(j.window, env, state, out),
		out:     out,
		errFull: fmt.Errorf("its side of the join already holds %d records of its key; "+
			"filter that key out, or raise `max_rows`", j.maxRows),
	}
}

// load reads the cell that is stored under a key. A cell that is not there is empty, and needs attach before it can
// take rows.
func (s *store) load(c *cell, pane windows.Span, key keyed.Key) (found bool) {
	stored := s.panes.Get(pane, key)
	*c = cell{pane: pane}
	if stored == nil {
		return false
	}
	r := record.NewReader(stored)
	for side := range c.sides {
		for _, n := range c.sides[side].counters() {
			*n = r.Varint()
		}
	}
	if r.Len() > 0 {
		c.flags = r.Varint()
	}
	s.attach(c, key)
	return true
}

// attach tells a cell's lists where their rows are.
func (s *store) attach(c *cell, key keyed.Key) {
	l, r := &c.sides[left].List, &c.sides[right].List
	s.panes.Attach(l, c.pane, key)
	r.Table = l.Table
	r.Owner = key
	r.KeyBuffer = l.KeyBuffer
	r.Side = right
}

// save writes a cell's header.
func (s *store) save(c *cell) {
	s.buffer = s.buffer[:0]
	for side := range c.sides {
		for _, n := range c.sides[side].counters() {
			s.buffer = binary.AppendVarint(s.buffer, *n)
		}
	}
	if c.flags != 0 {
		s.buffer = binary.AppendVarint(s.buffer, c.flags)
	}
	s.panes.Table(c.pane).Put(c.sides[left].Owner, s.buffer)
}

// apply adds, replaces or retracts a message's row in a cell. unemitted is true if nothing has been emitted from the
// cell. An addition then makes no difference that the batch would have to emit, so the cell is not marked.
func (s *store) apply(side int, key keyed.Key, m *message, unemitted bool) {
	var c cell
	if !s.load(&c, m.Span, key) {
		s.attach(&c, key)
	}
	c.flags |= m.flags
	list := &c.sides[side]
	s.removeRow(list, m.row.id)
	switch {
	case len(m.row.data) == 0: // a retraction
	case len(m.row.id) == 0 && list.serials >= s.maxRows && c.flags&flagNull == 0:
		s.refuse(side, m)
	default:
		s.addRow(list, &m.row)
	}
	if unemitted && list.old == 0 && list.Live > 0 {
		list.keepAll()
		s.save(&c)
		return
	}
	s.save(&c)
	s.panes.Mark(c.pane, key)
}

func (s *store) addRow(list *sideList, r *row) {
	if s.isInterval {
		if list.Live == 0 {
			list.earliest = r.time
			list.latest = r.time
			list.staleTimes = 0
		}
		list.coverTimes(r.time, r.time)
	}
	if len(r.id) == 0 {
		r.serial = list.serials
		list.serials++
	}
	s.buffer = r.append(s.buffer[:0])
	list.Add(s.buffer)
}

// removeRow takes out the row that has an ID, if there is one. A row from before this batch becomes an old row.
func (s *store) removeRow(list *sideList, id []byte) {
	var slot int64
	var found bool
	s.oldRow, slot, found = list.Remove(s.oldRow[:0], id)
	if !found {
		return
	}
	t := readRow(s.oldRow).time
	if s.isInterval && list.earliest != list.latest && (t == list.earliest || t == list.latest) {
		list.staleTimes = 1
	}
	if slot < list.firstAdded {
		list.kept--
		list.old++
		s.buffer = record.AppendBytes(s.buffer[:0], s.oldRow)
		list.Table.Append(list.oldKey(), s.buffer)
	}
}

// refuse makes a dead letter of a record past max_rows. Only plain records count, since they come in one order and
// stay. Which of a reducer's rows were past the limit would depend on how the input was cut into batches.
func (s *store) refuse(side int, m *message) {
	if m.Provenance != nil {
		s.out.Reject(m.Provenance, s.errFull)
		return
	}
	// The router did not see that the key was hot, so the dead letter is made from the row itself.
	shape, values := codec.CutRow(m.row.data)
	var block record.Block
	block.Reset(codec.ReadShape(shape))
	block.Append(codec.ReadValues(nil, values)...)
	if s.window.Kind != windows.Global {
		block.Times = []int64{m.row.time}
	}
	s.out.(keyed.InputRejecter).RejectInput(side, &block, s.errFull)
}

// endBatch makes all rows of the changed cells count as kept, and drops the panes that have expired. It calls
// compacted, if that is not nil, for each list whose rows got other slots.
func (s *store) endBatch(changes []windows.Change, now keyed.Progress, compacted func(*sideList)) {
	s.rows.Flush()
	var c cell
	for _, change := range changes {
		for _, key := range change.Keys {
			s.load(&c, change.Pane, key)
			for side := range c.sides {
				list := &c.sides[side]
				if list.old > 0 {
					list.Table.Delete(list.oldKey())
					list.old = 0
				}
				moved := list.Compact()
				if moved && compacted != nil {
					compacted(list)
				}
				list.keepAll()
			}
			if c.sides[left].Live+c.sides[right].Live == 0 {
				s.panes.Table(c.pane).Delete(key)
			} else {
				s.save(&c)
			}
		}
	}
	s.panes.EndBatch(now)
}

// In the functions below, own is the cells that have changed, and around is all the cells in which their rows may have
// partners, own included. The right's turn leaves out the left rows whose pairs the left's turn has covered.

// emitAddedPairs emits the pairs that have an added row in own.
func (s *store) emitAddedPairs(key keyed.Key, window windows.Span, own, around []cell) {
	put := func(p pair) { s.put(key, window, p) }
	s.cross(selection{own, left, added}, selection{around, right, live}, put)
	s.cross(selection{own, right, added}, selection{around, left, kept}, put)
}

// retractLostPairs retracts the pairs that have lost a row in own. The pair of a replaced row keeps its ID, and so
// needs no retraction, unless the cells are mixed and the row's new form no longer makes that pair.
func (s *store) retractLostPairs(key keyed.Key, window windows.Span, own, around []cell) {
	retract := func(p pair) { s.retract(key, window, p) }
	s.cross(selection{own, left, removed}, selection{around, right, previous}, retract)
	s.cross(selection{own, right, removed}, selection{around, left, kept | replaced}, retract)
	if flagsOf(around)&flagMixed == 0 {
		return
	}
	retractIfBroken := func(p pair) {
		l, leftStays := p[left].current()
		r, rightStays := p[right].current()
		if !leftStays || !rightStays || !s.equal(&pair{l, r}) {
			s.retract(key, window, p)
		}
	}
	s.cross(selection{own, left, replaced}, selection{around, right, kept | replaced}, retractIfBroken)
	s.cross(selection{own, right, replaced}, selection{around, left, kept}, retractIfBroken)
}
