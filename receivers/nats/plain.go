package nats

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/credentials"
	"github.com/weir/weir/record"
)

const (
	// gatherFor is how long a message waits for others to share its chunk.
	gatherFor = 2 * time.Millisecond
	// messageOverhead is about what the library holds for a message beside its body.
	messageOverhead = 128
	// lastCall is how long a stop waits for the messages that are on their way.
	lastCall      = 2 * time.Second
	reconnectWait = 250 * time.Millisecond
)

// subscriber puts a subject's messages into the spool.
type subscriber struct {
	*source
	env   *spi.ReceiverEnv
	spool spi.Spool
	// wake says that there is something to keep or to report.
	wake chan struct{}

	mu      sync.Mutex
	packer  *framing.Packer
	screen  credentials.Screen
	chunk   spi.Chunk
	failure error
	// ended says that the spool is no longer ours to write.
	ended bool
	// reported counts the dropped messages that a dead letter has told of.
	reported int
}

func (s *source) listen(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
	if env.Mode != spi.Follow {
		env.Log.Info("a finite run does not subscribe; it reads only what was received before", "subject", s.Subject)
		return nil
	}
	sub := &subscriber{source: s, env: env, spool: spool, wake: make(chan struct{}, 1), packer: framing.NewPacker(s.reading, env.Projection)}
	// The library reconnects, because closing would throw away the messages that wait in it.
	conn, err := s.server.Connect(ctx, sub.watch)
	if err != nil {
		return err
	}
	defer conn.Close()
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(ctx))
	defer stopKeeping()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastCall, stopKeeping) })()
	defer conn.CutOn(keeping)()
	subscription, err := conn.QueueSubscribe(s.Subject, s.Queue, func(m *nats.Msg) { sub.take(keeping, m) })
	if err != nil {
		return err
	}
	defer sub.end(stopKeeping)
	buffer := int(cmp.Or(s.Buffer, 64<<20))
	if err := subscription.SetPendingLimits(max(buffer/messageOverhead, 1), buffer); err != nil {
		return err
	}
	if err := conn.FlushTimeout(client.Timeout); err != nil {
		return fmt.Errorf("subscribing to %s: %w", s.Subject, err)
	}
	spool.Up()
	return sub.run(ctx, keeping, conn, subscription)
}

// watch is an option for the connection.
func (s *subscriber) watch(o *nats.Options) error {
	o.AllowReconnect, o.MaxReconnect, o.ReconnectWait = true, -1, reconnectWait
	o.NoCallbacksAfterClientClose = true
	o.DisconnectedErrCB = func(_ *nats.Conn, err error) {
		s.env.Trouble(fmt.Errorf("%s ended the connection, as it does when it stops or we read too slowly; "+
			"what is published until it is back is lost: %w", s.server.Name, cmp.Or(err, nats.ErrDisconnected)))
	}
	o.ReconnectedCB = func(*nats.Conn) { s.spool.Up() }
	o.ClosedCB = func(*nats.Conn) { signal(s.wake) }
	o.AsyncErrorCB = func(*nats.Conn, *nats.Subscription, error) { signal(s.wake) }
	return nil
}

// run keeps chunks that are not full. keeping outlasts ctx for a moment.
func (s *subscriber) run(ctx, keeping context.Context, conn *client.Conn, subscription *nats.Subscription) error {
	for ctx.Err() == nil {
		if err := cmp.Or(s.flush(keeping, subscription), conn.Denied()); err != nil {
			return err
		}
		if conn.IsClosed() {
			return fmt.Errorf("%s closed the connection: %w", s.server.Name, cmp.Or(conn.LastError(), nats.ErrConnectionClosed))
		}
		select {
		case <-s.wake:
			time.Sleep(gatherFor)
		case <-ctx.Done():
		}
	}
	drained := subscription.StatusChanged(nats.SubscriptionClosed)
	if s.flush(keeping, subscription) == nil && conn.IsConnected() && subscription.Drain() == nil {
		select {
		case <-drained:
		case <-keeping.Done():
		}
	}
	if left, _, _ := subscription.Pending(); left > 0 {
		s.env.Log.Warn("the job stopped before it could keep all that it had received", "subject", s.Subject, "lost", left)
	}
	return cmp.Or(s.flush(keeping, subscription), ctx.Err())
}

func (s *subscriber) take(ctx context.Context, m *nats.Msg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	if len(s.chunk.Data) == 0 {
		signal(s.wake)
	}
	if s.Meta {
		s.packer.Add(&s.chunk, 0, m.Data, record.Text(validText(m.Subject)), headersOf(m.Header, &s.screen))
	} else {
		s.packer.Add(&s.chunk, 0, m.Data)
	}
	if s.chunk.Full() {
		s.keep(ctx)
	}
}

// flush keeps what has been gathered, with a dead letter for any messages that the library has dropped.
func (s *subscriber) flush(ctx context.Context, subscription *nats.Subscription) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if dropped, _ := subscription.Dropped(); dropped > s.reported {
		s.chunk.Refused = append(s.chunk.Refused, spi.Refused{Reason: fmt.Sprintf(
			"%d messages were dropped because the job fell behind; raise `buffer`, or read from a `stream`", dropped-s.reported)})
		s.reported = dropped
	}
	s.keep(ctx)
	return s.failure
}

func (s *subscriber) keep(ctx context.Context) {
	if s.failure == nil && len(s.chunk.Data)+len(s.chunk.Refused) > 0 {
		s.chunk.Source = s.Subject
		s.failure = s.spool.Keep(ctx, &s.chunk)
	}
	s.chunk = spi.Chunk{Data: s.chunk.Data[:0], Dialect: s.chunk.Dialect[:0]}
}

func (s *subscriber) end(stopKeeping context.CancelFunc) {
	stopKeeping()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
}
