package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
)

// These subjects are not stored.
const (
	nodeSubject    = "weir.node." // INCARNATION.METHOD
	nudgeSubject   = "weir.nudge"
	deletedSubject = "weir.deleted"
	nameSubject    = "weir.name." // NAME
)

// Cluster is one node's connection to the others.
type Cluster struct {
	options  Options
	embedded *embedded // nil if NATS is elsewhere
	conn     *nats.Conn
	js       jetstream.JetStream
	// leaders reads from a stream's leader even where the stream allows any copy to answer.
	leaders nats.JetStreamContext
	// streams maps each name to its jetstream.Stream, and is whole before ready is closed.
	streams sync.Map
	ready   chan struct{}
	// incarnation tells this process from any other that has had its name.
	incarnation string

	membership *membership
	links      sync.Map // name to *link
	sweeper    sweeper
	local      *localCopies
	publishing window
	traffic    *traffic
	// beaten is when a heartbeat last got through, and readAt when the view was last current, in Unix nanoseconds.
	beaten, readAt atomic.Int64
	lapses         atomic.Int64
	// refusal is set while JetStream does not take the jobs' data, though it may take heartbeats.
	refusal atomic.Pointer[error]
	health  atomic.Pointer[status.Health]

	ctx     context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// Join connects to NATS, starting it if it is embedded, and goes on to find the cluster in the background.
func Join(options Options, self Member) (*Cluster, error) {
	c := &Cluster{options: options, incarnation: rand.Text(), ready: make(chan struct{})}
	self.Name, self.Incarnation = options.Name, c.incarnation
	c.membership = newMembership(self)
	c.local = openLocalCopies(options.StateDir, options.Log)
	c.publishing = newWindow(publishingBytes)
	c.traffic = newTraffic()
	if options.URL == "" {
		c.membership.witness = persistence.Witness(filepath.Join(options.Dir, "revisions"))
		c.membership.witnessed = c.membership.witness.Read()
	}
	c.health.Store(&status.Health{})
	c.ctx, c.end = context.WithCancelCause(context.Background())
	if err := c.connect(); err != nil {
		c.Close()
		return nil, err
	}
	c.workers.Go(c.recordOutages)
	c.workers.Go(c.tendLocalCopies)
	if c.embedded != nil {
		c.workers.Go(c.tendServer)
	}
	c.workers.Go(func() {
		if c.openStreams() {
			c.workers.Go(c.sweep)
			c.workers.Go(c.balanceLeaders)
			c.workers.Go(c.compareLocalCopies)
			c.keepMembership()
		}
	})
	return c, nil
}

func (c *Cluster) connect() (err error) {
	if c.options.URL == "" {
		if c.options.peersKnowName() {
			return c.options.nameTaken()
		}
		server := &embedded{options: c.options}
		if err := server.start(); err != nil {
			return err
		}
		c.embedded = server
	}
	if c.conn, err = c.options.connect(c.embedded, c.end); err != nil {
		return err
	}
	if c.js, err = jetstream.New(c.conn); err != nil {
		return err
	}
	if c.leaders, err = c.conn.JetStream(); err != nil {
		return err
	}
	if _, err = c.conn.Subscribe(nudgeSubject, func(*nats.Msg) { c.membership.nudge() }); err != nil {
		return err
	}
	if _, err = c.conn.Subscribe(deletedSubject, c.hearDeletion); err != nil {
		return err
	}
	if err = Serve(c, methodCopies, c.copies); err != nil {
		return err
	}
	// Its subscription is as old as the node, so every server knows of it before the first message.
	links, err := c.conn.Subscribe(nodeSubject+c.incarnation+".link", c.receive)
	if err != nil {
		return err
	}
	return links.SetPendingLimits(-1, -1)
}

// Done is closed when the node cannot go on, or has left. Err then says why, or is nil.
func (c *Cluster) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns the reason why the node cannot go on.
func (c *Cluster) Err() error {
	if err := context.Cause(c.ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// StepDown has the embedded server hand on the streams that it leads, so that its leaving needs no election.
func (c *Cluster) StepDown() {
	if c.embedded != nil {
		c.embedded.stepDown()
	}
}

// Close leaves the cluster.
func (c *Cluster) Close() {
	c.end(nil)
	c.workers.Wait()
	c.local.close()
	if c.conn != nil {
		c.conn.Close()
	}
	if c.embedded != nil {
		c.embedded.stop()
	}
}

// An election takes JetStream up to about ten seconds.
const outagePatience = 20 * time.Second

// retry repeats a call that may be repeated, while JetStream does not answer. The first tries are short, since a
// request to a leader that has just gone is never answered. An error from settled ends it.
func (c *Cluster) retry(ctx context.Context, call func(ctx context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, outagePatience)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	err := errors.New("it has not been reached yet")
	select {
	case <-c.ready:
	case <-ctx.Done():
	}
	for limit := 750 * time.Millisecond; ctx.Err() == nil; wait.For(ctx, 50*time.Millisecond) {
		try, cancel := context.WithTimeout(ctx, limit)
		err = call(try)
		if try.Err() != nil {
			limit = min(limit*3/2, 3*time.Second)
		}
		cancel()
		var final settled
		if err == nil || errors.As(err, &final) {
			return final.error
		}
		if errors.Is(err, nats.ErrMaxPayload) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", persistence.ErrUnavailable, cmp.Or(err, ctx.Err()))
}

// settled wraps an answer that asking again would not change.
type settled struct{ error }

// partBytes is how much of something larger goes into one message.
func (c *Cluster) partBytes() int { return int(min(cmp.Or(c.conn.MaxPayload(), 1<<20), 1<<20)) - 2<<10 }
