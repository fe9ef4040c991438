package weir_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/record"
)

type Line struct{ Line string }

type WordCount struct {
	Word  string
	Count int
}

func splitWords(in Line, emit func(WordCount)) error {
	for word := range strings.FieldsSeq(in.Line) {
		emit(WordCount{word, 1})
	}
	return nil
}

func add(a, b int) int { return a + b }

var totals = weir.Grouping{By: []string{"word"}, Of: "count", Window: weir.Window{Over: weir.All}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// gather is a sink that keeps rows as JSON.
func gather(rows *[]string) weir.Step {
	return weir.ForEach(func(_ context.Context, row record.Value) error {
		*rows = append(*rows, string(row.AppendJSON(nil, time.UTC)))
		return nil
	})
}

func start(t *testing.T, options weir.Options, steps ...any) *weir.Running {
	t.Helper()
	options.Log = slog.New(slog.DiscardHandler)
	running, err := weir.Job{Batch: 10 * time.Millisecond, Steps: weir.Steps(steps...)}.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, running.Close()) })
	return running
}

// finish runs steps to the end of their input, and returns their rows and dead letters.
func finish(t *testing.T, options weir.Options, steps ...any) (rows, dead []string) {
	t.Helper()
	running := start(t, options, append(steps, gather(&rows))...)
	must(t, running.Wait())
	for letter, err := range running.DeadLetters() {
		must(t, err)
		dead = append(dead, fmt.Sprintf("%s: %s: %s", letter.Step, letter.Record, letter.Reason))
	}
	must(t, running.Close())
	return rows, dead
}

func once(t *testing.T, steps ...any) (rows, dead []string) {
	t.Helper()
	return finish(t, weir.Options{Mode: weir.Once}, steps...)
}

func wantRows(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// wantParts checks that each line holds its part.
func wantParts(t *testing.T, got []string, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(got, parts, strings.Contains) {
		t.Errorf("got:\n%s\nwant lines with:\n%s", strings.Join(got, "\n"), strings.Join(parts, "\n"))
	}
}
