package actors

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/windows"
)

// coordinator decides when epochs end, where time stands, and what is committed and delivered. It does no I/O and reads
// no clock: a message and the time go in, and commands come out.
//
// An epoch goes through these stages, with at most two between the first and the last:
//
//	ended      the receivers have their tick
//	advanced   each stage has been told where time stands, once every actor before it has reported
//	reported   every actor has written its pieces and reported
//	committed  its output may be delivered
//
// It takes: start, alarm, cut, inputEnded, acknowledged, stop, abandon, handover, report, committed, delivered,
// sinkCommit, lookDue.
type coordinator struct {
	layout
	batches windows.Grid
	finite  bool // the run is meant to end by itself
	now     int64
	out     []command

	open        *Epoch // nil after the last
	uncommitted []*endedEpoch
	cutWanted   bool
	stopWanted  bool
	abandoned   bool // no further epoch is committed
	// handoverWanted ends the generation but not the run, unless that ends first.
	handoverWanted, handingOver bool
	reading                     map[feeder]bool // receivers whose input has not ended

	clocks   map[*job.Clock]*eventClock
	stages   map[*job.Reducer]stageTime
	progress progress // as of the last commit that was sent

	// pending is what the next commit will hold, and sent what the committer has; each with what follows from it.
	pending, sent *commitPlan

	queues  []*sinkQueue
	fields  *fieldWatch
	letters letterPiece
	keys    map[Address]stateSize
	paused  string // why receivers may not read
	// held says that receivers have been told not to read, and drained that the end of the input is committed.
	held, drained bool
	stayHeld      bool
	// unacknowledged counts the receivers that are yet to act on a commit.
	unacknowledged int
	// ended has the batches that the status is yet to be told of.
	ended     []Batch
	lastBatch struct {
		end   int64
		total RunStatus
	}
	// balance is as of the last commit that is done, and started says that the generation's first epoch is.
	balance map[string]Counts
	started bool
	// advances counts the commits that have got records through.
	advances int64
	// failure, once set, ends the generation, as does finished.
	failure  error
	finished bool
}

type command struct {
	to      Address
	message any
}

type commitPlan struct {
	changes []persistence.Change
	then    []func()
	balance map[string]Counts
}

// endedEpoch gathers the reports on an epoch.
type endedEpoch struct {
	*Epoch
	now int64
	// endsBatch says that reducers emit, drain that the input has ended, and last that no epoch follows.
	endsBatch, drain, last bool

	reports    map[Address]report
	latest     map[clockPart]int64
	advanced   map[*job.Reducer]stageTime
	watermarks map[*job.Clock]savedClock
	planned    bool // it is in a commit, or needs none
}

const mostUncommittedEpochs = 2

func newCoordinator(l layout, view *persistence.View, now int64) *coordinator {
	c := &coordinator{
		layout: l, batches: windows.New(l.plan.Batch, l.plan.Batch, l.plan.Zone), now: now, reading: map[feeder]bool{},
		clocks: map[*job.Clock]*eventClock{}, stages: map[*job.Reducer]stageTime{}, keys: map[Address]stateSize{},
		progress: readJSON[progress](view.Get(keyProgress)), fields: newFieldWatch(l.plan, view),
	}
	for _, r := range l.feeders(l.plan.Receivers...) {
		c.reading[r] = true
	}
	for _, clock := range l.plan.Clocks {
		c.clocks[clock] = newEventClock(clock, c.progress.Clocks[clock.Handle], now)
	}
	for _, r := range l.plan.Reducers {
		c.stages[r] = c.progress.stage(r).atMost(r, now)
	}
	for _, sink := range l.plan.Sinks {
		c.queues = append(c.queues, newSinkQueue(sink, view, now))
	}
	for _, entry := range view.Under(keyDead) {
		c.countLetters(persistence.Change{Entry: entry})
	}
	balance := map[string]Counts{}
	for _, step := range l.plan.Steps {
		balance[step.Handle] = c.progress.Balance[step.Handle]
	}
	c.progress.Balance, c.balance = balance, maps.Clone(balance)
	c.lastBatch.end, c.lastBatch.total = now, totals(l.plan, balance)
	return c
}

