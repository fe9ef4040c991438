package flume

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testing/conformance/flumeagent"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
)

// fakeSpool counts what it is given, and syncs once disk is closed, if there is one.
type fakeSpool struct {
	spi.Spool
	kept, synced atomic.Int32
	disk         chan struct{}
}

func (s *fakeSpool) Keep(context.Context, *spi.Chunk) error {
	s.kept.Add(1)
	return nil
}

func (s *fakeSpool) Sync(ctx context.Context) error {
	if s.disk != nil {
		select {
		case <-s.disk:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.synced.Add(1)
	return nil
}

func newInbox(t testing.TB, spool spi.Spool) *peers.Inbox {
	reading, err := framing.PlanMessages(spi.ReadOptions{MaxRecord: 100}, &spi.Planner{}, "_headers")
	must(t, err)
	return &peers.Inbox{Env: &spi.ReceiverEnv{Log: slog.New(slog.DiscardHandler)}, Spool: spool, Reading: reading, Limit: 8 << 10, Meta: newHeaders()}
}

// callOnce makes one call on a new connection, and returns where its answer comes.
func callOnce(ctx context.Context, s *source) <-chan string {
	ours, theirs := net.Pipe()
	go func() { _ = s.inbox.Talk(ctx, ours, "agent", func(p *peers.Peer) error { return s.serve(ctx, p) }) }()
	answer := make(chan string, 1)
	go func() {
		defer theirs.Close()
		_, _ = theirs.Write(framed(1, firstCall("a")))
		_, content, _ := flumeagent.ReadFrame(theirs)
		answer <- string(content)
	}()
	return answer
}

func TestRetriesAreRefusedWhileTheSpoolIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spool := &fakeSpool{disk: make(chan struct{})}
		s := &source{inbox: newInbox(t, spool)}
		first := callOnce(t.Context(), s)
		for range 3 {
			time.Sleep(20 * time.Second)
			if answer := <-callOnce(t.Context(), s); answer != handshakeAgreed+answerFailed || spool.kept.Load() != 1 || len(first) > 0 {
				t.Fatalf("a retry got %q, and %d calls are kept", answer, spool.kept.Load())
			}
		}
		close(spool.disk)
		if late, next := <-first, <-callOnce(t.Context(), s); late != handshakeAgreed+answerOK || next != late {
			t.Fatalf("the answers are %q and %q", late, next)
		}
	})
}

func TestStopAcknowledgesWhatItHasKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spool := &fakeSpool{disk: make(chan struct{})}
		ctx, stop := context.WithCancel(t.Context())
		answer := callOnce(ctx, &source{inbox: newInbox(t, spool)})
		synctest.Wait()
		stop()
		time.Sleep(time.Second)
		if close(spool.disk); <-answer != handshakeAgreed+answerOK {
			t.Fatal("the agent is left to send its events again")
		}
	})
}

// script is a connection whose peer has said all that it will.
type script struct {
	net.Conn
	said  io.Reader
	heard bytes.Buffer
}

func (s *script) Read(b []byte) (int, error)     { return s.said.Read(b) }
func (s *script) Write(b []byte) (int, error)    { return s.heard.Write(b) }
func (*script) Close() error                     { return nil }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

func agentSays(contents ...string) (said []byte) {
	for i, content := range contents {
		said = append(said, framed(uint32(i+1), []byte(content))...)
	}
	return said
}

const batchOfOne = "\x00\x00" + "\x00" + "\x06one" + "\x02" + "\x02\x02k\x02v\x00\x02a" + "\x00"

func TestUnconfirmedAcknowledgementIsRepeatedOnTheNextConnection(t *testing.T) {
	r := &puller{inbox: newInbox(t, new(fakeSpool)), size: 10}
	for i, c := range []struct {
		said []byte
		acks int
	}{
		{agentSays(handshakeAgreed, batchOfOne), 1},
		{agentSays(handshakeAgreed, "\x00\x00"), 1},
		{agentSays(handshakeAgreed), 0},
	} {
		conn := &script{said: bytes.NewReader(c.said)}
		err := r.inbox.Talk(t.Context(), conn, "agent", func(p *peers.Peer) error { return r.pull(t.Context(), p) })
		if acks := bytes.Count(conn.heard.Bytes(), []byte("\x06ack\x06one")); acks != c.acks || err == nil {
			t.Errorf("connection %d had %d acknowledgements and ended with %v", i, acks, err)
		}
	}
}

func TestAnAgentsExceptionIsShown(t *testing.T) {
	inbox := newInbox(t, new(fakeSpool))
	exception := string(appendText([]byte{0, 1, 0}, "java.lang.NoClassDefFoundError"))
	conn := &script{said: bytes.NewReader(agentSays(handshakeAgreed, exception))}
	err := inbox.Talk(t.Context(), conn, "agent", func(p *peers.Peer) error {
		return (&puller{inbox: inbox, size: 1}).pull(t.Context(), p)
	})
	if want := `the agent failed getEventBatch: "java.lang.NoClassDefFoundError"`; err == nil || err.Error() != want {
		t.Fatalf("got error %v, want %s", err, want)
	}
}

// FuzzFraming wants no panic and no hang, and the same outcome however the bytes arrive.
func FuzzFraming(f *testing.F) {
	events := []flumeagent.Event{{Headers: map[string]string{"k": "v"}, Body: []byte("a\nb")}, {Body: make([]byte, 200)}}
	pushes := append(flumeagent.Frame(1, flumeagent.Call(true, events), 5), framed(2, flumeagent.Call(false, events))...)
	f.Add(pushes, true)
	f.Add(deflated(pushes), true)
	f.Add(agentSays(handshakeAgreed, batchOfOne, "\x00\x00", "\x00\x01\x00\x04no"), false)
	f.Fuzz(func(t *testing.T, said []byte, push bool) {
		run := func(r io.Reader) (heard string, synced int32) {
			spool, conn := new(fakeSpool), &script{said: r}
			inbox := newInbox(t, spool)
			inbox.Env.Mode = spi.Drain
			_ = inbox.Talk(t.Context(), conn, "agent", func(p *peers.Peer) error {
				if push {
					return (&source{inbox: inbox}).serve(t.Context(), p)
				}
				return (&puller{inbox: inbox, size: 1}).pull(t.Context(), p)
			})
			return conn.heard.String(), spool.synced.Load()
		}
		heard, synced := run(bytes.NewReader(said))
		if again, syncedAgain := run(iotest.OneByteReader(bytes.NewReader(said))); again != heard || syncedAgain != synced {
			t.Fatalf("whole: %q after %d syncs; byte by byte: %q after %d", heard, synced, again, syncedAgain)
		}
	})
}
