package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
)

// mapper runs a [dataflow.Mapper]. It never waits for another actor, so credit cannot deadlock.
//
// It takes [message.Chunk], and a [message.Barrier] from each receiver.
type mapper struct {
	g        *generation
	self     message.Address
	recorder *epoch.Recorder
	work     *dataflow.Mapper
	aligner  aligner
}

func newMapper(g *generation, self message.Address) *mapper {
	a := &mapper{g: g, self: self, recorder: g.newRecorder(self)}
	a.work = dataflow.NewMapper(g.dataflow, a.recorder)
	a.aligner = aligner{barriers: len(g.layout.Receivers(g.layout.Plan.Receivers...)), take: a.take, end: a.endEpoch}
	return a
}

// Receive implements [actor.Actor].
func (a *mapper) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		fault.Must(a.work.Open())
	case message.Chunk:
		a.aligner.accept(m.Epoch, m)
	case message.Barrier:
		a.aligner.accept(m.Epoch, m)
	case *actor.Stopped:
		a.work.Close()
	}
}

func (a *mapper) take(m any) {
	chunk, isChunk := m.(message.Chunk)
	if !isChunk {
		return
	}
	if chunk.Range != nil {
		a.g.fillFromRange(*chunk.Range, chunk.Input)
	}
	passedOn := a.work.Map(chunk.Epoch, chunk.ID, chunk.Input)
	mapped := message.Mapped{Mapper: a.self.Index, Credit: dataflow.ChunkCost(chunk.Input) - passedOn}
	a.g.send(message.ReceiverAt(chunk.ID.Receiver), mapped)
	message.RecycleInput(chunk.Input)
}

func (a *mapper) endEpoch(ended *epoch.Epoch) {
	if ended.IsFirst() && a.self.Index == 0 {
		a.work.Replay(ended)
	}
	a.work.EndEpoch(ended)
	a.g.report(a.self, ended, a.recorder.Take())
}
