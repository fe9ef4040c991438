package hosting

import (
	"slices"
	"strings"

	"github.com/weir/weir/record"
)

// rowBuffer gathers the rows that a plugin emits into a block, for as long as they have the same fields. The caller
// reads a row, empties the block unless the row fits, and adds the row.
type rowBuffer struct {
	record.Block
	row []record.Field
}

// read decodes the next row from r, and puts the leading fields before the row's own.
func (s *rowBuffer) read(leading []record.Field, r *record.Reader) {
	s.row = record.Unique(readFields(append(s.row[:0], leading...), r))
}

// fits reports whether the row that was last read can join the block.
func (s *rowBuffer) fits() bool {
	return s.Len == 0 || s.Len < record.BlockRows && s.hasSameFields()
}

func (s *rowBuffer) hasSameFields() bool {
	return slices.EqualFunc(s.row, s.Fields, func(field record.Field, name string) bool { return field.Name == name })
}

// add adds the row that was last read.
func (s *rowBuffer) add() {
	if s.Len == 0 && !s.hasSameFields() {
		// Later steps may hold on to the old list of fields, so the list is not reused.
		names := make([]string, len(s.row))
		for i, field := range s.row {
			names[i] = strings.Clone(field.Name)
		}
		s.Reset(names)
	}
	for i, field := range s.row {
		s.Columns[i] = append(s.Columns[i], field.Value)
	}
	s.Len++
}
