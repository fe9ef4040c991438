package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/job"
)

// lane runs a [delivery.Lane]. It is no part of an epoch, so it holds up no barrier.
//
// It takes [delivery.LaneTask], which is a request.
type lane struct{ work *delivery.Lane }

// Receive implements [actor.Actor].
func (a *lane) Receive(c actor.Context) {
	if task, isTask := c.Message().(delivery.LaneTask); isTask {
		c.Respond(a.work.Prepare(task))
	}
}

// lanes implements [delivery.Lanes] for one sink. It gives each segment to a lane on the node that wrote it, which has
// the segment at hand. The lanes there take turns.
type lanes struct {
	g *generation
	// byNode has each node's lanes, and under "" all of them.
	byNode map[string][]message.Address
	turns  map[string]int
}

// newLanes returns nil if the sink has none.
func newLanes(g *generation, sink *job.Sink) delivery.Lanes {
	all := g.layout.Lanes()
	if len(all) == 0 || sink.NewLane == nil {
		return nil
	}
	l := &lanes{g: g, byNode: map[string][]message.Address{}, turns: map[string]int{}}
	for _, address := range all {
		node := g.Placement.nodeOf(address)
		l.byNode[node] = append(l.byNode[node], address)
	}
	l.byNode[""] = all
	return l
}

// Start implements [delivery.Lanes].
func (l *lanes) Start(task delivery.LaneTask) func() *delivery.Prepared {
	node := task.Segment.Node
	if l.byNode[node] == nil {
		node = ""
	}
	l.turns[node] = (l.turns[node] + 1) % len(l.byNode[node])
	await := l.g.request(l.g.ctx, l.byNode[node][l.turns[node]], task)
	return func() *delivery.Prepared {
		answer, _ := await() // It fails only when the generation ends, and then there is no answer.
		prepared, _ := answer.(*delivery.Prepared)
		return prepared
	}
}

// bytesAhead returns each sink's memory for what lanes have prepared. All sinks together take an eighth.
func (g *generation) bytesAhead() int64 {
	return g.host.config.Memory / 8 / int64(len(g.layout.Plan.Sinks))
}

// segmentsAhead returns how many segments of each sink may be with lanes, or wait for the writer after that.
func (g *generation) segmentsAhead() int {
	// Most text is under twice the size of its segment. The sink has fewer prepared where that is not so.
	affordable := int(g.bytesAhead() / (2 * checkpoint.SegmentBytes))
	if g.link != nil {
		// An answer from another node takes tens of milliseconds, when the cores on the way are busy.
		return max(2, affordable)
	}
	return max(2, min(affordable, 2*g.layout.Cores))
}
