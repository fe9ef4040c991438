package reducers

import (
	"encoding/binary"
	"fmt"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// joinRow is a row of one side.
type joinRow struct {
	present bool
	// A plain record has no id, and is known by its serial number in its cell together with its time.
	id           []byte
	serial, time int64
	status       joinStatus
	// spelling is the row's key, where that differs from its cell's.
	spelling []byte
	whole    []byte
	// gone marks the old form of a row, whose new one is successor, if it has any.
	gone      bool
	successor []byte
}

// joinRespelled is added to a stored row's status if a spelling follows its time.
const joinRespelled = 0x80

func (r *joinRow) append(dst []byte) []byte {
	dst = append(record.AppendBytes(dst, r.id), byte(r.status))
	status := len(dst) - 1
	dst = binary.AppendVarint(binary.AppendVarint(dst, r.serial), r.time)
	if len(r.spelling) > 0 {
		dst[status] |= joinRespelled
		dst = record.AppendBytes(dst, r.spelling)
	}
	return append(dst, r.whole...)
}

func readJoinRow(stored []byte) joinRow {
	r := record.NewReader(stored)
	row := joinRow{present: true, id: r.Bytes(), status: joinStatus(r.Byte()), serial: r.Varint(), time: r.Varint()}
	if row.status&joinRespelled != 0 {
		row.status &^= joinRespelled
		row.spelling = r.Bytes()
	}
	row.whole = r.Rest()
	return row
}

// joinCell is one key's rows in a pane or, under `within`, in a bucket.
type joinCell struct {
	pane  windows.Span
	sides [2]joinSide
	flags int64
}

// joinSide tells its rows apart by how they have changed since the last batch, which is all that emitting the
// difference takes. Slots from settled on are fresh. Earlier rows are kept, or gone and listed in the note.
type joinSide struct {
	rowList
	settled, kept, gone int64
	serials             int64
	// Under `within`, these are the rows' extreme times, unless one of those rows was removed and blurred is 1.
	earliest, latest, blurred int64
}

func (s *joinSide) numbers() [9]*int64 {
	return [...]*int64{&s.slots, &s.live, &s.settled, &s.kept, &s.gone, &s.serials, &s.earliest, &s.latest, &s.blurred}
}

func (s *joinSide) changed() bool { return s.gone > 0 || s.live > s.kept }

// A joinAge selects rows of a side.
type joinAge uint8

const (
	joinKept joinAge = 1 << iota
	joinFresh
	// joinReplaced is the old form of a row that is fresh too, and joinRemoved that of one which is not.
	joinReplaced
	joinRemoved

	joinLive   = joinKept | joinFresh
	joinGone   = joinReplaced | joinRemoved
	joinFormer = joinKept | joinGone
)

// joinRows is the rows of some ages on one side of some cells.
type joinRows struct {
	cells []joinCell
	side  int
	ages  joinAge
}

// most returns the number of rows, or more if only some of the gone ones are selected.
func (rows joinRows) most() (n int64) {
	for i := range rows.cells {
		s := &rows.cells[i].sides[rows.side]
		if rows.ages&joinKept != 0 {
			n += s.kept
		}
		if rows.ages&joinFresh != 0 {
			n += s.live - s.kept
		}
		if rows.ages&joinGone != 0 {
			n += s.gone
		}
	}
	return n
}

// each calls visit, which must not write to the rows' tables.
func (rows joinRows) each(visit func(joinRow)) {
	rows.while(func(row joinRow) bool {
		visit(row)
		return true
	})
}

// while is each, until visit returns false.
func (rows joinRows) while(visit func(joinRow) bool) {
	for i := range rows.cells {
		s := &rows.cells[i].sides[rows.side]
		from, to := s.settled, s.settled
		if rows.ages&joinKept != 0 {
			from = 0
		}
		if rows.ages&joinFresh != 0 {
			to = s.slots
		}
		for _, stored := range s.between(from, to) {
			if !visit(readJoinRow(stored)) {
				return
			}
		}
		if rows.ages&joinGone == 0 || s.gone == 0 {
			continue
		}
		note, _ := s.table.Get(s.noteKey())
		for r := record.NewReader(note); r.Len() > 0; {
			row, age := readJoinRow(r.Bytes()), joinRemoved
			row.gone = true
			if slot, back := s.find(row.id); back {
				age = joinReplaced
				row.successor, _ = s.table.Get(s.slotKey(slot))
			}
			if rows.ages&age != 0 && !visit(row) {
				return
			}
		}
	}
}

// joinStore is what the two kinds of join operator share.
type joinStore struct {
	*joinWriter
	panes *rowPanes
	out   operator.Emitter

	errFull         error
	cellKey, buffer []byte
	old             []byte
	held            []joinRow
	cells           []joinCell
	keyReaders      [2]joinKeyReader
}

func (j *joinPlan) open(env *operator.ReducerEnv, state operator.State, out operator.Emitter) operator.Operator {
	s := &joinStore{
		joinWriter: newJoinWriter(j, env.Named, out), panes: openRowPanes(state, out, j.window, env.Progress), out: out,
		errFull: fmt.Errorf("its side of the join already holds %d records of its key; filter that key out, or raise `max_rows`", j.maxRows),
	}
	if j.near {
		return openJoinNear(s)
	}
	if j.window.kind != windowAll && env.Lowered > env.Progress.Watermark {
		for _, window := range s.panes.windowsEnding(env.Progress.Watermark, env.Lowered) {
			state.Table(tableID(rowsShownTable, window))
		}
	}
	return joinOver{s}
}

// load reads the cell that is stored under a key. One that is not there is empty, and has no table for its rows.
func (s *joinStore) load(c *joinCell, pane windows.Span, key operator.Key) (found bool) {
	stored := s.panes.stored(pane, key)
	*c = joinCell{pane: pane}
	if stored == nil {
		return false
	}
	r := record.NewReader(stored)
	for side := range c.sides {
		for _, n := range c.sides[side].numbers() {
			*n = r.Varint()
		}
	}
	if r.Len() > 0 {
		c.flags = r.Varint()
	}
	s.attach(c, key)
	return true
}

func (s *joinStore) attach(c *joinCell, key operator.Key) {
	left, right := &c.sides[joinLeft], &c.sides[joinRight]
	s.panes.attach(&left.rowList, c.pane, key)
	right.table, right.owner, right.scratch, right.side = left.table, key, left.scratch, joinRight
}

func (s *joinStore) save(c *joinCell) {
	s.buffer = s.buffer[:0]
	for side := range c.sides {
		for _, n := range c.sides[side].numbers() {
			s.buffer = binary.AppendVarint(s.buffer, *n)
		}
	}
	if c.flags != 0 {
		s.buffer = binary.AppendVarint(s.buffer, c.flags)
	}
	s.panes.table(c.pane).Put(c.sides[joinLeft].owner, s.buffer)
}

// joinMessage is what [joinRouter] sends.
type joinMessage struct {
	envelope
	// flags are those that the row gives its cell.
	flags int64
	row   joinRow
}

func (m *joinMessage) read(payload []byte) {
	m.envelope, payload = openEnvelope(payload)
	r := record.NewReader(payload)
	m.row = joinRow{id: r.Bytes(), time: r.Varint()}
	m.flags = int64(r.Byte())
	if m.flags&joinMixed != 0 {
		m.row.spelling = r.Bytes()
	}
	m.row.whole = r.Rest()
}

// change adds a row to a cell or, if it has no fields and values, removes it. unseen says that nothing has been
// emitted from the cell, so that a mere addition needs no further look when the batch ends.
func (s *joinStore) change(side int, key operator.Key, m *joinMessage, unseen bool) {
	var c joinCell
	if !s.load(&c, m.span, key) {
		s.attach(&c, key)
	}
	c.flags |= m.flags
	own, row := &c.sides[side], &m.row
	s.takeOut(own, row.id)
	switch {
	case len(row.whole) == 0:
	case len(row.id) == 0 && own.serials >= s.maxRows && c.flags&joinHasNull == 0:
		s.refuse(side, m)
	default:
		if s.near && own.live == 0 {
			own.earliest, own.latest, own.blurred = row.time, row.time, 0
		} else if s.near {
			own.earliest, own.latest = min(own.earliest, row.time), max(own.latest, row.time)
		}
		if len(row.id) == 0 {
			row.serial = own.serials
			own.serials++
		}
		s.buffer = row.append(s.buffer[:0])
		own.add(s.buffer)
	}
	settled := unseen && own.gone == 0 && own.live > 0
	if settled {
		own.settled, own.kept = own.slots, own.live
	}
	if s.save(&c); !settled {
		s.panes.table(c.pane).Mark(key)
		s.panes.noteMarks(c.pane)
	}
}

// refuse makes a dead letter of a record past max_rows. Only plain records count, since they come in one order and stay.
// Which of a reducer's rows were past the limit would depend on how the input was cut into batches.
func (s *joinStore) refuse(side int, m *joinMessage) {
	if m.letter != nil {
		s.out.Reject(m.letter, s.errFull)
		return
	}
	shape, values := cutSized(m.row.whole)
	block := record.Block{}
	block.Reset(shapeFields(shape))
	block.Append(readRowValues(nil, values)...)
	if s.window.kind != windowAll {
		block.Times = []int64{m.row.time}
	}
	s.out.(operator.InputRejecter).RejectInput(side, &block, s.errFull)
}

func (s *joinStore) takeOut(own *joinSide, id []byte) {
	var slot int64
	var found bool
	if s.old, slot, found = own.remove(s.old[:0], id); !found {
		return
	}
	row := readJoinRow(s.old)
	if s.near && own.earliest != own.latest && (row.time == own.earliest || row.time == own.latest) {
		own.blurred = 1
	}
	if slot < own.settled {
		own.kept, own.gone = own.kept-1, own.gone+1
		s.buffer = record.AppendBytes(s.buffer[:0], s.old)
		own.table.Append(own.noteKey(), s.buffer)
	}
}

// joinChanges is the keys of the cells that changed in a pane.
type joinChanges struct {
	pane windows.Span
	keys []operator.Key
}

func (s *joinStore) takeChanges() (changes []joinChanges) {
	for _, pane := range s.panes.takeMarked() {
		changes = append(changes, joinChanges{pane, s.panes.takeChanged(pane)})
	}
	return changes
}

// settle ends a batch, after which all rows count as kept. It calls packed for a side whose rows got other slots.
func (s *joinStore) settle(changes []joinChanges, now operator.Progress, packed func(*joinSide)) {
	s.rows.flush()
	var c joinCell
	for _, change := range changes {
		for _, key := range change.keys {
			s.load(&c, change.pane, key)
			for side := range c.sides {
				own := &c.sides[side]
				if own.gone > 0 {
					own.table.Delete(own.noteKey())
				}
				if own.pack() && packed != nil {
					packed(own)
				}
				own.settled, own.kept, own.gone = own.slots, own.live, 0
			}
			if c.sides[joinLeft].live+c.sides[joinRight].live == 0 {
				s.panes.table(c.pane).Delete(key)
			} else {
				s.save(&c)
			}
		}
	}
	s.panes.watermark = now.Watermark
	s.panes.expire(now)
}

// withdrawPairs removes the pairs that have lost a row in own, whose partners are in around.
func (s *joinStore) withdrawPairs(key operator.Key, window windows.Span, own, around []joinCell) {
	remove := func(pair joinPair) { s.remove(key, window, pair) }
	s.cross(joinRows{own, joinLeft, joinRemoved}, joinRows{around, joinRight, joinFormer}, remove)
	s.cross(joinRows{own, joinRight, joinRemoved}, joinRows{around, joinLeft, joinKept | joinReplaced}, remove)
	if joinFlags(around)&joinMixed != 0 {
		s.withdrawBrokenPairs(key, window, own, around)
	}
}

// emitFreshPairs emits the pairs that have a fresh row in own, whose partners are in around.
func (s *joinStore) emitFreshPairs(key operator.Key, window windows.Span, own, around []joinCell) {
	put := func(pair joinPair) { s.put(key, window, pair) }
	s.cross(joinRows{own, joinLeft, joinFresh}, joinRows{around, joinRight, joinLive}, put)
	s.cross(joinRows{own, joinRight, joinFresh}, joinRows{around, joinLeft, joinKept}, put)
}
