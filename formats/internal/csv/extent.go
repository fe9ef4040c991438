package csv

import "strings"

// extent finds where one row ends. A row goes past its first line only if its quotes close properly and it has
// the right number of cells, so a stray quote costs one line. The framer and the decoder both go by it. It remembers
// how far it has looked, to go on when there are more bytes.
type extent struct {
	at, firstLine, cells int
	state                extentState
	escaped              bool // the last byte was an escape
}

type extentState uint8

const (
	beforeCell extentState = iota
	inPlainCell
	inQuotedCell
	afterQuote
	afterQuotedCell
)

// find returns the size of the row that starts text, or 0 if that takes more bytes. A width of 0 allows any number
// of cells. final says that there are no more bytes, and full that the row cannot be longer than text.
func (e *extent) find(text string, d *dialect, width int, final, full bool) int {
	quote, escapesEverywhere := d.quote, d.escapesEverywhere(d.separator)
	for ; e.at < len(text); e.at++ {
		b := text[e.at]
		switch {
		case e.escaped || e.state == inQuotedCell:
			switch {
			case b == d.lineEnd && e.firstLine == 0:
				e.firstLine, e.escaped = e.at+1, false
			case e.escaped:
				e.escaped = false
			case b == quote:
				e.state = afterQuote
			case d.isEscape(b):
				e.escaped = true
			default:
				e.at = lastOfRun(text, e.at, quote, d.lineEnd, d.escape)
			}
		case b == d.lineEnd:
			return e.endAt(e.at+1, width)
		case b == d.separator || d.separator == 0 && strings.IndexByte(commonSeparators, b) >= 0:
			e.state = beforeCell
			e.cells++
		case e.state == beforeCell && b == ' ' && d.padded:
		case e.state == beforeCell && e.firstLine > 0 && width > 0 && e.cells >= width && b != '\r':
			return e.firstLine
		case d.isQuote(b) && (e.state == beforeCell || e.state == afterQuote):
			e.state = inQuotedCell
		case e.state >= afterQuote && (b == ' ' || b == '\r'):
			e.state = afterQuotedCell
		case e.state >= afterQuote && e.firstLine > 0:
			return e.firstLine
		case escapesEverywhere && b == d.escape:
			e.state, e.escaped = inPlainCell, true
		default:
			e.state = inPlainCell
			if d.separator != 0 {
				e.at = lastOfRun(text, e.at, d.separator, d.lineEnd, d.escape)
			}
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

// lastOfRun returns the place before the first byte after i that is one of three, or the last place.
func lastOfRun(text string, i int, a, b, c byte) int {
	for i++; i < len(text); i++ {
		if next := text[i]; next == a || next == b || next == c {
			break
		}
	}
	return i - 1
}

func (e *extent) endAt(end, width int) int {
	if e.firstLine > 0 && e.cells+1 < width {
		return e.firstLine
	}
	return end
}
