package weir_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/examples/plugins/alert"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/receivers"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/transforms"
)

func TestAllProblemsComeAtOnce(t *testing.T) {
	same := func(l Line) (Line, error) { return l, nil }
	err := weir.Job{Name: "a/b", Batch: time.Millisecond, Zone: time.Local, Steps: weir.Steps(
		weir.Values(Line{}),
		weir.Filter(func(struct{ Lime string }) bool { return true }),
		same,
		(*reducers.Count)(nil),
		receivers.Stdin{},
		reducers.Top{N: -1, Order: []string{""}},
		weir.Map[Line, Line](nil),
		weir.Map(func(string) (struct{ C chan int }, error) { panic("never called") }),
		weir.Reduce("", weir.Grouping{}, add),
		weir.KeyBy(Line{}),
		weir.Union(transforms.Split{}),
		weir.Fork(weir.Branch("x", sinks.Stdout{Format: "jsn"}), weir.Branch("x")),
	)}.Check()
	if !errors.As(err, new(weir.Problems)) {
		t.Fatalf("got %v", err)
	}
	wantParts(t, strings.Split(err.Error(), "\n"),
		"cannot name the job's folder", "batch: 1ms is too short", `no zone "Local"`,
		`:2: filter: there is no field "lime" here; did you mean "line"?`, ":3: func(weir_test.Line)", ":4: *reducers.Count is not a step",
		":5: stdin is a receiver", `:6: top: n: "-1" cannot be negative`, ":6: top: order: an item of the list is empty",
		":7: map: func: it is nil", ":8: map: func: string has no fields", "cannot hold a chan int",
		":9: reduce: name: it is empty", "a whole record is no int", ":10: weir_test.Line is not the struct of a registered keyed actor",
		":12: split is no receiver", `:13: fork: branches: each needs a name of its own, which "x" is not`, "x: no steps are listed")
	wantParts(t, []string{weir.Job{}.Check().Error()}, "no steps")
}

func TestOptionStructsGetDefaultsAndPathsAndStayUnchanged(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("$in.txt", []byte("a b a\n"), 0o600))
	files, count := &receivers.Files{Path: "$in.txt"}, &reducers.Count{By: []string{"word"}}
	rows, _ := once(t, files, transforms.Split{}, count, transforms.Select{Fields: []string{"word", "count"}})
	wantRows(t, rows, `{"word":"a","count":2}`, `{"word":"b","count":1}`)
	if files.Path != "$in.txt" || files.Settle != nil || count.As != "" {
		t.Errorf("the steps became %+v and %+v", files, count)
	}
}

func TestUnionJoinAndFork(t *testing.T) {
	type name struct{ Word, Name string }
	var all, named []string
	must(t, start(t, weir.Options{Mode: weir.Once},
		weir.Values(WordCount{"a", 1}), weir.Union(weir.Values(WordCount{"b", 2})),
		weir.Fork(weir.Branch("all", gather(&all)), weir.Branch("named",
			reducers.Join{Over: weir.All, With: weir.Steps(weir.Values(name{"b", "bee"})), By: plugin.Pairs{{Left: "word", Right: "word"}}},
			transforms.Select{Fields: []string{"name", "count"}}, gather(&named))),
	).Wait())
	wantRows(t, all, `{"word":"a","count":1}`, `{"word":"b","count":2}`)
	wantRows(t, named, `{"name":"bee","count":2}`)
}

func TestAPluginsStructIsAStep(t *testing.T) {
	type reading struct {
		Gauge     string
		At, Level int
	}
	rows, _ := once(t, weir.Values(reading{"g", 1740819600, 4}, reading{"h", 1740819600, 2}), weir.Time{Field: "at"},
		weir.KeyBy(alert.Alert{Field: "level", Above: 3}, "gauge"))
	wantRows(t, rows, `{"gauge":"g","alert":"firing","at":"2025-03-01T09:05:00Z"}`)
	err := weir.Job{Steps: weir.Steps(weir.Values(reading{}), alert.Alert{}, sinks.Stdout{})}.Check()
	wantParts(t, []string{err.Error()}, "alert needs the option `field`")
}

func TestSavedStateGoesByName(t *testing.T) {
	tally := func(n int, _ struct{}) (int, error) { return n + 1, nil }
	for field, step := range map[string]func(name string) weir.Step{
		"count": func(name string) weir.Step { return weir.Reduce(name, totals, add) },
		"state": func(name string) weir.Step { return weir.UpdateState(name, totals.By, tally) },
	} {
		options, input := weir.Options{Mode: weir.Drain, Data: t.TempDir()}, weir.Values(WordCount{"a", 1})
		finish(t, options, input, step("first"))
		options.Cores = 3
		rows, _ := finish(t, options, input, step("first"))
		wantRows(t, rows, `{"word":"a","`+field+`":2}`)

		_, err := weir.Job{Steps: weir.Steps(input, step("second"), gather(&rows))}.Run(t.Context(), options)
		if !errors.As(err, new(weir.Problems)) || !strings.Contains(err.Error(), `orphan the saved state of step "first"`) {
			t.Errorf("got %v", err)
		}
		options.Reset = []string{"first"}
		rows, _ = finish(t, options, input, step("second"))
		wantRows(t, rows, `{"word":"a","`+field+`":1}`)
	}
}

