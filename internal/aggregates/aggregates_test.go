package aggregates

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

func build(tb testing.TB, name string, retracts bool) keyed.Aggregate {
	tb.Helper()
	var parameters []record.Value
	if name == "quantile" {
		parameters = values(tb, "[0.5]")
	}
	a, err := New(name, Options{parameters, retracts, time.UTC})
	if err != nil {
		tb.Fatal(err)
	}
	if a.Accept == nil {
		a.Accept = func(v record.Value) (record.Value, error) { return v, nil }
	}
	return a
}

func values(tb testing.TB, list string) []record.Value {
	tb.Helper()
	v, err := record.ParseJSON(list)
	if err != nil {
		tb.Fatal(err)
	}
	return v.Items()
}

// scatter adds some values, and adds and takes back others, in random order and through random partial states.
func scatter(t *testing.T, a keyed.Aggregate, random *rand.Rand, kept, passing []record.Value) record.Value {
	all, total, part := slices.Concat(kept, passing, passing), a.New(), a.New()
	flush := func() {
		total.Merge(part.Append(nil))
		total.Result()
		part.Reset()
	}
	for _, i := range random.Perm(len(all)) {
		v, err := a.Accept(all[i])
		if err != nil {
			t.Fatal(err)
		}
		weight := int64(1)
		if i >= len(kept)+len(passing) {
			weight = -1
		}
		if !v.IsNull() {
			part.Add(v, weight, &keyed.Stamp{Order: keyed.Order{Major: uint64(i / 2), Minor: uint64(i % 2)}})
		}
		if random.IntN(1+len(all)/4) == 0 {
			flush()
		}
	}
	flush()
	state := total.Append(nil)
	if len(kept) == 0 && len(state) > 0 {
		t.Errorf("no values leave the state %x", state)
	}
	if part.Merge(state); part.Result().String() != total.Result().String() {
		t.Errorf("%s is %s after being stored", total.Result(), part.Result())
	}
	return total.Result()
}

func TestResultsDoNotDependOnOrderOrOnValuesTakenBack(t *testing.T) {
	cases := [][3]string{
		{"count", `[]`, `0`}, {"count", `[true, false, 0, ""]`, `3`},
		{"sum", `[]`, `null`}, {"sum", `[1, -1]`, `0`}, {"sum", `[0.1, "0.2"]`, `0.3`}, {"sum", `[1e16, 1, 1]`, `10000000000000002`},
		{"sum", `[9223372036854775807, 9223372036854775807, 2, 0.5]`, `18446744073709551616.5`},
		{"sum", `[-9223372036854775808, -9223372036854775808]`, `-18446744073709551616`},
		{"sum", `[0.0009765625, 0.0009765625, 1]`, `1.001953125`},
		{"sum", `["0.300000000000000001", 1e-18, -0.3]`, `0.000000000000000002`}, {"sum", `[7.000000000001, "-7.000000000001"]`, `0`},
		{"sum", `[99999999999999999999.999999999999999998, 0.000000000000000001]`, `99999999999999999999.999999999999999999`},
		{"sum", `[0.999999999999999999, 0.999999999999999999, -3.5, 999999999999999999.25]`, `999999999999999997.749999999999999998`},
		{"stddev", `[5]`, `null`}, {"stddev", `[4, 4.0]`, `0`}, {"stddev", `[1e15, 1000000000000002, "1000000000000004.0"]`, `2`},
		{"stddev", `[-1e250, 0, 1e250]`, `1e+250`},
		{"max", `["9999-12-31", "2027-01-01T02:00:00Z"]`, `"9999-12-31"`},
		{"avg", `[]`, `null`}, {"avg", `[1, 2]`, `1.5`}, {"avg", `[0.5, 1.5, "4"]`, `2`},
		{"min", `[]`, `null`}, {"min", `["10", "9", 9.5]`, `9`}, {"min", `[7.0, 7, 7.00]`, `7`},
		{"max", `[7.0, 7, -3]`, `7`}, {"max", `[7.00, 7.0, 6]`, `7.0`},
		{"max", `["2027-01-01T09:00:00+08:00", "2027-01-01 02:00"]`, `"2027-01-01 02:00"`},
		{"distinct", `[]`, `0`}, {"distinct", `[7, 7.0, "7", "007", 1, 2, 3, 4, 5, 6, 8, 9, 1]`, `10`},
		{"approx_distinct", `[]`, `0`}, {"approx_distinct", `[7, "7", "a"]`, `2`},
		{"quantile", `[]`, `null`}, {"quantile", `[-5, 0, 42, 100, 1000]`, `42`}, {"quantile", `[-2.5, 9]`, `-2.5`},
		{"collect", `[]`, `[]`}, {"collect", `[1, 1, 2, "a", [1]]`, `[1,1,2,"a",[1]]`},
		{"first", `[]`, `null`}, {"first", `["b", "a", "c"]`, `"b"`}, {"last", `["b", "c", {"a": 1}]`, `{"a":1}`},
	}
	random, passing := rand.New(rand.NewPCG(1, 2)), values(t, `[7, 0.25, 1e200, -1e200, 1.23456789e-30, 99999999999999999999]`)
	for _, c := range cases {
		for round := range 40 {
			retracts, others := round%2 == 1 && c[0] != "first" && c[0] != "last", passing
			if !retracts {
				others = nil
			}
			if got := scatter(t, build(t, c[0], retracts), random, values(t, c[1]), others); got.String() != c[2] {
				t.Fatalf("%s of %s is %s, want %s (retracts: %t)", c[0], c[1], got, c[2], retracts)
			}
		}
	}
}

