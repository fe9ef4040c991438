package actors

import (
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
)

// Stale says why the figures of a [Status] are not current, and how old they are.
type Stale struct {
	Cause string `json:"cause"`
	// AsOf is when the figures were last current, and Age how many seconds ago. Both are missing if there are none.
	AsOf time.Time `json:"as_of,omitzero"`
	Age  float64   `json:"age_seconds,omitempty"`
	// OutOfTouch says that the node which answers cannot tell how the job is doing now.
	OutOfTouch bool `json:"out_of_touch,omitempty"`
}

// StaleSince describes figures that were last current at a time, which is zero if there are none.
func StaleSince(asOf time.Time, cause string) *Stale {
	stale := &Stale{Cause: cause, AsOf: asOf}
	if !asOf.IsZero() {
		stale.Age = max(0, time.Since(asOf).Round(time.Millisecond).Seconds())
	}
	return stale
}

// Frozen returns the status without what only holds at the moment: its rates and its bottleneck.
func (s Status) Frozen(stale *Stale) Status {
	s.Stale, s.RateSeconds, s.Bottleneck = stale, 0, ""
	s.Steps = slices.Clone(s.Steps)
	for i := range s.Steps {
		s.Steps[i].Rate = nil
	}
	return s
}

// commitGrace is how long after its end a batch may be uncommitted before the figures are called stale.
const commitGrace = 5 * time.Second

const causeWaiting = "none of the job's steps is running, so the counts are those of its last commit"

// addPace gives the status of a running job its rates, or says why its figures stand still. The caller holds the mutex.
func (b *board) addPace(s *Status) {
	switch {
	case s.State != "running":
		s.Waiting = false
		return
	case s.Waiting:
		s.Stale = StaleSince(b.committedAt, causeWaiting)
		return
	case len(b.meter.marks) == 0:
		return
	}
	last, inBatches := b.meter.last(), !b.plan.Once && !b.ending
	switch age := time.Since(last.seen); {
	case inBatches && age > b.plan.Batch+commitGrace:
		s.Stale = StaleSince(last.seen, "the next batch has not been committed yet")
	case !inBatches && age >= time.Second:
		b.meter.add(mark{last.at + age, time.Now(), b.steps()})
	}
	b.meter.fill(s, inBatches)
}

// postCommit shows the counts of a commit, until a generation has newer ones.
func (b *board) postCommit(view *persistence.View) {
	now := readJSON[progress](view.Get(keyProgress)).Now
	b.post(newCoordinator(layout{plan: b.plan, cores: 1}, view, now))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.meter, b.ending, b.committedAt = rateMeter{}, false, time.Time{}
	if now != 0 {
		b.committedAt = time.Unix(0, now)
	}
	for _, r := range b.plan.Reducers {
		size := savedSize(view, r.Number)
		b.status.Steps[r.Index].Keys, b.status.Steps[r.Index].StateBytes = size.Keys, size.Bytes
	}
}

// savedSize returns the entries of a reducer's state in a commit, and the size of its log.
func savedSize(view *persistence.View, number int) (size stateSize) {
	for _, groups := range loggedGroups(view, number) {
		var last logPiece
		for _, entry := range view.Under(logPrefix(number, groups)) {
			last = readJSON[logPiece](entry)
			size.Bytes += last.Bytes
		}
		size.Keys += last.Keys
	}
	return size
}

// WaitingStatus returns what the commit can tell of a run that has no coordinator, and whether the run has begun.
func (s *Snapshot) WaitingStatus(plan *job.Plan, run string) (status Status, begun bool) {
	self, b := readJSON[identity](s.view.Get(keyIdentity)), newBoard(plan, slog.New(slog.DiscardHandler))
	b.before = self.Before
	b.postCommit(s.view)
	b.status.Waiting = true
	status = b.snapshot(nil)
	if self.Run != run {
		status.Run = RunStatus{}
	}
	return status, self.Run == run
}
