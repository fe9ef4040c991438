package peers

import (
	"context"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const retryPause = 100 * time.Millisecond

// Serve runs a protocol with everyone who connects; see [Server].
func (in *Inbox) Serve(ctx context.Context, at Endpoint, most int, protocol func(*Peer) error) error {
	return Server{at, most, func(ctx context.Context, conn net.Conn, name string) error {
		return in.Talk(ctx, conn, name, protocol)
	}}.Run(ctx, in.Env, in.Spool)
}

// Server handles up to Most connections at once. An error costs only that peer its connection, unless it is
// [spi.Fatal].
type Server struct {
	At     Endpoint
	Most   int
	Handle func(ctx context.Context, conn net.Conn, name string) error
}

// Run is a [spi.ReceiverPlan.Listen]. A finite run does not listen.
func (s Server) Run(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
	if env.Mode != spi.Follow {
		env.Log.Info("a finite run does not listen; it reads only what was received before", "address", s.At.Address)
		return nil
	}
	listener, err := listen(ctx, s.At)
	if err != nil {
		return err
	}
	defer listener.Close()
	env.Log.Info("listening", "address", listener.Addr().String())
	spool.Up()
	return s.Accept(ctx, env.Log, listener)
}

// Accept serves a listener until ctx ends, and returns when no connection is being handled.
func (s Server) Accept(ctx context.Context, log *slog.Logger, listener net.Listener) error {
	var peers sync.WaitGroup
	defer peers.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	warnings := rate.Sometimes{First: 10, Interval: 10 * time.Second}
	warn := func(message string, args ...any) {
		if ctx.Err() == nil {
			warnings.Do(func() { log.Warn(message, args...) })
		}
	}
	seats := make(chan struct{}, Seats(s.Most, log))
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			warn("cannot accept a connection", "error", err)
			wait.For(ctx, retryPause)
			continue
		}
		name := s.At.Address
		if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
			name = remote.String()
		}
		select {
		case seats <- struct{}{}:
			peers.Go(func() {
				defer conn.Close()
				err := s.Handle(ctx, conn, name)
				if <-seats; spi.IsFatal(err) {
					fail(err)
				} else if err != nil {
					warn("dropped a connection", "peer", name, "error", err)
				}
			})
		default:
			warn("refused a connection; raise max_connections to serve more", "peer", name, "max_connections", s.Most)
			refuse(conn)
		}
	}
	return context.Cause(ctx)
}

// refuse resets a connection, so that its sender cannot take the close for success.
func refuse(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

func listen(ctx context.Context, at Endpoint) (net.Listener, error) {
	// A kill leaves a Unix socket's file behind, which nothing answers at.
	if info, err := os.Lstat(at.Address); at.Network == "unix" && err == nil && info.Mode()&os.ModeSocket != 0 {
		if conn, err := at.Connect(ctx); err == nil {
			_ = conn.Close()
		} else if ctx.Err() == nil {
			_ = os.Remove(at.Address) // if it stays, Listen says so
		}
	}
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	return config.Listen(ctx, at.Network, at.Address)
}
