package nats

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testing/conformance/natsserver"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
)

// counter returns a function to call for each of n messages, and one that waits for the last.
func counter(ctx context.Context, n int) (count func(), wait func() error) {
	done := make(chan struct{})
	count = func() {
		if n--; n == 0 {
			close(done)
		}
	}
	return count, func() error {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func fromStream(newServer func(testing.TB, ...func(*server.Options)) *natsserver.Server) suite.Target {
	return suite.Target{Row: "nats with stream", Kind: suite.Stored, BenchBytes: 64 << 20, New: func(t testing.TB) suite.Source {
		return streamSource(newServer(t))
	}}
}

func streamSource(s *natsserver.Server) suite.Source {
	return suite.Source{
		Step: "nats", Options: fmt.Sprintf("url: %q, stream: lines", s.Address), Stop: s.Stop,
		Start: func() {
			s.Start()
			s.Connect()
			s.Create(jetstream.StreamConfig{Name: "lines"})
		},
		Send: func(_ context.Context, messages [][]byte) int {
			s.Store("lines", messages...)
			return len(messages)
		},
		Bare: func(ctx context.Context, n int, ready func()) error {
			ready()
			consumer, err := s.JS.OrderedConsumer(ctx, "lines", jetstream.OrderedConsumerConfig{})
			if err != nil {
				return err
			}
			count, wait := counter(ctx, n)
			consuming, err := consumer.Consume(func(jetstream.Msg) { count() }, jetstream.PullMaxMessages(pullMessages))
			if err != nil {
				return err
			}
			defer consuming.Stop()
			return wait()
		},
	}
}

func fromSubject(buffer string) suite.Target {
	return suite.Target{Row: "nats", Kind: suite.Listener, Sheds: true, BenchBytes: 64 << 20, New: func(t testing.TB) suite.Source {
		s := natsserver.New(t)
		return suite.Source{
			Step: "nats", Options: fmt.Sprintf("url: %q, subject: lines, buffer: %s", s.Address, buffer), Stop: s.Stop,
			Start: func() {
				s.Start()
				s.Connect()
			},
			Send: func(_ context.Context, messages [][]byte) int {
				if !s.Subscribed("lines") {
					time.Sleep(time.Millisecond)
					return 0
				}
				for _, body := range messages {
					s.Must(s.Conn.Publish("lines", body))
				}
				s.Must(s.Conn.Flush())
				return len(messages)
			},
			Bare: func(ctx context.Context, n int, ready func()) error {
				conn, err := nats.Connect(s.Address)
				if err != nil {
					return err
				}
				defer conn.Close()
				count, wait := counter(ctx, n)
				subscription, err := conn.Subscribe("lines", func(*nats.Msg) { count() })
				if err := errors.Join(err, subscription.SetPendingLimits(-1, -1), conn.Flush()); err != nil {
					return err
				}
				ready()
				return wait()
			},
		}
	}}
}

func TestJetStreamKeepsItsPromise(t *testing.T) { suite.Run(t, fromStream(natsserver.New)) }
func TestPlainNATSKeepsItsPromise(t *testing.T) { suite.Run(t, fromSubject("8MiB")) }

func TestOldJetStreamKeepsItsPromise(t *testing.T) { suite.Run(t, fromStream(natsserver.NewOld)) }

func BenchmarkJetStream(b *testing.B) { suite.Benchmark(b, fromStream(natsserver.New)) }
func BenchmarkPlainNATS(b *testing.B) { suite.Benchmark(b, fromSubject("256MiB")) }
