package schema

import (
	"math"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/record"
)

// Speller spells values in memory of its own. What it returns is valid until its next call.
type Speller struct {
	Zone *time.Location
	text []byte
}

// Text returns what a [Text] column holds of v.
func (s *Speller) Text(v record.Value) string {
	if text, ok := v.AsText(); ok {
		return text
	}
	s.text = v.AppendText(s.text[:0], s.Zone)
	return record.View(s.text)
}

// Digits returns a number's digits before its point, less leading zeros, and after it. It fails for a number whose
// exponent puts it far beyond any decimal.
func (s *Speller) Digits(number record.Value) (negative bool, whole, fraction string, ok bool) {
	text := s.Text(number)
	if strings.ContainsAny(text, "eE") {
		d, ok := number.Decimal()
		if !ok || d.Exponent > 2*MaxPrecision || d.Exponent < -2*MaxPrecision {
			return false, "", "", false
		}
		s.text = d.Append(s.text[:0], 'f')
		text = record.View(s.text)
	}
	text, negative = strings.CutPrefix(text, "-")
	whole, fraction, _ = strings.Cut(text, ".")
	return negative, strings.TrimLeft(whole, "0"), fraction, true
}

// FitsDouble reports whether the shortest spelling of the float nearest to a number is that number again.
func (s *Speller) FitsDouble(number record.Value) bool {
	const sureDigits = 15
	if n, ok := number.AsInt(); ok {
		return -1<<53 <= n && n <= 1<<53
	}
	text := s.Text(number)
	if len(text) <= sureDigits && !strings.ContainsAny(text, "eE") {
		return true
	}
	f := number.Float64()
	var room [32]byte
	if string(strconv.AppendFloat(room[:0], f, 'f', -1, 64)) == text {
		return strings.Contains(text, ".") || math.Abs(f) <= 1<<53
	}
	nearest := record.Float(f)
	if nearest.IsNull() {
		return false
	}
	a, _ := nearest.Decimal()
	b, ok := number.Decimal()
	return ok && a.Cmp(b) == 0
}

// AppendDecimal appends a number that fits t as its integer, in big-endian two's complement.
func (s *Speller) AppendDecimal(dst []byte, t *Type, number record.Value) []byte {
	negative, whole, fraction, _ := s.Digits(number)
	var high, low uint64
	for i := range len(whole) + t.Scale {
		var digit, carry uint64
		if i < len(whole) {
			digit = uint64(whole[i] - '0')
		} else if i-len(whole) < len(fraction) {
			digit = uint64(fraction[i-len(whole)] - '0')
		}
		over, tenfold := bits.Mul64(low, 10)
		low, carry = bits.Add64(tenfold, digit, 0)
		high = high*10 + over + carry
	}
	if negative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high = -high - borrow
	}
	for i := t.DecimalBytes() - 1; i >= 0; i-- {
		dst = append(dst, byte([2]uint64{low, high}[i/8]>>(i%8*8)))
	}
	return dst
}

// Integer returns a number that fits a [Long], however it is spelled.
func Integer(number record.Value) (int64, bool) {
	if n, ok := number.AsInt(); ok {
		return n, true
	}
	d, ok := number.Decimal()
	if !ok || d.Exponent < 0 || d.Exponent > MaxPrecision {
		return 0, false
	}
	n, err := d.Int64()
	return n, err == nil
}
