package record

import (
	"errors"
	"math"
	"math/bits"

	"github.com/cockroachdb/apd/v3"
)

// Errors of arithmetic.
var (
	ErrOverflow     = errors.New("the result is too large for a number")
	ErrDivideByZero = errors.New("division by zero")
)

// unrounded has room for the product of any two exact numbers.
var unrounded = apd.BaseContext.WithPrecision(2 * MaxDigits)

// Add returns the sum of two numbers, which is exact if both are.
func Add(a, b Value) (Value, error) {
	if x, y, scale, ok := align(a, b); ok {
		if sum := x + y; (sum > x) == (y > 0) {
			return reduced(sum, scale), nil
		}
	}
	return compute(a, b, unrounded.Add, func(x, y float64) float64 { return x + y })
}

// Subtract returns a - b for two numbers, which is exact if both are.
func Subtract(a, b Value) (Value, error) {
	if x, y, scale, ok := align(a, b); ok {
		if difference := x - y; (difference < x) == (y > 0) {
			return reduced(difference, scale), nil
		}
	}
	return compute(a, b, unrounded.Sub, func(x, y float64) float64 { return x - y })
}

// Multiply returns the product of two numbers, which is exact if both are.
func Multiply(a, b Value) (Value, error) {
	a, b = a.shortened(), b.shortened()
	if a.isSmall() && b.isSmall() && a.scale+b.scale <= ExactPlaces {
		if product, ok := multiply64(a.n, b.n); ok {
			return reduced(product, int(a.scale+b.scale)), nil
		}
	}
	return compute(a, b, unrounded.Mul, func(x, y float64) float64 { return x * y })
}

// Divide returns a / b for two numbers: exactly where that is a whole number, and otherwise as a float.
func Divide(a, b Value) (Value, error) {
	if b.Float64() == 0 {
		return Value{}, ErrDivideByZero
	}
	if x, y, _, ok := align(a, b); ok && x != math.MinInt64 {
		if x%y == 0 {
			return Int(x / y), nil
		}
		return finite(float64(x) / float64(y))
	}
	quotient := a.Float64() / b.Float64()
	// Rounding moves a whole quotient by far less than this.
	plainlyNotWhole := math.Abs(quotient-math.Round(quotient)) > 1e-12*math.Abs(quotient)
	if !plainlyNotWhole && a.IsExact() && b.IsExact() {
		if rest, err := Remainder(a, b); err == nil && rest.Float64() == 0 {
			return compute(a, b, unrounded.QuoInteger, nil)
		}
	}
	return finite(quotient)
}

// Remainder returns what is left of dividing a by b, with the sign of a.
func Remainder(a, b Value) (Value, error) {
	if b.Float64() == 0 {
		return Value{}, ErrDivideByZero
	}
	if x, y, scale, ok := align(a, b); ok {
		return reduced(x%y, scale), nil
	}
	return compute(a, b, unrounded.Rem, math.Mod)
}

// align returns two numbers as int64s of one scale, if they fit.
func align(a, b Value) (x, y int64, scale int, ok bool) {
	if a.form == formDigits || b.form == formDigits {
		a, b = a.shortened(), b.shortened()
	}
	switch {
	case !a.isSmall() || !b.isSmall():
		return 0, 0, 0, false
	case a.scale == b.scale:
		return a.n, b.n, int(a.scale), true
	case a.scale < b.scale:
		x, ok = multiply64(a.n, powersOfTen[b.scale-a.scale])
		return x, b.n, int(b.scale), ok
	default:
		y, ok = multiply64(b.n, powersOfTen[a.scale-b.scale])
		return a.n, y, int(a.scale), ok
	}
}

func multiply64(x, y int64) (int64, bool) {
	high, low := bits.Mul64(uint64(max(x, -x)), uint64(max(y, -y)))
	return x * y, high == 0 && low <= math.MaxInt64
}

// compute applies exact if both operands are exact, and otherwise inexact.
func compute(a, b Value, exact func(result, x, y *apd.Decimal) (apd.Condition, error), inexact func(x, y float64) float64) (Value, error) {
	if a.isPlainlyInexact() || b.isPlainlyInexact() {
		return finite(inexact(a.Float64(), b.Float64()))
	}
	var d struct{ x, y, result apd.Decimal } // one allocation
	if !a.setExact(&d.x) || !b.setExact(&d.y) {
		return finite(inexact(a.Float64(), b.Float64()))
	}
	if _, err := exact(&d.result, &d.x, &d.y); err != nil || d.result.NumDigits()+int64(d.result.Exponent) >= MaxDigits {
		return Value{}, ErrOverflow
	}
	return FromDecimal(&d.result), nil
}

func finite(f float64) (Value, error) {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return Value{}, ErrOverflow
	}
	return Float(f + 0), nil // adding 0 turns -0 into 0
}
