package record

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/isotime"
)

// Compare is the one order of values, and returns -1, 0 or 1. Text that spells a number is that number, and ISO 8601 text
// of any year is that time, in zone if it has no offset. Values of different kinds go by [Kind].
func Compare(a, b Value, zone *time.Location) int {
	if a.form == b.form && (a.form == formInt || a.form == formTime) {
		return cmp.Compare(a.n, b.n)
	}
	return a.Ordered(zone).Compare(b.Ordered(zone))
}

// Ordered is a value whose text has been read, for those who compare it many times or ask what it is compared as.
type Ordered struct {
	// value is the number that text spells. A time is held as seconds since 1970, with the rest in nanos.
	value Value
	nanos int32
	zone  *time.Location
}

// Ordered returns v as [Compare] sees it. It shares v's memory.
func (v Value) Ordered(zone *time.Location) Ordered {
	var t time.Time
	switch v.form {
	case formTime:
		t = time.Unix(0, v.n)
	case formText:
		if number, ok := v.Number(); ok {
			return Ordered{value: number}
		}
		var err error
		if t, err = isotime.Parse(v.str(), zone); err != nil {
			return Ordered{value: v}
		}
	default:
		return Ordered{value: v, zone: zone}
	}
	return Ordered{value: Value{form: formTime, n: t.Unix()}, nanos: int32(t.Nanosecond())}
}

// Kind returns what the value is compared as.
func (a Ordered) Kind() Kind { return a.value.Kind() }

// Compare is [Compare].
func (a Ordered) Compare(b Ordered) int {
	if a.Kind() != b.Kind() {
		return cmp.Compare(a.Kind(), b.Kind())
	}
	switch x, y := a.value, b.value; a.Kind() {
	case KindNumber:
		return compareNumbers(x, y)
	case KindText:
		return strings.Compare(x.str(), y.str())
	case KindList:
		return slices.CompareFunc(x.Items(), y.Items(), func(x, y Value) int { return Compare(x, y, a.zone) })
	case KindObject:
		return bytes.Compare(x.AppendKeyText(nil, time.UTC), y.AppendKeyText(nil, time.UTC))
	default:
		return cmp.Or(cmp.Compare(x.n, y.n), cmp.Compare(a.nanos, b.nanos))
	}
}

func compareNumbers(a, b Value) int {
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	if aWhole, aFraction, ok := a.Split(); ok {
		if bWhole, bFraction, ok := b.Split(); ok {
			return cmp.Or(cmp.Compare(aWhole, bWhole), cmp.Compare(aFraction, bFraction))
		}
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
