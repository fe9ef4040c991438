package record

import (
	"strings"

	"github.com/cockroachdb/apd/v3"
)

const (
	// ExactPlaces is the most decimal places that an exact number has.
	ExactPlaces = 18
	// FractionUnit is 1 in the units of the fraction that [Value.Split] gives.
	FractionUnit = 1e18
	// MaxDigits is the length of the longest exact number. A longer one keeps its digits but computes as a float.
	MaxDigits = 1000

	// An exponent above this marks a measurement, not a count, and would make exact sums long.
	maxExactExponent = 38
)

// IsExact reports whether v is a number on which sums and products are exact.
func (v Value) IsExact() bool {
	if v.form != formDigits {
		return v.isSmall()
	}
	if _, _, ok := v.Split(); ok {
		return true
	}
	var d apd.Decimal
	return v.setExact(&d)
}

// IsShort reports, without the cost of making a float, that a number is certainly below 1e40 in size.
func (v Value) IsShort() bool {
	return v.isSmall() || v.form == formDigits && v.n <= 40 && !strings.ContainsAny(v.str(), "eE")
}

// Split returns an exact number as its whole part and its fraction, in units of 1e-18, which both have its sign. It is
// the quick way to add numbers up, and fails for one that has an exponent or more than 18 digits before its point.
func (v Value) Split() (whole, fraction int64, ok bool) {
	switch v.form {
	case formInt:
		return v.n, 0, true
	case formDecimal:
		unit := powersOfTen[v.scale]
		return v.n / unit, v.n % unit * powersOfTen[ExactPlaces-v.scale], true
	case formDigits:
		unsigned, negative := strings.CutPrefix(v.str(), "-")
		before, rest := cutDigits(unsigned)
		after, exponent := cutDigits(strings.TrimPrefix(rest, "."))
		after = strings.TrimRight(after, "0")
		if exponent != "" || len(before) > int64Digits || len(after) > ExactPlaces {
			return 0, 0, false
		}
		whole, fraction = foldDigits(0, before), foldDigits(0, after)*powersOfTen[ExactPlaces-len(after)]
		if negative {
			return -whole, -fraction, true
		}
		return whole, fraction, true
	}
	return 0, 0, false
}

// Fraction returns so many units of 1e-18 as a number. They must be less than 1 in size.
func Fraction(units int64) Value {
	const unitsPerBillionth = 1e9
	if units%unitsPerBillionth == 0 {
		return reduced(units/unitsPerBillionth, smallPlaces) // in fewer steps
	}
	return reduced(units, ExactPlaces)
}

// Decimal returns a number without trailing zeros; a float gives its shortest spelling. It fails only for a number
// of more than [MaxDigits] digits or with an absurd exponent.
func (v Value) Decimal() (*apd.Decimal, bool) {
	d := new(apd.Decimal)
	if !v.SetDecimal(d) {
		return nil, false
	}
	return d, true
}

// SetDecimal is [Value.Decimal] in memory of the caller's.
func (v Value) SetDecimal(d *apd.Decimal) bool {
	if coefficient, scale, ok := v.coefficient(); ok {
		for coefficient != 0 && coefficient%10 == 0 {
			coefficient, scale = coefficient/10, scale-1
		}
		if coefficient == 0 {
			scale = 0
		}
		d.SetFinite(coefficient, int32(-scale))
		return true
	}
	if v.form == formDigits && v.n > MaxDigits {
		return false
	}
	if _, _, err := d.SetString(v.spelling()); err != nil {
		return false
	}
	d.Reduce(d)
	return true
}

// coefficient returns a number as an int64 with a count of places, if it is written so. Floats in JSON mostly are.
func (v Value) coefficient() (n int64, scale int, ok bool) {
	if v.form != formDigits {
		return v.n, int(v.scale), v.isSmall()
	}
	unsigned, negative := strings.CutPrefix(v.str(), "-")
	before, rest := cutDigits(strings.TrimPrefix(unsigned, "0"))
	after, exponent := cutDigits(strings.TrimPrefix(rest, "."))
	if exponent != "" || len(before)+len(after) > int64Digits {
		return 0, 0, false
	}
	n = foldDigits(foldDigits(0, before), after)
	if negative {
		n = -n
	}
	return n, len(after), true
}

// shortened returns a number as an int64 with a scale if it fits one, and otherwise as it is.
func (v Value) shortened() Value {
	if v.form != formDigits {
		return v
	}
	if n, scale, ok := v.coefficient(); ok {
		return scaled(n, scale)
	}
	return v
}

// FromDecimal returns d as a number with all its digits and no trailing zeros in its fraction.
func FromDecimal(d *apd.Decimal) Value {
	if d.IsZero() {
		return Int(0)
	}
	text := View(d.Append(make([]byte, 0, 48), 'f'))
	if d.Exponent < 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	v, _ := ParseNumber(text)
	if point := strings.IndexByte(text, '.'); point >= 0 && len(text)-point-1 > smallPlaces {
		v.scale = longResult
	}
	return v
}

// longResult, as the scale of a number that keeps its spelling, says that arithmetic gave it over smallPlaces places.
const longResult = 1

// MayRound reports whether v is a float, or a result of arithmetic with more than 9 places. A sum of measurements soon
// has more digits than a float, and a column of floats takes it rounded. Digits that were read must fit as they are.
func (v Value) MayRound() bool {
	return v.form == formFloat || v.scale > smallPlaces || v.form == formDigits && v.scale == longResult
}

// setExact sets d to v if that is exact.
func (v Value) setExact(d *apd.Decimal) bool {
	if v.isPlainlyInexact() {
		return false
	}
	if !v.SetDecimal(d) || d.Exponent < -ExactPlaces {
		return false
	}
	return d.Exponent <= maxExactExponent || !strings.ContainsAny(v.str(), "eE")
}

// isPlainlyInexact recognises floats, and most numbers that have too many places, without the cost of making a decimal.
func (v Value) isPlainlyInexact() bool {
	if v.form != formDigits || v.n <= ExactPlaces {
		return v.form == formFloat
	}
	_, rest, _ := strings.Cut(v.str(), ".")
	fraction, exponent := cutDigits(rest)
	return exponent == "" && len(strings.TrimRight(fraction, "0")) > ExactPlaces
}
