// Package typed turns records into Go values and back. It looks at a type once, and then reaches a struct's fields by
// their offsets.
package typed

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

// coder converts values of one type. decode is given a zero value to fill, and a record value that is not null.
type coder struct {
	decode func(s *Scratch, v record.Value, to unsafe.Pointer) error
	encode func(from unsafe.Pointer) (record.Value, error)
}

func (c *coder) read(s *Scratch, v record.Value, to unsafe.Pointer) error {
	if v.IsNull() {
		return nil
	}
	return c.decode(s, v, to)
}

// Scratch is what one goroutine needs to decode.
type Scratch struct {
	// Zone is that of times, and must be set.
	Zone   *time.Location
	parser *timetext.Parser
	arena  []byte
}

// keep copies text out of a block, whose memory is used again, since Go code may hold a string for ever.
func (s *Scratch) keep(text string) string {
	const arenaBytes = 8 << 10
	if len(text) > cap(s.arena)-len(s.arena) {
		s.arena = make([]byte, 0, max(arenaBytes, len(text)))
	}
	s.arena = append(s.arena, text...)
	return record.View(s.arena[len(s.arena)-len(text):])
}

// holds reports whether text is whole characters of what was kept last, and so is UTF-8 with no need to read it all.
func (s *Scratch) holds(text string) bool {
	offset := uintptr(unsafe.Pointer(unsafe.StringData(text))) - uintptr(unsafe.Pointer(unsafe.SliceData(s.arena)))
	return offset < uintptr(len(s.arena)) && text != "" && text[0]|text[len(text)-1] < utf8.RuneSelf
}

func mismatch(v record.Value, want string) error { return fmt.Errorf("%s is not %s", v, want) }

var scalars = map[reflect.Kind]*coder{
	reflect.String: {decodeText, encodeText}, reflect.Bool: {decodeBool, encodeBool},
	reflect.Int: integer[int](), reflect.Int8: integer[int8](), reflect.Int16: integer[int16](),
	reflect.Int32: integer[int32](), reflect.Int64: integer[int64](),
	reflect.Uint: integer[uint](), reflect.Uint8: integer[uint8](), reflect.Uint16: integer[uint16](),
	reflect.Uint32: integer[uint32](), reflect.Uint64: integer[uint64](),
	reflect.Float32: float[float32](), reflect.Float64: float[float64](),
}

// compile makes the coder of a type that lies inside those of outer.
func compile(t reflect.Type, outer []reflect.Type) (*coder, error) {
	if slices.Contains(outer, t) {
		return nil, fmt.Errorf("%s holds itself; use record.Value for a value of any depth", t)
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[record.Value]():
		return &coder{decodeAny, encodeAny}, nil
	case t == reflect.TypeFor[time.Time]():
		return &coder{decodeTime, encodeTime}, nil
	case reflect.PointerTo(t).Implements(reflect.TypeFor[textual]()):
		return textualCoder(t), nil
	case scalars[kind] != nil:
		return scalars[kind], nil
	case kind == reflect.Struct:
		members, err := membersOf(t, append(outer, t))
		return objectCoder(members), err
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map && t.Key().Kind() == reflect.String:
		element, err := compile(t.Elem(), append(outer, t))
		return containers[kind](t, element), err
	}
	return nil, fmt.Errorf("a record cannot hold a %s; use a string, bool, number, time.Time or record.Value, "+
		"or a struct, pointer, slice or map by string of those", t)
}

func decodeAny(_ *Scratch, v record.Value, to unsafe.Pointer) error {
	*(*record.Value)(to) = v.Clone()
	return nil
}

func encodeAny(from unsafe.Pointer) (record.Value, error) { return (*record.Value)(from).Clone(), nil }

func decodeText(s *Scratch, v record.Value, to unsafe.Pointer) error {
	text, isText := v.AsText()
	if !isText {
		text = record.View(v.AppendText(nil, s.Zone))
	}
	*(*string)(to) = s.keep(text)
	return nil
}

