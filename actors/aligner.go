package actors

import (
	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/epoch"
)

// aligner lines up an actor's input by epoch. An epoch ends when its barriers have all come. A sender that is ahead may
// be in a later epoch by then, and its messages wait.
type aligner struct {
	// barriers is how many each epoch has.
	barriers int
	// take handles a message of the present epoch, a barrier too, and end follows the epoch's last.
	take func(m any)
	end  func(ended *epoch.Epoch)

	present uint64
	arrived int
	early   []epochMessage
}

type epochMessage struct {
	epoch   *epoch.Epoch
	message any
}

func (a *aligner) accept(e *epoch.Epoch, m any) {
	if e.Number > a.present {
		a.early = append(a.early, epochMessage{epoch: e, message: m})
		return
	}
	a.take(m)
	switch m.(type) {
	case message.Barrier, message.Advance:
		a.arrived++
	}
	if a.arrived < a.barriers {
		return
	}
	a.end(e)
	a.present++
	a.arrived = 0
	early := a.early
	a.early = nil
	for _, next := range early {
		a.accept(next.epoch, next.message)
	}
}

// sequencer applies the shuffle batches of a reducer or an outbox, and returns their credit. Mappers work on a
// receiver's chunks side by side. If order matters, each chunk therefore gives exactly one batch, even an empty one, and
// the sequencer applies those by number.
type sequencer struct {
	g       *generation
	inOrder bool
	apply   func(*dataflow.ShuffleBatch)
	// next has the number of each receiver's next chunk.
	next  map[epoch.ReceiverID]uint64
	early map[epoch.ChunkID]*dataflow.ShuffleBatch
}

func newSequencer(g *generation, inOrder bool, apply func(*dataflow.ShuffleBatch)) *sequencer {
	return &sequencer{
		g:       g,
		inOrder: inOrder,
		apply:   apply,
		next:    map[epoch.ReceiverID]uint64{},
		early:   map[epoch.ChunkID]*dataflow.ShuffleBatch{},
	}
}

func (s *sequencer) accept(batch *dataflow.ShuffleBatch) {
	receiver := batch.Chunk.Receiver
	if !s.inOrder || receiver == epoch.NoReceiver {
		s.use(batch)
		return
	}
	s.early[batch.Chunk] = batch
	for {
		id := epoch.ChunkID{Receiver: receiver, Number: s.next[receiver]}
		due := s.early[id]
		if due == nil {
			return
		}
		delete(s.early, id)
		s.next[receiver]++
		s.use(due)
	}
}

func (s *sequencer) use(batch *dataflow.ShuffleBatch) {
	s.apply(batch)
	if creditor := batch.Chunk.Receiver; creditor != epoch.NoReceiver {
		s.g.send(message.ReceiverAt(creditor), message.Credit{Bytes: batch.Cost()})
	}
	if lender := batch.Lender; lender != nil {
		operator := message.Address{Role: message.RoleReducer, Step: lender.Step, Index: lender.Index}
		s.g.send(operator, message.Credit{Bytes: batch.Cost()})
	}
	batch.Recycle()
}

// endEpoch starts the numbers again from 0.
func (s *sequencer) endEpoch() { clear(s.next) }
