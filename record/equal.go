package record

import (
	"strconv"
	"strings"
	"time"
)

// This file says when two values are alike. There are two rules, and every step goes by one of them:
//
//	SameKey  groups records: `by`, `distinct`, `dedupe`. It goes by text, and null is a key.
//	Equal    is `==`. It also takes "12.50" for the number 12.5. `join` and `lookup` go by it, but match no null.
//
// Equal is not transitive: "1.0" and "1.00" both equal 1, and not each other. So it has no key of its own. Values that
// are equal share a [MatchKey], and those that share one must still be compared.

// SameKey reports whether a and b are one key: 7, 7.0 and "7" are, and "7.0" is another. Null is only itself.
func SameKey(a, b Value, zone *time.Location) bool {
	switch {
	case a.IsNull() || b.IsNull():
		return a.IsNull() && b.IsNull()
	case a.form == formText && b.form == formText:
		return a.str() == b.str()
	case a.form == b.form && (a.form == formInt || a.form == formBool || a.form == formTime):
		return a.n == b.n
	}
	var left, right [48]byte
	return a.keyText(left[:0], zone) == b.keyText(right[:0], zone)
}

// Equal is [SameKey], except that against a number or a boolean, text that spells one is that value.
func Equal(a, b Value, zone *time.Location) bool {
	if b.form == formText {
		a, b = b, a
	}
	if a.form == formText && (b.Kind() == KindNumber || b.Kind() == KindBool) {
		a = spelled(a.str())
	}
	return SameKey(a, b, zone)
}

// spelled returns the number or the boolean that text spells, or else the text. Digits behind a zero, as in 007, are a
// code and not a number.
func spelled(text string) Value {
	if b, ok := Text(text).Boolean(); ok {
		return Bool(b)
	}
	number, ok := ParseNumber(text)
	if !ok {
		return Text(text)
	}
	if unsigned := strings.TrimLeft(text, " \t+-"); len(unsigned) > 1 && unsigned[0] == '0' && unsigned[1]-'0' <= 9 {
		return Text(text)
	}
	return number
}

// Boolean returns v if it is a boolean, and the one that it spells, in any letter case, if it is text.
func (v Value) Boolean() (b, ok bool) {
	if v.form != formText {
		return v.AsBool()
	}
	b = v.n == 4 && strings.EqualFold(v.str(), "true")
	return b, b || v.n == 5 && strings.EqualFold(v.str(), "false")
}

// MatchKey takes a key of so many values, made by [AppendKey], and returns the one that it shares with all whose values
// are [Equal] to its own. That is the key itself, unless it has text such as 1.0 or True; then it is built in *scratch.
// hasNull says that the key matches nothing, and is returned as it is.
func MatchKey(key string, values int, scratch *[]byte) (shared string, hasNull bool) {
	respelled := false
	for i, rest := 0, key; i < values; i++ {
		var text string
		text, rest = cutKey(rest, i == values-1)
		if text == nullKey {
			return key, true
		}
		respelled = respelled || mayBeRespelled(text)
	}
	if !respelled {
		return key, false
	}
	*scratch = (*scratch)[:0]
	for i := range values {
		var text string
		text, key = cutKey(key, i == values-1)
		*scratch = appendKeyValue(*scratch, spelled(text), i == values-1, time.UTC)
	}
	return View(*scratch), false
}

// mayBeRespelled is false for the words and plain integers that most keys are, and is quick for them.
func mayBeRespelled(text string) bool {
	if text == "" {
		return false
	}
	switch first := text[0]; {
	case first-'0' <= 9:
		_, rest := cutDigits(text)
		return rest != "" && strings.IndexByte(".eE \t", rest[0]) >= 0
	case first|0x20 == 't' || first|0x20 == 'f':
		b, ok := Text(text).Boolean()
		return ok && text != strconv.FormatBool(b)
	default:
		return strings.IndexByte("+-. \t", first) >= 0
	}
}
