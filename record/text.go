package record

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendText appends v as a cell of a table: text as it is, null as nothing, a time as RFC 3339 in zone, and anything
// else as JSON.
func (v Value) AppendText(dst []byte, zone *time.Location) []byte {
	switch v.Kind() {
	case KindNull:
		return dst
	case KindText:
		return append(dst, v.str()...)
	case KindNumber:
		return v.appendNumber(dst)
	case KindTime:
		return v.appendTime(dst, zone)
	default:
		return v.AppendJSON(dst, zone)
	}
}

// AppendKeyText appends the text by which v is compared as a key. Unlike [Value.AppendText], it spells equal numbers
// alike and sorts the members of objects.
func (v Value) AppendKeyText(dst []byte, zone *time.Location) []byte {
	switch v.Kind() {
	case KindNumber:
		return v.appendCanonicalNumber(dst)
	case KindList, KindObject:
		return v.canonical().AppendJSON(dst, zone)
	default:
		return v.AppendText(dst, zone)
	}
}

// keyText returns what [Value.AppendKeyText] appends. Unlike that, it lets scratch stay on the caller's stack.
func (v Value) keyText(scratch []byte, zone *time.Location) string {
	switch v.form {
	case formText:
		return v.str()
	case formBool:
		return strconv.FormatBool(v.n != 0)
	case formInt, formDecimal:
		return View(reduced(v.n, int(v.scale)).appendNumber(scratch))
	case formTime:
		return View(v.appendTime(scratch, zone))
	default:
		return View(v.AppendKeyText(nil, zone))
	}
}

func (v Value) appendTime(dst []byte, zone *time.Location) []byte {
	return time.Unix(0, v.n).In(zone).AppendFormat(dst, time.RFC3339Nano)
}

func (v Value) canonical() Value {
	switch v.Kind() {
	case KindNumber:
		return digits(string(v.appendCanonicalNumber(nil)))
	case KindList:
		items := slices.Clone(v.Items())
		for i := range items {
			items[i] = items[i].canonical()
		}
		return List(items)
	case KindObject:
		fields := slices.Clone(v.Fields())
		for i := range fields {
			fields[i].Value = fields[i].Value.canonical()
		}
		slices.SortFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
		return Object(fields)
	default:
		return v
	}
}

// AppendJSON appends v as JSON, with times as RFC 3339 text in zone.
func (v Value) AppendJSON(dst []byte, zone *time.Location) []byte {
	switch v.Kind() {
	case KindBool:
		return strconv.AppendBool(dst, v.n != 0)
	case KindNumber:
		return v.appendNumber(dst)
	case KindText:
		return AppendQuoted(dst, v.str())
	case KindTime:
		return append(v.AppendText(append(dst, '"'), zone), '"')
	case KindList:
		dst = append(dst, '[')
		for i, item := range v.Items() {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = item.AppendJSON(dst, zone)
		}
		return append(dst, ']')
	case KindObject:
		dst = append(dst, '{')
		for i, field := range v.Fields() {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = field.Value.AppendJSON(append(AppendQuoted(dst, field.Name), ':'), zone)
		}
		return append(dst, '}')
	default:
		return append(dst, "null"...)
	}
}

// AppendQuoted appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendQuoted(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

// String returns v as JSON, cut short if it is long, for messages.
func (v Value) String() string {
	const longest = 80
	text := v.AppendJSON(nil, time.UTC)
	if len(text) <= longest {
		return string(text)
	}
	end := longest
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return string(text[:end]) + "…"
}
