package actors

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
)

// An actor on another node has an ordinary PID. Its address names the generation and the node, and its ID is the one
// that the actor has there. The host resolves such an address to a [remoteNode], which sends over the generation's
// [Link]. So an actor need not know where the others run, and the answer to a request finds its future on any node.

func (g *generation) addressOf(node string) string { return g.name + "@" + node }

func (g *generation) pidOf(a message.Address, id string) *actor.PID {
	if g.isLocal(a) {
		return g.host.system.NewLocalPID(id)
	}
	return actor.NewPID(g.addressOf(g.Placement.nodeOf(a)), id)
}

// resolve is the host's [actor.AddressResolver].
func (h *host) resolve(pid *actor.PID) (actor.Process, bool) {
	stored, _ := h.remotes.Load(pid.Address)
	process, found := stored.(actor.Process)
	return process, found
}

func (g *generation) connect() {
	nodes := g.Placement.others(g.host.node)
	if len(nodes) == 0 {
		return
	}
	g.barriers = newBarrierMerger(g.layout, g.host.node, g.Placement.nodeOf)
	g.link = g.host.config.Cluster.Connect(g.name, nodes, g.receive, g.end)
	for _, node := range nodes {
		g.host.remotes.Store(g.addressOf(node), &remoteNode{g: g, node: node})
	}
}

func (g *generation) disconnect() {
	if g.link == nil {
		return
	}
	for _, node := range g.Placement.others(g.host.node) {
		g.host.remotes.Delete(g.addressOf(node))
	}
	g.link.Close(g.isLocal(message.Coordinator))
}

// receive hands a message from another node to its actor or future. A failure ends the generation instead.
func (g *generation) receive(encoded []byte) {
	<-g.spawned
	envelope, err := message.Decode(encoded)
	if err != nil {
		g.end(fmt.Errorf("cannot read a message from another node, which may run another version of weir: %w", err))
		return
	}
	// A node that stops drops what it was sending, and the link then reports a loss. The failure therefore waits in no
	// mailbox, where that report could overtake it and make it pass for an outage.
	if failure, isFailure := envelope.Message.(message.Failure); isFailure {
		g.end(errorOf(failure))
		return
	}
	if merged, isMerged := envelope.Message.(message.Barriers); isMerged {
		g.barriers.spread(merged, g.send)
		return
	}
	system := g.host.system
	to := system.NewLocalPID(envelope.To)
	if envelope.ReplyTo == "" {
		system.Root.Send(to, envelope.Message)
		return
	}
	system.Root.RequestWithCustomSender(to, envelope.Message, actor.NewPID(g.addressOf(envelope.From), envelope.ReplyTo))
}

// remoteNode is the [actor.Process] of all the PIDs on one other node.
type remoteNode struct {
	g    *generation
	node string
}

var wireBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// SendUserMessage implements [actor.Process].
func (n *remoteNode) SendUserMessage(to *actor.PID, m any) {
	_, m, sender := actor.UnwrapEnvelope(m)
	if _, hasStopped := m.(*actor.DeadLetterResponse); hasStopped {
		return // The other node will learn of that with the generation's end.
	}
	envelope := message.Envelope{To: to.Id, Message: m}
	if sender != nil {
		envelope.From = n.g.host.node
		envelope.ReplyTo = sender.Id
	}
	buffer := wireBuffers.Get().(*bytes.Buffer)
	defer wireBuffers.Put(buffer)
	buffer.Reset()
	if err := envelope.Encode(buffer); err != nil {
		n.g.end(fmt.Errorf("cannot send a %T to another node: %w", m, err))
		return
	}
	n.g.link.Send(n.node, buffer.Bytes())
}

// SendSystemMessage does nothing, since each node supervises its own actors.
func (*remoteNode) SendSystemMessage(*actor.PID, any) {}

// Stop does nothing, for the same reason.
func (*remoteNode) Stop(*actor.PID) {}
