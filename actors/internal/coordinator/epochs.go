package coordinator

import (
	"slices"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
)

const mostUncommittedEpochs = 2

// endedEpoch gathers the reports on an epoch, until it is committed.
type endedEpoch struct {
	*epoch.Epoch
	// endedAt is the arrival time at its end.
	endedAt int64
	// endsBatch says that reducers emit.
	endsBatch bool
	ending    Ending

	reports map[message.Address]epoch.Report
	// watermarks has the reducers that have been told where time stands, and clocks the clocks that have been moved.
	watermarks map[*job.Reducer]checkpoint.Watermarks
	clocks     map[*job.Clock]clockReading

	// queued says that the epoch is in a commit, or needs none. The fields after it are set by then.
	queued bool
	// output has each sink's numbered segments.
	output [][]checkpoint.OutputSegment
	// moved has the receivers whose positions have changed.
	moved []message.Address
	// counted says that records have got through some step.
	counted bool
	// batches and totals are the job's, up to this epoch.
	batches uint64
	totals  checkpoint.Totals
}

// NextAlarm returns when the next tick is due, if one is.
func (c *Coordinator) NextAlarm() (at int64, isDue bool) {
	if c.state != Running || c.plan.Once {
		return 0, false
	}
	return c.open.BatchEnd, len(c.uncommitted) < mostUncommittedEpochs
}

func (c *Coordinator) endEpochIfDue() {
	if c.state != Running || len(c.uncommitted) >= mostUncommittedEpochs {
		return
	}
	ending, endsBatch := NotEnding, false
	if !c.open.IsFirst() {
		ending = c.requested
		if len(c.receivers.reading) == 0 {
			ending = Drained
		}
		endsBatch = ending >= Stopped || c.now >= c.open.BatchEnd && !c.plan.Once
	}
	if endsBatch || ending != NotEnding || c.cutWanted {
		c.endEpoch(ending, endsBatch)
	}
}

func (c *Coordinator) endEpoch(ending Ending, endsBatch bool) {
	ended := c.open
	c.uncommitted = append(c.uncommitted, &endedEpoch{
		Epoch:      ended,
		endedAt:    c.now,
		endsBatch:  endsBatch,
		ending:     ending,
		reports:    map[message.Address]epoch.Report{},
		watermarks: map[*job.Reducer]checkpoint.Watermarks{},
		clocks:     map[*job.Clock]clockReading{},
	})
	c.cutWanted = false
	if ending == NotEnding {
		c.open = c.time.newEpoch(ended.Number+1, c.now)
	} else {
		c.open = nil
		c.ending = ending
		c.moveTo(Closing)
	}
	c.sendReceivers(message.Tick{Ending: ended, Next: c.open})
	for _, sink := range c.plan.Sinks {
		c.send(message.OutboxOf(sink), message.Advance{Epoch: ended})
	}
}

func (c *Coordinator) takeReport(report message.Report) {
	at := slices.IndexFunc(c.uncommitted, func(e *endedEpoch) bool { return e.Number == report.Epoch })
	if at < 0 {
		return // The epoch has been abandoned.
	}
	e := c.uncommitted[at]
	e.reports[report.From] = report.Part
	for _, r := range c.plan.Reducers {
		if _, isAdvanced := e.watermarks[r]; isAdvanced || !c.isInputReported(e, r) {
			continue
		}
		advance := message.Advance{Epoch: e.Epoch, Progress: c.time.advance(e, r, c.followsAnew(r))}
		for _, operator := range c.config.Layout.Operators(r) {
			c.send(operator, advance)
		}
	}
}

// isInputReported says whether every actor before a reducer has reported, so that where time stands for it is known.
func (c *Coordinator) isInputReported(e *endedEpoch, r *job.Reducer) bool {
	before := c.config.Layout.Upstream(&r.Stage)
	for _, source := range c.config.Layout.Receivers(r.Sources...) {
		before = append(before, message.ReceiverAt(source))
	}
	return !slices.ContainsFunc(before, func(actor message.Address) bool {
		_, hasReported := e.reports[actor]
		return !hasReported
	})
}

