package actors

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// A sink that finds its rows gone ends the generation with a [sinkLoss]. The commit that starts the next one makes the
// sink a new instance, and has its reducers send their current rows. These supersede its undelivered output, unless
// the loss is [plugin.PartlyLost]. That is right only if the current rows are all that the destination should hold,
// which two of the sink's keys keep track of:
//
//   - underPartial is set once it may have been sent a row that the state does not keep.
//   - underRemoved is set once it has been sent a removal. A destination that has gone back to an earlier state may then
//     hold a row that nothing would remove again.
//
// An edit may give a sink another destination, or only another address of the same one, and only its writer can tell
// which. So underMoved is set until a writer has opened there. A loss meanwhile just says that the destination is another:
// the sink becomes a new instance and keeps its output, to which the edit has added the current rows.

// sinkLoss is an error that reports a [plugin.Loss], in a form that can cross nodes.
type sinkLoss struct {
	Sink  int // in Plan.Steps
	Kind  plugin.Loss
	Cause string
	// Moved says that the rows went to the destination from before an edit.
	Moved bool
}

func (l *sinkLoss) Error() string { return l.Cause }

// refill returns the changes that fill a sink's destination again. If that cannot be done, it returns why, and
// the changes to commit before the job stops.
func refill(view *persistence.View, plan *job.Plan, loss *sinkLoss) ([]persistence.Change, error) {
	sink := plan.Sinks[slices.IndexFunc(plan.Sinks, func(s *job.Sink) bool { return s.Index == loss.Sink })]
	if obstacle := refillObstacle(view, plan, sink, loss); obstacle != "" {
		lost := setJSON(stepKey(sink.Number, underLost), "", durableOf(view, sink.Number))
		return []persistence.Change{lost}, plugin.Fatal(fmt.Errorf("%s: %s; %s", sink.Handle, loss.Cause, obstacle))
	}
	changes := []persistence.Change{remove(stepKey(sink.Number, underMoved))}
	if !loss.Moved {
		changes = resend(view, sink)
	}
	var superseded Counts
	for rest, entry := range view.Under(stepKey(sink.Number, "")) {
		isSuperseded := strings.HasPrefix(rest, underOut) && loss.Kind != plugin.PartlyLost && !loss.Moved
		if isSuperseded {
			superseded.Filtered += readJSON[outboxPiece](entry).Rows
		}
		if isSuperseded || strings.HasPrefix(rest, underRefused) || rest == underNote || rest == underDurable || rest == underInherited {
			changes = append(changes, remove(stepKey(sink.Number, rest)))
		}
	}
	saved := readJSON[progress](view.Get(keyProgress))
	saved.Balance[sink.Handle] = saved.Balance[sink.Handle].plus(superseded)
	return append(changes,
		setJSON(keyProgress, "", saved),
		setJSON(stepKey(sink.Number, underRefills), "", refills(view, sink)+1),
		// Nobody has asked for a fresh start, so the hook for one must not run.
		flag(sink, underBefore),
	), nil
}

func refillObstacle(view *persistence.View, plan *job.Plan, sink *job.Sink, loss *sinkLoss) string {
	switch {
	case loss.Moved:
	case plan.Once:
		return "run the job again"
	case hasFlag(view, sink, underPartial):
		return fmt.Sprintf("the job's state does not hold every row that was written, so restore the destination, "+
			"or go on without those rows with `--reset %s`", sink.Handle)
	case loss.Kind == plugin.Reverted && hasFlag(view, sink, underRemoved):
		return fmt.Sprintf("it may hold rows that the job has removed since, so empty it, and start again with `--reset %s`", sink.Handle)
	}
	return ""
}

// noteMoves returns the changes for the sinks that have written, and that an edit gives another destination.
func noteMoves(view *persistence.View, plan *job.Plan, before, after job.Saved) (changes []persistence.Change) {
	destinations := map[int]string{}
	for _, old := range before.Steps {
		destinations[old.Number] = old.Computes
	}
	for _, sink := range plan.Sinks {
		isMoved := slices.ContainsFunc(after.Steps, func(now job.SavedStep) bool {
			return now.Number == sink.Number && now.Computes != destinations[now.Number]
		})
		if isMoved && durableOf(view, sink.Number) > 0 {
			changes = append(changes, flag(sink, underMoved))
			changes = append(changes, resend(view, sink)...)
		}
	}
	return changes
}

