package formats

import (
	"errors"
	"strings"

	"github.com/weir/weir/record"
)

var (
	errOpenQuote  = errors.New("a quote opens a cell and is not closed")
	errAfterQuote = errors.New(`text follows the quote that closes a cell; a quote within a quoted cell is written ""`)
)

// csvSplitter cuts whole rows into cells.
type csvSplitter struct {
	cells    []string
	rewrites []byte // the text of cells that are not as they stand in the input
}

// split returns the cells of a row that has no line end. The list is valid until the next call.
func (s *csvSplitter) split(row string, d *csvDialect) ([]string, error) {
	s.cells = s.cells[:0]
	for {
		if d.padded {
			row = strings.TrimLeft(row, " ")
		}
		var cell string
		quoted := strings.HasPrefix(row, `"`)
		if quoted {
			unquoted, rest, err := s.unquote(row, d.separator)
			if quoted = err == nil; quoted {
				cell, row = unquoted, rest
			} else if d.separator != '\t' { // many writers of TSV know no quoting
				return nil, err
			}
		}
		if !quoted {
			end := strings.IndexByte(row, d.separator)
			if end < 0 {
				end = len(row)
			}
			if cell, row = row[:end], row[end:]; d.padded {
				cell = strings.TrimRight(cell, " ")
			}
		}
		if s.cells = append(s.cells, cell); row == "" {
			return s.cells, nil
		}
		row = row[1:]
	}
}

// unquote reads the quoted cell that starts a row. The rest is empty or starts with the separator.
func (s *csvSplitter) unquote(row string, separator byte) (cell, rest string, err error) {
	held := len(s.rewrites)
	for rest = row[1:]; ; rest = rest[1:] {
		var closed bool
		if cell, rest, closed = strings.Cut(rest, `"`); !closed {
			return "", "", errOpenQuote
		}
		if !strings.HasPrefix(rest, `"`) {
			break
		}
		s.rewrites = append(append(s.rewrites, cell...), '"')
	}
	if len(s.rewrites) > held {
		s.rewrites = append(s.rewrites, cell...)
		cell = record.View(s.rewrites[held:])
	}
	if separator != ' ' {
		rest = strings.TrimLeft(rest, " ")
	}
	if rest != "" && rest[0] != separator {
		return "", "", errAfterQuote
	}
	return cell, rest, nil
}

// csvExtent finds where one row ends. A row goes past its first line only if its quotes close properly and it has
// the right number of cells, so a stray quote costs one line. The framer and the decoder both go by it. It remembers
// how far it has looked, to go on when there are more bytes.
type csvExtent struct {
	at, firstLine, cells int
	state                csvState
}

type csvState uint8

const (
	beforeCell csvState = iota
	inPlainCell
	inQuotedCell
	afterQuote
	afterQuotedCell
)

// find returns the size of the row that starts text, or 0 if that takes more bytes. A width of 0 allows any number
// of cells. final says that there are no more bytes, and full that the row cannot be longer than text.
func (e *csvExtent) find(text string, d *csvDialect, width int, final, full bool) int {
	for ; e.at < len(text); e.at++ {
		b := text[e.at]
		switch {
		case e.state == inQuotedCell:
			if b == '"' {
				e.state = afterQuote
			} else if b == d.lineEnd && e.firstLine == 0 {
				e.firstLine = e.at + 1
			}
		case b == d.lineEnd:
			return e.endAt(e.at+1, width)
		case b == d.separator || d.separator == 0 && strings.IndexByte(csvSeparators, b) >= 0:
			e.state = beforeCell
			e.cells++
		case e.state == beforeCell && b == ' ' && d.padded:
		case e.state == beforeCell && e.firstLine > 0 && width > 0 && e.cells >= width && b != '\r':
			return e.firstLine
		case b == '"' && (e.state == beforeCell || e.state == afterQuote):
			e.state = inQuotedCell
		case e.state >= afterQuote && (b == ' ' || b == '\r'):
			e.state = afterQuotedCell
		case e.state >= afterQuote && e.firstLine > 0:
			return e.firstLine
		default:
			e.state = inPlainCell
		}
	}
	switch {
	case e.firstLine > 0 && (full || final && e.state == inQuotedCell):
		return e.firstLine
	case final:
		return e.endAt(len(text), width)
	default:
		return 0
	}
}

func (e *csvExtent) endAt(end, width int) int {
	if e.firstLine > 0 && e.cells+1 < width {
		return e.firstLine
	}
	return end
}

func trimLineEnd(row string) string { return strings.TrimRight(row, "\r\n") }
