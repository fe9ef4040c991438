package record

import (
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

func randomDigits(random *rand.Rand, n int) string {
	digits := make([]byte, n)
	for i := range digits {
		digits[i] = "00123456789999"[random.IntN(14)]
	}
	return string(digits)
}

// randomNumber spells a JSON number with at most so many places, often near the limits of an int64.
func randomNumber(random *rand.Rand, mostPlaces int) string {
	digits := randomDigits(random, 1+random.IntN(1<<random.IntN(6)))
	if random.IntN(5) == 0 {
		digits = strconv.FormatUint(1<<63-2+random.Uint64N(4), 10)
	}
	places := random.IntN(2) * random.IntN(1+min(mostPlaces, len(digits)))
	whole := strings.TrimLeft(digits[:len(digits)-places], "0")
	return spellAsJSON(random.IntN(2) == 0, whole, digits[len(digits)-places:], "")
}

func mustParse(t *testing.T, text string) Value {
	t.Helper()
	v, ok := ParseNumber(text)
	if !ok {
		t.Fatalf("%q is not read as a number", text)
	}
	return v
}

func rational(v Value) *big.Rat {
	r, _ := new(big.Rat).SetString(string(v.AppendText(nil, time.UTC)))
	return r
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		text := randomNumber(random, 30) + []string{"", "", "", "e5", "E-07", "e+400"}[random.IntN(6)]
		v := mustParse(t, text)
		if got := string(v.AppendJSON(nil, time.UTC)); got != text {
			t.Fatalf("%s is written as %s", text, got)
		}
		if want, _ := strconv.ParseFloat(text, 64); v.Float64() != want {
			t.Fatalf("%s is the float %v, want %v", text, v.Float64(), want)
		}
	}
}

func TestLooseSpellingsBecomeJSON(t *testing.T) {
	for text, want := range map[string]string{"007": "7", " +1.50\t": "1.50", ".5": "0.5", "5.": "5", "-.5e1": "-0.5e1", "+00.": "0"} {
		if got := mustParse(t, text).String(); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", " ", "-", ".", "e5", "1e", "1e+", "1,5", "0x1", "NaN", "Inf", "1_0", "--1", "1 2"} {
		if v, ok := ParseNumber(text); ok {
			t.Errorf("%q is read as %s", text, v)
		}
	}
}

func TestArithmeticAgreesWithRationals(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 10_000 {
		a, b := mustParse(t, randomNumber(random, ExactPlaces)), mustParse(t, randomNumber(random, ExactPlaces))
		x, y := rational(a), rational(b)
		check := func(name string, apply func(a, b Value) (Value, error), want *big.Rat) {
			if got, err := apply(a, b); err != nil || rational(got).Cmp(want) != 0 || got.String() == "-0" {
				t.Fatalf("%s %s %s is %s, %v; want %s", a, name, b, got, err, want.FloatString(18))
			}
		}
		check("+", Add, new(big.Rat).Add(x, y))
		check("-", Subtract, new(big.Rat).Sub(x, y))
		check("*", Multiply, new(big.Rat).Mul(x, y))
		if got, want := Compare(a, b, time.UTC), x.Cmp(y); got != want || Equal(a, b, time.UTC) != (want == 0) {
			t.Fatalf("%s against %s is %d (equal: %v), want %d", a, b, got, Equal(a, b, time.UTC), want)
		}
		if y.Sign() == 0 {
			if _, err := Divide(a, b); !errors.Is(err, ErrDivideByZero) {
				t.Fatalf("%s / %s gives %v", a, b, err)
			}
			continue
		}
		quotient := new(big.Rat).Quo(x, y)
		whole := new(big.Rat).SetInt(new(big.Int).Quo(quotient.Num(), quotient.Denom()))
		check("%", Remainder, new(big.Rat).Sub(x, whole.Mul(whole, y)))
		if quotient.IsInt() {
			check("/", Divide, quotient)
		}
		got, err := Divide(a, b)
		if want, _ := quotient.Float64(); err != nil || math.Abs(got.Float64()-want) > 1e-15*math.Abs(want) {
			t.Fatalf("%s / %s is %s, %v; want %v", a, b, got, err, want)
		}
	}
}

func TestResultsTooLargeAreErrors(t *testing.T) {
	for _, huge := range []Value{Float(1e200), mustParse(t, strings.Repeat("9", 600))} {
		if v, err := Multiply(huge, huge); !errors.Is(err, ErrOverflow) {
			t.Errorf("%s squared is %s, %v", huge, v, err)
		}
	}
}

func TestFloatZeroHasNoSign(t *testing.T) {
	if v, _ := Multiply(Float(-1), Float(0)); v.String() != "0" {
		t.Errorf("got %s", v)
	}
}