// followsAnew reports whether an edit has just put a reducer after another.
func (c *Coordinator) followsAnew(r *job.Reducer) bool {
	_, hasRun := c.commits.progress.Reducers[r.Number]
	return !hasRun && !c.plan.Once && slices.ContainsFunc(r.Inputs, func(e *job.Edge) bool { return e.Identified })
}

// queueReportedEpochs puts each epoch that is fully reported into the next commit, in order.
func (c *Coordinator) queueReportedEpochs() {
	for _, e := range slices.Clone(c.uncommitted) {
		if e.queued {
			continue
		}
		if len(e.reports) < c.config.Layout.Reporters() {
			return
		}
		c.queueEpoch(e)
	}
}

func (c *Coordinator) queueEpoch(e *endedEpoch) {
	e.queued = true
	var changes []persistence.Change
	// The order is free: two reducers may both delete a segment after a rescale, and no other key has two writers.
	for from, report := range e.reports {
		changes = append(changes, c.commits.absorb(report)...)
		changes = append(changes, c.fields.take(report.Fields)...)
		e.counted = e.counted || report.Counts != nil
		if from.Role == message.RoleReceiver && len(report.Changes) > 0 {
			e.moved = append(e.moved, from)
		}
		if from.Role == message.RoleReducer {
			c.figures.stateSizes[from] = report.State
		}
	}
	if err := c.fields.judge(e.ending == Drained); err != nil {
		c.fail(err)
	}
	for _, q := range c.sinks {
		output := e.reports[message.OutboxOf(q.plan)].Output
		changes = append(changes, q.number(output, c.time.batchEnd(e), e.endsBatch || e.IsFirst())...)
		e.output = append(e.output, output)
	}
	c.recordProgress(e)

	// An idle job writes nothing.
	if len(changes) == 0 && !e.counted && e.ending == NotEnding && e == c.uncommitted[0] {
		c.epochCommitted(e)
		return
	}
	next := c.commits.add(changes...)
	next.epochs = append(next.epochs, e)
}

func (c *Coordinator) recordProgress(e *endedEpoch) {
	p := &c.commits.progress
	p.Now = e.endedAt
	p.Finished = c.plan.Once && e.ending == Drained
	p.Unemitted = !e.endsBatch && (p.Unemitted || c.tookRecords(e))
	if e.endsBatch {
		p.Batches++
	}
	p.Reducers = map[int]checkpoint.Watermarks{}
	for r, watermarks := range e.watermarks {
		p.Reducers[r.Number] = watermarks
	}
	p.Clocks = map[string]checkpoint.Clock{}
	for clock, reading := range e.clocks {
		p.Clocks[clock.Handle] = reading.Clock
	}
	e.batches = p.Batches
	e.totals = p.Balance.Totals(c.plan)
}

// tookRecords reports whether any reducer of plain records got some in an epoch.
func (c *Coordinator) tookRecords(e *endedEpoch) bool {
	for _, report := range e.reports {
		took := func(r *job.Reducer) bool { return !r.Inputs[0].Identified && report.Counts[r.Index].In > 0 }
		if report.Counts != nil && slices.ContainsFunc(c.plan.Reducers, took) {
			return true
		}
	}
	return false
}

// epochCommitted releases the output of the oldest uncommitted epoch, and has its input acknowledged.
func (c *Coordinator) epochCommitted(e *endedEpoch) {
	c.uncommitted = c.uncommitted[1:]
	c.noteCommitted(e)
	for _, receiver := range e.moved {
		c.send(receiver, message.PositionsCommitted{})
		c.receivers.unacknowledged++
	}
	// The end of a run is no batch of its own, unless it is the only one.
	isBatch := e.endsBatch && (e.ending == NotEnding || e.Number == 1 && e.ending == Drained)
	for i, q := range c.sinks {
		q.release(e.output[i])
		if isBatch && len(e.output[i]) == 0 {
			q.quietBatch = c.time.batchEnd(e)
		}
	}
	c.deliverRestIfCommitted()
}
