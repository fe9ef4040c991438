package sinks

import (
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

func loses(target Target, _ spi.SinkPlan) bool { return len(target.Losses) > 0 }

func tableLoses(target Target, plan spi.SinkPlan) bool { return plan.Table && loses(target, plan) }

func movesAndLoses(target Target, plan spi.SinkPlan) bool {
	return !target.Serial && loses(target, plan)
}

func (r *rig) lose(way string) {
	r.t.Helper()
	r.note("the destination is lost: %s", way)
	r.must(r.Lose(way))
}

func isRefilled(status status.Status) bool {
	return strings.Contains(strings.Join(status.Warnings, "\n"), "was filled again")
}

func refillsAtStart(r *rig) {
	r.drain(words("a", "a", "b")...)
	for _, way := range r.target.Losses {
		r.lose(way)
		r.drain()
		r.holds("a 2", "b 1")
		if !isRefilled(r.status) {
			r.t.Fatalf("after %q the status warns only of %q", way, r.status.Warnings)
		}
	}
	r.drain(words("b", "c")...)
	r.holds("a 2", "b 2", "c 1")
	if isRefilled(r.status) {
		r.t.Fatalf("a destination that is whole was filled again: %q", r.status.Warnings)
	}
}

// awaitRefill stops the job once it has noticed a loss, and written its rows again.
func (r *run) awaitRefill() {
	r.t.Helper()
	r.await("the loss to be noticed", func(status status.Status, _ status.StepStatus) bool { return isRefilled(status) })
	r.deliver()
	r.stop()
}

func refillsWhileIdle(r *rig) {
	running := r.start(spi.Follow, looksOften)
	running.deliver(words("a", "a", "b")...)
	r.lose(r.target.Losses[0])
	running.awaitRefill()
	r.holds("a 2", "b 1")
}

// refillsWhileWriting adds a row straight after the loss, which must not make the destination pass for whole.
func refillsWhileWriting(r *rig) {
	running := r.start(spi.Follow, how{})
	running.deliver(words("a", "a", "b")...)
	r.lose(r.target.Losses[len(r.target.Losses)-1])
	r.in.add(words("c")...)
	running.awaitRefill()
	r.holds("a 2", "b 1", "c 1")
}

func refillsNewestWindow(r *rig) {
	running := r.start(spi.Follow, how{})
	running.deliver(at(1, "a"), at(2, "b"), at(11, "b"), at(21, "b"))
	running.stop()
	r.lose(r.target.Losses[0])
	r.start(spi.Follow, how{}).awaitRefill()
	r.holds("a 1", "b 2")
}

// failsWith drains the job, which must end with an error that holds this text.
func (r *rig) failsWith(text string) {
	r.t.Helper()
	running := r.start(spi.Drain, how{})
	select {
	case <-running.engine.Done():
	case <-time.After(testserver.Patience):
		r.t.Fatalf("the job does not end: %+v", running.engine.Status())
	}
	if err := running.engine.Wait(); err == nil || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("the job ended with %v, want an error that says %q", err, text)
	}
}

func stopsForLostRecords(r *rig) {
	r.drain(`{"n":1,"word":"a"}`, `{"n":2,"word":"b"}`)
	r.lose(r.target.Losses[0])
	r.in.add(`{"n":3,"word":"c"}`)
	// The second start shows that the first has not covered the loss up.
	r.failsWith("--reset " + r.target.Step)
	r.failsWith("--reset " + r.target.Step)
	r.start(spi.Drain, how{reset: []string{r.target.Step}}).end()
	r.drain(`{"n":4,"word":"d"}`)
	r.holds("3 c", "4 d")
}

// move edits the sink, which must have an id, to write to a new destination.
func (r *rig) move() {
	r.note("the sink gets another destination")
	r.Destination = r.target.New(r.t, r.job.shape)
	r.journal.forget()
}

func followsMoveOfTotals(r *rig) {
	r.id = "out"
	r.drain(words("a", "a", "b")...)
	r.move()
	r.drain()
	r.holds("a 2", "b 1")
	if isRefilled(r.status) {
		r.t.Fatalf("an edit was taken for a loss: %q", r.status.Warnings)
	}
}

func followsMoveOfRecords(r *rig) {
	r.id = "out"
	r.drain(`{"n":1,"word":"a"}`)
	r.move()
	r.drain(`{"n":2,"word":"b"}`)
	r.holds("2 b")
	r.lose(r.target.Losses[0])
	r.in.add(`{"n":3,"word":"c"}`)
	r.failsWith("--reset out")
}

func takesOwnRemovalsForNoLoss(r *rig) {
	r.drain(words("a", "b")...)
	r.drain(words("a", "b")...)
	r.holds()
	r.drain(words("c")...)
	r.holds("c 1")
	if isRefilled(r.status) {
		r.t.Fatalf("a destination that the job itself had emptied was filled again: %q", r.status.Warnings)
	}
}
