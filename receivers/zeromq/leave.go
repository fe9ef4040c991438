package zeromq

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const (
	// stopGrace is how long a sender is read after the job has been told to stop.
	stopGrace = 5 * time.Second
	// briefLull is the pause that has to do for a sender that makes no longer one.
	briefLull = time.Millisecond
)

// leaving says how a connection ends when the job stops.
//
// ZeroMQ has no goodbye. A sender forgets a message once it has written it, so just closing would lose all that is in
// the sockets' buffers. When the connection ends it also drops what it has written in part and, if it is the one that
// binds, what it has queued for us. So:
//
//  1. If a publisher binds, we cancel our subscriptions, after which it queues nothing more. One that connects keeps
//     its queue for the next run.
//  2. We read on until the sender pauses between two messages, which shows that it holds nothing back.
//  3. We close our direction only. The sender closes in answer, and we read up to there.
type leaving struct {
	// lull is how long a pause is, and catchUp how long one is waited for, and then again for a brief one.
	lull, catchUp time.Duration
}

var defaultLeaving = leaving{lull: 200 * time.Millisecond, catchUp: time.Second}

// pauses lets another goroutine see that a connection waits for its next message.
type pauses struct {
	// inMessage is touched only by the connection's goroutine.
	inMessage bool
	// edges counts the starts and ends of reads between messages, so it is odd during one.
	edges atomic.Uint64
}

func (p *pauses) read(from io.Reader, b []byte) (int, error) {
	if !p.inMessage {
		p.edges.Add(1)
		defer p.edges.Add(1)
	}
	return from.Read(b)
}

// await reports whether a pause came in time.
func (p *pauses) await(ctx context.Context, lull, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		before := p.edges.Load()
		if !wait.For(ctx, lull) {
			return false
		}
		if before%2 == 1 && p.edges.Load() == before {
			return true
		}
	}
}

// leaveAtStop arranges for the connection to end when the job stops. The function that it returns calls that off.
func (c *connection) leaveAtStop() (cancel func()) {
	open, closed := context.WithCancel(context.Background())
	var leaver sync.WaitGroup
	leaver.Go(func() {
		select {
		case <-c.peer.Stopping():
			c.leave(open)
		case <-open.Done():
		}
	})
	return func() {
		closed()
		_ = c.peer.Close() // It frees a write that is stuck.
		leaver.Wait()
	}
}

// leave ignores errors, since they mean that the connection has ended already.
func (c *connection) leave(open context.Context) {
	if c.dials {
		for _, topic := range c.topics {
			_, _ = c.out.Write(appendFrame(nil, 0, "\x00"+topic))
		}
	}
	paused := c.pauses.await(open, c.leaving.lull, c.leaving.catchUp) || c.pauses.await(open, briefLull, c.leaving.catchUp)
	if !paused && open.Err() == nil && c.dials {
		c.peer.Log().Warn("the sender did not pause for the stop, and drops what it has queued for this connection", "peer", c.peer.Name)
	}
	if conn, ok := c.peer.Conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite()
	}
}

// noteCut leaves a dead letter if it was the job's stop that ended the connection before the sender had finished.
func (c *connection) noteCut(err error) error {
	select {
	case <-c.peer.Stopping():
	default:
		return nil
	}
	if !c.greeted || errors.Is(err, io.EOF) || spi.IsFatal(err) {
		return nil
	}
	c.peer.Forget()
	reason := "the job was stopped before the sender had finished, and what was on its way is lost: " + err.Error()
	if err := c.peer.Refuse(new(text), 0, reason); err != nil {
		return err
	}
	if err := c.peer.End(); err != nil {
		return err
	}
	return c.peer.Keep()
}