// keepOutputAfterLoss returns the changes that hand a reset sink's undelivered output to its successor, if a loss has
// stopped the job. That reset is meant to give up the rows that were lost, and not those that were never written.
func keepOutputAfterLoss(ledger *persistence.Ledger, view *persistence.View, before, after job.Saved) ([]persistence.Change, error) {
	var changes []persistence.Change
	for _, old := range before.Steps {
		lost := view.Get(stepKey(old.Number, underLost))
		isStillLost := lost.Value != nil && readJSON[uint64](lost) == durableOf(view, old.Number)
		// Otherwise the state holds every row, and the successor gets the current ones.
		isPartial := view.Get(stepKey(old.Number, underPartial)).Value != nil
		at := slices.IndexFunc(after.Steps, func(now job.SavedStep) bool {
			return now.Number > before.Numbered && now.Handle == old.Handle && now.Name == old.Name
		})
		if !isStillLost || !isPartial || at < 0 {
			continue
		}
		copied, err := copyOutput(ledger, view, old.Number, after.Steps[at].Number)
		if err != nil {
			return nil, err
		}
		changes = append(changes, copied...)
	}
	return changes, nil
}

// copyOutput returns the changes that give one sink the undelivered output of another. The pieces are copied, since the
// ledger deletes a piece with the key that names it.
func copyOutput(ledger *persistence.Ledger, view *persistence.View, from, to int) (changes []persistence.Change, err error) {
	var data []byte
	for _, entry := range view.Under(stepKey(from, underOut)) {
		piece, name := readJSON[outboxPiece](entry), "kept-"+strings.ToLower(rand.Text())
		if piece.Sequence <= durableOf(view, from) {
			continue
		}
		if data, err = ledger.Get(entry.Piece, data); err != nil {
			return nil, err
		}
		if err := ledger.Put(name, data); err != nil {
			return nil, err
		}
		changes = append(changes, setJSON(outKey(to, piece.Sequence), name, piece))
	}
	if len(changes) == 0 {
		return nil, nil
	}
	for _, name := range []string{underNext, underMarks, underPartial, underRemoved} {
		if entry := view.Get(stepKey(from, name)); entry.Value != nil {
			changes = append(changes, set(stepKey(to, name), entry.Value))
		}
	}
	return changes, nil
}

func durableOf(view *persistence.View, sink int) uint64 {
	return readJSON[uint64](view.Get(stepKey(sink, underDurable)))
}

func refills(view *persistence.View, sink *job.Sink) int {
	return readJSON[int](view.Get(stepKey(sink.Number, underRefills)))
}

// instanceOf is [plugin.SinkEnv.Instance].
func (g *generation) instanceOf(sink *job.Sink) string {
	instance := fmt.Sprintf("%sn%d", g.identity.Instance, sink.Number)
	if n := refills(g.view, sink); n > 0 {
		instance += fmt.Sprintf("r%d", n)
	}
	return instance
}

func flag(sink *job.Sink, name string) persistence.Change {
	return setJSON(stepKey(sink.Number, name), "", true)
}

func hasFlag(view *persistence.View, sink *job.Sink, name string) bool {
	return view.Get(stepKey(sink.Number, name)).Value != nil
}

// flagsOfPlan returns the flags that follow from a plan alone. Format 1 kept none, so the worst is assumed of its sinks.
func flagsOfPlan(plan *job.Plan, before job.Saved) (changes []persistence.Change) {
	for _, sink := range plan.Sinks {
		format1 := before.Zone == "" && sink.Number <= before.Numbered
		unkept := func(e *job.Edge) bool {
			return !e.Identified || format1 && (e.From.Reducer.Output.Time != plugin.NoTime || e.From.Derived)
		}
		if slices.ContainsFunc(sink.Inputs, unkept) {
			changes = append(changes, flag(sink, underPartial))
		}
		if format1 {
			changes = append(changes, flag(sink, underRemoved))
		}
	}
	return changes
}

// noteForgotten records that the reducer's sinks now have rows which its state has let go of.
func (r *reducer) noteForgotten() {
	if r.hasForgotten {
		return
	}
	r.hasForgotten = true
	for _, e := range r.pipeline.edges {
		if e.Sink != nil && !hasFlag(r.g.view, e.Sink, underPartial) {
			r.tally.change(flag(e.Sink, underPartial))
		}
	}
}

// noteRemoval records that the sink has been sent a removal.
func (o *outbox) noteRemoval() {
	if !o.hasRemoved {
		o.hasRemoved = true
		o.tally.change(flag(o.plan, underRemoved))
	}
}
