package checkpoint

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// SinkLoss is the error with which a sink ends the generation when it finds its rows gone. It can cross nodes.
//
// The commit that starts the next generation makes the sink a new instance, and has its reducers send their current
// rows. These supersede the sink's undelivered output, unless the loss is [spi.PartlyLost]. That is right only if
// the current rows are all that the destination should hold, which two flags keep track of:
//
//   - With [Partial], the destination had rows that the state cannot give again.
//   - With [Retracted], a destination that has gone back to an earlier state may hold a row that nothing would remove.
//
// An edit may give a sink another destination, or only another address of the same one, and only its writer can tell
// which. Unless the writer finds its own mark there, a loss while [Moved] is set just says that the destination is
// another. The sink becomes a new instance and keeps its output, to which the edit has added the current rows.
type SinkLoss struct {
	// Sink is an index into [job.Plan.Steps].
	Sink  int
	Kind  spi.Loss
	Cause string
	// Moved says that the rows went to the destination from before an edit.
	Moved bool
}

func (l *SinkLoss) Error() string { return l.Cause }

// Refill returns the changes that fill a sink's destination again. If that cannot be done it returns the reason, and
// the changes to commit before the job stops.
func (c *Checkpoint) Refill(plan *job.Plan, loss *SinkLoss) ([]persistence.Change, error) {
	sink := plan.SinkAt(loss.Sink)
	if obstacle := c.refillObstacle(plan, sink, loss); obstacle != "" {
		stoppedAt := Set(lost.Key(sink.Number), c.DurableSequence(sink.Number))
		return []persistence.Change{stoppedAt}, spi.Fatal(fmt.Errorf("%s: %s; %s", sink.Handle, loss.Cause, obstacle))
	}
	changes := []persistence.Change{Remove(Moved.Key(sink.Number))}
	if !loss.Moved {
		changes = c.resend(sink)
	}
	progress := c.Progress()
	if loss.Kind != spi.PartlyLost && !loss.Moved {
		for _, superseded := range c.Output(sink.Number) {
			progress.Balance.Add(sink.Handle, Counts{Filtered: superseded.Rows})
			changes = append(changes, Remove(OutputKey(sink.Number, superseded.Sequence)))
		}
	}
	changes = append(changes, c.RemoveUnder(Refused.Key(sink.Number))...)
	return append(changes,
		Remove(Note.Key(sink.Number)),
		Remove(Durable.Key(sink.Number)),
		Remove(Inherited.Key(sink.Number)),
		Set(refills.Key(sink.Number), c.refills(sink)+1),
		// Nobody has asked for a fresh start, so the hook for one must not run.
		Flag(Prepared.Key(sink.Number)),
		progress.Change(),
	), nil
}

func (c *Checkpoint) refills(sink *job.Sink) int { return Decode[int](c.Get(refills.Key(sink.Number))) }

func (c *Checkpoint) refillObstacle(plan *job.Plan, sink *job.Sink, loss *SinkLoss) string {
	switch {
	case loss.Moved:
	case plan.Once:
		return "run the job again"
	case c.Has(Partial.Key(sink.Number)):
		return fmt.Sprintf("the job's state does not hold every row that was written, so restore the destination, "+
			"or go on without those rows with `--reset %s`", sink.Handle)
	case loss.Kind == spi.Reverted && c.Has(Retracted.Key(sink.Number)):
		return fmt.Sprintf("it may hold rows that the job has removed since, so empty it, "+
			"and start again with `--reset %s`", sink.Handle)
	}
	return ""
}

// noteMoves returns the changes for the sinks that have written, and that an edit gives another destination.
func (c *Checkpoint) noteMoves(a Adoption) []persistence.Change {
	destinations := map[int]string{}
	for _, old := range a.Before.Steps {
		destinations[old.Number] = old.Computes
	}
	var changes []persistence.Change
	for _, sink := range a.Plan.Sinks {
		isMoved := slices.ContainsFunc(a.After.Steps, func(now job.SavedStep) bool {
			return now.Number == sink.Number && now.Computes != destinations[now.Number]
		})
		if isMoved && c.DurableSequence(sink.Number) > 0 {
			changes = append(changes, Flag(Moved.Key(sink.Number)))
			changes = append(changes, c.resend(sink)...)
		}
	}
	return changes
}

// keepOutputAfterLoss returns the changes that hand a reset sink's undelivered output to its successor, if a loss has
// stopped the job. That reset is meant to give up the rows that were lost, and not those that were never written.
func (c *Checkpoint) keepOutputAfterLoss(before, after job.Saved) []persistence.Change {
	var changes []persistence.Change
	for _, old := range before.Steps {
		stoppedAt := c.Get(lost.Key(old.Number))
		isStillLost := stoppedAt.Value != nil && Decode[uint64](stoppedAt) == c.DurableSequence(old.Number)
		// Unless the sink is partial, the state holds every row, and the successor gets the current ones.
		if !isStillLost || !c.Has(Partial.Key(old.Number)) {
			continue
		}
		successor := slices.IndexFunc(after.Steps, func(step job.SavedStep) bool {
			return step.Number > before.Numbered && step.Handle == old.Handle && step.Name == old.Name
		})
		if successor < 0 {
			continue
		}
		changes = append(changes, c.copyOutput(old.Number, after.Steps[successor].Number)...)
	}
	return changes
}

// copyOutput returns the changes that give one sink the undelivered output of another.
func (c *Checkpoint) copyOutput(from, to int) []persistence.Change {
	var changes []persistence.Change
	for _, segment := range c.Output(from) {
		if segment.Sequence > c.DurableSequence(from) {
			changes = append(changes, SetSegment(OutputKey(to, segment.Sequence), segment.Name, segment))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	for _, kind := range outboxKinds {
		if entry := c.Get(kind.Key(from)); entry.Value != nil {
			changes = append(changes, SetBytes(kind.Key(to), entry.Value))
		}
	}
	return changes
}

// flagsOfPlan returns the flags that follow from a plan alone. Format 1 kept no flags, so the worst is assumed of its
// sinks.
func flagsOfPlan(plan *job.Plan, before job.Saved) []persistence.Change {
	var changes []persistence.Change
	for _, sink := range plan.Sinks {
		isFormat1 := before.Zone == "" && sink.Number <= before.Numbered
		outlivesState := func(e *job.Edge) bool {
			return !e.Identified || isFormat1 && (e.From.Reducer.Output.Time != spi.NoTime || e.From.Derived)
		}
		if slices.ContainsFunc(sink.Inputs, outlivesState) {
			changes = append(changes, Flag(Partial.Key(sink.Number)))
		}
		if isFormat1 {
			changes = append(changes, Flag(Retracted.Key(sink.Number)))
		}
	}
	return changes
}
