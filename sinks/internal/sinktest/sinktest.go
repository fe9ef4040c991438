// Package sinktest stands in for the engine around one sink, for tests that choose each delivery. It carries no promise
// to other modules.
package sinktest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Job is one instance of a job. Its fields may be changed before its first write, and after a restart.
type Job struct {
	T       testing.TB
	Sink    spi.Sink
	Planner spi.Planner
	Env     spi.SinkEnv
	// Next is the sequence of the next delivery, and Time the end of its batch.
	Next uint64
	Time time.Time
	// Refused has the reasons for the last delivery's dead letters.
	Refused []string
	Log     bytes.Buffer

	writer spi.Writer
}

// New returns a job named "job" whose sink gets such rows.
func New(t testing.TB, sink spi.Sink, input spi.Stream, instance string) *Job {
	j := &Job{T: t, Sink: sink, Planner: spi.Planner{Job: "job", Zone: time.UTC, Input: input}, Next: 100, Time: time.Now()}
	j.Env = spi.SinkEnv{
		Log: slog.New(slog.NewTextHandler(&j.Log, nil)), Instance: instance, Step: "sink",
		Commit: func(_ context.Context, sequence uint64, note []byte) error {
			j.Env.Durable, j.Env.Note = max(j.Env.Durable, sequence), note
			return nil
		},
		Refuse: func(_ context.Context, rows []spi.RefusedRow) error {
			j.Refused = nil
			j.refuse(rows)
			return nil
		},
	}
	t.Cleanup(j.Restart)
	return j
}

// Totals describes running totals by some fields, with a result named count.
func Totals(by ...string) spi.Stream {
	return spi.Stream{Fields: append(slices.Clone(by), "count"), Time: spi.NoTime, Identified: true, Named: true, By: by, Removes: true}
}

func (j *Job) refuse(rows []spi.RefusedRow) {
	for _, row := range rows {
		j.Refused = append(j.Refused, row.Reason.Error())
	}
}

// Restart makes the next write open a new writer.
func (j *Job) Restart() {
	if j.writer != nil {
		_ = j.writer.Close()
	}
	j.writer = nil
}

func (j *Job) open() error {
	if j.writer != nil {
		return nil
	}
	plan, err := j.Sink.PlanSink(&j.Planner)
	if err != nil {
		return err
	}
	env := j.Env
	j.writer, err = plan.Open(j.T.Context(), &env)
	return err
}

// Look has the writer look at its destination. After an error, the next write or look opens a new one.
func (j *Job) Look() error { return j.LookUntil(j.T.Context()) }

// LookUntil is Look with a context.
func (j *Job) LookUntil(ctx context.Context) error {
	err := j.open()
	if err == nil {
		err = j.writer.(spi.Looker).Look(ctx)
	}
	if err != nil {
		j.Restart()
	}
	return err
}

// Try writes the next delivery. After an error, that comes again to a new writer.
func (j *Job) Try(blocks ...*record.Block) error {
	if err := j.open(); err != nil {
		return err
	}
	j.Refused = nil
	receipt, err := j.writer.Write(j.T.Context(), &spi.Delivery{Sequence: j.Next, Blocks: blocks, Time: j.Time.UnixNano(), EndsBatch: true})
	if err != nil {
		j.Restart()
		return err
	}
	j.refuse(receipt.Refused)
	j.Env.Durable, j.Next = receipt.Durable, j.Next+1
	return nil
}

// Write is Try for a delivery that must succeed.
func (j *Job) Write(blocks ...*record.Block) {
	j.T.Helper()
	if err := j.Try(blocks...); err != nil {
		j.T.Fatal(err)
	}
}

// Fails wants a delivery to fail, for good or not, with an error that holds some texts.
func (j *Job) Fails(fatal bool, block *record.Block, texts ...string) {
	j.T.Helper()
	err := j.Try(block)
	if err == nil || spi.IsFatal(err) != fatal {
		j.T.Fatalf("got error %v, want one for which fatal is %t", err, fatal)
	}
	Holds(j.T, err.Error(), texts...)
}

// Rows makes a block of JSON objects that have the same members.
func Rows(objects ...string) *record.Block {
	block := new(record.Block)
	for _, object := range objects {
		v, err := record.ParseJSON(object)
		if err != nil {
			panic(err)
		}
		var fields []string
		var values []record.Value
		for _, field := range v.Fields() {
			fields, values = append(fields, field.Name), append(values, field.Value)
		}
		if block.Len == 0 {
			block.Reset(fields)
		}
		block.Append(values...)
	}
	return block
}

// Removed makes a block of removals.
func Removed(objects ...string) *record.Block {
	block := Rows(objects...)
	block.Removed = true
	return block
}

// Same compares values as they print.
func Same(t testing.TB, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got\n%.1000s\nwant\n%.1000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Holds wants a text to hold some others, and never the word "hunter2", which tests use as a password.
func Holds(t testing.TB, text string, parts ...string) {
	t.Helper()
	if strings.Contains(text, "hunter2") || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
		t.Fatalf("got %.1000q, want it to hold %q and no password", text, parts)
	}
}
