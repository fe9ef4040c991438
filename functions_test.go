package weir_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/reducers"
	"github.com/weir/weir/sinks"
)

func TestAFaultCostsOnlyItsRecord(t *testing.T) {
	rows, dead := once(t,
		weir.Values(Line{"a b"}, Line{"a error"}, Line{"a panic"}, Line{"a é"}, Line{"filter a"}, Line{"map"}),
		weir.FlatMap(func(in Line, emit func(WordCount)) error {
			for word := range strings.FieldsSeq(in.Line) {
				switch word {
				case "error":
					return errors.New("refused")
				case "panic":
					_ = word[len(in.Line)]
				case "é":
					word = word[:1]
				}
				emit(WordCount{word, 1})
			}
			return nil
		}),
		weir.Filter(func(w WordCount) bool { return 1/(len(w.Word)-len("filter")) < 1 && w.Word != "b" }),
		weir.Map(func(w WordCount) (WordCount, error) {
			if w.Word == "map" {
				panic("no")
			}
			return w, nil
		}))
	wantRows(t, rows, `{"word":"a","count":1}`, `{"word":"a","count":1}`)
	wantParts(t, dead, `flat_map: {"line":"a error"}: refused`, `{"line":"a panic"}: panic at functions_test.go:`, `word: "\xc3" is not UTF-8`,
		`filter: {"word":"filter","count":1}: panic at functions_test.go:`, `map: {"word":"map","count":1}: panic at`)
}

func TestFatalErrorsAndPanicsOfASourceFailTheJob(t *testing.T) {
	for want, steps := range map[string]spi.Steps{
		"no licence": weir.Steps(weir.Values(Line{}), weir.Map(func(l Line) (Line, error) { return l, plugin.Fatal(errors.New("no licence")) })),
		"broken":     weir.Steps(weir.Source(func(context.Context, func(Line) error) error { panic("broken") })),
		"not UTF-8":  weir.Steps(weir.Values(Line{"\xff"})),
	} {
		running := start(t, weir.Options{Mode: weir.Once}, steps, sinks.Print{Limit: new(1)})
		wantParts(t, []string{fmt.Sprint(running.Wait()), running.Status().State}, want, "failed")
	}
}

func TestReduceLeavesOutWhatItCannotTake(t *testing.T) {
	type loose struct{ Word, Count string }
	options, step := weir.Options{Mode: weir.Drain, Data: t.TempDir()}, weir.Reduce("sum", totals, func(a, b int) int {
		if b == 13 {
			panic("unlucky")
		}
		return a + b
	})
	// Running as one batch keeps the first three values together.
	rows, dead := once(t, weir.Values(loose{"a", "1"}, loose{"a", "13"}, loose{"a", "2"}, loose{"b", "x"}), step)
	if len(dead) == 2 && strings.Contains(dead[0], "unlucky") {
		slices.Reverse(dead)
	}
	wantRows(t, rows, `{"word":"a","count":3}`)
	wantParts(t, dead, `is not a whole number that fits int`, "unlucky")

	finish(t, options, weir.Values(loose{"a", "1"}), step)
	rows, dead = finish(t, options, weir.Values(loose{"a", "13"}, loose{"b", "5"}), step)
	wantRows(t, rows, `{"word":"b","count":5}`)
	wantParts(t, dead, `sum: {"key":["a"],"value":13}: panic at`)
}

func TestReduceOfWholeRecords(t *testing.T) {
	type span struct {
		Word      string
		Low, High int
	}
	rows, _ := once(t, weir.Values(span{"a", 3, 3}, span{"b", 1, 1}, span{"a", 7, 7}),
		weir.Reduce("spans", weir.Grouping{By: totals.By, Window: totals.Window}, func(a, b span) span {
			return span{a.Word, min(a.Low, b.Low), max(a.High, b.High)}
		}))
	wantRows(t, rows, `{"word":"a","low":3,"high":7}`, `{"word":"b","low":1,"high":1}`)
}

func TestReduceRefusesAFieldThatItWouldLose(t *testing.T) {
	type mean struct{ Mean, count int }
	type nested struct{ Means map[string]*mean }
	type unshown struct {
		Mean int
		Sum  int `json:"-"`
	}
	for field, step := range map[string]weir.Step{
		"count":    weir.Reduce("r", weir.Grouping{}, func(a, b mean) mean { return mean{count: a.count + b.count} }),
		"count of": weir.Reduce("r", weir.Grouping{}, func(a, _ nested) nested { return a }),
		"Sum":      weir.Reduce("r", weir.Grouping{}, func(a, _ unshown) unshown { return a }),
	} {
		err := weir.Job{Steps: weir.Steps(weir.Values(Line{}), step, sinks.Stdout{})}.Check()
		wantParts(t, []string{fmt.Sprint(err)}, "the field "+field)
	}
}

