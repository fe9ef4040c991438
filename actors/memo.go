package actors

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// memo remembers, in a reducer's state, what each of its rows last became at the end of one edge: no row, one, or
// several. That is what lets stateless steps follow a reducer. When the row is replaced or removed, a later reducer
// gets the old rows back to subtract, exactly as it had them even if the steps have been edited since, and a sink gets
// a removal for each that is gone.
//
// An entry is the number of slots that the later reducer had, and then a block for each row. Entries are kept in
// tables by row time, so that those which can no longer change go at once.
type memo struct {
	edge   *edge
	state  *state.State
	name   string
	width  int64
	tables []plugin.TableID // by End

	// For the producer's block in hand, by row.
	before, after [][]byte
	one, removals record.Block
	removalSlots  int
}

const memoPrefix = "@sent "

func memoName(e *job.Edge) string { return memoPrefix + edgeName(e) }

func openMemo(e *edge, s *state.State) *memo {
	m := &memo{edge: e, state: s, name: memoName(e.Edge), width: 1 << 30} // about a second
	if e.From.Reducer.Output.Time == plugin.EventTime {
		m.width = 1 << 38 // about five minutes, since a replay can span years
	}
	m.tables = s.Tables(m.name)
	return m
}

func (m *memo) tableOf(times []int64, row int) plugin.TableID {
	if times == nil {
		return plugin.TableID{Name: m.name, End: math.MaxInt64}
	}
	start := times[row] &^ (m.width - 1)
	return plugin.TableID{Name: m.name, Start: start, End: start + m.width}
}

// key keeps a row's entry with the state that the row comes from.
func (m *memo) key(id string) plugin.Key { return plugin.KeyIn(m.edge.From.Reducer.RowGroup(id), id) }

// recall looks up the rows of a producer's block. A later reducer gets them back at once, ahead of the new ones.
func (m *memo) recall(block *record.Block) {
	for len(m.before) < block.Len {
		m.before, m.after = append(m.before, nil), append(m.after, nil)
	}
	for row, id := range block.IDs {
		m.before[row], m.after[row] = m.before[row][:0], m.after[row][:0]
		if table := m.state.Find(m.tableOf(block.Times, row)); table != nil {
			entry, _ := table.Get(m.key(id))
			m.before[row] = append(m.before[row], entry...)
		}
		if m.edge.Reducer != nil {
			m.withdraw(m.before[row], nil)
		}
	}
	m.flush()
}

// assume remembers rows that went down the edge, one for one, before it had a memo, with such of the sink's fields as
// they have.
func (m *memo) assume(block *record.Block) {
	for row, id := range block.IDs {
		var sent record.Block
		sent.Take(block, []int32{int32(row)})
		if whole := block.Record(row); m.edge.Fields != nil {
			sent.Fields, sent.Columns = m.edge.Fields, nil
			for _, name := range sent.Fields {
				sent.Columns = append(sent.Columns, []record.Value{whole.Get(name)})
			}
		}
		m.table(m.tableOf(block.Times, row)).Put(m.key(id), record.AppendBlock(binary.AppendUvarint(nil, 0), &sent))
	}
}

// note adds the rows that have reached the edge to their entries.
func (m *memo) note(in *frame) {
	var view record.Block
	view.Reset(in.Fields)
	view.Len = 1
	for row := range in.Len {
		for i, column := range in.Columns {
			view.Columns[i] = column[row : row+1]
		}
		view.Times, view.Starts, view.IDs = only(in.Times, row), only(in.Starts, row), only(in.IDs, row)
		entry := &m.after[in.rootRow(row)]
		if len(*entry) == 0 {
			*entry = binary.AppendUvarint(*entry, uint64(m.edge.slots))
		}
		*entry = record.AppendBlock(*entry, &view)
	}
}

func only[T any](all []T, row int) []T {
	if all == nil {
		return nil
	}
	return all[row : row+1]
}

// settle stores the new entries, and tells a sink of the rows that are gone.
func (m *memo) settle(block *record.Block) {
	for row, id := range block.IDs {
		before, after := m.before[row], m.after[row]
		if slices.Equal(before, after) {
			continue
		}
		if m.edge.Sink != nil && len(before) > 0 {
			m.withdraw(before, m.identities(after))
		}
		if table := m.tableOf(block.Times, row); len(after) == 0 {
			m.forget(table, id)
		} else {
			m.table(table).Put(m.key(id), after)
		}
	}
	m.flush()
}

func (m *memo) identities(entry []byte) []string {
	var ids []string
	r := record.NewReader(entry)
	for r.Uvarint(); r.Len() > 0; {
		r.Block(&m.one)
		ids = append(ids, m.one.IDs[0])
	}
	slices.Sort(ids)
	return ids
}

// withdraw queues the removal of an entry's rows, but for those whose identity is among the sorted ones that stay.
func (m *memo) withdraw(entry []byte, stay []string) {
	r := record.NewReader(entry)
	for slots := int(r.Uvarint()); r.Len() > 0; {
		r.Block(&m.one)
		if _, stays := slices.BinarySearch(stay, m.one.IDs[0]); stays {
			continue
		}
		b := &m.removals
		if b.Len == 0 || slots != m.removalSlots || !slices.Equal(b.Fields, m.one.Fields) || len(m.one.Times) != min(1, len(b.Times)) {
			m.flush()
			b.Reset(slices.Clone(m.one.Fields))
			b.Removed, m.removalSlots = true, slots
		}
		for i := range b.Columns {
			b.Columns[i] = append(b.Columns[i], m.one.Columns[i][0])
		}
		b.Times, b.Starts, b.IDs = append(b.Times, m.one.Times...), append(b.Starts, m.one.Starts...), append(b.IDs, m.one.IDs...)
		b.Len++
	}
}

func (m *memo) flush() {
	if m.removals.Len > 0 {
		all := m.edge.slots
		m.edge.slots = m.removalSlots
		m.edge.send(&frame{Block: m.removals})
		m.edge.slots, m.removals.Len = all, 0
	}
}

func (m *memo) search(id plugin.TableID) (int, bool) {
	return slices.BinarySearchFunc(m.tables, id, func(a, b plugin.TableID) int { return cmp.Compare(a.End, b.End) })
}

func (m *memo) table(id plugin.TableID) plugin.Table {
	if at, found := m.search(id); !found {
		m.tables = slices.Insert(m.tables, at, id)
	}
	return m.state.Table(id)
}

func (m *memo) forget(id plugin.TableID, row string) {
	table := m.state.Find(id)
	if table == nil {
		return
	}
	if table.Delete(m.key(row)); table.Len() == 0 {
		at, _ := m.search(id)
		m.tables = slices.Delete(m.tables, at, at+1)
		m.state.Drop(id)
	}
}

// forgetBefore drops the entries of rows that are all earlier than floor.
func (m *memo) forgetBefore(floor int64) {
	for len(m.tables) > 0 && m.tables[0].End <= floor {
		m.state.Drop(m.tables[0])
		m.tables = m.tables[1:]
	}
}
