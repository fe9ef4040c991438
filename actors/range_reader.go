package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/plugin/spi"
)

// rangeReader reads ranges of input for receivers on any node. It leaves each range's data on its own node, until the
// receiver has a mapper there take it, or drops it. It is no part of an epoch, so a slow read holds up no barrier.
//
// It takes [message.ReadRange] and [message.DropRange].
type rangeReader struct {
	g *generation
	// hasRead says that the log has shown that this node sees the input.
	hasRead bool
}

// Receive implements [actor.Actor].
func (a *rangeReader) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case message.ReadRange:
		c.Respond(a.read(m))
	case message.DropRange:
		message.RecycleInput(a.g.takeRange(m.ID))
	}
}

func (a *rangeReader) read(m message.ReadRange) message.RangeRead {
	plan := a.g.layout.Receiver(m.ID.Receiver)
	held := message.NewInput()
	var result []byte
	err := fault.Guard(func() (err error) {
		result, err = plan.ReadRange(m.Request, held)
		return err
	})
	if err != nil {
		// The receiver reads the range for itself, and so meets any trouble that is not just this node's.
		a.g.host.log(plan.Step).Debug("cannot read a range of the input", "error", err)
		message.RecycleInput(held)
		return message.RangeRead{}
	}
	if !a.hasRead {
		a.hasRead = true
		a.g.host.log(plan.Step).Debug("reading ranges of the input")
	}
	a.g.ranges.Store(m.ID, held)
	return message.RangeRead{Result: result, Bytes: len(held.Data)}
}

// takeRange returns the data that a range reader on this node has left.
func (g *generation) takeRange(id message.RangeID) *spi.Chunk {
	held, _ := g.ranges.LoadAndDelete(id)
	return held.(*spi.Chunk)
}

// fillFromRange moves that data into a chunk, without a copy.
func (g *generation) fillFromRange(id message.RangeID, chunk *spi.Chunk) {
	held := g.takeRange(id)
	chunk.Data, held.Data = held.Data, chunk.Data
	message.RecycleInput(held)
}
