package schema

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/weir/weir/record"
)

const (
	// A number with more places than meantPlaces is taken for a float that was written out, if a float spells it.
	meantPlaces = 9
	// keptDigits is how many of a float's digits must remain when it is rounded to a decimal that nobody chose.
	keptDigits = 9
)

func (f *Fitter) fitNumber(t *Type, v record.Value) (record.Value, bool) {
	number, ok := v.Number()
	if text, isText := v.AsText(); !ok || isText && !t.Chosen && isCode(text) {
		return v, false
	}
	switch t.Kind {
	case Int, Long:
		n, ok := Integer(number)
		return record.Int(n), ok && t.holdsInteger(n)
	case Float, Double:
		return number, f.fitsFloat(t, number)
	}
	_, whole, fraction, ok := f.speller.Digits(number)
	if places := len(strings.TrimRight(fraction, "0")); ok && places > t.Scale {
		if !f.roundsToDecimal(t, number, places) {
			return number, false
		}
		number = f.round(number, t.Scale)
		_, whole, _, ok = f.speller.Digits(number)
	}
	return number, ok && len(whole) <= t.Precision-t.Scale
}

// roundsToDecimal reports whether a decimal takes a number that has too many places. A wide one takes floats even if
// nobody chose it, since the quotient 2 that gave the column its type may be followed by the quotient 0.001/3.
func (f *Fitter) roundsToDecimal(t *Type, number record.Value, places int) bool {
	isWide := t.Scale >= WideScale
	units := math.Abs(number.Float64()) * math.Pow10(t.Scale)
	switch {
	case !t.Chosen:
		return number.MayRound() && isWide && units >= math.Pow10(keptDigits-1)
	case number.MayRound():
		return true
	case isWide && units < 1:
		return false // whoever names a wide decimal wants to keep all numbers, and not to have 1e-25 turn into 0
	}
	return places > meantPlaces && f.speller.FitsDouble(number)
}

// round goes by a number's digits, of which a long sum has more than a float.
func (f *Fitter) round(number record.Value, places int) record.Value {
	d, _ := number.Decimal()
	if _, err := rounding.Quantize(d, d, -int32(places)); err != nil {
		return number // it is too large for any decimal
	}
	rounded, _ := record.ParseNumber(f.keep(d.Append(f.text, 'f')))
	return rounded
}

var rounding = apd.BaseContext.WithPrecision(2 * MaxPrecision)

// isCode reports whether text that spells a number would lose something as one, as 007 and +4420 would.
func isCode(text string) bool {
	return text[0] == '+' || len(text) > 1 && text[0] == '0' && '0' <= text[1] && text[1] <= '9'
}

func (t *Type) holdsInteger(n int64) bool {
	bits := cmp.Or(t.Size, 64)
	if t.Unsigned {
		return n >= 0 && n>>bits == 0
	}
	return n<<(64-bits)>>(64-bits) == n
}

func (f *Fitter) fitsFloat(t *Type, number record.Value) bool {
	nearest := number.Float64()
	if t.Kind == Float {
		nearest = float64(float32(nearest))
	}
	n, whole := number.AsInt()
	switch {
	case math.IsInf(nearest, 0):
		return false
	case t.Inexact:
		return true
	case whole:
		return isExactly(nearest, n)
	case t.Chosen || t.Kind == Double && t.Computed && f.speller.hasFraction(number):
		return true
	case t.Kind == Float:
		shortest, _ := strconv.ParseFloat(strconv.FormatFloat(nearest, 'g', -1, 32), 64)
		return shortest == number.Float64() || nearest == number.Float64()
	}
	return f.speller.suitsDouble(number)
}

func (s *Speller) hasFraction(number record.Value) bool {
	_, _, fraction, _ := s.Digits(number)
	return strings.Trim(fraction, "0") != "" && !math.IsInf(number.Float64(), 0)
}

func isExactly(f float64, n int64) bool { return f < 1<<63 && int64(f) == n }

// suitsDouble reports whether a double that nobody chose takes a number.
func (s *Speller) suitsDouble(number record.Value) bool {
	if n, whole := number.AsInt(); whole {
		return isExactly(float64(n), n)
	}
	if number.MayRound() {
		return !math.IsInf(number.Float64(), 0)
	}
	return s.FitsDouble(number) || isPrintedDouble(number)
}

// isPrintedDouble reports whether a number is a float that was printed with all 17 digits, as C's %.17g does.
func isPrintedDouble(number record.Value) bool {
	printed, isFinite := record.ParseNumber(strconv.FormatFloat(number.Float64(), 'e', 16, 64))
	if !isFinite {
		return false
	}
	a, _ := printed.Decimal()
	b, ok := number.Decimal()
	return ok && a.Cmp(b) == 0
}

// LooksLikeFloat reports whether an exact number is spelled as programs write out their floats: with all the digits
// that a float has, or with an exponent that puts it beyond a wide decimal. The numbers that follow it may have any
// count of places, which no decimal holds.
func (s *Speller) LooksLikeFloat(number record.Value) bool {
	const fullDigits = 16
	hasExponent := strings.ContainsAny(s.Text(number), "eE")
	_, whole, fraction, _ := s.Digits(number)
	fraction = strings.TrimRight(fraction, "0")
	digits := len(whole) + len(fraction)
	if whole == "" {
		digits = len(strings.TrimLeft(fraction, "0"))
	}
	isLong := len(fraction) > meantPlaces && digits >= fullDigits
	isHuge := hasExponent && len(whole) > MaxPrecision-WideScale
	return (isLong || isHuge) && !number.MayRound() && s.FitsDouble(number)
}
