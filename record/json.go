package record

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// ParseJSON reads exactly one JSON value, keeping the digits of numbers and the order of members. Where a name is
// repeated, the last value stands in the first one's place.
func ParseJSON(text string) (Value, error) {
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	v, err := readJSON(decoder)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return Value{}, err
	}
	if end := decoder.InputOffset(); strings.Trim(text[end:], " \t\r\n") != "" {
		return Value{}, fmt.Errorf("more follows the value that ends at byte %d", end)
	}
	return v, nil
}

func readJSON(decoder *jsontext.Decoder) (Value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return Value{}, err
	}
	if decoder.StackDepth() > MaxDepth {
		return Value{}, fmt.Errorf("it is nested more than %d levels deep", MaxDepth)
	}
	switch token.Kind() {
	case 't', 'f':
		return Bool(token.Bool()), nil
	case '"':
		return Text(token.String()), nil
	case '0':
		number, _ := ParseNumber(token.String())
		return number, nil
	case '[':
		return readJSONList(decoder)
	case '{':
		return readJSONObject(decoder)
	default:
		return Null(), nil
	}
}

func readJSONList(decoder *jsontext.Decoder) (Value, error) {
	var items []Value
	for decoder.PeekKind() != ']' {
		item, err := readJSON(decoder)
		if err != nil {
			return Value{}, err
		}
		items = append(items, item)
	}
	_, err := decoder.ReadToken()
	return List(items), err
}

func readJSONObject(decoder *jsontext.Decoder) (Value, error) {
	var fields []Field
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return Value{}, err
		}
		name := token.String()
		value, err := readJSON(decoder)
		if err != nil {
			return Value{}, err
		}
		fields = append(fields, Field{name, value})
	}
	_, err := decoder.ReadToken()
	return Object(Unique(fields)), err
}

// Unique removes repeated names from fields in place. The last value of a name stands in the first one's place.
func Unique(fields []Field) []Field {
	const searchable = 32
	var places map[string]int
	if len(fields) > searchable {
		places = make(map[string]int, len(fields))
	}
	kept := fields[:0]
	for _, field := range fields {
		place := -1
		if places == nil {
			place = slices.IndexFunc(kept, func(earlier Field) bool { return earlier.Name == field.Name })
		} else if earlier, ok := places[field.Name]; ok {
			place = earlier
		} else {
			places[field.Name] = len(kept)
		}
		if place < 0 {
			kept = append(kept, field)
		} else {
			kept[place] = field
		}
	}
	return kept
}
