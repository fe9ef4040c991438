package receivers

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/tcpclient"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lineSpool passes on lines, and fails at one that says "bad".
type lineSpool struct {
	lines chan string
	ups   atomic.Int32
}

func newSpool() *lineSpool                                  { return &lineSpool{lines: make(chan string, 16)} }
func (s *lineSpool) Sync(context.Context) error             { return nil }
func (s *lineSpool) Keep(context.Context, *spi.Chunk) error { return errors.ErrUnsupported }
func (s *lineSpool) Up()                                    { s.ups.Add(1) }

func (s *lineSpool) Copy(ctx context.Context, _ string, r io.Reader) error {
	done := make(chan error, 1)
	go func() {
		scanner := bufio.NewScanner(r)
		for scanner.Scan() {
			if scanner.Text() == "bad" {
				done <- errors.New("bad input")
				return
			}
			s.lines <- scanner.Text()
		}
		done <- scanner.Err()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func envOf(mode spi.Mode) *spi.ReceiverEnv {
	return &spi.ReceiverEnv{Mode: mode, Log: slog.New(slog.DiscardHandler)}
}

func loopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", testserver.FreeAddress(t))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestSocketAddresses(t *testing.T) {
	for want, socket := range map[string]Socket{
		"127.0.0.1:9999": {Listen: "9999"}, "127.0.0.1:99": {Listen: ":99"}, "0.0.0.0:1": {Listen: "0.0.0.0:1"},
		"[::1]:2": {Connect: "tcp://[::1]:2"}, "not host:port": {Connect: "localhost"}, "1 to 65535": {Connect: "h:65536"},
		"needs an address": {}, "either connects or listens": {Connect: "h:1", Listen: "2"},
		"a socket that connects": {Listen: "2", Stall: time.Second},
	} {
		socket.ReadOptions = spi.ReadOptions{Format: "lines", MaxRecord: 1 << 20}
		plan, err := socket.PlanReceiver(&spi.Planner{Zone: time.UTC, Registry: spi.Default})
		if err == nil && plan.Source != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, %v; want %q", plan.Source, err, want)
		}
	}
}

func TestServerThatGoesAwayIsAnOutageOnlyWhenFollowed(t *testing.T) {
	for _, mode := range []spi.Mode{spi.Follow, spi.Drain} {
		listener, spool, follow := loopback(t), newSpool(), mode == spi.Follow
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_ = listener.Close()
				_, _ = io.WriteString(conn, "a\n")
				_ = conn.Close()
			}
		}()
		c := tcpclient.Client{Address: listener.Addr().String(), Patience: 200 * time.Millisecond}
		if err := c.Run(t.Context(), envOf(mode), spool); (err != nil) != follow || spi.IsFatal(err) || <-spool.lines != "a" {
			t.Fatalf("after a close: %v", err)
		}
		if err := c.Run(t.Context(), envOf(mode), spool); err == nil || spi.IsFatal(err) == follow || spool.ups.Load() != 1 {
			t.Fatalf("after a refusal: %v", err)
		}
	}
}

func serve(ctx context.Context, most int, listener net.Listener, spool spi.Spool) error {
	return (&Socket{MaxConnections: most}).server("", spool).Accept(ctx, slog.New(slog.DiscardHandler), listener)
}

type brokenSpool struct{ *lineSpool }

func (brokenSpool) Copy(context.Context, string, io.Reader) error {
	return spi.Fatal(errors.New("the disk is full"))
}

func TestListenerStopsWhenItCannotKeepWhatItIsSent(t *testing.T) {
	listener := loopback(t)
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer conn.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	if err := serve(ctx, 1, listener, brokenSpool{}); !spi.IsFatal(err) {
		t.Fatal(err)
	}
}

func TestListenerLimitsSendersAndOutlivesABadOne(t *testing.T) {
	listener, spool, done := loopback(t), newSpool(), make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() { done <- serve(ctx, 2, listener, spool) }()
	send := func(conn net.Conn, line string) net.Conn {
		var err error
		if conn == nil {
			conn, err = net.Dial("tcp", listener.Addr().String())
			must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
		}
		_, err = io.WriteString(conn, line+"\n")
		must(t, err)
		if line != "bad" && <-spool.lines != line {
			t.Fatalf("%q did not arrive", line)
		}
		return conn
	}
	first, second := send(nil, "a"), send(nil, "b")
	third, err := net.Dial("tcp", listener.Addr().String())
	if err == nil {
		defer third.Close()
		_, err = io.ReadAll(third)
	}
	if err == nil {
		t.Fatal("a sender over the limit saw a clean close")
	}
	_, _ = io.ReadAll(send(first, "bad"))
	send(second, "c")
	send(nil, "d")
	stop()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

type failingListener struct {
	net.Listener
	tries int
}

func (l *failingListener) Accept() (net.Conn, error) {
	l.tries++
	return nil, errors.New("too many open files")
}

func TestAcceptErrorsDoNotSpin(t *testing.T) {
	const pause = 100 * time.Millisecond
	listener, start := &failingListener{Listener: loopback(t)}, time.Now()
	ctx, stop := context.WithTimeout(t.Context(), 2*pause)
	defer stop()
	_ = serve(ctx, 1, listener, newSpool())
	if listener.tries > int(time.Since(start)/pause)+1 {
		t.Fatalf("%d tries", listener.tries)
	}
}

func TestFiniteRunDoesNotListen(t *testing.T) {
	taken := new(Socket).server(loopback(t).Addr().String(), newSpool())
	must(t, taken.Run(t.Context(), envOf(spi.Drain), newSpool()))
	if taken.Run(t.Context(), envOf(spi.Follow), newSpool()) == nil {
		t.Fatal("listened on a port that is taken")
	}
}

func TestStdinEndsAtItsEndAndIsNotRetried(t *testing.T) {
	env, spool := envOf(spi.Follow), newSpool()
	env.Stdin = strings.NewReader("a\n")
	if err := copyStdin(t.Context(), env, spool); err != nil || <-spool.lines != "a" {
		t.Fatal(err)
	}
	env.Stdin = iotest.ErrReader(io.ErrClosedPipe)
	if err := copyStdin(t.Context(), env, spool); !spi.IsFatal(err) {
		t.Fatal(err)
	}
}
