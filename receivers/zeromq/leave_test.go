package zeromq

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
)

// fullSpool can take nothing until the job stops, as the real one does once it is full.
type fullSpool struct {
	spi.Spool
	mu      sync.Mutex
	full    bool
	numbers []int
	letters []string
}

func (*fullSpool) Up() {}

func (s *fullSpool) Keep(ctx context.Context, chunk *spi.Chunk) error {
	s.mu.Lock()
	for line := range strings.Lines(string(chunk.Data)) {
		if n, err := strconv.Atoi(strings.Fields(line)[0]); err == nil {
			s.numbers = append(s.numbers, n)
		} else {
			s.letters = append(s.letters, "probe")
		}
	}
	for _, letter := range chunk.Refused {
		s.letters = append(s.letters, letter.Reason)
	}
	waits := s.full && len(s.numbers) > 0
	s.mu.Unlock()
	if waits {
		<-ctx.Done()
	}
	return nil
}

func (s *fullSpool) counts() (numbers, letters int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.numbers), len(s.letters)
}

// listen runs the receiver until stop is called. Its limits are so long that a busy machine does not reach them.
func (s *fullSpool) listen(t *testing.T, z ZeroMQ, how leaving) (stop func()) {
	socket, err := z.planSocket()
	must(t, err)
	socket.leaving = how
	endpoints, err := z.planEndpoints()
	must(t, err)
	reading, err := framing.PlanMessages(z.ReadOptions, &spi.Planner{})
	must(t, err)
	env := &spi.ReceiverEnv{Log: slog.New(slog.DiscardHandler), Trouble: func(error) {}}
	inbox := &peers.Inbox{Env: env, Spool: s, Reading: reading, Limit: messageBytes, Grace: testserver.Patience}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = z.run(ctx, inbox, endpoints, socket) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func numbered(count, size int) (messages [][]byte) {
	for n := range count {
		messages = append(messages, fmt.Appendf(nil, "%d %s", n, strings.Repeat("x", size)))
	}
	return messages
}

func (s *fullSpool) wantAll(t *testing.T, count int) {
	t.Helper()
	for i, n := range s.numbers {
		if n != i {
			t.Fatalf("message %d follows %d", n, i-1)
		}
	}
	if len(s.numbers) != count {
		t.Fatalf("got %d messages of %d", len(s.numbers), count)
	}
}

func TestAStopKeepsWhatIsOnItsWay(t *testing.T) {
	for _, c := range [][2]string{{"PUSH", "connect"}, {"PUSH", "bind"}, {"PUB", "connect"}, {"PUB", "bind"}} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			t.Parallel()
			at := freeEndpoint(t)
			z := ZeroMQ{Bind: at, MaxConnections: 1, Socket: map[string]string{"PUSH": "pull", "PUB": "sub"}[c[0]]}
			if c[1] == "bind" {
				z.Bind, z.Connect = "", []string{at}
			}
			spool, sender := &fullSpool{full: true}, startLibzmq(t, c[0], c[1], at, "SNDHWM=0", "SNDBUF=65536")
			stop := spool.listen(t, z, leaving{lull: time.Second, catchUp: testserver.Patience})
			testserver.Wait(t, "a probe", func() bool {
				sender.say("probe")
				_, probes := spool.counts()
				return probes > 0
			})
			// These are more than the sockets hold, so the rest is in the sender's queue.
			const count = 10_000
			sender.send(t.Context(), numbered(count, 1000))
			stop()
			spool.wantAll(t, count)
		})
	}
}

func TestAPusherThatNeverPausesLosesNothingOverStops(t *testing.T) {
	t.Parallel()
	const count = 40_000
	at, spool := freeEndpoint(t), new(fullSpool)
	// The sender's buffer takes all, so no write of its is partial.
	sender := startLibzmq(t, "PUSH", "connect", at)
	go sender.send(t.Context(), numbered(count, 0))
	for got := 0; got < count; {
		stop := spool.listen(t, ZeroMQ{Bind: at, Socket: "pull", MaxConnections: 1}, leaving{lull: time.Hour})
		testserver.Wait(t, "more messages", func() bool {
			now, _ := spool.counts()
			return now > got
		})
		stop()
		got, _ = spool.counts()
	}
	spool.wantAll(t, count)
}

func TestAMessageThatAStopCutsOffIsADeadLetter(t *testing.T) {
	t.Parallel()
	address, spool := testserver.FreeAddress(t), new(fullSpool)
	stop := spool.listen(t, ZeroMQ{Bind: address, Socket: "pull", MaxConnections: 1}, leaving{lull: time.Hour})
	conn := dialAsPush(t, address)
	write(t, conn, []byte("\x00\x010"+"\x00\x05cut"))
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	stop()
	spool.wantAll(t, 1)
	if len(spool.letters) != 1 || !strings.Contains(spool.letters[0], "stopped before the sender had finished") {
		t.Errorf("the dead letters are %q", spool.letters)
	}
}

func TestAJobThatStopsCommitsWhatASenderWritesBeforeItCloses(t *testing.T) {
	t.Parallel()
	j, address := bind(t, "")
	conn := dialAsPush(t, address)
	j.Stop()
	_, err := io.Copy(io.Discard, conn)
	must(t, err)
	write(t, conn, appendFrame(nil, 0, "last"))
	must(t, conn.Close())
	must(t, j.End())
	if rows := j.output.Rows(); len(rows) != 1 || rows[0] != `{"line":"last"}` {
		t.Errorf("got %q", rows)
	}
}
