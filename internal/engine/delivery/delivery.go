// Package delivery gives committed output to a sink's [spi.Writer], and keeps track of how much of it is durable.
//
// A sink has one writer and one sequence. Where its plan allows, a [Lane] on each core prepares its segments ahead of
// that writer.
//
// The coordinator hands out one piece of [Work] at a time, and gets a [Result] for each. A failure of the destination
// is no error here: the writer is closed, and the result tells the coordinator to start again from what is durable.
package delivery

import (
	"context"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/persistence"
)

// Work is what a sink is to do next.
type Work struct {
	Segments []checkpoint.OutputSegment
	// QuietBatch is the end of a batch with no rows that comes after the segments, or 0.
	QuietBatch int64
	// Flush asks that all output so far be made durable.
	Flush bool
	// Hook or Look, if set, stands alone. Look asks for a check of the destination while there is nothing to write.
	Hook Hook
	Look bool
}

// Hook is one of a sink's calls at the ends of a job.
type Hook uint8

// The hooks are [spi.SinkPlan.Before] and [spi.SinkPlan.After].
const (
	NoHook Hook = iota
	BeforeHook
	AfterHook
)

// Result answers [Work].
type Result struct {
	Outcome Outcome
	// Written is the last sequence that the writer has been given. After a failure it goes back to what is durable.
	Written uint64
	// Flushed and Hook say what has succeeded.
	Flushed bool
	Hook    Hook
}

// Outcome says how far a sink's output is durable.
type Outcome struct {
	// Sink is an index into [job.Plan.Steps].
	Sink    int
	Durable uint64
	// Report is to be committed with that. It has the dead letters of the rows that were refused up to there.
	Report epoch.Report
	// Refusing counts the rows that the sink has refused after that.
	Refusing int64
}

// Coordinator is what a sink asks of the job's coordinator.
type Coordinator interface {
	// Commit returns when an outcome and a change are committed, or the generation has ended.
	Commit(outcome Outcome, change persistence.Change) error
	// AskForLook asks for [Work.Look] once there is nothing to write. Any goroutine may call it.
	AskForLook()
	// WatchForWork comes at the start of a look. await returns true when other work waits for the look, and false when
	// ctx ends.
	WatchForWork(ctx context.Context) (await func() bool)
}