func TestReduceAfterAReducerTakesReplacedRowsBack(t *testing.T) {
	options := weir.Options{Mode: weir.Drain, Data: t.TempDir()}
	steps := weir.Steps(weir.Reduce("counts", totals, add), weir.Reduce("all", weir.Grouping{Of: "count"}, add))
	run := func(input ...WordCount) (last []struct{ Count int }) {
		running := start(t, options, weir.Values(input...), steps, weir.ForEachBatch(func(_ context.Context, b weir.Batch[struct{ Count int }]) error {
			last = b.Rows
			return nil
		}))
		must(t, errors.Join(running.Wait(), running.Close()))
		return last
	}
	run(WordCount{"a", 1}, WordCount{"b", 10})
	if got := run(WordCount{"a", 100}); len(got) != 1 || got[0].Count != 111 {
		t.Errorf("got %v", got)
	}
}

func TestReduceAgreesWithSumInEveryWindow(t *testing.T) {
	type event struct{ Word, At, Count int }
	random := rand.New(rand.NewPCG(1, 2))
	events := make([]event, 20_000)
	for i := range events {
		events[i] = event{random.IntN(1 + i*i/1000), 1740819600 + random.IntN(60), random.IntN(100)}
	}
	for _, window := range []weir.Window{{Over: weir.All}, {Over: 20e9}, {Over: 20e9, Every: 10e9}, {Gap: 5e9}} {
		// With so little memory, routers give up combining.
		options, input := weir.Options{Mode: weir.Once, Memory: 16 << 20}, weir.Steps(weir.Values(events...), weir.Time{Field: "at"})
		got, _ := finish(t, options, input, weir.Reduce("sum", weir.Grouping{By: totals.By, Of: "count", Window: window}, add))
		want, _ := finish(t, options, input, reducers.Sum{Measure: reducers.Measure{By: totals.By, Of: "count", As: "count", Window: window}})
		if slices.Sort(got); len(got) == 0 || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%+v: the %d rows differ from sum's %d", window, len(got), len(want))
		}
	}
}

func TestUpdateStateDeletesKeysAndSurvivesAPanic(t *testing.T) {
	options, table := weir.Options{Mode: weir.Drain, Data: t.TempDir()}, map[string]WordCount{}
	step := weir.UpdateState("stock", totals.By, func(state, in WordCount) (WordCount, error) {
		if state.Count += 12 / in.Count; state.Count == 0 {
			return state, weir.ErrDeleteKey
		}
		return state, nil
	})
	for _, input := range [][]WordCount{{{"a", 1}, {"b", 2}, {"b", 0}, {"b", 3}}, {{"a", -1}}} {
		running := start(t, options, weir.Values(input...), step, weir.ForEachBatch(func(_ context.Context, b weir.Batch[WordCount]) error {
			for _, id := range b.Removed {
				delete(table, id)
			}
			for i, row := range b.Rows {
				table[b.IDs[i]] = row
			}
			return nil
		}))
		must(t, errors.Join(running.Wait(), running.Close()))
		if dead := running.Status().DeadLetters; dead != 1 {
			t.Errorf("got %d dead letters", dead)
		}
	}
	if got := slices.Collect(maps.Values(table)); !slices.Equal(got, []WordCount{{"b", 10}}) {
		t.Errorf("got %v", got)
	}
}

func TestStateThatCannotBeSavedIsAProblem(t *testing.T) {
	type state struct{ Shown, hidden int }
	err := weir.Job{Steps: weir.Steps(weir.Values(Line{}),
		weir.UpdateState("s", nil, func(s state, _ Line) (state, error) { return state{s.hidden, 1}, nil }), sinks.Stdout{})}.Check()
	wantParts(t, []string{fmt.Sprint(err)}, "cannot save the field hidden")

	type unshown struct {
		Mean int
		Sum  int `json:"-"`
	}
	err = weir.Job{Steps: weir.Steps(weir.Values(Line{}),
		weir.UpdateState("s", nil, func(s unshown, _ Line) (unshown, error) { return s, nil }), sinks.Stdout{})}.Check()
	wantParts(t, []string{fmt.Sprint(err)}, `add the tag cbor:"Sum"`)
}

func TestForEachTriesAgainAfterAnOutageAndNotAfterABadRow(t *testing.T) {
	written, outages := map[string]bool{}, 2
	running := start(t, weir.Options{Mode: weir.Once}, weir.Values(Line{"panic"}, Line{"a"}, Line{"bad"}, Line{"b"}),
		weir.ForEach(func(_ context.Context, l Line) error {
			switch {
			case l.Line == "panic":
				panic("no")
			case l.Line == "bad":
				return plugin.BadRecord(errors.New("no"))
			case l.Line == "b" && outages > 0:
				outages--
				return errors.New("down")
			}
			written[l.Line] = true
			return nil
		}))
	must(t, running.Wait())
	if dead := running.Status().DeadLetters; len(written) != 2 || dead != 2 {
		t.Errorf("wrote %v, with %d dead letters", written, dead)
	}
}
