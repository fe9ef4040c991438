// Package rowkey spells the names of rows for stores that have one key of text. Stored rows depend on these spellings.
package rowkey

import (
	"bytes"
	"strconv"
	"time"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	separator = '|'
	escape    = '\\'
	null      = `\N`
	empty     = `\E`
	// onlyRow names the row of a result that has no key.
	onlyRow = "all"
)

// Speller gives rows that differ in name different keys, and leaves a key of one field as it is wherever it can.
type Speller struct {
	Layout   tables.Layout
	Zone     *time.Location
	Instance string
	// NeverEmpty is for a store that has no empty key.
	NeverEmpty bool

	block    *record.Block
	sequence uint64
	before   int // rows in the delivery's earlier blocks
	columns  [][]record.Value
	scratch  [][]record.Value
	text     []byte
}

// Turn prepares for the rows of a delivery's n'th block. Blocks are taken in order.
func (s *Speller) Turn(d *spi.Delivery, n int) {
	if n == 0 {
		s.before = 0
	} else {
		s.before += d.Blocks[n-1].Len
	}
	if s.scratch == nil {
		s.scratch = make([][]record.Value, len(s.Layout.Key))
	}
	s.block, s.sequence, s.columns = d.Blocks[n], d.Sequence, s.columns[:0]
	for i, field := range s.Layout.Key {
		s.columns = append(s.columns, s.block.Column(field, &s.scratch[i]))
	}
}

// Append appends the key of a row of that block.
func (s *Speller) Append(dst []byte, row int) []byte {
	dst = s.appendName(dst, row)
	if s.Layout.IsNamesake(s.block, row) {
		dst = append(dst, tables.NamesakeMark...)
	}
	return dst
}

func (s *Speller) appendName(dst []byte, row int) []byte {
	switch {
	case s.Layout.Naming == tables.ByID && s.block.IDs != nil:
		return append(dst, tables.ID(s.block.IDs[row])...)
	case s.Layout.Naming != tables.ByFields:
		dst = append(strconv.AppendUint(dst, s.sequence, 10), '-')
		return append(append(appendPlace(dst, s.before+row), '-'), s.Instance...)
	case len(s.columns) == 0:
		return append(dst, onlyRow...)
	case len(s.columns) == 1:
		return s.appendAlone(dst, s.columns[0][row])
	}
	for i, column := range s.columns {
		if i > 0 {
			dst = append(dst, separator)
		}
		dst = s.appendAmongOthers(dst, column[row])
	}
	return dst
}

// appendPlace pads with zeros, so that keys sort in the order of their records.
func appendPlace(dst []byte, place int) []byte {
	for limit := 1_000_000; limit > 1 && place < limit; limit /= 10 {
		dst = append(dst, '0')
	}
	return strconv.AppendInt(dst, int64(place), 10)
}

func (s *Speller) appendAlone(dst []byte, v record.Value) []byte {
	if v.IsNull() {
		return append(dst, null...)
	}
	start := len(dst)
	dst = v.AppendKeyText(dst, s.Zone)
	text := dst[start:]
	if len(text) == 0 && s.NeverEmpty {
		return append(dst, empty...)
	}
	if len(text) > 1 && text[0] == escape {
		// Text that looks like one of the two marks, or like such text once escaped, gets one more backslash.
		if rest := string(bytes.TrimLeft(text, `\`)); rest == null[1:] || rest == empty[1:] && s.NeverEmpty {
			return append(dst[:len(dst)-1], escape, rest[0])
		}
	}
	return dst
}

func (s *Speller) appendAmongOthers(dst []byte, v record.Value) []byte {
	if v.IsNull() {
		return append(dst, null...)
	}
	s.text = v.AppendKeyText(s.text[:0], s.Zone)
	for _, c := range s.text {
		if c == separator || c == escape {
			dst = append(dst, escape)
		}
		dst = append(dst, c)
	}
	return dst
}
