package nats

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/clients"
	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/internal/testing/conformance/natsserver"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// rig stands in for the engine around one receiver.
type rig struct {
	*natsserver.Server
	t      *testing.T
	step   Receiver
	env    spi.ReceiverEnv
	log    strings.Builder
	stream jetstream.Stream
}

func newRig(t *testing.T, step Receiver, change ...func(*server.Options)) *rig {
	return rigAt(t, natsserver.Run(t, change...), step)
}

func rigAt(t *testing.T, s *natsserver.Server, step Receiver) *rig {
	r := &rig{Server: s, t: t, step: step}
	r.step.Options = client.Options{URL: []string{r.Address}}
	r.env = spi.ReceiverEnv{
		Log: slog.New(slog.NewTextHandler(&r.log, nil)), Positions: map[string][]byte{}, Projection: spi.Projection{All: true}, Trouble: func(error) {},
	}
	if step.Stream != "" {
		r.remake()
	}
	return r
}

func (r *rig) remake() {
	_ = r.JS.DeleteStream(r.t.Context(), "in")
	r.stream = r.Create(jetstream.StreamConfig{Name: "in", Subjects: []string{"in.*"}})
}

func (r *rig) store(subject, words string) {
	for word := range strings.FieldsSeq(words) {
		r.Store(subject, []byte(word))
	}
}

func (r *rig) plan() spi.ReceiverPlan {
	plan, err := r.step.PlanReceiver(&spi.Planner{Zone: time.UTC})
	r.Must(err)
	return plan
}

// read goes on until the reader ends or fails, or has given so many lines.
func (r *rig) read(reader spi.Reader, most int) (lines []string, err error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), testserver.Patience)
	defer cancel()
	for len(lines) < most && err == nil {
		var chunk spi.Chunk
		if err = reader.Read(ctx, &chunk); errors.Is(err, spi.ErrCaughtUp) {
			reader.Wait(ctx)
			err = ctx.Err()
		} else if err == nil {
			lines, r.env.Positions[split] = append(lines, strings.Fields(string(chunk.Data))...), chunk.Positions[0].Value
		}
	}
	return lines, err
}

func (r *rig) open(mode spi.Mode) spi.Reader {
	r.env.Mode = mode
	reader, err := r.plan().Open(r.t.Context(), &r.env)
	r.Must(err)
	r.t.Cleanup(func() { _ = reader.Close() })
	return reader
}

func (r *rig) drains(want string) {
	r.t.Helper()
	if lines, err := r.read(r.open(spi.Drain), 1e9); !errors.Is(err, io.EOF) || strings.Join(lines, " ") != want {
		r.t.Fatalf("got %q and %v, want %q", lines, err, want)
	}
}

func (r *rig) cannotOpen(texts ...string) {
	r.t.Helper()
	_, err := r.plan().Open(r.t.Context(), &r.env)
	wantFatal(r.t, err, texts...)
}

func wantFatal(t *testing.T, err error, texts ...string) {
	t.Helper()
	if !spi.IsFatal(err) || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
		t.Fatalf("got %v, want a fatal error with %q", err, texts)
	}
}

func TestLossByRetentionStopsTheJobUnlessItIsToSkip(t *testing.T) {
	r := newRig(t, Receiver{Stream: "in"})
	r.store("in.a", "1 2")
	r.drains("1 2")
	r.store("in.a", "3 4 5 6")
	r.Must(r.stream.Purge(t.Context(), jetstream.WithPurgeSequence(6)))
	r.cannotOpen("stream in has dropped 3 messages", "3 to 5", "`on_loss: skip`")
	r.step.OnLoss = "skip"
	r.drains("6")
	if !strings.Contains(r.log.String(), "dropped 3 messages") {
		t.Errorf("the log has %q", r.log.String())
	}
}

func TestAStreamThatWasMadeAnewIsALoss(t *testing.T) {
	r := newRig(t, Receiver{Stream: "in"})
	r.store("in.a", "1")
	reader := r.open(spi.Follow)
	_, err := r.read(reader, 1)
	r.Must(err)
	r.remake()
	r.store("in.a", "a b c")
	if lines, err := r.read(reader, 1); err == nil {
		t.Fatalf("the old reader went on with %q", lines)
	}
	r.cannotOpen("made anew", "on_loss")
	r.step.OnLoss = "skip"
	r.drains("a b c")
}

func TestRetentionThatOvertakesARunningJobIsALoss(t *testing.T) {
	for _, after := range []string{"", "later"} {
		r := newRig(t, Receiver{Stream: "in", Start: clients.Latest})
		reader := r.open(spi.Follow)
		r.Store("in.a", slices.Repeat([][]byte{[]byte(strings.Repeat("x", 100<<10))}, 150)...)
		r.Must(r.stream.Purge(t.Context()))
		r.store("in.a", after)
		_, err := r.read(reader, 150)
		wantFatal(t, err, "were not read", "to 150;")
	}
}

func TestOtherSubjectsAndSingleDeletesAreNoLoss(t *testing.T) {
	r := newRig(t, Receiver{Stream: "in", Subject: "in.a"})
	r.drains("")
	r.store("in.a", "1 gone 2")
	r.store("in.b", "x y")
	r.Must(r.stream.DeleteMsg(t.Context(), 2))
	r.drains("1 2")
	r.Must(r.stream.Purge(t.Context()))
	r.store("in.a", "3")
	r.drains("3")
}

