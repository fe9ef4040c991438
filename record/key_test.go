package record

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestKeysAreAlikeExactlyWhenValuesAreTheSameKey(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	zone := time.FixedZone("", 3600)
	equal := func(a, b Value) bool { return SameKey(a, b, zone) }
	for range 20_000 {
		n := 1 + random.IntN(2)
		a, b := randomValues(random, n, 1), randomValues(random, n, 1)
		key := AppendKey(nil, zone, a...)
		if bytes.Equal(key, AppendKey(nil, zone, b...)) != slices.EqualFunc(a, b, equal) {
			t.Fatalf("the keys of %v and %v disagree with SameKey", a, b)
		}
		var kinds []Kind
		for _, v := range a {
			kinds = append(kinds, v.Kind())
		}
		if back := KeyValues(nil, string(key), kinds); !slices.EqualFunc(a, back, equal) || back[0].Kind() != kinds[0] {
			t.Fatalf("%v came back as %v", a, back)
		}
	}
}

func TestEqualValuesShareAMatchKey(t *testing.T) {
	list, _ := ParseJSON(`[1, 1.0, "1", "1.0", "1.00", " 1", "+1", "1e0", "01", "1x", 0, "-0", "0.0", "00", -1.5, "-1.50", 1e30, "1E+30",
		true, "true", "TRUE", "truer", false, "False", "", "t", ".", [1], "[1]"]`)
	shared := func(v Value) string {
		key, hasNull := MatchKey(string(AppendKey(nil, time.UTC, v, Text("x"), v)), 3, new([]byte))
		if hasNull {
			t.Errorf("%s is taken for null", v)
		}
		return key
	}
	for _, a := range list.Items() {
		for _, b := range list.Items() {
			bothText := a.Kind() == KindText && b.Kind() == KindText
			equal := Equal(a, b, time.UTC)
			if bothText && equal != (a.String() == b.String()) || !bothText && equal != (shared(a) == shared(b)) {
				t.Errorf("%s and %s: equal is %t, and the keys are %q and %q", a, b, equal, shared(a), shared(b))
			}
		}
	}
	if _, hasNull := MatchKey(string(AppendKey(nil, time.UTC, Text("1.0"), Value{})), 2, new([]byte)); !hasNull {
		t.Error("a missing value is not null")
	}
}

func TestSpellingsOfOneKey(t *testing.T) {
	for want, spellings := range map[string]string{
		"7":                `[7, 7.0, "7", 0.7e1, 7.000000000000]`,
		"0":                `[0, -0, -0.0, 0e9]`,
		"9007199254740993": `[9007199254740993, 9007199254740993.000]`,
		`{"a":1,"b":[2]}`:  `[{"b": [2.0], "a": 1}]`,
	} {
		list, _ := ParseJSON(spellings)
		for _, v := range list.Items() {
			if got := string(AppendKey(nil, time.UTC, v)); got != want {
				t.Errorf("the key of %s is %s, want %s", v, got, want)
			}
		}
	}
	if !Equal(Float(7), Int(7), time.UTC) || !Equal(Float(math.Copysign(0, -1)), Int(0), time.UTC) {
		t.Error("a whole float is not the key of its integer")
	}
}

func TestOrderIsTotal(t *testing.T) {
	values := randomValues(rand.New(rand.NewPCG(8, 8)), 300, 2)
	slices.SortFunc(values, func(a, b Value) int { return Compare(a, b, time.UTC) })
	for i, a := range values {
		for _, b := range values[i:] {
			if order := Compare(a, b, time.UTC); order > 0 || Compare(b, a, time.UTC) != -order {
				t.Fatalf("%s and %s are out of order", a, b)
			}
		}
	}
}

func TestColumnFindsWhatGetFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 9))
	var scratch []Value
	for range 1000 {
		b := randomBlock(random)
		for _, path := range []string{"0", "0.9", "1.9.8", "none"} {
			for row, got := range b.Column(path, &scratch) {
				if want := b.Record(row).Get(path); got != want {
					t.Fatalf("%s of %s is %s, want %s", path, b.Record(row), got, want)
				}
			}
		}
	}
}

func TestUsualValuesAreComparedKeyedAndAddedWithoutAllocating(t *testing.T) {
	price, measure, key := mustParse(t, "1.50"), mustParse(t, "48.85661400000001"), make([]byte, 0, 100)
	for name, run := range map[string]func(){
		"Equal":     func() { Equal(Text("1.5"), price, time.UTC) },
		"AppendKey": func() { AppendKey(key, time.UTC, Int(7), Time(1), Bool(true), price) },
		"Add":       func() { _, _ = Add(price, measure) },
		"Compare":   func() { Compare(price, measure, time.UTC) },
	} {
		if n := testing.AllocsPerRun(10, run); n != 0 {
			t.Errorf("%s takes %v allocations", name, n)
		}
	}
}
