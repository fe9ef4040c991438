package weir

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/datadir"
	"github.com/weir/weir/internal/typed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// How far a run reads.
const (
	// Follow reads until the job is stopped.
	Follow = spi.Follow
	// Drain reads until the input has nothing more, and emits the open windows. A later run goes on from there.
	Drain = spi.Drain
	// Once reads all the input as one batch, from no state, and keeps none.
	Once = spi.Once
)

// Options say how to run a job. Each has a default.
type Options struct {
	// Mode is [Follow], [Drain] or [Once].
	Mode spi.Mode
	// Data is the folder that holds state, with a sub-folder for each job. It is .weir by default, or with Once the
	// system's temporary folder.
	Data string
	// Reset names steps whose saved state is discarded first, or "all", or "dead-letters".
	Reset []string
	// Cores is how many cores to use; all by default.
	Cores int
	// Memory is the budget in bytes for state and buffers, at least 16 MiB and by default 512. Further state goes to disk.
	Memory int64
	// Log, Stdin and Stdout are those of the process by default.
	Log    *slog.Logger
	Stdin  io.Reader
	Stdout io.Writer
}

// ErrInterrupted is the error of a job that ran with [Once] and was stopped before the end of its input.
var ErrInterrupted = actors.ErrInterrupted

type (
	// Status is how a job is doing, as `weir status --json` shows it: its State (running, stopped, finished or failed),
	// its Batch, its Warnings, its number of DeadLetters, its Steps, and what this Run has done.
	Status = status.Status
	// RunStatus counts the records that one run has Read, Written and found Dead, and describes the FirstDead.
	RunStatus = status.RunStatus
	// StepStatus is one step's part of a [Status]: its [Counts], its [Health], and its Keys, Watermark or Backlog.
	StepStatus = status.StepStatus
	// Counts says how many records came In to a step, were Filtered, were Dead, and went Out.
	Counts = checkpoint.Counts
	// Health counts a receiver's or sink's Outages, with its LastError and, during one, DownSince.
	Health = status.Health
)

// Run runs the job until its input ends or ctx does. A job that ctx stops first commits and delivers what it has read,
// and gives no error. Dead letters are no error either: the status counts them, and [Job.Start] gives a way to read them.
func (j Job) Run(ctx context.Context, options Options) (Status, error) {
	running, err := j.Start(ctx, options)
	if err != nil {
		return Status{}, err
	}
	err = running.Wait()
	return running.Status(), cmp.Or(err, running.Close())
}

// Running is a job that has been started. Its methods may be called from any goroutine.
type Running struct {
	job   *datadir.Running
	plan  *job.Plan
	close func() error
}

// Start starts the job from its saved state, to run until its input ends or ctx does. A bad job, or an edit that would
// orphan saved state, gives [Problems]. The caller closes what it returns.
func (j Job) Start(ctx context.Context, options Options) (*Running, error) {
	const leastMemory = 16 << 20
	switch {
	case options.Mode > Once:
		return nil, fmt.Errorf("there is no mode %d; use Follow, Drain or Once", options.Mode)
	case options.Cores < 0:
		return nil, fmt.Errorf("a job cannot use %d cores; 0 means all", options.Cores)
	case options.Memory != 0 && options.Memory < leastMemory:
		return nil, fmt.Errorf("%d bytes of memory are too few; the least is 16 MiB", options.Memory)
	}
	plan, err := j.plan(options.Mode == Once)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	config := actors.Config{
		Plan: plan, Mode: options.Mode, Reset: options.Reset, Cores: options.Cores, Memory: options.Memory,
		Log:   cmp.Or(options.Log, slog.Default()),
		Stdin: cmp.Or[io.Reader](options.Stdin, os.Stdin), Stdout: cmp.Or[io.Writer](options.Stdout, os.Stdout),
	}
	tidy := func() error { return nil }
	if plan.Once {
		config.Dir, err = datadir.Scratch(options.Data)
		tidy = func() error { return os.RemoveAll(config.Dir) }
	} else {
		config.Dir, err = filepath.Abs(datadir.JobDir(cmp.Or(options.Data, datadir.Default), plan.Name))
	}
	if err != nil {
		return nil, err
	}
	started, err := datadir.Run(config)
	if err != nil {
		return nil, cmp.Or(err, tidy())
	}
	release := context.AfterFunc(ctx, started.Stop)
	return &Running{started, plan, sync.OnceValue(func() error {
		release()
		started.Stop()
		<-started.Done()
		return errors.Join(started.Close(), tidy())
	})}, nil
}

// Wait returns when the job has ended: nil if it finished or was stopped cleanly.
func (r *Running) Wait() error { return r.job.Wait() }

// Close stops the job if it still runs, waits for its end, and frees its data folder. How it ended is told by Wait.
func (r *Running) Close() error { return r.close() }

// Status returns how the job is doing, as of its last commit.
func (r *Running) Status() Status { return r.job.Status() }

// DeadLetter is a record that a step could not handle.
type DeadLetter struct {
	Reason string
	// Step is the handle of the step that refused it.
	Step string
	// Origin says where it came from, such as a file and a line.
	Origin string
	// Record is an object, or the text of input that could not be read as one.
	Record record.Value
	Time   time.Time
}

// DeadLetters gives the committed dead letters, oldest first, those of earlier runs too. It works until Close.
func (r *Running) DeadLetters() iter.Seq2[DeadLetter, error] {
	return readCommit[DeadLetter](r, func(s *inspect.Snapshot, w io.Writer) error { return s.WriteLetters(w, r.plan.Zone) })
}

// Results gives the committed rows of a reducer, or with an empty handle those of the last. With keys, it gives only
// their rows, as `weir state` does. It works until [Running.Close].
func Results[Row any](r *Running, handle string, keys ...string) iter.Seq2[Row, error] {
	return readCommit[Row](r, func(s *inspect.Snapshot, w io.Writer) error {
		return s.WriteRows(w, r.plan, inspect.Query{Step: handle, Keys: keys})
	})
}

// readCommit decodes the JSON lines that write gives. An error is the last item.
func readCommit[Row any](r *Running, write func(*inspect.Snapshot, io.Writer) error) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		from, to := io.Pipe()
		var writing sync.WaitGroup
		defer writing.Wait()
		defer from.Close()
		writing.Go(func() {
			snapshot := r.job.Snapshot()
			defer snapshot.Close()
			to.CloseWithError(write(snapshot, to))
		})
		codec, err := typed.ForRecords[Row](true)
		lines, scratch := bufio.NewReader(from), typed.Scratch{Zone: r.plan.Zone}
		for err == nil {
			var line string
			var whole record.Value
			var row Row
			if line, err = lines.ReadString('\n'); errors.Is(err, io.EOF) {
				return
			}
			if err == nil {
				whole, err = record.ParseJSON(line)
			}
			if err == nil {
				err = codec.Decode(&scratch, whole, &row)
			}
			if err == nil && !yield(row, nil) {
				return
			}
		}
		yield(*new(Row), fmt.Errorf("reading job %q: %w", r.plan.Name, err))
	}
}
