// Package coordinator has the state machine that decides when epochs end, where time stands, and what is committed and
// delivered. It does no I/O and reads no clock: a message and the time go in, and commands come out. The scripts in
// testdata show it at work.
package coordinator

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
)

// Config is what a [Coordinator] needs.
type Config struct {
	Layout message.Layout
	// Saved is the checkpoint that the generation starts from, and Now is the arrival time then.
	Saved *checkpoint.Checkpoint
	Now   int64
	// Finite says that the run is meant to end by itself.
	Finite bool
	// ReadNothing keeps the receivers paused.
	ReadNothing bool
}

// Command is a message to send: to ReplyTo if it answers a request, and otherwise to To.
type Command struct {
	To      message.Address
	ReplyTo *actor.PID
	Message any
}

// Coordinator runs one generation of a job. An epoch goes through these stages:
//
//	open       the receivers read into it
//	ended      the receivers have their tick, and barriers are on their way
//	reported   every actor has written its segments; the epoch is in the next commit
//	committed  its output may be delivered, and its input acknowledged
//
// While an epoch is ended, each reducer is told where time stands as soon as every actor before it has reported.
//
// These always hold:
//
//   - At most two epochs are ended and not committed. Ticks that come meanwhile are merged.
//   - Epochs are committed in order, and at most one commit is under way.
//   - A sink is given only committed output, and has at most one piece of work at a time.
type Coordinator struct {
	config Config
	plan   *job.Plan
	// now is the arrival time. In a batch job it stands still.
	now      int64
	commands []Command

	state State
	// requested is how the job wants the generation to end, and ending is how its last epoch did.
	requested, ending Ending
	failure           error

	// open is set while the state is Running.
	open        *epoch.Epoch
	uncommitted []*endedEpoch
	cutWanted   bool
	// resting has those who wait for [message.AwaitRest].
	resting []*actor.PID

	receivers receivers
	time      timekeeper
	commits   commits
	sinks     []*sinkQueue
	fields    fieldWatch
	figures   figures
}

// New returns a coordinator that waits for [message.Start].
func New(config Config) *Coordinator {
	plan, saved := config.Layout.Plan, config.Saved
	progress := saved.Progress()
	c := &Coordinator{
		config:    config,
		state:     Idle,
		plan:      plan,
		now:       config.Now,
		receivers: newReceivers(config.Layout),
		time:      newTimekeeper(config.Layout, progress, config.Now),
		commits:   newCommits(plan, saved),
		fields:    newFieldWatch(plan, saved),
		figures:   newFigures(progress.Balance.Totals(plan), config.Now),
	}
	for _, sink := range plan.Sinks {
		c.sinks = append(c.sinks, newSinkQueue(sink, saved, config.Now))
	}
	return c
}

// Handle takes a message, with its sender if it is a request. The commands are valid until the next call.
func (c *Coordinator) Handle(m any, sender *actor.PID, now int64) []Command {
	c.commands = c.commands[:0]
	if c.state.IsFinal() {
		return nil
	}
	if !c.plan.Once {
		c.now = now
	}
	c.take(m, sender)
	if c.state == Idle {
		return nil
	}
	c.queueReportedEpochs()
	c.endEpochIfDue()
	c.commitIfReady()
	c.deliver()
	c.pauseOrResume()
	c.finishIfDone()
	c.answerIfAtRest()
	return c.commands
}

func (c *Coordinator) take(m any, sender *actor.PID) {
	switch m := m.(type) {
	case message.Start:
		c.start()
	case message.Stop:
		c.requested = Stopped
	case message.Handover:
		c.requested = max(c.requested, HandedOver)
	case message.Abandon:
		c.abandon()
	case message.AwaitRest:
		c.resting = append(c.resting, sender)

	case message.Cut:
		c.cutWanted = c.cutWanted || c.state == Running && m.Epoch == c.open.Number
	case message.InputEnded:
		delete(c.receivers.reading, m.Receiver)
	case message.Report:
		c.takeReport(m)
	case message.Committed:
		c.committed()
	case message.Acknowledged:
		c.receivers.unacknowledged--

	case delivery.Result:
		c.takeResult(m)
	case message.SinkCommit:
		c.takeSinkCommit(m, sender)
	case message.LookDue:
		c.sink(m.Sink).lookDue = true
	case message.Looking:
		c.sink(m.Sink).watcher = sender
	}
}

func (c *Coordinator) start() {
	if c.commits.progress.Finished {
		// A batch job has committed its results, and was cut short while it delivered them.
		c.ending = Drained
		c.moveTo(Delivering)
		return
	}
	c.moveTo(Running)
	// The receivers must know of a pause before their first tick lets them read.
	c.pauseOrResume()
	// The first epoch has no input, and ends at once.
	c.open = c.time.newEpoch(0, c.now)
	c.cutWanted = true
}

func (c *Coordinator) abandon() {
	reported := slices.DeleteFunc(c.uncommitted, func(e *endedEpoch) bool { return !e.queued })
	if c.state != Running && len(reported) == len(c.uncommitted) {
		return
	}
	c.uncommitted = reported
	c.open = nil
	c.ending = Stopped
	if c.state == Running {
		c.moveTo(Closing)
	}
	c.deliverRestIfCommitted()
}

func (c *Coordinator) deliverRestIfCommitted() {
	if c.state == Closing && len(c.uncommitted) == 0 {
		c.moveTo(Delivering)
	}
}

func (c *Coordinator) finishIfDone() {
	if c.state != Delivering {
		return
	}
	isDone := c.commits.isIdle() && c.receivers.unacknowledged == 0 && !slices.ContainsFunc(c.sinks, c.holdsUpEnd)
	if isDone || c.holdsOutputBack() {
		c.moveTo(Finished)
	}
}

// answerIfAtRest answers once nothing more will be committed or delivered until the next epoch ends.
func (c *Coordinator) answerIfAtRest() {
	if len(c.resting) == 0 || c.state == Failed {
		return
	}
	isBusy := func(q *sinkQueue) bool { return q.activity != idle }
	isAtRest := c.HasBegun() && len(c.uncommitted) == 0 && c.commits.isIdle() && c.receivers.unacknowledged == 0 &&
		!slices.ContainsFunc(c.sinks, isBusy)
	if isAtRest {
		c.answer(c.resting...)
		c.resting = nil
	}
}

func (c *Coordinator) send(to message.Address, m any) {
	c.commands = append(c.commands, Command{To: to, Message: m})
}

func (c *Coordinator) answer(requesters ...*actor.PID) {
	for _, requester := range requesters {
		c.commands = append(c.commands, Command{ReplyTo: requester, Message: message.Done{}})
	}
}
