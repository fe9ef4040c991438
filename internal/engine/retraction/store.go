// Package retraction takes back rows that a reducer has sent, when they change, go away, or belong to the job as it was
// before an edit.
//
// There is one source of old rows: the store, which holds in a reducer's state what each of its rows last became at the
// end of an edge. A [Cache] keeps the store up to date as rows pass. Where that would cost too much, the edge saves its
// [job.Path] instead, and the store is filled from the reducer's state when an edit needs it. A [Withdrawal] reads the
// store of an edge that the job no longer has.
package retraction

import (
	"encoding/binary"
	"math"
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
	state  *state.State
	plan   *keyed.ReducerPlan
	name   string
	tables *keyed.Series
	// coarse has the tables in which format 1 kept such entries. They hold several windows each. It is nil for
	// a reducer whose rows have no spans.
	coarse *keyed.Series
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
		opened.coarse = keyed.OpenSeries(s, opened.name)
		opened.name = spanTablePrefix + edgeName
	}
	opened.tables = keyed.OpenSeries(s, opened.name)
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
	for start, end := range s.coarse.Spans().Ending(time, math.MaxInt64) {
		if start > time+int64(s.plan.Delay) {
			return
		}
		table := s.coarse.Find(start, end)
		if entry, found := table.Get(s.key(id)); found {
			s.put(own, id, entry)
			table.Delete(s.key(id))
			return
		}
	}
}

// hasCoarse reports whether any table of format 1 is left.
func (s *store) hasCoarse() bool { return s.coarse != nil && s.coarse.Spans().Len() > 0 }

// allSeries returns the series that hold entries.
func (s *store) allSeries() []*keyed.Series {
	if s.coarse == nil {
		return []*keyed.Series{s.tables}
	}
	return []*keyed.Series{s.coarse, s.tables}
}

// key puts a row's entry in the key group of the state that the row comes from, so that a rescale keeps them together.
func (s *store) key(id string) keyed.Key { return keyed.KeyIn(s.plan.RowGroup(id), id) }

func (s *store) get(table keyed.TableID, id string) (entry []byte) {
	if found := s.state.Find(table); found != nil {
		entry, _ = found.Get(s.key(id))
	}
	return entry
}

func (s *store) put(table keyed.TableID, id string, entry []byte) {
	s.tables.Table(table.Start, table.End).Put(s.key(id), entry)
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
		s.tables.Drop(table.Start, table.End)
	}
}

// dropBefore drops the tables whose rows are all earlier than a time.
func (s *store) dropBefore(time int64) {
	for _, series := range s.allSeries() {
		for {
			start, end, found := series.Spans().First()
			if !found || end > time {
				break
			}
			series.Drop(start, end)
		}
	}
}

// dropSpan drops the table of a span, or all the tables that overlap it.
func (s *store) dropSpan(start, end int64, overlapping bool) {
	if !overlapping {
		s.tables.Drop(start, end)
		return
	}
	var doomed []keyed.TableID
	for tableStart, tableEnd := range s.tables.Spans().Ending(start, math.MaxInt64) {
		if tableStart >= end {
			break
		}
		doomed = append(doomed, keyed.TableID{Start: tableStart, End: tableEnd})
	}
	for _, table := range doomed {
		s.tables.Drop(table.Start, table.End)
	}
}

// doubt marks some entries of an edge to a sink as [doubtful].
func (s *store) doubt(isDoubtful func(entry []byte) bool) {
	var marked []byte
	for _, series := range s.allSeries() {
		for start, end := range series.Spans().Ending(math.MinInt64, math.MaxInt64) {
			table := series.Find(start, end)
			for key, entry := range table.All() {
				if isDoubtful(entry) {
					marked = append(marked[:0], doubtful)
					marked = append(marked, entry[1:]...)
					table.Put(key, marked)
				}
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
