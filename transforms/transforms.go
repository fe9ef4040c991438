// Package transforms holds the built-in steps that keep no state between records. Only the steps' option structs are
// promised to other modules.
package transforms

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// shareColumns makes b hold the columns of source, so that b may gain or replace some without changing source.
func shareColumns(b, source *record.Block) {
	*b = record.Block{
		Len:     source.Len,
		Fields:  append(b.Fields[:0], source.Fields...),
		Columns: append(b.Columns[:0], source.Columns...),
	}
}

// putColumn replaces the column of a name, or adds it at the end.
func putColumn(b *record.Block, name string, column []record.Value) {
	if at := slices.Index(b.Fields, name); at >= 0 {
		b.Columns[at] = column
		return
	}
	b.Fields, b.Columns = append(b.Fields, name), append(b.Columns, column)
}

// nullForMissing returns column, or a copy in *scratch if it has missing values to turn into nulls.
func nullForMissing(column []record.Value, scratch *[]record.Value) []record.Value {
	if !slices.ContainsFunc(column, record.Value.IsMissing) {
		return column
	}
	*scratch = append((*scratch)[:0], column...)
	for row, v := range column {
		if v.IsMissing() {
			(*scratch)[row] = record.Null()
		}
	}
	return *scratch
}

// rowSubset emits some of a block's rows.
type rowSubset struct {
	rows  []int32
	taken record.Block
}

func (s *rowSubset) keep(row int) { s.rows = append(s.rows, int32(row)) }

// emit passes on the rows that were kept, without copying if those are all, and forgets them.
func (s *rowSubset) emit(b *record.Block, out spi.Output) {
	switch len(s.rows) {
	case 0:
	case b.Len:
		s.rows = s.rows[:0]
		out.Emit(b, nil)
	default:
		s.taken.Take(b, s.rows)
		out.Emit(&s.taken, s.rows)
		s.rows = s.rows[:0]
	}
}
