package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
)

const leaseTime = leaseBeats * beatEvery

var errOutOfTouch = errors.New("this node is not in touch with JetStream, which needs a majority of its servers")

// InTouch reports whether JetStream has lately taken this node's heartbeat.
func (c *Cluster) InTouch() bool { return time.Since(c.LastInTouch()) <= leaseTime }

// LastInTouch returns when JetStream last took this node's heartbeat.
func (c *Cluster) LastInTouch() time.Time { return time.Unix(0, c.beaten.Load()) }

// Lapses counts the heartbeats that came too late to keep this node's lease.
func (c *Cluster) Lapses() int64 { return c.lapses.Load() }

// Healthy returns nil if the node is in touch, and its copy of the streams can be written and has caught up. Only then
// is it safe to take another node down.
func (c *Cluster) Healthy() error {
	err := c.cutOff()
	if err == nil && c.embedded != nil && !c.embedded.isCurrent() {
		err = errors.New("this node is still copying the jobs' state from its peers")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", persistence.ErrUnavailable, err)
	}
	return nil
}

// cutOff returns why this node cannot use JetStream at all, or nil.
func (c *Cluster) cutOff() error {
	if c.embedded != nil {
		if err := c.embedded.failure(); err != nil {
			return err
		}
	}
	if !c.InTouch() {
		return errOutOfTouch
	}
	return nil
}

// recordOutages keeps JetStream's health, as the jobs on this node show it, from the node's joining to its end.
func (c *Cluster) recordOutages() {
	select {
	case <-c.ready:
	case <-c.ctx.Done():
	}
	var health status.Health
	for wait.For(c.ctx, beatEvery/2) {
		err := c.cutOff()
		if refusal := c.refusal.Load(); err == nil && refusal != nil {
			err = *refusal
		}
		// A server that has just restarted is out of touch for a moment, which must not hide why it had failed.
		if !errors.Is(err, errOutOfTouch) || health.DownSince.IsZero() {
			health = health.After(err)
		}
		c.health.Store(new(health))
	}
}

// tendServer replaces the embedded server whenever it fails, until the node's end.
func (c *Cluster) tendServer() {
	var check copyCheck
	for wait.For(c.ctx, beatEvery) {
		c.embedded.restartIfFailed(c.ctx)
		if stream := check.damagedStream(c); stream != "" {
			c.replaceCopy(stream)
		}
	}
}