// handle returns what to send, which is valid until the next call.
func (c *coordinator) handle(message any, now int64) []command {
	c.out = c.out[:0]
	if !c.plan.Once {
		c.now = now
	}
	switch m := message.(type) {
	case start:
		c.drained = c.progress.Finished
		c.holdReceivers()
		if !c.progress.Finished {
			// The first epoch has no input. In it, reducers bring new edges up to date.
			c.open = c.newEpoch(0)
			c.cutWanted = true
		}
	case cut:
		c.cutWanted = c.cutWanted || c.open != nil && m.Epoch == c.open.Number
	case inputEnded:
		delete(c.reading, m.Receiver)
	case acknowledged:
		c.unacknowledged--
	case stop:
		c.stopWanted = true
	case abandon:
		c.open, c.abandoned = nil, true
		c.uncommitted = slices.DeleteFunc(c.uncommitted, func(e *endedEpoch) bool { return !e.planned })
	case handover:
		c.handoverWanted = true
	case report:
		c.take(m)
	case committed:
		for _, follow := range c.sent.then {
			follow()
		}
		c.sent, c.balance = nil, c.sent.balance
	case delivered:
		c.answered(m)
		c.trim(m.Outcome)
	case lookDue:
		c.queue(m.Sink).lookDue = true
	case sinkCommit:
		c.trim(m.Outcome)
		c.commitLater(func() { c.send(Address{RoleClerk, m.Outcome.Sink, 0}, sinkCommitted{}) }, m.Note)
	}
	c.planCommits()
	c.endEpochIfDue()
	if c.sent == nil && c.pending != nil && c.failure == nil {
		c.sent, c.pending = c.pending, nil
		c.sent.balance = maps.Clone(c.progress.Balance)
		c.send(committerAddress, commit{append(c.sent.changes, setJSON(keyProgress, "", c.progress))})
	}
	c.deliver()
	return c.out
}

func (c *coordinator) send(to Address, message any) { c.out = append(c.out, command{to, message}) }

func (c *coordinator) sendReceivers(message any) {
	for _, r := range c.feeders(c.plan.Receivers...) {
		c.send(r.address(), message)
	}
}

// nextAlarm is when the next tick is due, if one is.
func (c *coordinator) nextAlarm() (int64, bool) {
	if c.open == nil || c.plan.Once {
		return 0, false
	}
	return c.open.BatchEnd, len(c.uncommitted) < mostUncommittedEpochs
}

func (c *coordinator) newEpoch(number uint64) *Epoch {
	batch := c.batches.PaneSpan(c.batches.Pane(c.now))
	e := &Epoch{Number: number, Arrival: batch.Start, BatchEnd: batch.End, Horizons: slices.Repeat([]int64{math.MinInt64}, len(c.plan.Steps))}
	// Routers learn of a horizon an epoch before operators act on it.
	for r, at := range c.stages {
		if r.Clock == plugin.EventTime && !c.plan.Once {
			at.Horizon = max(at.Horizon, min(at.Watermark, c.now-int64(r.Keep+r.Lag)))
			c.stages[r], e.Horizons[r.Index] = at, at.Horizon
		}
	}
	return e
}

func (c *coordinator) endEpochIfDue() {
	if c.open == nil || len(c.uncommitted) >= mostUncommittedEpochs {
		return
	}
	e := &endedEpoch{Epoch: c.open, now: c.now}
	if e.Number > 0 {
		e.drain = len(c.reading) == 0
		e.last = e.drain || c.stopWanted
		e.endsBatch = e.last || c.now >= e.BatchEnd && !c.plan.Once
		c.handingOver = c.handoverWanted && !e.last
		e.last = e.last || c.handingOver
	}
	if !e.endsBatch && !e.last && !c.cutWanted {
		return
	}
	e.reports, e.latest = map[Address]report{}, map[clockPart]int64{}
	e.advanced, e.watermarks = map[*job.Reducer]stageTime{}, map[*job.Clock]savedClock{}
	c.uncommitted, c.cutWanted, c.open = append(c.uncommitted, e), false, nil
	if !e.last {
		c.open = c.newEpoch(e.Number + 1)
	}
	c.sendReceivers(tick{e.Epoch, c.open})
	for _, sink := range c.plan.Sinks {
		c.send(Address{RoleOutbox, sink.Index, 0}, advance{Epoch: e.Epoch})
	}
}

func (c *coordinator) take(r report) {
	if c.abandoned {
		return
	}
	e := c.uncommitted[r.Epoch-c.uncommitted[0].Number]
	e.reports[r.From] = r
	for part, latest := range r.Latest {
		if known, ok := e.latest[part]; !ok || latest > known {
			e.latest[part] = latest
		}
	}
	for _, reducer := range c.plan.Reducers {
		if _, done := e.advanced[reducer]; !done && c.inputReported(e, reducer) {
			c.advance(e, reducer)
		}
	}
}