func encodeText(from unsafe.Pointer) (record.Value, error) {
	text := *(*string)(from)
	if !utf8.ValidString(text) {
		return record.Value{}, fmt.Errorf("%.40q is not UTF-8", text)
	}
	return record.Text(text), nil
}

func decodeBool(_ *Scratch, v record.Value, to unsafe.Pointer) error {
	holds, ok := v.AsBool()
	if text, _ := v.AsText(); text == "true" || text == "false" {
		holds, ok = text == "true", true
	}
	if *(*bool)(to) = holds; !ok {
		return mismatch(v, "true or false")
	}
	return nil
}

func encodeBool(from unsafe.Pointer) (record.Value, error) { return record.Bool(*(*bool)(from)), nil }

func integer[N int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64]() *coder {
	return &coder{
		decode: func(_ *Scratch, v record.Value, to unsafe.Pointer) error {
			number, _ := v.Number()
			n, ok := number.AsInt()
			if !ok && number.Kind() == record.KindNumber {
				// A whole number may be spelled 7.0 or 1e3, or lie beyond int64.
				spelled := string(number.AppendKeyText(nil, time.UTC))
				if large, err := strconv.ParseUint(spelled, 10, 64); err == nil && N(large) >= 0 && uint64(N(large)) == large {
					*(*N)(to) = N(large)
					return nil
				}
				var err error
				n, err = strconv.ParseInt(spelled, 10, 64)
				ok = err == nil
			}
			if *(*N)(to) = N(n); !ok || int64(N(n)) != n || (N(n) < 0) != (n < 0) {
				return mismatch(v, fmt.Sprintf("a whole number that fits %T", N(0)))
			}
			return nil
		},
		encode: func(from unsafe.Pointer) (record.Value, error) {
			n := *(*N)(from)
			if n > 0 && int64(n) < 0 {
				large, _ := record.ParseNumber(strconv.FormatUint(uint64(n), 10))
				return large, nil
			}
			return record.Int(int64(n)), nil
		},
	}
}

func float[N float32 | float64]() *coder {
	return &coder{
		decode: func(_ *Scratch, v record.Value, to unsafe.Pointer) error {
			number, ok := v.Number()
			if ok {
				*(*N)(to) = N(number.Float64())
			}
			if !ok || math.IsInf(float64(*(*N)(to)), 0) {
				return mismatch(v, fmt.Sprintf("a number that fits %T", N(0)))
			}
			return nil
		},
		encode: func(from unsafe.Pointer) (record.Value, error) {
			v := record.Float(float64(*(*N)(from)))
			if v.IsNull() {
				return v, errors.New("the number is infinite or NaN")
			}
			return v, nil
		},
	}
}

func decodeTime(s *Scratch, v record.Value, to unsafe.Pointer) error {
	if s.parser == nil {
		s.parser, _ = timetext.NewParser("", s.Zone) // only a layout can be wrong
	}
	nanos, err := s.parser.Parse(v)
	*(*time.Time)(to) = time.Unix(0, nanos).In(s.Zone)
	return err
}

func encodeTime(from unsafe.Pointer) (record.Value, error) {
	t := (*time.Time)(from)
	if t.IsZero() {
		return record.Null(), nil
	}
	nanos, err := timetext.Nanos(*t)
	return record.Time(nanos), err
}

type textual interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

func textualCoder(t reflect.Type) *coder {
	return &coder{
		decode: func(s *Scratch, v record.Value, to unsafe.Pointer) (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("panic: %v", cause)
				}
			}()
			return reflect.NewAt(t, to).Interface().(textual).UnmarshalText(v.AppendText(nil, s.Zone))
		},
		encode: func(from unsafe.Pointer) (record.Value, error) {
			spelled, err := reflect.NewAt(t, from).Interface().(textual).MarshalText()
			if err != nil {
				return record.Value{}, err
			}
			text := string(spelled)
			return encodeText(unsafe.Pointer(&text))
		},
	}
}
