package record

import (
	"bytes"
	"cmp"
	"strings"
	"time"
)

// Equal reports whether a and b are the same key: 7, 7.0 and "7" are, and "007" is another. Null equals only null.
func Equal(a, b Value, zone *time.Location) bool {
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

// Compare orders any two values, returning -1, 0 or 1. Text that spells a number is that number. Values of
// different kinds go by [Kind].
func Compare(a, b Value) int {
	if a.form == formInt && b.form == formInt {
		return cmp.Compare(a.n, b.n)
	}
	if n, ok := a.Number(); ok {
		a = n
	}
	if n, ok := b.Number(); ok {
		b = n
	}
	if a.Kind() != b.Kind() {
		return cmp.Compare(a.Kind(), b.Kind())
	}
	switch a.Kind() {
	case KindNumber:
		return compareNumbers(a, b)
	case KindText:
		return strings.Compare(a.str(), b.str())
	case KindList:
		left, right := a.Items(), b.Items()
		for i := range min(len(left), len(right)) {
			if order := Compare(left[i], right[i]); order != 0 {
				return order
			}
		}
		return cmp.Compare(len(left), len(right))
	case KindObject:
		return bytes.Compare(a.AppendKeyText(nil, time.UTC), b.AppendKeyText(nil, time.UTC))
	default:
		return cmp.Compare(a.n, b.n)
	}
}

func compareNumbers(a, b Value) int {
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	// Rounding keeps order, so only numbers that round alike need their digits.
	if order := cmp.Compare(a.Float64(), b.Float64()); order != 0 || a.form == formFloat && b.form == formFloat {
		return order
	}
	x, xOK := a.Decimal()
	y, yOK := b.Decimal()
	if !xOK || !yOK {
		return 0
	}
	return x.Cmp(y)
}
