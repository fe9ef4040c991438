package hosting

import (
	"slices"
	"strings"

	"github.com/weir/weir/record"
)

// shaper gathers rows into a block for as long as they have the same fields.
type shaper struct {
	record.Block
	row []record.Field
}

// read sets row to some leading fields and then encoded ones, and reports whether it can join the block.
func (s *shaper) read(leading []record.Field, r *record.Reader) (fits bool) {
	s.row = record.Unique(readFields(append(s.row[:0], leading...), r))
	return s.Len == 0 || s.Len < record.BlockRows && s.shaped()
}

func (s *shaper) shaped() bool {
	return slices.EqualFunc(s.row, s.Fields, func(field record.Field, name string) bool { return field.Name == name })
}

// add adds the row that was last read.
func (s *shaper) add() {
	if s.Len == 0 && !s.shaped() {
		// Later steps may hold on to a list of fields.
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
