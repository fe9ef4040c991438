package actors

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
)

// verifyPatience is how long destinations have to answer before an edit is accepted without their word.
const verifyPatience = 5 * time.Second

// VerifySinks returns [job.Problems] if a destination says that it cannot take the rows of a plan, which has been
// matched to saved. It asks the sinks for which reaches is true, or all if that is nil.
func VerifySinks(ctx context.Context, plan *job.Plan, saved job.Saved, reaches func(*job.Sink) bool) error {
	// Statements that have yet to run may well make or change the tables.
	if slices.ContainsFunc(plan.Sinks, func(s *job.Sink) bool { return s.Before != nil && !hasBegun(s, saved) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, verifyPatience)
	defer cancel()
	asked := slices.DeleteFunc(slices.Clone(plan.Sinks), func(s *job.Sink) bool {
		return s.Verify == nil || reaches != nil && !reaches(s)
	})
	answers := make(chan job.Problems, len(asked))
	for _, sink := range asked {
		go func() { answers <- verifySink(ctx, plan, sink) }()
	}
	var problems job.Problems
	for range asked {
		select {
		case found := <-answers:
			problems = append(problems, found...)
		case <-ctx.Done():
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return problems
}

func verifySink(ctx context.Context, plan *job.Plan, sink *job.Sink) job.Problems {
	err := guarded(func() error { return sink.Verify(ctx) })
	if !plugin.IsFatal(err) {
		return nil
	}
	return job.Problems{{File: plan.File, Line: sink.Line, Cause: sink.Handle + ": " + err.Error()}}
}

func hasBegun(sink *job.Sink, saved job.Saved) bool {
	return slices.ContainsFunc(saved.Steps, func(old job.SavedStep) bool {
		return old.Number == sink.Number && !old.Unreached
	})
}
