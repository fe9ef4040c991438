package coordinator

import (
	"maps"
	"strings"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
)

// commits gathers changes into one commit while another is under way.
type commits struct {
	steps []*job.Step
	// pending is what the next commit will hold, and sent is what the committer has. Either may be nil.
	pending, sent *commit
	// progress and deadLetters include what is pending. balance is as of the last commit that is done.
	progress    checkpoint.Progress
	deadLetters checkpoint.DeadLetterSegment
	balance     checkpoint.Balance
}

// commit is a set of changes, with all that waits for them.
type commit struct {
	changes []persistence.Change
	balance checkpoint.Balance

	epochs []*endedEpoch
	// requesters are the writers that wait in [message.SinkCommit].
	requesters []*actor.PID
	// prepared has the sinks whose first hook has run.
	prepared []*sinkQueue
}

func newCommits(plan *job.Plan, saved *checkpoint.Checkpoint) commits {
	c := commits{steps: plan.Steps, progress: saved.Progress(), balance: checkpoint.Balance{}}
	// The counts of the steps that an edit has taken out are dropped.
	for _, step := range plan.Steps {
		c.balance[step.Handle] = c.progress.Balance[step.Handle]
	}
	c.progress.Balance = maps.Clone(c.balance)
	for _, segment := range saved.DeadLetters() {
		c.countDeadLetters(segment, 1)
	}
	return c
}

func (c *commits) isIdle() bool { return c.pending == nil && c.sent == nil }

// add returns the next commit, with some more changes in it.
func (c *commits) add(changes ...persistence.Change) *commit {
	if c.pending == nil {
		c.pending = &commit{}
	}
	c.pending.changes = append(c.pending.changes, changes...)
	return c.pending
}

// absorb adds a report's counts to the progress, and returns its changes, which must go into the next commit.
func (c *commits) absorb(report epoch.Report) []persistence.Change {
	for index, counts := range report.Counts {
		c.progress.Balance.Add(c.steps[index].Handle, counts)
	}
	for _, change := range report.Changes {
		if !strings.HasPrefix(change.Key, checkpoint.DeadLetterPrefix) {
			continue
		}
		sign := int64(1)
		if change.Delete {
			sign = -1
		}
		c.countDeadLetters(checkpoint.Decode[checkpoint.DeadLetterSegment](change.Entry), sign)
	}
	return report.Changes
}

func (c *commits) countDeadLetters(segment checkpoint.DeadLetterSegment, sign int64) {
	c.deadLetters.Count += sign * segment.Count
	c.deadLetters.Bytes += sign * segment.Weight()
}

func (c *Coordinator) commitIfReady() {
	next := c.commits.pending
	if next == nil || c.commits.sent != nil || c.state == Failed {
		return
	}
	c.commits.pending = nil
	c.commits.sent = next
	next.balance = maps.Clone(c.commits.progress.Balance)
	c.send(message.Committer, message.Commit{Changes: append(next.changes, c.commits.progress.Change())})
}

func (c *Coordinator) committed() {
	done := c.commits.sent
	c.commits.sent = nil
	c.commits.balance = done.balance
	for _, e := range done.epochs {
		c.epochCommitted(e)
	}
	for _, q := range done.prepared {
		q.activity = idle
		q.needsBefore = false
	}
	c.answer(done.requesters...)
}
