package coordinator

import (
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/internal/engine/status"
)

// figures is what the coordinator keeps only in order to tell of it.
type figures struct {
	// epochs counts those that are committed, and productive says that records have got through in one of them.
	epochs     uint64
	productive bool
	stateSizes map[message.Address]state.Size
	// ended has the batches since the last [Coordinator.TakeProgress].
	ended      []status.EndedBatch
	lastEnd    int64
	lastTotals checkpoint.Totals
}

func newFigures(totals checkpoint.Totals, now int64) figures {
	return figures{stateSizes: map[message.Address]state.Size{}, lastEnd: now, lastTotals: totals}
}

// HasBegun reports whether the first epoch is committed, and with it any edit or replay.
func (c *Coordinator) HasBegun() bool { return c.figures.epochs > 0 }

// IsProductive reports whether a commit has got records through.
func (c *Coordinator) IsProductive() bool { return c.figures.productive }

// IsBetweenEpochs reports whether every epoch that has ended is committed.
func (c *Coordinator) IsBetweenEpochs() bool { return len(c.uncommitted) == 0 }

func (c *Coordinator) noteCommitted(e *endedEpoch) {
	f := &c.figures
	f.epochs++
	f.productive = f.productive || e.counted
	if !e.endsBatch {
		return
	}
	end := min(c.time.batchEnd(e), e.endedAt)
	added := e.totals.Since(f.lastTotals)
	batch := status.Batch{
		Number:     e.batches,
		End:        time.Unix(0, end).In(c.plan.Zone),
		Span:       time.Duration(end - f.lastEnd).Seconds(),
		Read:       added.Read,
		Rows:       added.Emitted,
		Dead:       added.Dead,
		Processing: time.Duration(c.now - end).Seconds(),
	}
	for _, q := range c.sinks {
		if unwritten := q.unwritten(); len(unwritten) > 0 {
			batch.Delay = max(batch.Delay, time.Duration(c.now-unwritten[0].Time).Seconds())
		}
	}
	f.ended = append(f.ended, status.EndedBatch{Batch: batch, CutAt: e.endedAt})
	f.lastEnd = end
	f.lastTotals = e.totals
}

// TakeProgress returns how far the job has got, with the batches that have ended since the last call. The result is
// valid until the next call of Handle.
func (c *Coordinator) TakeProgress() status.Progress {
	p := status.Progress{
		Now:         c.now,
		Batches:     c.commits.progress.Batches,
		Ended:       c.figures.ended,
		Balance:     c.commits.balance,
		DeadLetters: c.commits.deadLetters.Count,
		Paused:      c.receivers.overLimit,
		Delivering:  c.state == Delivering || c.state == Finished,
		Warnings:    c.fields.warnings(),
		State:       map[int]state.Size{},
		Watermarks:  map[int]int64{},
		Sinks:       map[int]status.SinkProgress{},
	}
	c.figures.ended = nil
	for operator, size := range c.figures.stateSizes {
		total := p.State[operator.Step]
		p.State[operator.Step] = state.Size{Keys: total.Keys + size.Keys, Bytes: total.Bytes + size.Bytes}
	}
	for plan, clock := range c.time.clocks {
		p.Watermarks[plan.Index] = clock.Watermark()
	}
	for _, q := range c.sinks {
		p.Sinks[q.plan.Index] = q.progress()
	}
	return p
}
