package nats

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testing/conformance/natsserver"
	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver"
)

// stored returns the bodies of a subject's messages in the stream "rows".
func stored(s *natsserver.Server, subject string) (bodies [][]byte) {
	stream, err := s.JS.Stream(context.Background(), "rows")
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	s.Must(err)
	for next := uint64(1); ; {
		m, err := stream.GetMsg(context.Background(), next, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return bodies
		}
		s.Must(err)
		bodies, next = append(bodies, m.Data), m.Sequence+1
	}
}

func target(run func(testing.TB, ...func(*server.Options)) *natsserver.Server, destination func(s *natsserver.Server) suite.Destination) suite.Target {
	return suite.Target{
		Step: "nats", Unfit: `{"n":0,"word":"` + strings.Repeat("x", 5000) + `"}`,
		New: func(t testing.TB, _ suite.Shape) suite.Destination {
			s := run(t, func(o *server.Options) { o.MaxPayload = 4096 })
			proxy, d := testserver.NewProxy(t, s.Address), destination(s)
			d.Options["url"], d.Options["subject"], d.Faults, d.Marks = proxy.Address(), "out", proxy, []string{"PUB out "}
			return d
		},
	}
}

func streamTarget(run func(testing.TB, ...func(*server.Options)) *natsserver.Server) suite.Target {
	stream := target(run, func(s *natsserver.Server) suite.Destination {
		return suite.Destination{
			Options: map[string]any{"stream": "rows"},
			Read:    func() ([]suite.Row, error) { return suite.JSONRows(bytes.Join(stored(s, "out"), nil)) },
			Lose:    func(string) error { return s.JS.DeleteStream(context.Background(), "rows") },
		}
	})
	stream.Losses = []string{"delete"}
	return stream
}

func TestJetStreamKeepsItsPromise(t *testing.T) { suite.Run(t, streamTarget(natsserver.Run)) }

func TestOldJetStreamKeepsItsPromise(t *testing.T) { suite.Run(t, streamTarget(natsserver.RunOld)) }

func TestPlainNATSKeepsItsPromise(t *testing.T) {
	suite.Run(t, target(natsserver.Run, func(s *natsserver.Server) suite.Destination {
		subscription, err := s.Conn.SubscribeSync("out")
		s.Must(errors.Join(err, s.Conn.Flush()))
		var all []byte
		return suite.Destination{Options: map[string]any{}, Read: func() ([]suite.Row, error) {
			s.Must(s.Conn.Flush())
			waiting, _, _ := subscription.Pending()
			for range waiting {
				m, err := subscription.NextMsg(testserver.Patience)
				s.Must(err)
				all = append(all, m.Data...)
			}
			return suite.JSONRows(all)
		}}
	}))
}
