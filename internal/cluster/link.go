package cluster

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
)

// link implements [actors.Link] on plain NATS, which may drop messages without a word. So the frames to each node are
// numbered, and a pulse repeats the count, which shows a loss even at the end. Nothing is sent again: a loss means
// recovery.
//
// A frame is the link's name, the sender's, the kind, the number of data frames sent before it, and any data.
type link struct {
	cluster *Cluster
	name    string
	peers   map[string]*peer
	receive func(message []byte)
	broken  func(error)
	stop    context.CancelFunc
}

type peer struct {
	subject string

	sending sync.Mutex
	sent    uint64
	frame   []byte

	// These belong to the subscription.
	received uint64
	partial  []byte
	// silent counts this node's pulses since it last heard from the peer. It is negative while the peer may be starting.
	silent atomic.Int64
}

const (
	frameLast = iota // of a message
	frameMore
	framePulse
	frameClose
)

// Connect implements [actors.Peers.Connect] for these incarnations of nodes.
func (c *Cluster) Connect(name string, nodes []Member, receive func(message []byte), broken func(error)) actors.Link {
	l := &link{cluster: c, name: name, peers: map[string]*peer{}, receive: receive}
	l.broken = func(err error) { broken(fmt.Errorf("%w: %w", persistence.ErrUnavailable, err)) }
	for _, node := range nodes {
		l.peers[node.Name] = &peer{subject: nodeSubject + node.Incarnation + ".link"}
		l.peers[node.Name].silent.Store(-int64(outagePatience / beatEvery))
	}
	ctx, stop := context.WithCancel(c.ctx)
	l.stop = stop
	c.links.Store(name, l)
	go l.pulse(ctx)
	return l
}

func (l *link) pulse(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, beatEvery) {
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
	for ; len(message) > most; message = message[most:] {
		l.publish(p, frameMore, message[:most])
	}
	l.publish(p, frameLast, message)
}

func (l *link) publish(p *peer, kind byte, data []byte) {
	p.frame = record.AppendBytes(record.AppendBytes(p.frame[:0], l.name), l.cluster.options.Name)
	p.frame = append(binary.AppendUvarint(append(p.frame, kind), p.sent), data...)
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
	l, from, kind, before := found.(*link), r.Text(), r.Byte(), r.Uvarint()
	p := l.peers[from]
	if p == nil || r.Err() != nil {
		return
	}
	p.silent.Store(0)
	switch {
	case kind == frameClose:
		l.broken(fmt.Errorf("node %s has ended the generation", from))
	case before != p.received:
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
		l.receive(whole)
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
