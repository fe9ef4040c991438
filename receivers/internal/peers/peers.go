// Package peers carries messages from many connections into one spool, within bounded memory. A receiver brings only
// its protocol.
package peers

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	// Patience is how long a peer has to take a write, or to give an answer that costs it no work.
	Patience = 20 * time.Second
	// ReadBytes suits the buffer of a connection.
	ReadBytes = 32 << 10
	// LargestMessage is the most that is read past for a dead letter. A greater size means a broken sender.
	LargestMessage = 1 << 30
)

// keepAlive finds a peer that vanished without closing in about a minute.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 3}

// Endpoint is an address as package net takes it.
type Endpoint struct{ Network, Address string }

// TCP checks an option's address, and fills in loopback where it has no host.
func TCP(option, written string, lowestPort uint64) (Endpoint, error) {
	address, err := clients.TCPAddress(option, written, lowestPort)
	return Endpoint{"tcp", address}, err
}

// Addresses lists the addresses of endpoints.
func Addresses(endpoints []Endpoint) (addresses []string) {
	for _, endpoint := range endpoints {
		addresses = append(addresses, endpoint.Address)
	}
	return addresses
}

// Inbox is what the connections of one run of a receiver share. It must not be copied once it is used.
type Inbox struct {
	Env     *spi.ReceiverEnv
	Spool   spi.Spool
	Reading *spi.Reading
	// Limit is how many bytes one peer may hold before it keeps them.
	Limit int
	// Meta makes the reading's one meta value, if it has one, from a message's notes. Calls do not overlap.
	Meta func(notes [][]byte) record.Value
	// Grace is how long peers can still be read once the run has ended, for a protocol that watches [Peer.Stopping].
	Grace time.Duration

	room room

	// Peers take turns at one chunk, so that those waiting for a full spool do not hold one each.
	packing sync.Mutex
	packer  *framing.Packer
	chunk   spi.Chunk
	notes   [][]byte
}

// Peer is one connection, and what it has sent that is not in the spool yet. One goroutine uses it.
type Peer struct {
	net.Conn
	// Name is how logs and dead letters call it.
	Name string

	inbox *Inbox
	// run is the receiver's context. ctx ends the inbox's Grace after it, or when the peer is dropped.
	run, ctx context.Context
	drop     context.CancelCauseFunc
	up       func()

	// held is a run of entries, of which those up to whole belong to messages that have ended.
	held  []byte
	whole int
	// borrowed is how much of held's capacity counts against the inbox's room.
	borrowed int
	messages int64
}

// Talk runs a protocol on a connection, and closes it. When ctx has ended and the Grace is over, reads fail, but an
// answer can still be written.
func (in *Inbox) Talk(ctx context.Context, conn net.Conn, name string, protocol func(*Peer) error) error {
	defer conn.Close()
	p := &Peer{Conn: conn, Name: name, inbox: in, run: ctx, up: func() {}}
	if in.Grace > 0 {
		p.ctx, p.drop = context.WithCancelCause(context.WithoutCancel(ctx))
		defer context.AfterFunc(ctx, func() {
			wait.For(p.ctx, in.Grace)
			p.drop(context.Cause(ctx))
		})()
	} else {
		p.ctx, p.drop = context.WithCancelCause(ctx)
	}
	defer p.drop(nil)
	defer context.AfterFunc(p.ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	defer p.Forget()
	err := protocol(p)
	if err != nil && !spi.IsFatal(err) && p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	return err
}

// Stopping is closed when the run has ended. From then on the spool takes what it is given without waiting for room.
func (p *Peer) Stopping() <-chan struct{} { return p.run.Done() }

// Log returns the receiver's log.
func (p *Peer) Log() *slog.Logger { return p.inbox.Env.Log }

// Up says that a peer that was dialled works, which ends its outage.
func (p *Peer) Up() { p.up() }

// Expect makes reads fail after a time, or with 0 lets them wait for ever.
func (p *Peer) Expect(within time.Duration) {
	var deadline time.Time
	if within > 0 {
		deadline = time.Now().Add(within)
	}
	// A connection that takes no deadline is closed, which the next read reports.
	if _ = p.SetReadDeadline(deadline); p.ctx.Err() != nil {
		_ = p.SetReadDeadline(time.Now())
	}
}

// Write gives the peer [Patience] to take the bytes.
func (p *Peer) Write(b []byte) (int, error) {
	if err := p.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return 0, err
	}
	return p.Conn.Write(b)
}

// Source gives a message's bytes in pieces.
type Source interface {
	// Next returns from 1 to most bytes, which are valid until the next call.
	Next(most int) ([]byte, error)
}

// Stream is a [Source] of all that a reader gives.
type Stream struct{ *bufio.Reader }

// Next implements [Source].
func (s Stream) Next(most int) ([]byte, error) {
	if s.Buffered() == 0 {
		if _, err := s.Peek(1); err != nil {
			return nil, err
		}
	}
	piece, _ := s.Peek(min(most, s.Buffered()))
	_, err := s.Discard(len(piece))
	return piece, err
}

// Skip reads past size bytes.
func Skip(from Source, size int) error {
	for size > 0 {
		piece, err := from.Next(size)
		if err != nil {
			return err
		}
		size -= len(piece)
	}
	return nil
}
