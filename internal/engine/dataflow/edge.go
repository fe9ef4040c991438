package dataflow

import (
	"slices"

	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/retraction"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// edge is a leaf of a pipeline. It packs rows into shuffle batches for the operators of a reducer, or for the outbox of
// a sink.
type edge struct {
	*job.Edge
	node     *node
	pipeline *pipeline
	// shuffle is nil for a sink.
	shuffle *shuffle
	// cache is nil unless the edge remembers the rows that it has sent.
	cache *retraction.Cache
	// edit is nil unless the edge carries a reducer's rows from one run to the next.
	edit *retraction.Edit

	operators int
	// batches has one for each operator of a reducer or, for a sink, one for each kind of rows.
	batches []*ShuffleBatch
	// ordered says that each chunk gives each operator exactly one batch, so that the operator can put them in order.
	ordered bool
	// credit is held by the batches that have gone since the chunk began, and routed counts the rows since then.
	credit int
	routed uint64
	// output is only for a sink.
	output output

	// current is being sent. Its event times are in eventTimes if arrival times have replaced them.
	current    frame
	eventTimes []int64

	// These are buffers for current.
	changed  frame
	arrivals []int64
	ids      []string
	idBytes  []byte
}

// batchBytes is the size at which a batch for a reducer goes without waiting for more.
const batchBytes = 256 << 10

func newEdge(n *node) *edge {
	e := &edge{Edge: n.Edge, node: n, pipeline: n.pipeline}
	isFromReceiver := e.From.Reducer == nil
	if e.Sink != nil {
		e.operators = 1
		e.batches = make([]*ShuffleBatch, kindsOfRows)
		e.ordered = isFromReceiver
		return e
	}
	e.operators = e.Reducer.Operators(e.pipeline.env.Cores)
	e.batches = make([]*ShuffleBatch, e.operators)
	e.ordered = isFromReceiver && e.Reducer.InOrder
	e.shuffle = newShuffle(e)
	return e
}

func (e *edge) openCache(s *state.State) {
	e.cache = retraction.OpenCache(retraction.CacheConfig{
		Edge:      e.Edge,
		State:     s,
		Watermark: func() int64 { return e.pipeline.watermark },
		Retract:   e.retract,
	})
}

// take sends those of the rows that have reached the edge which are news at its end.
func (e *edge) take(in *frame) {
	replay := e.pipeline.how.replay
	if e.cache != nil && e.cache.IsActive() {
		changed := e.cache.Arrive(&in.Block, in.rootRow, replay == refusedBySink)
		if len(changed) < in.Len {
			e.changed.Take(&in.Block, changed)
			in = &e.changed
		}
	} else if e.Sink != nil && replay == refusedByStep {
		return // The edit that lets the row pass has sent it.
	}
	if in.Len > 0 {
		e.send(in, kindOfRows(in.Removed, false))
	}
}

func (e *edge) retract(removals retraction.Removals) {
	if e.shuffle != nil {
		defer e.shuffle.withSlots(removals.Slots)()
	}
	e.send(&frame{Block: *removals.Block}, kindOfRows(true, removals.Former))
}

// send gives rows the times and IDs that the edge's end goes by, and packs them. Only a sink tells kinds of rows apart.
func (e *edge) send(in *frame, kind int) {
	if e.pipeline.how.muted {
		return
	}
	e.current = *in
	block := &e.current.Block
	e.setTimes(block)
	e.setIDs(block)
	e.pipeline.recorder.Count(e.To()).In += int64(block.Len)
	if e.shuffle != nil {
		e.shuffle.route(block)
		e.routed += uint64(block.Len)
		return
	}
	e.gather(block, kind)
}

// setTimes gives rows their arrival time, if they need a time and have none, or if their reducer goes by arrival.
func (e *edge) setTimes(block *record.Block) {
	overrides := e.Reducer != nil && e.Reducer.Clock == spi.ArrivalTime && e.EventTime
	lacksTime := block.Times == nil && block.IDs == nil && (e.Sink != nil || e.Reducer.Clock != spi.NoTime)
	if overrides {
		e.eventTimes = block.Times
	}
	if !overrides && !lacksTime {
		return
	}
	arrival := e.pipeline.epoch.Arrival
	if len(e.arrivals) < block.Len || e.arrivals[0] != arrival {
		e.arrivals = slices.Repeat([]int64{arrival}, block.Len)
	}
	block.Times = e.arrivals[:block.Len]
	block.Starts = nil
}

func (e *edge) setIDs(block *record.Block) {
	if e.Sink != nil && e.Sink.IgnoresIDs {
		block.IDs = nil
	}
	if e.Tag == "" || block.IDs == nil {
		return
	}
	e.ids = e.ids[:0]
	e.idBytes = e.idBytes[:0]
	for _, id := range block.IDs {
		start := len(e.idBytes)
		e.idBytes = append(e.idBytes, id...)
		e.idBytes = append(e.idBytes, e.Tag...)
		e.ids = append(e.ids, record.View(e.idBytes[start:]))
	}
	block.IDs = e.ids
}

func (e *edge) batch(i int) *ShuffleBatch {
	if e.batches[i] == nil {
		e.batches[i] = NewShuffleBatch()
	}
	return e.batches[i]
}

// post sends one of the batches, which then holds credit of a receiver unless that is [epoch.NoReceiver].
func (e *edge) post(i int, creditor epoch.ReceiverID) {
	batch := e.batch(i)
	e.batches[i] = nil
	batch.Epoch = e.pipeline.epoch
	if e.Sink != nil {
		e.fill(batch, i)
	}
	batch.Chunk = epoch.ChunkID{Receiver: creditor, Number: e.pipeline.chunk.Number}
	if creditor != epoch.NoReceiver {
		e.credit += batch.Cost()
	}
	operator := i
	batch.Input = e.Input
	if e.Sink != nil {
		operator = 0
		batch.Input = i
	}
	e.pipeline.env.Exchange.Send(e.Edge, operator, batch)
}

// endChunk sends what a chunk gave, and returns the credit that all of it holds.
func (e *edge) endChunk() int {
	for i, batch := range e.batches[:e.operators] {
		if batch != nil || e.ordered {
			e.post(i, e.pipeline.chunk.Receiver)
		}
	}
	credit := e.credit
	e.credit = 0
	return credit
}

func (e *edge) endEpoch() {
	if e.shuffle != nil {
		e.shuffle.flush()
	}
	for i, batch := range e.batches {
		if batch != nil {
			e.post(i, epoch.NoReceiver)
		}
	}
	e.output.endEpoch()
	for operator := range e.operators {
		e.pipeline.env.Exchange.Barrier(e.Edge, operator, e.pipeline.epoch)
	}
}
