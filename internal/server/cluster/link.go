package cluster

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
)

// link implements [actors.Link] on plain NATS, which may drop messages without a word. So the frames to each node are
// numbered, and a pulse repeats the count, which shows a loss even at the end. Nothing is sent again: a loss means
// recovery. NATS drops a client that falls far behind, which recovery would only repeat, so a sender keeps within a window
// of what its peer has received.
//
// A frame is the link's name, the sender's, the kind, a count, and any data. The count is of the data frames sent before
// it or, in a receipt, of the bytes received.
type link struct {
	cluster *Cluster
	name    string
	peers   map[string]*peer
	receive func(message []byte)
	broken  func(error)
	stop    context.CancelFunc
	window  uint64 // in bytes, for each peer
}

type peer struct {
	subject string

	sending sync.Mutex
	sent    uint64
	frame   []byte
	// room is signalled when sentBytes is less far ahead of confirmedBytes, or that no longer matters.
	room                      sync.Cond
	sentBytes, confirmedBytes uint64
	over                      bool

	// These belong to the subscription.
	received, receivedBytes, reportedBytes uint64
	partial                                []byte
	// silent counts this node's pulses since it last heard from the peer. It is negative while the peer may be starting.
	silent atomic.Int64
}

const (
	frameLast = iota // of a message
	frameMore
	framePulse
	frameClose
	frameReceipt
)

const (
	// linkWindow is shared among the peers. Heartbeats queue behind it.
	linkWindow   = 8 << 20
	receiptEvery = 256 << 10
	// A message up to this size never waits, so a node can always report.
	smallMessage = 1 << 10
)

// Connect implements [actors.Peers.Connect] for these incarnations of nodes.
func (c *Cluster) Connect(name string, nodes []Member, receive func(message []byte), broken func(error)) actors.Link {
	l := &link{cluster: c, name: name, peers: map[string]*peer{}, receive: receive}
	l.window = uint64(max(linkWindow/len(nodes), 4*receiptEvery))
	for _, node := range nodes {
		p := &peer{subject: nodeSubject + node.Incarnation + ".link"}
		p.room.L, l.peers[node.Name] = &p.sending, p
		p.silent.Store(-int64(outagePatience / beatEvery))
	}
	ctx, stop := context.WithCancel(c.ctx)
	usable, fail := context.WithCancel(ctx)
	l.stop, l.broken = stop, func(err error) {
		broken(fmt.Errorf("%w: %w", persistence.ErrUnavailable, err))
		fail()
	}
	context.AfterFunc(usable, func() {
		for _, p := range l.peers {
			p.makeRoom(func() { p.over = true })
		}
	})
	c.links.Store(name, l)
	go l.pulse(ctx)
	return l
}

func (p *peer) makeRoom(change func()) {
	p.sending.Lock()
	defer p.sending.Unlock()
	change()
	p.room.Broadcast()
}

func (l *link) pulse(ctx context.Context) {
	for ; ctx.Err() == nil; wait.For(ctx, beatEvery) {
		for name, p := range l.peers {
			if p.silent.Add(1) > leaseBeats {
				l.broken(fmt.Errorf("node %s has fallen silent", name))
			}
			p.sending.Lock()
			l.publish(p, framePulse, nil)
			p.sending.Unlock()
		}
	}
}

// Send implements [actors.Link].
func (l *link) Send(node string, message []byte) {
	p, most := l.peers[node], l.cluster.partBytes()
	p.sending.Lock()
	defer p.sending.Unlock()
	if len(message) > smallMessage {
		for !p.over && p.sentBytes-p.confirmedBytes > l.window {
			p.room.Wait()
		}
		if p.over {
			p.sent++ // the peer must see that something is missing
			return
		}
	}
	p.sentBytes += uint64(len(message))
	l.cluster.traffic.sent.count(message)
	for ; len(message) > most; message = message[most:] {
		l.publish(p, frameMore, message[:most])
	}
	l.publish(p, frameLast, message)
}

func (l *link) appendHeader(frame []byte, kind byte, count uint64) []byte {
	frame = record.AppendBytes(record.AppendBytes(frame, l.name), l.cluster.options.Name)
	return binary.AppendUvarint(append(frame, kind), count)
}

func (l *link) publish(p *peer, kind byte, data []byte) {
	p.frame = append(l.appendHeader(p.frame[:0], kind, p.sent), data...)
	err := l.cluster.conn.Publish(p.subject, p.frame)
	if kind <= frameMore {
		p.sent++
		if err != nil {
			l.broken(err)
		}
	}
}

func (c *Cluster) receive(message *nats.Msg) {
	r := record.NewReader(message.Data)
	found, open := c.links.Load(r.Text())
	if !open {
		return // of another generation
	}
	l, from, kind, count := found.(*link), r.Text(), r.Byte(), r.Uvarint()
	p := l.peers[from]
	if p == nil || r.Err() != nil {
		return
	}
	p.silent.Store(0)
	switch {
	case kind == frameClose:
		l.broken(fmt.Errorf("node %s has ended the generation", from))
	case kind == frameReceipt:
		p.makeRoom(func() { p.confirmedBytes = count })
	case count != p.received:
		// The count stays as it is, so nothing after the gap gets through.
		l.broken(fmt.Errorf("a message from node %s was lost", from))
	case kind == frameMore:
		p.received, p.partial = p.received+1, append(p.partial, r.Rest()...)
	case kind == frameLast:
		whole := r.Rest()
		if p.partial != nil {
			whole = append(p.partial, whole...)
		}
		p.received, p.partial = p.received+1, nil
		p.receivedBytes += uint64(len(whole))
		c.traffic.received.count(whole)
		l.receive(whole)
	}
	// A receipt that is lost is made up for at the next pulse.
	if kind == framePulse || p.receivedBytes-p.reportedBytes >= receiptEvery {
		p.reportedBytes = p.receivedBytes
		_ = c.conn.Publish(p.subject, l.appendHeader(nil, frameReceipt, p.receivedBytes))
	}
}

// Close implements [actors.Link].
func (l *link) Close(forAll bool) {
	l.stop()
	l.cluster.links.CompareAndDelete(l.name, l)
	for _, p := range l.peers {
		if forAll {
			p.sending.Lock()
			l.publish(p, frameClose, nil)
			p.sending.Unlock()
		}
	}
}
