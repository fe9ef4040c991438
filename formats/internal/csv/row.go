package csv

import (
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir/record"
)

var (
	errOpenQuote  = errors.New("a quote opens a cell and is not closed; if cells are never quoted, set `quote: none`")
	errAfterQuote = errors.New(`text follows the quote that closes a cell; a quote within a quoted cell is written ""` +
		"; if cells are never quoted, set `quote: none`")
	errEscapedQuote = errors.New(`a quoted cell holds \"; to read that as a quote, set ` + "`escape: \\`")
)

// splitter cuts whole rows into cells.
type splitter struct {
	cells    []string
	nulls    []int  // the cells that are spelled as a null other than the empty cell
	rewrites []byte // the text of cells that are not as they stand in the input
	// lenient takes a quote that does not close a whole cell for text, as is always done between tabs.
	lenient bool
}

// split returns the cells of a row that has no line end. The list is valid until the next call.
func (s *splitter) split(row string, d *dialect) ([]string, error) {
	s.cells, s.nulls = s.cells[:0], s.nulls[:0]
	plain := d.isPlain()
	for {
		if d.padded {
			row = strings.TrimLeft(row, " ")
		}
		var cell string
		quoted := row != "" && d.isQuote(row[0])
		if quoted {
			unquoted, rest, err := s.unquote(row, d)
			quoted = err == nil
			if quoted {
				cell, row = unquoted, rest
			} else if err = s.explainQuote(row, d, err); err != nil {
				return nil, err
			}
		}
		if !quoted {
			end := d.plainCellEnd(row)
			cell, row = row[:end], row[end:]
			if d.padded {
				cell = strings.TrimRight(cell, " ")
			}
			if !plain {
				cell = s.interpret(cell, d)
			}
		}
		s.cells = append(s.cells, cell)
		if row == "" {
			return s.cells, nil
		}
		row = row[1:]
	}
}

// isNull reports whether a cell of the last row is spelled as a null.
func (s *splitter) isNull(cell int) bool {
	_, found := slices.BinarySearch(s.nulls, cell)
	return found
}

// explainQuote returns why the cell that starts a row cannot be read, or nil if its first quote is only text.
func (s *splitter) explainQuote(row string, d *dialect, cause error) error {
	if d.escape == 0 && d.quote == '"' {
		escaping := dialect{separator: d.separator, quoting: &quoting{quote: '"', escape: '\\', stated: true}}
		if _, _, err := s.unquote(row, &escaping); err == nil {
			return errEscapedQuote
		}
	}
	if s.lenient || d.separator == '\t' { // many writers of TSV know no quoting
		return nil
	}
	return cause
}

// plainCellEnd returns the size of the unquoted cell that starts a row.
func (d *dialect) plainCellEnd(row string) int {
	if !d.escapesEverywhere(d.separator) {
		if end := strings.IndexByte(row, d.separator); end >= 0 {
			return end
		}
		return len(row)
	}
	end := 0
	for ; end < len(row) && row[end] != d.separator; end++ {
		if row[end] == d.escape {
			end++
		}
	}
	return min(end, len(row))
}

// interpret notes whether the next cell, which is not quoted, is null, and undoes its escapes.
func (s *splitter) interpret(cell string, d *dialect) string {
	if d.isNull(cell) {
		s.nulls = append(s.nulls, len(s.cells))
		return cell
	}
	if !d.escapesEverywhere(d.separator) || strings.IndexByte(cell, d.escape) < 0 {
		return cell
	}
	held := len(s.rewrites)
	for i := 0; i < len(cell); i++ {
		if cell[i] == d.escape && i+1 < len(cell) {
			i++
			s.rewrites = d.appendUnescaped(s.rewrites, cell[i], d.separator)
		} else {
			s.rewrites = append(s.rewrites, cell[i])
		}
	}
	return record.View(s.rewrites[held:])
}

// unquote reads the quoted cell that starts a row. The rest is empty or starts with the separator.
func (s *splitter) unquote(row string, d *dialect) (cell, rest string, err error) {
	held := len(s.rewrites)
	for rest = row[1:]; ; rest = rest[1:] {
		end := d.unmarked(rest)
		if end == len(rest) || end+1 == len(rest) && rest[end] != d.quote {
			return "", "", errOpenQuote
		}
		mark := rest[end]
		cell, rest = rest[:end], rest[end+1:]
		if mark == d.quote && (rest == "" || rest[0] != d.quote) {
			break
		}
		s.rewrites = d.appendUnescaped(append(s.rewrites, cell...), rest[0], d.separator)
	}
	if len(s.rewrites) > held {
		s.rewrites = append(s.rewrites, cell...)
		cell = record.View(s.rewrites[held:])
	}
	if d.separator != ' ' {
		rest = strings.TrimLeft(rest, " ")
	}
	if rest != "" && rest[0] != d.separator {
		return "", "", errAfterQuote
	}
	return cell, rest, nil
}

// trimLineEnd takes the line end off a row, but not a line break before it that is escaped.
func (d *dialect) trimLineEnd(row string) string {
	trimmed := strings.TrimRight(row, "\r\n")
	if d.escapesEverywhere(d.separator) && len(row) > len(trimmed)+1 && row[len(trimmed)] == d.lineEnd {
		return row[:len(trimmed)+1]
	}
	return trimmed
}
