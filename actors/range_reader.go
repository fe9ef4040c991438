package actors

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// rangeReader reads ranges of input for receivers on any node. It leaves each range's records on its own node, until
// the receiver has a mapper there take them, or drops them. It is no part of an epoch, so a slow read holds up no barrier.
//
// It takes [message.ReadRange] and [message.DropRange].
type rangeReader struct {
	g *generation
	// waiting has the reads that run beside the actor.
	waiting sync.WaitGroup
	// announce shows in the log that this node sees the input.
	announce sync.Once
}

// Receive implements [actor.Actor].
func (a *rangeReader) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case message.ReadRange:
		plan := a.g.layout.Receiver(m.ID.Receiver)
		requester := c.Sender()
		serve := func() { a.g.host.system.Root.Send(requester, a.read(plan, m)) }
		if plan.RangesWait {
			a.waiting.Go(serve)
		} else {
			serve()
		}
	case message.DropRange:
		message.RecycleInput(a.g.takeRange(m.ID))
	case *actor.Stopped:
		a.waiting.Wait()
	}
}

func (a *rangeReader) read(plan *job.Receiver, m message.ReadRange) message.RangeRead {
	held := message.NewInput()
	var result []byte
	err := fault.Guard(func() (err error) {
		result, err = plan.ReadRange(a.g.ctx, m.Request, held)
		return err
	})
	if err != nil || result == nil {
		// The receiver reads the range for itself, and so meets any trouble that is not just this node's.
		a.g.host.log(plan.Step).Debug("cannot read a range of the input", "error", err)
		message.RecycleInput(held)
		return message.RangeRead{}
	}
	a.announce.Do(func() { a.g.host.log(plan.Step).Debug("reading ranges of the input") })
	a.g.ranges.Store(m.ID, held)
	return message.RangeRead{Result: result, Bytes: len(held.Data), Cost: dataflow.ChunkCost(held)}
}

// takeRange returns the records that a range reader on this node has left.
func (g *generation) takeRange(id message.RangeID) *spi.Chunk {
	held, _ := g.ranges.LoadAndDelete(id)
	return held.(*spi.Chunk)
}

// fillFromRange moves those records into a chunk, without a copy.
func (g *generation) fillFromRange(id message.RangeID, chunk *spi.Chunk) {
	held := g.takeRange(id)
	chunk.Data, held.Data = held.Data, chunk.Data
	chunk.Dialect = held.Dialect
	chunk.Refused = held.Refused
	message.RecycleInput(held)
}