func TestADrainEndsWhereTheStreamDidAtItsStart(t *testing.T) {
	r := newRig(t, Receiver{Stream: "in", Subject: "in.a"})
	r.store("in.a", "1")
	r.store("in.b", "x")
	reader := r.open(spi.Drain)
	r.store("in.a", "2")
	if lines, err := r.read(reader, 9); !errors.Is(err, io.EOF) || len(lines) != 1 {
		t.Fatalf("got %q and %v", lines, err)
	}
	r.drains("2")
}

func TestWhereANewJobStarts(t *testing.T) {
	r := newRig(t, Receiver{Stream: "in", Start: clients.Latest})
	r.store("in.a", "1")
	r.drains("")
	time.Sleep(20 * time.Millisecond)
	between := time.Now()
	r.store("in.a", "2")
	r.drains("2")
	for start, want := range map[string]string{between.Format(time.RFC3339Nano): "2", clients.Earliest: "1 2"} {
		clear(r.env.Positions)
		r.step.Start = start
		r.drains(want)
	}
}

func TestStreamsThatCannotBeReadAreRefused(t *testing.T) {
	r := newRig(t, Receiver{Stream: "in", Subject: "in.a.>"})
	r.cannotOpen("not among them")
	r.Create(jetstream.StreamConfig{Name: "work", Retention: jetstream.WorkQueuePolicy})
	r.step.Stream = "work"
	r.cannotOpen("limits retention")
}

func TestMetaSaysWhereARecordCameFrom(t *testing.T) {
	r := newRig(t, Receiver{Stream: "in"})
	const fields = `{"line":"a","_topic":"in.a","_headers":{"A":"1, 2","B":"3"}`
	for options, want := range map[string]string{"stream: in, start: earliest": `,"_offset":1,"_time":"2`, "subject: in.>": "}"} {
		r.remake()
		out := &suite.Output{}
		text := fmt.Sprintf("batch: 10ms\nsteps: [{nats: {url: %q, meta: true, %s}}, json_lines]", r.Address, options)
		job := suite.Start(t, t.TempDir(), text, actors.Config{Stdout: out})
		job.Await(func() string {
			r.Must(r.Conn.PublishMsg(&nats.Msg{Subject: "in.a", Data: []byte("a"), Header: nats.Header{"B": {"3"}, "A": {"1", "2"}, "Token": {"t"}}}))
			return suite.Unless(len(out.Rows()) > 0, "nothing arrives")
		})
		if job.Kill(); !strings.HasPrefix(out.Rows()[0], fields+want) {
			t.Errorf("with %s, got %s", options, out.Rows()[0])
		}
	}
}

// slowSpool takes nothing until it is opened.
type slowSpool struct {
	spi.Spool
	up, open chan struct{}

	mu            sync.Mutex
	kept, dropped int
}

func (s *slowSpool) Up() { close(s.up) }

func (s *slowSpool) Keep(_ context.Context, chunk *spi.Chunk) error {
	<-s.open
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept += strings.Count(string(chunk.Data), "\n")
	for _, letter := range chunk.Refused {
		var n int
		_, _ = fmt.Sscanf(letter.Reason, "%d messages were dropped", &n)
		s.dropped += n
	}
	return nil
}

func TestEveryMessageIsKeptOrCountedInADeadLetter(t *testing.T) {
	const sent = 20_000
	r := newRig(t, Receiver{Subject: "in", Buffer: 64 << 10})
	spool := &slowSpool{up: make(chan struct{}), open: make(chan struct{})}
	ctx, stop := context.WithCancel(t.Context())
	var listening sync.WaitGroup
	defer listening.Wait()
	defer stop()
	listening.Go(func() { _ = r.plan().Listen(ctx, &r.env, spool) })
	<-spool.up
	for range sent {
		r.Must(r.Conn.Publish("in", make([]byte, 1000)))
	}
	r.Must(r.Conn.Flush())
	close(spool.open)
	testserver.Wait(t, "every message to be accounted for", func() bool {
		spool.mu.Lock()
		defer spool.mu.Unlock()
		return spool.kept+spool.dropped == sent && spool.dropped > 0
	})
}

func TestASubjectThatTheUserMayNotReadStopsTheJob(t *testing.T) {
	r := newRig(t, Receiver{Subject: "in"}, func(o *server.Options) {
		o.NoAuthUser, o.Users = "ada", []*server.User{{Username: "ada", Permissions: &server.Permissions{Subscribe: &server.SubjectPermission{Deny: []string{"in"}}}}}
	})
	wantFatal(t, r.plan().Listen(t.Context(), &r.env, &slowSpool{up: make(chan struct{})}), "give the user that right")
}

func TestBadOptions(t *testing.T) {
	for want, step := range map[string]Receiver{
		"give a subject": {}, "needs stream": {Subject: "a", Start: clients.Latest}, "not earliest": {Stream: "a", Start: "first"},
		"leave out queue": {Stream: "a", Queue: "q"}, "no stream's name": {Stream: "a.b"},
	} {
		if _, err := step.PlanReceiver(&spi.Planner{Zone: time.UTC}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