func TestMinByAndMaxByPickTheValueBesideTheBest(t *testing.T) {
	random, passing := rand.New(rand.NewPCG(5, 6)), values(t, `[["x", -1], ["y", 100], ["z", "9999-01-01"]]`)
	for _, c := range [][3]string{
		{"max_by", `[]`, `null`}, {"max_by", `[["a", "9"], ["b", 10], ["c", null]]`, `"b"`}, {"min_by", `[["b", 1.0], ["a", 1], ["c", 2]]`, `"a"`},
		{"min_by", `[[null, 1], ["b", 2]]`, `null`}, {"max_by", `[[1, "2027-01-01T09:00:00+08:00"], [{"k": 2}, "2027-01-01T02:00:00Z"]]`, `{"k":2}`},
	} {
		for round := range 20 {
			retracts := round%2 == 1
			if got := scatter(t, build(t, c[0], retracts), random, values(t, c[1]), passing[:3*(round%2)]); got.String() != c[2] {
				t.Fatalf("%s of %s is %s, want %s (retracts: %t)", c[0], c[1], got, c[2], retracts)
			}
		}
	}
}

func TestFirstGoesByTimeAndCollectByOrder(t *testing.T) {
	for name, want := range map[string]string{"first": `2`, "last": `3`, "collect": `[3,1,2]`} {
		a := build(t, name, false).New()
		for i, stamp := range []keyed.Stamp{{Time: 5, Order: keyed.Order{Minor: 1}}, {Time: -1, Order: keyed.Order{Major: 1}}, {Time: 9}} {
			a.Add(record.Int(int64(i+1)), 1, &stamp)
		}
		if got := a.Result().String(); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var numbers []record.Value
		for range 1 + random.IntN(50) {
			numbers = append(numbers, record.Float(random.NormFloat64()*math.Pow(10, float64(random.IntN(500)-250))))
		}
		percent := random.IntN(101)
		a, _ := New("quantile", Options{Parameters: []record.Value{record.Float(float64(percent) / 100)}, Retracts: true})
		got := scatter(t, a, random, numbers, numbers[:len(numbers)/2]).Float64()
		slices.SortFunc(numbers, func(a, b record.Value) int { return record.Compare(a, b, time.UTC) })
		if want := numbers[max(1, (percent*len(numbers)+99)/100)-1].Float64(); math.Abs(got-want) > math.Abs(want)/100 {
			t.Fatalf("percentile %d is %g, want %g", percent, got, want)
		}
	}
}

func TestApproxDistinctIsNearAndDoesNotDependOnOrder(t *testing.T) {
	a, random := build(t, "approx_distinct", false), rand.New(rand.NewPCG(5, 6))
	for _, n := range []int{mostHashes, mostHashes + 1, 50_000} {
		var numbers []record.Value
		for i := range 2 * n {
			numbers = append(numbers, record.Int(int64(i%n)))
		}
		got, again := scatter(t, a, random, numbers, nil).Float64(), scatter(t, a, random, numbers, nil).Float64()
		if got != again || math.Abs(got/float64(n)-1) > 0.025 {
			t.Errorf("%d values give %g, and then %g", n, got, again)
		}
	}
}

func TestBadCallsAndValuesAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"summ", `[]`, `did you mean "sum"`}, {"sum", `[1]`, "one argument"}, {"first", `[]`, "cannot follow"},
		{"quantile", `[]`, "0.99"}, {"quantile", `[99]`, "from 0 to 1"},
	} {
		if _, err := New(c[0], Options{Parameters: values(t, c[1]), Retracts: true}); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s%s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
	for name, list := range map[string]string{"sum": `["x", true, 1e300, 1e999]`, "quantile": `[[1]]`, "max": `["x", "", true, [1]]`} {
		for _, v := range values(t, list) {
			if _, err := build(t, name, false).Accept(v); err == nil {
				t.Errorf("%s accepts %s", name, v)
			}
		}
	}
}

// merging returns what an operator does for each key.
func merging(tb testing.TB, name string, v record.Value) func() {
	a, stamp := build(tb, name, false).New(), new(keyed.Stamp)
	a.Add(v, 1, stamp)
	state, merged := a.Append(nil), []byte(nil)
	return func() {
		a.Reset()
		a.Merge(state)
		a.Merge(state)
		stamp.Minor++
		a.Add(v, 1, stamp)
		merged = a.Append(merged[:0])
	}
}

func TestMergingDoesNotAllocate(t *testing.T) {
	for _, name := range slices.DeleteFunc(Names(), func(name string) bool { return Find(name).TakesPair }) {
		for _, v := range values(t, `[7, 1.25]`) {
			if n := testing.AllocsPerRun(10, merging(t, name, v)); n > 0 {
				t.Errorf("%s of %s allocates %g times", name, v, n)
			}
		}
	}
	if n := testing.AllocsPerRun(10, merging(t, "max", record.Text(time.DateOnly))); n > 0 {
		t.Errorf("max of a date allocates %g times", n)
	}
}

func BenchmarkMerge(b *testing.B) {
	for _, name := range Names() {
		b.Run(name, func(b *testing.B) {
			merge := merging(b, name, record.Int(1000))
			for b.Loop() {
				merge()
			}
		})
	}
}
