package json

import (
	"bytes"

	"github.com/weir/weir/record"
)

// nesting follows the brackets and strings of one value, and just enough grammar to notice soon that one of them
// was never closed.
type nesting struct {
	open []byte // the brackets that are not closed yet
	last byte   // the last byte outside strings that is not white space, or inString, or inEscape
}

const (
	inString = 1
	inEscape = 2
)

type nestingResult uint8

const (
	nestingOpen nestingResult = iota
	nestingClosed
	nestingBroken
)

// follow goes on from data[i]. It returns the end of the value, the place of the byte that breaks it, or len(data).
func (n *nesting) follow(data []byte, i int) (int, nestingResult) {
	// Only after so many plain bytes of strings is it worth searching for the end of one.
	const longString = 64
	for plain := 0; i < len(data); i++ {
		b := data[i]
		switch {
		case n.last == inString || n.last == inEscape:
			switch {
			case b == '\n':
				return i, nestingBroken
			case n.last == inEscape:
				n.last = inString
			case b == '\\':
				n.last = inEscape
			case b == '"':
				if n.last = b; len(n.open) == 0 {
					return i + 1, nestingClosed
				}
			case plain == longString:
				i += plainText(data[i:]) - 1
				plain = 0
			default:
				plain++
			}
		case len(n.open) == 0 && n.last != 0 && (b == ',' || b == ']' || b == '\n'):
			return i, nestingClosed // of a number or word that stands alone
		case isSpace(b):
		case b == '}' || b == ']':
			if len(n.open) == 0 || n.open[len(n.open)-1] != b-2 { // in ASCII, a bracket is two above its opener
				return i, nestingBroken
			}
			if n.open, n.last = n.open[:len(n.open)-1], b; len(n.open) == 0 {
				return i + 1, nestingClosed
			}
		case b == '{' || b == '[':
			if !n.expectsValue() || len(n.open) > record.MaxDepth {
				return i, nestingBroken
			}
			n.open, n.last = append(n.open, b), b
		case b != ',' && b != ':' && (n.last == '"' || n.last == '}' || n.last == ']'):
			return i, nestingBroken
		case b == '"':
			n.last = inString
		default:
			n.last = max(b, ' ') // a control byte must not be taken for a state
		}
	}
	return i, nestingOpen
}

// plainText returns how many bytes of a string, up to a few thousand, neither end it nor start an escape.
func plainText(data []byte) int {
	data = data[:min(len(data), 4<<10)]
	for _, special := range [...]byte{'"', '\\', '\n'} {
		if at := bytes.IndexByte(data, special); at >= 0 {
			data = data[:at]
		}
	}
	return len(data)
}

func (n *nesting) expectsValue() bool {
	return n.last == 0 || n.last == ':' || n.last == '[' || n.last == ',' && len(n.open) > 0 && n.open[len(n.open)-1] == '['
}

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\r' || b == '\t' }

// extent finds where one record ends, whether it is valid or not. The framer and the decoder both go by it, so
// they agree wherever a chunk is cut. It remembers how far it has looked, to go on when there are more bytes.
type extent struct {
	nesting nesting
	stage   extentStage
	at      int
	closed  int  // where the value closed, or the last brace of a broken one did
	opened  bool // a brace has opened since that last one
	indent  int  // of the members of a broken, indented object; -1 until known
	column  int  // white space so far on the line being looked at; -1 once past it
}

type extentStage uint8

const (
	inValue extentStage = iota
	afterValue
	toLineEnd
	toNextElement
	toOutdent
)

func (e *extent) reset() { *e = extent{nesting: nesting{open: e.nesting.open[:0]}} }

// find returns the size of the record that starts at data[0], or 0 if that takes more bytes. full says that the
// record cannot be longer than data.
func (e *extent) find(data []byte, inArray, final, full bool) int {
	if e.stage == inValue {
		result := nestingBroken
		if inArray || data[0] == '{' {
			e.at, result = e.nesting.follow(data, e.at)
		}
		switch {
		case result == nestingClosed && inArray, result == nestingOpen && inArray && final && len(e.nesting.open) == 0 && e.nesting.last > inEscape:
			return e.at
		case result == nestingClosed:
			e.stage, e.closed = afterValue, e.at
		case result == nestingOpen && !final && (!full || inArray || startsIndented(data)):
			return 0
		case startsIndented(data):
			e.stage, e.at, e.indent, e.column = toOutdent, 0, -1, -1
		case inArray:
			e.stage, e.at = toNextElement, 1
		default:
			e.stage, e.at = toLineEnd, 0
		}
	}
	if end := e.findRest(data); end > 0 || !final {
		return end
	}
	return len(data)
}

func (e *extent) findRest(data []byte) int {
	switch e.stage {
	case toOutdent:
		return e.findOutdent(data)
	case toNextElement:
		return e.findNextElement(data)
	case afterValue:
		e.at = skipBlanks(data, e.at)
		if e.at == len(data) {
			return 0
		}
		if data[e.at] == '{' { // objects that follow each other on one line
			return e.closed
		}
		e.stage, e.closed = toLineEnd, 0
	}
	return e.findLineEnd(data)
}

// findLineEnd ends a record with its line. A broken one also ends at a seam }{" before that, so that it does not cost
// all the rest of an input that has no line ends.
func (e *extent) findLineEnd(data []byte) int {
	for ; e.at < len(data); e.at++ {
		switch b := data[e.at]; {
		case b == '\n':
			return e.at + 1
		case b == '}':
			e.closed = e.at + 1
		case b == '"' && e.closed > 0 && e.opened:
			return e.closed
		case b == '{' && e.closed > 0 && !e.opened:
			e.opened = true
			continue
		case isSpace(b):
			continue
		default:
			e.closed = 0
		}
		e.opened = false
	}
	return 0
}

// skipBlanks passes white space within a line.
func skipBlanks(data []byte, i int) int {
	for i < len(data) && isSpace(data[i]) && data[i] != '\n' {
		i++
	}
	return i
}

// findOutdent ends a broken, indented object where its indentation does, so that no part of it passes for a record.
func (e *extent) findOutdent(data []byte) int {
	for ; e.at < len(data); e.at++ {
		switch b := data[e.at]; {
		case b == '\n':
			e.column = 0
		case e.column < 0:
		case isSpace(b):
			e.column++
		case e.column > 0 && e.indent < 0:
			e.indent, e.column = e.column, -1
		case e.column > 0 && e.column >= e.indent, b != '{' && b != '}' && b != ']' && e.indent > 0:
			e.column = -1
		case b == '}':
			return e.at + 1
		default:
			return e.at - e.column
		}
	}
	return 0
}

// findNextElement ends a broken element of an array at its line's end, or before an object that starts as it does.
func (e *extent) findNextElement(data []byte) int {
	const longestStart = 64
	for ; e.at < len(data); e.at++ {
		if data[e.at] == '\n' {
			return e.at + 1
		}
		if data[e.at] != '{' {
			continue
		}
		start := data[:bytes.IndexByte(data[:min(e.at, longestStart)], ':')+1]
		if bytes.HasPrefix(data[e.at:], start) {
			return e.at
		}
		if bytes.HasPrefix(start, data[e.at:]) {
			return 0
		}
	}
	return 0
}

// startsIndented reports whether a brace stands alone on the first line.
func startsIndented(data []byte) bool {
	return data[0] == '{' && bytes.HasPrefix(bytes.TrimLeft(data[1:min(len(data), 16)], " \t\r"), []byte{'\n'})
}
