package actors

import (
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
)

// receiverStatus is one actor's part of a receiver's status, which adds up the parts of all shares on the node.
type receiverStatus struct {
	tracker *status.Tracker
	step    *job.Step
	// trouble shows an outage, and nil ends it. Any goroutine may call it.
	trouble func(err error)
	// unread and unreadBytes are what the actor has added to the step's lag.
	unread, unreadBytes int64
}

func newReceiverStatus(g *generation, plan *job.Receiver) *receiverStatus {
	s := &receiverStatus{tracker: g.host.status, step: plan.Step}
	s.trouble = func(err error) { s.tracker.SetHealth(s.step, err) }
	if g.localShares(plan) > 1 {
		// A share that is well must not end the outage of another.
		s.trouble = s.tracker.Outages(g.ctx, s.step).Trouble
	}
	return s
}

// noteRead counts bytes that were read, and says how many records and bytes are left after them.
func (s *receiverStatus) noteRead(bytes int, unread, unreadBytes int64) {
	s.tracker.NoteFlow(s.step, func(f *status.Flow) {
		f.ReadBytes += int64(bytes)
		f.Unread += unread - s.unread
		f.UnreadBytes += unreadBytes - s.unreadBytes
	})
	s.unread = unread
	s.unreadBytes = unreadBytes
}

func (s *receiverStatus) noteHeld(seconds float64) {
	s.tracker.NoteFlow(s.step, func(f *status.Flow) { f.HeldSeconds += seconds })
}
