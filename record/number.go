package record

import (
	"math"
	"strconv"
	"strings"
	"unsafe"
)

const (
	int64Digits = 18 // so many digits always fit in an int64
	// smallPlaces is the most places of a number that is read or stored as an int64. One with more keeps its spelling, though
	// arithmetic holds its results as int64s for as long as they fit.
	smallPlaces = 9
)

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// ParseNumber reads a decimal number, with an optional sign, fraction and exponent, between optional spaces. One
// that is spelled as in JSON keeps its digits. The result may share s.
func ParseNumber(s string) (Value, bool) {
	if len(s) == 0 || len(s) > int64Digits {
		return parseSpelledNumber(s)
	}
	var n int64
	for i := range len(s) {
		digit := s[i] - '0'
		if digit > 9 {
			return parseSpelledNumber(s)
		}
		n = n*10 + int64(digit)
	}
	return Int(n), true
}

func parseSpelledNumber(s string) (Value, bool) {
	s = strings.Trim(s, " \t")
	rest, negative := strings.CutPrefix(s, "-")
	if !negative {
		rest = strings.TrimPrefix(rest, "+")
	}
	whole, rest := cutDigits(rest)
	rest, hasPoint := strings.CutPrefix(rest, ".")
	var fraction string
	if hasPoint {
		fraction, rest = cutDigits(rest)
	}
	if whole == "" && fraction == "" || rest != "" && !isExponent(rest) {
		return Value{}, false
	}
	if rest == "" && len(whole)+len(fraction) <= int64Digits && len(fraction) <= smallPlaces {
		n := foldDigits(foldDigits(0, whole), fraction)
		switch {
		case !negative:
			return scaled(n, len(fraction)), true
		case n != 0:
			return scaled(-n, len(fraction)), true
		}
	}
	if s[0] == '+' || whole == "" || len(whole) > 1 && whole[0] == '0' || hasPoint && fraction == "" {
		s = spellAsJSON(negative, whole, fraction, rest)
	}
	if !hasPoint && rest == "" {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil && n != 0 {
			return Int(n), true
		}
	}
	return digits(s), true
}

func spellAsJSON(negative bool, whole, fraction, exponent string) string {
	if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	if negative {
		whole = "-" + whole
	}
	if fraction != "" {
		whole += "." + fraction
	}
	return whole + exponent
}

func cutDigits(s string) (digits, rest string) {
	i := 0
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return s[:i], s[i:]
}

func foldDigits(n int64, digits string) int64 {
	for i := range len(digits) {
		n = n*10 + int64(digits[i]-'0')
	}
	return n
}

func isExponent(s string) bool {
	if len(s) < 2 || s[0]|0x20 != 'e' {
		return false
	}
	s = s[1:]
	if s[0] == '+' || s[0] == '-' {
		s = s[1:]
	}
	exponent, rest := cutDigits(s)
	return exponent != "" && rest == ""
}

func digits(s string) Value {
	return Value{form: formDigits, data: unsafe.Pointer(unsafe.StringData(s)), n: int64(len(s))}
}

func scaled(n int64, scale int) Value {
	if scale == 0 {
		return Int(n)
	}
	return Value{form: formDecimal, n: n, scale: uint8(scale)}
}

// reduced drops trailing zeros, so that a result does not depend on how its operands were spelled.
func reduced(n int64, scale int) Value {
	for scale > 0 && n%10 == 0 {
		n, scale = n/10, scale-1
	}
	return scaled(n, scale)
}

// Number returns v if it is a number, and the number that it spells if it is text.
func (v Value) Number() (Value, bool) {
	if v.form == formText {
		return ParseNumber(v.str())
	}
	return v, v.Kind() == KindNumber
}

// Float64 returns the float nearest to a number, which is infinite for digits beyond the range of floats.
func (v Value) Float64() float64 {
	switch v.form {
	case formInt:
		return float64(v.n)
	case formFloat:
		return math.Float64frombits(uint64(v.n))
	case formDecimal:
		if -1<<53 < v.n && v.n < 1<<53 {
			return float64(v.n) / float64(powersOfTen[v.scale])
		}
	}
	f, _ := strconv.ParseFloat(v.spelling(), 64)
	return f
}

func (v Value) spelling() string {
	if v.form == formDigits {
		return v.str()
	}
	return View(v.appendNumber(nil))
}

func (v Value) isSmall() bool { return v.form == formInt || v.form == formDecimal }

func (v Value) appendNumber(dst []byte) []byte {
	switch v.form {
	case formInt:
		return strconv.AppendInt(dst, v.n, 10)
	case formDecimal:
		magnitude, unit := uint64(v.n), uint64(powersOfTen[v.scale])
		if v.n < 0 {
			dst, magnitude = append(dst, '-'), -magnitude
		}
		dst = strconv.AppendUint(dst, magnitude/unit, 10)
		// Adding the unit pads the fraction with zeros; the point then replaces its leading 1.
		point := len(dst)
		dst = strconv.AppendUint(dst, unit+magnitude%unit, 10)
		dst[point] = '.'
		return dst
	case formFloat:
		f := math.Float64frombits(uint64(v.n))
		if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
			return strconv.AppendFloat(dst, f, 'e', -1, 64)
		}
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	default:
		return append(dst, v.str()...)
	}
}

// appendCanonicalNumber spells equal numbers alike.
func (v Value) appendCanonicalNumber(dst []byte) []byte {
	if v.isSmall() {
		return reduced(v.n, int(v.scale)).appendNumber(dst)
	}
	d, ok := v.Decimal()
	switch {
	case !ok:
		return v.appendNumber(dst)
	case d.Exponent < -MaxDigits/4 || d.Exponent > MaxDigits/4:
		return d.Append(dst, 'e')
	default:
		return d.Append(dst, 'f')
	}
}

// NumberHint returns the end of a message about a value that is no number, if a likely cause can be named.
func (v Value) NumberHint() string {
	if text, _ := v.AsText(); strings.Contains(text, ",") && strings.Trim(text, "+-0123456789., ") == "" {
		return "; in csv or tsv, `decimal: comma` or `decimal: point` says how to read it"
	}
	return ""
}
