package actors

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/record"
)

// memo remembers what each of a reducer's rows last became at the end of one edge: no row, one, or several. That is
// what lets stateless steps follow a reducer. When the row is replaced or removed, a later reducer gets the old rows back
// to subtract, exactly as it had them even if the steps have been edited since. A sink gets a removal for each row that
// is gone, and is spared each that is the same.
type memo struct {
	sentRows
	edge *edge
	// whole says that it keeps all rows, and not just those of open windows.
	whole bool
	// edited says that an edit is taking effect, and unnamed that a changed row must then be removed as it was, since its
	// readers could not tell that the new one replaces it.
	edited, unnamed bool

	// inHand says that it follows the producer's present block. The lists are by row of that, and unmatched has the part
	// of before that no new row has been compared with.
	inHand                   bool
	before, after, unmatched [][]byte
	changed                  []int32
	fresh                    frame
	one                      record.Block
	removals                 rowGatherer
	removalSlots             int
}

func openMemo(e *edge, s *state.State) *memo {
	m := &memo{
		sentRows: openSentRows(s, &e.From.Reducer.ReducerPlan, e.To().Number, e.Input),
		edge:     e, whole: e.Remembers,
	}
	m.removals.take = m.sendRemovals
	return m
}

// floor is the earliest time of a row that is worth an entry.
func (m *memo) floor() int64 {
	if m.whole {
		return math.MinInt64
	}
	return m.edge.p.watermark
}

// concerns reports whether any of a block's rows may have an entry, or is to get one.
func (m *memo) concerns(block *record.Block) bool {
	if m.whole || len(m.coarse) > 0 {
		return true
	}
	earliest := m.floor()
	if len(m.tables) > 0 {
		earliest = min(earliest, m.tables[0].End-1)
	}
	return slices.Max(block.Times) >= earliest
}

// recall looks up the rows of a producer's block. A later reducer gets them back at once, ahead of the new ones.
func (m *memo) recall(block *record.Block) {
	m.inHand = m.concerns(block)
	if !m.inHand {
		return
	}
	for len(m.before) < block.Len {
		m.before, m.after = append(m.before, nil), append(m.after, nil)
		m.unmatched = append(m.unmatched, nil)
	}
	for row, id := range block.IDs {
		table := m.tableOf(block, row)
		if len(m.coarse) > 0 {
			m.refine(table, id, block.Times[row])
		}
		m.before[row] = append(m.before[row][:0], m.get(table, id)...)
		m.after[row], m.unmatched[row] = m.after[row][:0], nil
		if m.edge.Reducer != nil {
			m.withdraw(m.before[row], nil)
		} else if len(m.before[row]) > 0 && m.before[row][0] == sure {
			m.unmatched[row] = m.before[row][1:]
		}
	}
	m.removals.flush()
}

// assume remembers rows that went down the edge, one for one, before it had a memo, with such of the sink's fields as
// they have.
func (m *memo) assume(block *record.Block) {
	sent := *block
	if m.edge.Fields != nil {
		sent.Fields, sent.Columns = m.edge.Fields, nil
		for _, name := range sent.Fields {
			if at := slices.Index(m.edge.Names, name); at >= 0 {
				name = m.plan.Output.By[at] // a step may have renamed it
			}
			sent.Columns = append(sent.Columns, block.Column(name, new([]record.Value)))
		}
	}
	for row := range sent.Len {
		m.putRow(&sent, row)
	}
}

// note adds the rows that have reached the edge to their entries, and returns those that are to be sent.
func (m *memo) note(in *frame) *frame {
	skips := m.edge.Sink != nil && !m.edge.Repeats && m.edge.p.replaying != refusedRow
	var view record.Block
	view.Reset(in.Fields)
	view.Len = 1
	m.changed = m.changed[:0]
	for row := range in.Len {
		for i, column := range in.Columns {
			view.Columns[i] = column[row : row+1]
		}
		view.Times, view.Starts, view.IDs = only(in.Times, row), only(in.Starts, row), only(in.IDs, row)
		root := in.rootRow(row)
		entry := &m.after[root]
		if len(*entry) == 0 {
			*entry = binary.AppendUvarint(*entry, uint64(m.edge.slots))
		}
		start := len(*entry)
		*entry = record.AppendBlock(*entry, &view)
		if !skips || !m.wasSent(root, in.IDs[row], (*entry)[start:]) {
			m.changed = append(m.changed, int32(row))
		}
	}
	if len(m.changed) == in.Len {
		return in
	}
	m.fresh.Take(&in.Block, m.changed)
	return &m.fresh
}

// wasSent reports whether a row's entry had this piece. Pieces come in the order of their identities.
func (m *memo) wasSent(root int, id string, encoded []byte) bool {
	rest := &m.unmatched[root]
	for len(*rest) > 0 {
		if bytes.HasPrefix(*rest, encoded) {
			*rest = (*rest)[len(encoded):]
			return true
		}
		if m.edge.Splits == 0 {
			return false
		}
		r := record.NewReader(*rest)
		r.Block(&m.one)
		if m.one.IDs[0] > id {
			return false
		}
		*rest = r.Rest()
	}
	return false
}

func only[T any](all []T, row int) []T {
	if all == nil {
		return nil
	}
	return all[row : row+1]
}

// settle stores the new entries, and tells a sink of the rows that are gone.
func (m *memo) settle(block *record.Block) {
	m.inHand = false
	for row, id := range block.IDs {
		before, after := m.before[row], m.after[row]
		same := bytes.Equal(before, after)
		if m.edge.Sink != nil && !same && len(before) > 0 {
			m.withdraw(before, m.replaced(before, after))
		}
		table := m.tableOf(block, row)
		wanted := len(after) > 0 && (m.whole || block.Times[row] >= m.floor())
		switch {
		case wanted && !same:
			m.put(table, id, after)
		case !wanted && len(before) > 0:
			m.forget(table, id)
		}
	}
	m.removals.flush()
}

// replaced returns, sorted, the identities of an entry's new rows for which the old ones need no removal.
func (m *memo) replaced(before, after []byte) []string {
	var ids []string
	r := record.NewReader(after)
	for r.Uvarint(); r.Len() > 0; {
		rest := r.Rest()
		r.Block(&m.one)
		if !m.unnamed || bytes.Contains(before, rest[:len(rest)-r.Len()]) {
			ids = append(ids, m.one.IDs[0])
		}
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
		if slots != m.removalSlots {
			m.removals.flush()
			m.removalSlots = slots
		}
		m.removals.add(&m.one)
	}
}

func (m *memo) sendRemovals(removals *record.Block) {
	e, out := m.edge, frame{Block: *removals}
	if e.Sink != nil && m.edited {
		out.Fields = e.before.renamed(out.Fields, e.Sink.Key)
		named := !m.unnamed && slices.Equal(e.before.Names, e.Names)
		out.former = !e.before.isFormat1() && isFormer(e.Sink, out.Fields, named)
	}
	all := e.slots
	e.slots = m.removalSlots
	e.send(&out)
	e.slots = all
}
