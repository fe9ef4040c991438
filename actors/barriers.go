package actors

import (
	"sync"

	"github.com/weir/weir/actors/internal/message"
)

// barrierMerger sends another node one message in place of all of an epoch's barriers from this node to the actors of one
// stage there. It does the same for the coordinator's [message.Advance].
//
// A link sends a message before Send returns, and keeps the order of all senders. So each sender's batches are on the
// link before its barrier is counted here, and the merged barrier follows them all. Holding a barrier back delays
// nothing, since its actor cannot end the epoch before the last barrier anyway.
type barrierMerger struct {
	self   string
	nodeOf func(message.Address) string
	// actors has each node's actors of each stage, and senders counts those on this node that send barriers to a stage.
	actors  map[stageOnNode][]message.Address
	senders map[message.Stage]int

	mu   sync.Mutex
	held map[heldBarriers]int
}

type stageOnNode struct {
	stage message.Stage
	node  string
}

type heldBarriers struct {
	stageOnNode
	epoch     uint64
	isAdvance bool
}

func newBarrierMerger(layout message.Layout, self string, nodeOf func(message.Address) string) *barrierMerger {
	b := &barrierMerger{
		self:    self,
		nodeOf:  nodeOf,
		actors:  map[stageOnNode][]message.Address{},
		senders: map[message.Stage]int{},
		held:    map[heldBarriers]int{},
	}
	var receivers []message.Address
	for _, id := range layout.Receivers(layout.Plan.Receivers...) {
		receivers = append(receivers, message.ReceiverAt(id))
	}
	b.addStage(receivers, layout.Mappers()...)
	for _, r := range layout.Plan.Reducers {
		b.addStage(layout.Upstream(&r.Stage), layout.Operators(r)...)
	}
	for _, s := range layout.Plan.Sinks {
		b.addStage(layout.Upstream(&s.Stage), message.OutboxOf(s))
	}
	return b
}

// addStage notes that in each epoch, each sender sends a barrier to each of a stage's actors.
func (b *barrierMerger) addStage(senders []message.Address, actors ...message.Address) {
	for _, actor := range actors {
		at := stageOnNode{actor.Stage(), b.nodeOf(actor)}
		b.actors[at] = append(b.actors[at], actor)
	}
	for _, sender := range senders {
		if b.nodeOf(sender) == b.self {
			b.senders[actors[0].Stage()]++
		}
	}
}

// merge returns what to send in place of a message, or nil if that is held back.
func (b *barrierMerger) merge(to message.Address, m any) any {
	var merged message.Barriers
	switch m := m.(type) {
	case message.Barrier:
		merged = message.Barriers{Epoch: m.Epoch, Senders: b.senders[to.Stage()]}
	case message.Advance:
		merged = message.Barriers{Epoch: m.Epoch, Senders: 1, IsAdvance: true, Progress: m.Progress}
	default:
		return m
	}
	merged.Stage = to.Stage()
	at := stageOnNode{merged.Stage, b.nodeOf(to)}
	if at.node == b.self {
		return m
	}
	key := heldBarriers{stageOnNode: at, epoch: merged.Epoch.Number, isAdvance: merged.IsAdvance}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held[key]++
	if b.held[key] < merged.Senders*len(b.actors[at]) {
		return nil
	}
	delete(b.held, key)
	return merged
}

// spread sends this node's actors the messages that another node has merged.
func (b *barrierMerger) spread(merged message.Barriers, send func(to message.Address, m any)) {
	var m any = message.Barrier{Epoch: merged.Epoch}
	if merged.IsAdvance {
		m = message.Advance{Epoch: merged.Epoch, Progress: merged.Progress}
	}
	for _, actor := range b.actors[stageOnNode{merged.Stage, b.self}] {
		for range merged.Senders {
			send(actor, m)
		}
	}
}
