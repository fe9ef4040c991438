package status

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// Deliveries counts the deliveries that sinks have answered, on any node. It grows while sinks make progress.
func (t *Tracker) Deliveries() int64 { return t.deliveries.Load() }

// IsDelivering reports whether delivering output is all that is left of the run.
func (t *Tracker) IsDelivering() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.delivering
}

// StalledSinks names, for a message, the sinks that are down or have output waiting.
func (t *Tracker) StalledSinks() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var stalled []string
	for _, step := range t.steps() {
		switch {
		case step.Kind == spi.KindSink && step.isDown():
			stalled = append(stalled, "sink "+step.Step+" ("+step.LastError+")")
		case step.Backlog > 0:
			stalled = append(stalled, "sink "+step.Step)
		}
	}
	return cmp.Or(strings.Join(stalled, " and "), "a sink")
}

// Replayed is the outcome of a replay.
type Replayed struct {
	// Letters is how many there were, and Left how many there are afterwards.
	Letters int64 `json:"letters"`
	Left    int64 `json:"left"`
	// Unanswered names the sinks that are down. They have yet to take or refuse the replayed rows.
	Unanswered []string `json:"unanswered,omitempty"`
}

// replayOutagePatience is how long the outcome of a replay waits for a sink that is down.
const replayOutagePatience = 3 * time.Second

// OwedOutput returns, by step, the last sequence that each sink has yet to answer for.
func (t *Tracker) OwedOutput() map[int]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	owed := map[int]uint64{}
	for index, p := range t.sinks {
		owed[index] = p.Newest
	}
	return owed
}

// ReplayOutcome returns the outcome of a replay so far, and how many of the letters that are left are kept already.
// The outcome is final once each sink has answered for the output that it owed, or is down.
func (t *Tracker) ReplayOutcome(owed map[int]uint64) (outcome Replayed, kept int64, isFinal bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept = t.status.DeadLetters
	outcome.Left = kept
	isFinal = true
	for index, step := range t.steps() {
		p := t.sinks[index]
		outcome.Left += p.Refusing
		switch {
		case p.Unanswered == 0 || p.Unanswered > owed[index]:
		case step.isDown() && time.Since(step.DownSince) > replayOutagePatience:
			outcome.Unanswered = append(outcome.Unanswered, step.Step)
		default:
			isFinal = false
		}
	}
	return outcome, kept, isFinal
}
