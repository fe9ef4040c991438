package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers"
	"github.com/weir/weir/reducers"
	"github.com/weir/weir/sinks"
)

type payment struct {
	User   string
	Amount int
}

type word struct {
	Word  string
	Count int
}

var always = weir.Window{Over: weir.All}

// goJobs are the jobs that are written in Go. They read the input's files and write TSV, unless they say otherwise.
var goJobs = []struct {
	trial
	steps func(expand func(string) string) []any
}{
	{trial{name: "built-in", nearest: "calls", input: flat, want: userTotals}, between("json", builtInSum())},
	{trial{name: "map", nearest: "calls", input: flat, want: totals(user, func(e event) int { return 2 * e.amount })}, between("json",
		weir.Map(func(p payment) (payment, error) { return payment{p.User, 2 * p.Amount}, nil }), builtInSum())},
	{trial{name: "filter", nearest: "calls", input: flat, want: totals(func(e event) string {
		if e.status != 200 {
			return ""
		}
		return user(e)
	}, amount)}, between("json", weir.Filter(func(in struct{ Status int }) bool { return in.Status == 200 }), builtInSum())},
	{trial{name: "flat-map-reduce", nearest: "words", input: prose, want: wordCounts}, between("lines",
		weir.FlatMap(func(in struct{ Line string }, emit func(word)) error {
			for text := range strings.FieldsSeq(in.Line) {
				emit(word{text, 1})
			}
			return nil
		}),
		weir.Reduce("counts", weir.Grouping{By: []string{"word"}, Of: "count", Window: always}, func(a, b int) int { return a + b }))},
	{trial{name: "update-state", nearest: "calls", input: flat, want: userTotals}, between("json",
		weir.UpdateState("totals", []string{"user"}, func(total int, p payment) (int, error) { return total + p.Amount, nil }))},
	{trial{name: "source", want: userTotals}, func(expand func(string) string) []any {
		return []any{weir.Source(func(_ context.Context, emit func(payment) error) error {
			n, err := strconv.Atoi(expand("$RECORDS"))
			for id := 0; id < n && err == nil; id++ {
				e := eventAt(id, n)
				err = emit(payment{user(e), e.amount})
			}
			return err
		}), builtInSum(), tsvFiles(expand)}
	}},
	{trial{name: "for-each-batch", nearest: "calls", input: flat, peer: peer{attach: captureOutput},
		want: each(func(e event) string { return cells(user(e), e.amount) })}, func(expand func(string) string) []any {
		return []any{inputFiles(expand, "json"), weir.ForEachBatch(func(_ context.Context, batch weir.Batch[payment]) error {
			out := bufio.NewWriter(os.Stdout)
			for _, row := range batch.Rows {
				fmt.Fprintf(out, "%s\t%d\n", row.User, row.Amount)
			}
			return out.Flush()
		})}
	}},
}

func builtInSum() any {
	return reducers.Sum{Measure: reducers.Measure{Of: "amount", By: []string{"user"}, Window: always}}
}

func inputFiles(expand func(string) string, format string) any {
	return receivers.Files{Path: expand("$INPUT"), ReadOptions: spi.ReadOptions{Format: format}}
}

func tsvFiles(expand func(string) string) any {
	return sinks.Files{Path: expand("$OUTPUT"), Roll: new(time.Duration(0)), WriteOptions: spi.WriteOptions{Format: "tsv", Header: new(false)}}
}

func between(format string, steps ...any) func(func(string) string) []any {
	return func(expand func(string) string) []any {
		return append(append([]any{inputFiles(expand, format)}, steps...), tsvFiles(expand))
	}
}

func registerGoJobs() {
	for _, job := range goJobs {
		weir.Register(job.name, func(expand func(string) string) weir.Job { return weir.Job{Steps: weir.Steps(job.steps(expand)...)} })
	}
}

func goTrials() (all []trial) {
	for _, job := range goJobs {
		job.name, job.registered = "go/"+job.name, job.name
		all = append(all, job.trial)
	}
	return all
}
