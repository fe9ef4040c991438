package json

import (
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/formats/internal/swar"
	"github.com/weir/weir/record"
)

// invalid is the place that a scan returns for bytes that are not JSON.
const invalid = -1

// scanner checks and reads values in one pass. It accepts exactly what [record.ParseJSON] does. Each method takes
// the place where its value starts and returns the place after it, and builds the value only if asked to keep it.
type scanner struct {
	input []byte

	// What values refer to, where that is not the input. It is used again after release.
	unescaped []byte
	items     []record.Value
	fields    []record.Field
	// The members of the lists and objects that are still open.
	openItems  []record.Value
	openFields []record.Field
}

func (s *scanner) release() {
	s.unescaped, s.items, s.fields = s.unescaped[:0], s.items[:0], s.fields[:0]
}

// byteAt returns 0, which JSON has no use for, past the end.
func (s *scanner) byteAt(i int) byte {
	if uint(i) < uint(len(s.input)) {
		return s.input[i]
	}
	return 0
}

func (s *scanner) skipSpace(i int) int {
	for isSpace(s.byteAt(i)) {
		i++
	}
	return i
}

// value reads a value that stands within depth lists and objects.
func (s *scanner) value(i, depth int, keep bool) (record.Value, int) {
	switch s.byteAt(i) {
	case '"':
		text, end := s.text(i, keep)
		return record.Text(text), end
	case '{':
		return s.object(i, depth+1, keep)
	case '[':
		return s.list(i, depth+1, keep)
	case 't':
		return record.Bool(true), s.word(i, "true")
	case 'f':
		return record.Bool(false), s.word(i, "false")
	case 'n':
		return record.Null(), s.word(i, "null")
	default:
		return s.number(i, keep)
	}
}

func (s *scanner) word(i int, word string) int {
	if end := i + len(word); end <= len(s.input) && string(s.input[i:end]) == word {
		return end
	}
	return invalid
}

// stringStops finds the bytes that end a run of plain ASCII in a string.
func stringStops(word uint64) uint64 {
	// Flipping bit 1 moves the quote next to the control bytes, so that one comparison finds them all.
	return (((word ^ swar.LowBits*2) - swar.LowBits*0x21) | ((word ^ swar.LowBits*'\\') - swar.LowBits) | word) & swar.HighBits
}

// plainEscapes has the bytes that make a whole escape after a backslash, which text that is not kept can pass over.
var plainEscapes = [256]bool{'"': true, '\\': true, '/': true, 'b': true, 'f': true, 'n': true, 'r': true, 't': true}

func (s *scanner) text(i int, keep bool) (string, int) {
	start := i
	var passed uint64 // has the top bits of the bytes so far
	escaped := false
	for i++; ; {
		word := swar.WordAt(s.input, i)
		stops := swar.BytesBelow(word^swar.LowBits*2, 0x21) | swar.BytesEqual(word, '\\')
		if stops == 0 {
			passed, i = passed|word, i+8
			continue
		}
		passed, i = passed|word&(stops^(stops-1)), i+swar.FirstByte(stops)
		if b := s.byteAt(i); b == '"' {
			break
		} else if b != '\\' {
			return "", invalid
		}
		escaped, i = escaped || keep || !plainEscapes[s.byteAt(i+1)], i+2
	}
	if escaped {
		return s.unescape(start, i+1, keep)
	}
	text := s.input[start+1 : i]
	if passed&swar.HighBits != 0 && !utf8.Valid(text) {
		return "", invalid
	}
	return record.View(text), i + 1
}

func (s *scanner) unescape(start, end int, keep bool) (string, int) {
	held := len(s.unescaped)
	grown, err := jsontext.AppendUnquote(s.unescaped, s.input[start:end])
	if err != nil {
		return "", invalid
	}
	if s.unescaped = grown; !keep {
		s.unescaped = grown[:held]
	}
	return record.View(grown[held:]), end
}

func (s *scanner) number(i int, keep bool) (record.Value, int) {
	start := i
	if s.byteAt(i) == '-' {
		i++
	}
	if s.byteAt(i) == '0' {
		i++
	} else {
		i = s.digits(i)
	}
	if s.byteAt(i) == '.' {
		i = s.digits(i + 1)
	}
	if s.byteAt(i)|0x20 == 'e' {
		if i++; s.byteAt(i) == '+' || s.byteAt(i) == '-' {
			i++
		}
		i = s.digits(i)
	}
	if i == invalid || !keep {
		return record.Value{}, i
	}
	number, _ := record.ParseNumber(record.View(s.input[start:i]))
	return number, i
}

// digits passes one or more.
func (s *scanner) digits(i int) int {
	start := i
	for s.byteAt(i)-'0' <= 9 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

// name reads a member's name and its colon, and returns the place of its value.
func (s *scanner) name(i int, keep bool) (string, int) {
	if s.byteAt(i) != '"' {
		return "", invalid
	}
	name, i := s.text(i, keep)
	if i = s.skipSpace(i); s.byteAt(i) != ':' {
		return "", invalid
	}
	return name, s.skipSpace(i + 1)
}

// nextMember passes the opening bracket or a comma, and returns the place of the member that follows. If closer comes
// instead, it returns the place after that.
func (s *scanner) nextMember(i int, first bool, closer byte) (next int, more bool) {
	if first {
		i++
	}
	switch i = s.skipSpace(i); {
	case s.byteAt(i) == closer:
		return i + 1, false
	case first:
		return i, true
	case s.byteAt(i) == ',':
		return s.skipSpace(i + 1), true
	default:
		return invalid, false
	}
}

func (s *scanner) object(i, depth int, keep bool) (record.Value, int) {
	if depth > record.MaxDepth {
		return record.Value{}, invalid
	}
	base := len(s.openFields)
	i, more := s.nextMember(i, true, '}')
	for ; more; i, more = s.nextMember(i, false, '}') {
		var field record.Field
		field.Name, i = s.name(i, keep)
		if field.Value, i = s.value(i, depth, keep); keep {
			s.openFields = append(s.openFields, field)
		}
	}
	held := len(s.fields)
	s.fields = append(s.fields, record.Unique(s.openFields[base:])...)
	s.openFields = s.openFields[:base]
	return record.Object(s.fields[held:]), i
}

func (s *scanner) list(i, depth int, keep bool) (record.Value, int) {
	if depth > record.MaxDepth {
		return record.Value{}, invalid
	}
	base := len(s.openItems)
	i, more := s.nextMember(i, true, ']')
	for ; more; i, more = s.nextMember(i, false, ']') {
		var item record.Value
		if item, i = s.value(i, depth, keep); keep {
			s.openItems = append(s.openItems, item)
		}
	}
	held := len(s.items)
	s.items = append(s.items, s.openItems[base:]...)
	s.openItems = s.openItems[:base]
	return record.List(s.items[held:]), i
}
