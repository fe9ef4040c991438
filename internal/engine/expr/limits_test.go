package expr

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir/weir/record"
)

// largeThenSmall has a record with a list of 2,500 and a long text, and then one with a list of 2 and a short text.
func largeThenSmall() *record.Block {
	items := make([]record.Value, 2500)
	for i := range items {
		items[i] = record.Int(int64(i))
	}
	return &record.Block{Len: 2, Fields: []string{"xs", "text"}, Columns: [][]record.Value{
		{record.List(items), record.List(items[:2])},
		{record.Text(strings.Repeat("1,", maxValues) + "1"), record.Text("1,2")},
	}}
}

func TestListsAndObjectsPastTheLimitCostOnlyTheirRecord(t *testing.T) {
	block := largeThenSmall()
	for source, want := range map[string]error{
		`map(xs, xs)`:                                            errManyValues,
		`map(xs, ({all: xs}))`:                                   errManyValues,
		`map(xs, reverse(xs)[0:1])`:                              errManyValues,
		`let a = map(xs[0:1500], xs); [a, a]`:                    errManyValues,
		`let a = map(xs[0:1500], xs); append(a, a)`:              errManyValues,
		`let a = map(xs[0:1500], xs); concat(a, a)`:              errManyValues,
		`let a = map(xs[0:1500], xs); {one: a, two: a}`:          errManyValues,
		`let a = map(xs[0:1500], xs); merge({one: a}, {two: a})`: errManyValues,
		`split(text, ",")`:                                       errManyValues,
		`from_json(concat("[", text, "]"))`:                      errManyValues,
		`map(xs, text)`:                                          errLongText,
	} {
		var errs []error
		column := mustCompile(t, source).NewEvaluator().Column(block, func(_ int, err error) { errs = append(errs, err) })
		if len(errs) != 1 || !errors.Is(errs[0], want) || !column[0].IsNull() || column[1].IsNull() {
			t.Errorf("%s fails with %v, want %v for the first record alone", source, errs, want)
		}
	}
}

func TestListsThatAreDoneWithDoNotCount(t *testing.T) {
	block := largeThenSmall()
	for source, want := range map[string]int64{
		`len(filter(xs, len(reverse(xs)) > 0))`: 2500,
		`sum(map(xs, first(reverse(xs))))`:      2500 * 2499,
	} {
		e := mustCompile(t, source).NewEvaluator()
		column := e.Column(block, func(_ int, err error) { t.Errorf("%s: %v", source, err) })
		if got, _ := column[0].AsInt(); got != want || cap(e.items) > 20_000 {
			t.Errorf("%s gives %v in room for %d values, want %d", source, column[0], cap(e.items), want)
		}
	}
}

func TestOnlyAppendsTo(t *testing.T) {
	for source, want := range map[string]bool{
		"append(state, x, y)":                         true,
		"x ? null : y ? append(state ?? [], x) : [x]": true,
		"x":                                        false,
		"append(x, state)":                         false,
		"append(state, len(state))":                false,
		"append(state, state.n)":                   false,
		`append(state, $env["state"])`:             false,
		"append(state, x)[-10:]":                   false,
		"len(state) > 9 ? null : append(state, x)": false,
		"let state = [x]; append(state, x)":        false,
		"append(state, map(x, # in state))":        false,
	} {
		if got := OnlyAppendsTo(source, "state"); got != want {
			t.Errorf("%s: got %t, want %t", source, got, want)
		}
	}
}
