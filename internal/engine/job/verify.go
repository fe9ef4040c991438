package job

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/plugin/spi"
)

// verifyPatience is how long destinations have to answer before an edit is accepted unverified.
const verifyPatience = 5 * time.Second

// VerifySinks returns [Problems] if a destination says that it cannot take the plan's rows. The plan must have been
// matched to saved. Only the sinks for which reaches returns true are asked, or all sinks if reaches is nil.
func (p *Plan) VerifySinks(ctx context.Context, saved Saved, reaches func(*Sink) bool) error {
	// A sink's setup statements may create or change the tables, so nothing can be verified before they have run.
	if slices.ContainsFunc(p.Sinks, func(s *Sink) bool { return s.Before != nil && !hasBegun(s, saved) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, verifyPatience)
	defer cancel()
	asked := slices.DeleteFunc(slices.Clone(p.Sinks), func(s *Sink) bool {
		return s.Verify == nil || reaches != nil && !reaches(s)
	})
	answers := make(chan Problems, len(asked))
	for _, sink := range asked {
		go func() { answers <- p.verifySink(ctx, sink) }()
	}
	var problems Problems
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

func (p *Plan) verifySink(ctx context.Context, sink *Sink) Problems {
	err := fault.Guard(func() error { return sink.Verify(ctx) })
	if !spi.IsFatal(err) {
		return nil
	}
	return Problems{{File: p.File, Line: sink.Line, Cause: sink.Handle + ": " + err.Error()}}
}

// hasBegun reports whether a sink has saved state, and is not known to have missed its destination so far.
func hasBegun(sink *Sink, saved Saved) bool {
	return slices.ContainsFunc(saved.Steps, func(old SavedStep) bool {
		return old.Number == sink.Number && !old.Unreached
	})
}
