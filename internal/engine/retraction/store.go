// Package retraction takes back rows that a reducer has sent, when they change, go away, or belong to the job as it was
// before an edit.
//
// There is one source of old rows: the store, which holds in a reducer's state what each of its rows last became at the
// end of an edge. A [Cache] keeps the store up to date as rows pass. Where that would cost too much, the edge saves its
// [job.Path] instead, and the store is filled from the reducer's state when an edit needs it. A [Withdrawal] reads the
// store of an edge that the job no longer has.
package retraction

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// store holds what a reducer's rows last became at the end of one edge.
//
// An entry's key is the ID of the reducer's row. Its value is a number, and then a one-row block for each row that
// reached the edge. For a later reducer the number says how many slots that reducer had, and for a sink it is [certain]
// or [doubtful].
//
// Entries are kept in tables by time, so that those which can no longer change are dropped at once. Where the reducer
// drops a window or a pane as a whole, the table has that very span, so no entry outlives its row.
type store struct {
	state *state.State
	plan  *keyed.ReducerPlan
	name  string
	// tables is sorted by End, and then by Start.
	tables []keyed.TableID
	// coarse has the tables in which format 1 kept such entries. They hold several windows each.
	coarse []keyed.TableID
}

// A sink may not have a doubtful row just as it is stored, and so gets the row's next version even if that is the same.
const (
	certain = iota
	doubtful
)

// The names of the tables start with one of these, and are stored. The second is for [keyed.ReducerPlan.SpanOf].
const (
	tablePrefix     = "@sent "
	spanTablePrefix = tablePrefix + "in "
)

// OwnsTable reports whether a table in a reducer's state holds sent rows, and is not one of the operator's.
func OwnsTable(table keyed.TableID) bool { return strings.HasPrefix(table.Name, tablePrefix) }

func openStore(s *state.State, plan *keyed.ReducerPlan, edgeName string) store {
	opened := store{state: s, plan: plan, name: tablePrefix + edgeName}
	if plan.SpanOf != nil {
		opened.coarse = s.Tables(opened.name)
		opened.name = spanTablePrefix + edgeName
	}
	opened.tables = s.Tables(opened.name)
	return opened
}

func (s *store) tableOf(block *record.Block, row int) keyed.TableID {
	if block.Times == nil {
		return keyed.TableID{Name: s.name, End: math.MaxInt64}
	}
	if s.plan.SpanOf == nil {
		return s.bucketOf(block.Times[row])
	}
	start, end := s.plan.SpanOf(block, row)
	return keyed.TableID{Name: s.name, Start: start, End: end}
}

// bucketOf returns the table of a row that the reducer will forget by its ID, and not with a span.
func (s *store) bucketOf(time int64) keyed.TableID {
	width := int64(1 << 30) // About a second.
	if s.plan.Output.Time == spi.EventTime {
		width = 1 << 38 // About five minutes, since old input can span years.
	}
	start := time &^ (width - 1)
	return keyed.TableID{Name: s.name, Start: start, End: start + width}
}

// refine moves a row's entry from a coarse table to its own. Format 1 may have given the row a time that is later by as
// much as the reducer's delay.
func (s *store) refine(own keyed.TableID, id string, time int64) {
	first := sort.Search(len(s.coarse), func(i int) bool { return s.coarse[i].End > time })
	for _, table := range s.coarse[first:] {
		if table.Start > time+int64(s.plan.Delay) {
			return
		}
		if entry := s.get(table, id); entry != nil {
			s.put(own, id, entry)
			s.state.Table(table).Delete(s.key(id))
			return
		}
	}
}

// key puts a row's entry in the key group of the state that the row comes from, so that a rescale keeps them together.
func (s *store) key(id string) keyed.Key { return keyed.KeyIn(s.plan.RowGroup(id), id) }

func (s *store) search(table keyed.TableID) (at int, found bool) {
	return slices.BinarySearchFunc(s.tables, table, func(a, b keyed.TableID) int {
		return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start))
	})
}

func (s *store) get(table keyed.TableID, id string) (entry []byte) {
	if found := s.state.Find(table); found != nil {
		entry, _ = found.Get(s.key(id))
	}
	return entry
}

func (s *store) put(table keyed.TableID, id string, entry []byte) {
	if at, found := s.search(table); !found {
		s.tables = slices.Insert(s.tables, at, table)
	}
	s.state.Table(table).Put(s.key(id), entry)
}

// putRow stores one of a block's rows as all that the reducer's row of the same ID has become.
func (s *store) putRow(block *record.Block, row int) {
	var one record.Block
	one.Take(block, []int32{int32(row)})
	entry := binary.AppendUvarint(nil, certain)
	s.put(s.tableOf(block, row), block.IDs[row], record.AppendBlock(entry, &one))
}

func (s *store) delete(table keyed.TableID, id string) {
	found := s.state.Find(table)
	if found == nil {
		return
	}
	found.Delete(s.key(id))
	if found.Len() == 0 {
		at, _ := s.search(table)
		s.tables = slices.Delete(s.tables, at, at+1)
		s.state.Drop(table)
	}
}

// dropBefore drops the tables whose rows are all earlier than a time.
func (s *store) dropBefore(time int64) {
	for _, tables := range []*[]keyed.TableID{&s.tables, &s.coarse} {
		for len(*tables) > 0 && (*tables)[0].End <= time {
			s.state.Drop((*tables)[0])
			*tables = (*tables)[1:]
		}
	}
}

// dropSpan drops the table of a span, or all the tables that overlap it.
func (s *store) dropSpan(start, end int64, overlapping bool) {
	from, found := s.search(keyed.TableID{Start: start, End: end})
	to := from
	if overlapping {
		from = sort.Search(len(s.tables), func(i int) bool { return s.tables[i].End > start })
		to = from + sort.Search(len(s.tables)-from, func(i int) bool { return s.tables[from+i].Start >= end })
	} else if found {
		to++
	}
	for _, table := range s.tables[from:to] {
		s.state.Drop(table)
	}
	// The oldest tables go first, so it is cheaper to move those before the gap than those after it.
	copy(s.tables[to-from:], s.tables[:from])
	s.tables = s.tables[to-from:]
}

// doubt marks some entries of an edge to a sink as [doubtful].
func (s *store) doubt(isDoubtful func(entry []byte) bool) {
	var marked []byte
	for _, id := range slices.Concat(s.coarse, s.tables) {
		table := s.state.Table(id)
		for key, entry := range table.All() {
			if isDoubtful(entry) {
				marked = append(marked[:0], doubtful)
				marked = append(marked, entry[1:]...)
				table.Put(key, marked)
			}
		}
	}
}

func everyEntry([]byte) bool { return true }

// holdsTime reports whether any of an entry's rows holds a time, which another zone writes differently.
func holdsTime(entry []byte) bool {
	var one record.Block
	rows, _ := readEntry(entry)
	for rows.Len() > 0 {
		rows.Block(&one)
		if timetext.HoldsTime(one.Record(0)) {
			return true
		}
	}
	return false
}

// readEntry returns a reader of an entry's rows, and the number before them.
func readEntry(entry []byte) (rows record.Reader, number int) {
	rows = record.NewReader(entry)
	number = int(rows.Uvarint())
	return rows, number
}