func (c *coordinator) reporters() int {
	n := len(c.feeders(c.plan.Receivers...)) + c.cores + len(c.plan.Sinks)
	for _, r := range c.plan.Reducers {
		n += c.operators(r)
	}
	return n
}

// planCommits puts each epoch that is fully reported into the next commit.
func (c *coordinator) planCommits() {
	for _, e := range slices.Clone(c.uncommitted) {
		if !e.planned {
			if len(e.reports) < c.reporters() {
				return
			}
			c.planCommit(e)
		}
	}
}

func (c *coordinator) planCommit(e *endedEpoch) {
	e.planned = true
	var changes []persistence.Change
	var settlements []command
	counted := false
	// Deleting a piece that two reducers read after a rescale is harmless twice, and no other key has two writers.
	for from, r := range e.reports {
		changes = append(append(changes, c.absorb(r)...), c.fields.take(r.Fields)...)
		counted = counted || r.Counts != nil
		if from.Role == RoleReceiver && len(r.Changes) > 0 {
			settlements = append(settlements, command{from, settled{}})
		}
		if from.Role == RoleReducer {
			c.keys[from] = r.State
		}
	}
	c.failure = cmp.Or(c.failure, c.fields.judge(e.drain))
	releases := make([]func(), len(c.queues))
	for i, q := range c.queues {
		var added []persistence.Change
		added, releases[i] = q.add(e.reports[Address{RoleOutbox, q.plan.Index, 0}].Output, e, c.batchTime(e))
		changes = append(changes, added...)
	}

	c.progress.Now, c.progress.Finished = e.now, c.plan.Once && e.drain
	c.progress.Stages, c.progress.Clocks = map[int]stageTime{}, map[string]savedClock{}
	for r, at := range e.advanced {
		c.progress.Stages[r.Number] = at
	}
	for clock, saved := range e.watermarks {
		c.progress.Clocks[clock.Handle] = saved
	}
	if e.endsBatch {
		c.progress.Batches++
	}
	c.progress.Unemitted = !e.endsBatch && (c.progress.Unemitted || c.tookRecords(e))
	number, total := c.progress.Batches, totals(c.plan, c.progress.Balance)
	done := func() {
		if c.started = true; e.endsBatch {
			c.batchEnded(e, number, total)
		}
		c.uncommitted, c.out = c.uncommitted[1:], append(c.out, settlements...)
		c.unacknowledged, c.drained = c.unacknowledged+len(settlements), e.drain
		for _, release := range releases {
			release()
		}
		if counted {
			c.advances++
		}
	}
	// An idle job writes nothing.
	if len(changes) > 0 || counted || e.last || e != c.uncommitted[0] {
		c.commitLater(done, changes...)
	} else {
		done()
	}
}

// tookRecords reports whether any reducer of plain records got some in an epoch.
func (c *coordinator) tookRecords(e *endedEpoch) bool {
	for _, r := range e.reports {
		took := func(reducer *job.Reducer) bool {
			return !reducer.Inputs[0].Identified && r.Counts[reducer.Index].In > 0
		}
		if r.Counts != nil && slices.ContainsFunc(c.plan.Reducers, took) {
			return true
		}
	}
	return false
}

// batchTime is the end of the last batch that an epoch closes or, if it closes none, of the one that it is part of.
func (c *coordinator) batchTime(e *endedEpoch) int64 {
	return max(e.BatchEnd, c.batches.PaneSpan(c.batches.Pane(e.now)).Start)
}

// absorb adds a report to the balance, and returns its changes.
func (c *coordinator) absorb(r report) []persistence.Change {
	for step, counts := range r.Counts {
		handle := c.plan.Steps[step].Handle
		c.progress.Balance[handle] = c.progress.Balance[handle].plus(counts)
	}
	for _, change := range r.Changes {
		if strings.HasPrefix(change.Key, keyDead) {
			c.countLetters(change)
		}
	}
	return r.Changes
}

func (c *coordinator) countLetters(change persistence.Change) {
	// Each piece is in the ledger too, so their number needs a bound as well.
	const leastCost = 4 << 10
	piece, sign := readJSON[letterPiece](change.Entry), int64(1)
	if change.Delete {
		sign = -1
	}
	c.letters = letterPiece{c.letters.Count + sign*piece.Count, c.letters.Bytes + sign*max(piece.Bytes, leastCost)}
}

func (c *coordinator) commitLater(then func(), changes ...persistence.Change) {
	if c.pending == nil {
		c.pending = &commitPlan{}
	}
	c.pending.changes, c.pending.then = append(c.pending.changes, changes...), append(c.pending.then, then)
}