func TestAnotherFunctionAfterAReducerBringsTheRowsUpToDate(t *testing.T) {
	options := weir.Options{Mode: weir.Drain, Data: t.TempDir()}
	count := weir.Reduce("counts", totals, add)
	many := weir.Filter(func(w WordCount) bool { return w.Count > 2 })
	some := weir.Filter(func(w WordCount) bool { return w.Count > 1 })
	rows, _ := finish(t, options, weir.Values(WordCount{"a", 3}, WordCount{"b", 2}), count, many)
	wantRows(t, rows, `{"word":"a","count":3}`)
	rows, _ = finish(t, options, weir.Values[WordCount](), count, some)
	wantRows(t, rows, `{"word":"b","count":2}`)
}

func TestAStopLosesNothingThatWasSent(t *testing.T) {
	const sent = 5000
	data, lines, counts := t.TempDir(), make(chan Line), make(chan WordCount, sent)
	job := weir.Job{Name: "live", Batch: 10 * time.Millisecond, Steps: weir.Steps(
		weir.FromChannel(lines), weir.FlatMap(splitWords), weir.Reduce("counts", totals, add), weir.ToChannel(counts))}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running, err := job.Start(ctx, weir.Options{Data: data})
	must(t, err)
	defer running.Close()
	lines <- Line{"a"}
	if first := <-counts; first != (WordCount{"a", 1}) || running.Status().State != "running" {
		t.Errorf("got %v, %+v", first, running.Status())
	}
	if _, err := job.Start(ctx, weir.Options{Data: data}); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second start gave %v", err)
	}
	for range sent - 1 {
		lines <- Line{"a"}
	}
	stop()
	must(t, running.Wait())
	if status := running.Status(); status.State != "stopped" {
		t.Errorf("got %+v", status)
	}
	// What is still in the spool is read by the next run.
	must(t, running.Close())
	close(lines)
	running, err = job.Start(t.Context(), weir.Options{Data: data, Mode: weir.Drain})
	must(t, err)
	defer running.Close()
	must(t, running.Wait())
	var got []WordCount
	for row, err := range weir.Results[WordCount](running, "counts", "a") {
		must(t, err)
		got = append(got, row)
	}
	if status := running.Status(); len(got) != 1 || got[0].Count != sent || status.Steps[0].In != sent {
		t.Errorf("got %v, %+v", got, status)
	}
	for _, err := range weir.Results[WordCount](running, "cuonts") {
		wantParts(t, []string{err.Error()}, `did you mean "counts"`)
	}
	must(t, running.Close())
	_, err = os.Stat(filepath.Join(data, "live"))
	must(t, err)
}

func TestABatchJobThatIsStoppedSaysSoAndLeavesNothing(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	data, endless := t.TempDir(), weir.Source(func(ctx context.Context, _ func(Line) error) error {
		stop()
		<-ctx.Done()
		return ctx.Err()
	})
	_, err := weir.Job{Steps: weir.Steps(endless, sinks.Stdout{})}.Run(ctx, weir.Options{Mode: weir.Once, Data: data})
	if left, _ := os.ReadDir(data); !errors.Is(err, weir.ErrInterrupted) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}

func TestAReducerWaitsForASlowStepAfterIt(t *testing.T) {
	const words, rowBytes = 8000, 4 << 10
	var input []WordCount
	for i := range words {
		input = append(input, WordCount{strconv.Itoa(i), 1})
	}
	var sent, applied, ahead atomic.Int64
	widen := weir.Map(func(in WordCount) (Line, error) {
		ahead.Store(max(ahead.Load(), sent.Add(1)-applied.Load()))
		return Line{strings.Repeat("x", rowBytes) + in.Word}, nil
	})
	slow := weir.Map(func(Line) (WordCount, error) {
		if applied.Add(1) == 1 {
			time.Sleep(200 * time.Millisecond)
		}
		return WordCount{}, nil
	})
	options := weir.Options{Mode: weir.Once, Cores: 1, Memory: 16 << 20}
	rows, _ := finish(t, options, weir.Values(input...),
		reducers.Dedupe{By: totals.By}, widen, reducers.Dedupe{By: []string{"line"}}, slow)
	// Each reducer has up to a block of rows in hand, and less than that is on credit.
	if len(rows) != words || ahead.Load() > 3*record.BlockRows {
		t.Errorf("got %d rows, of which up to %d were on their way", len(rows), ahead.Load())
	}
}
