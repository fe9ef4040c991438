package receivers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

func init() { spi.Register[fake]("fake", "Reads a queue in memory, with a fault.") }

// fake reads its queue by position or, if it Pushes, spools and acknowledges it.
type fake struct {
	Queue  string `weir:"queue"`
	Fault  string `weir:"fault"`
	Pushes bool   `weir:"pushes"`
	spi.ReadOptions
}

type queue struct {
	mu       sync.Mutex
	messages [][]byte
	up       atomic.Bool
	// taken is how many messages were handed out, or acknowledged.
	taken atomic.Int64
}

var queues sync.Map

var errDown = errors.New("the queue is down")

func (q *queue) from(at int64) [][]byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.messages[at:min(int(at)+50, len(q.messages))]
}

func (f *fake) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	found, _ := queues.Load(f.Queue)
	reading, err := framing.PlanMessages(f.ReadOptions, p)
	plan := spi.ReceiverPlan{Source: "queue", Reading: reading}
	newReader := func(env *spi.ReceiverEnv) *fakeReader {
		return &fakeReader{fake: f, queue: found.(*queue), env: env, packer: framing.NewPacker(reading, env.Projection)}
	}
	if f.Pushes {
		plan.Listen = func(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
			return newReader(env).push(ctx, spool)
		}
		return plan, err
	}
	plan.Open = func(_ context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
		r := newReader(env)
		r.at, _ = strconv.ParseInt(string(env.Positions["at"]), 10, 64)
		switch f.Fault {
		case "forgets its position":
			r.at = 0
		case "keeps its position in the source":
			r.at = r.taken.Load()
		case "reads ahead without bound":
			r.mu.Lock()
			defer r.mu.Unlock()
			r.ahead = AppendLines(nil, r.messages)
		}
		return r, nil
	}
	return plan, err
}

type fakeReader struct {
	*fake
	*queue
	env    *spi.ReceiverEnv
	packer *framing.Packer
	at     int64
	ahead  []byte
}

func (r *fakeReader) Read(_ context.Context, chunk *spi.Chunk) error {
	messages := r.from(r.at)
	switch {
	case !r.up.Load() && r.Fault == "hides an outage":
		return spi.ErrCaughtUp
	case !r.up.Load() && r.Fault == "gives up":
		return spi.Fatal(errDown)
	case !r.up.Load():
		return errDown
	case r.env.Mode == spi.Drain && r.at > 0 && r.Fault == "drains too little":
		return io.EOF
	case len(messages) == 0 && r.env.Mode == spi.Drain && r.Fault != "never drains":
		return io.EOF
	case len(messages) == 0:
		return spi.ErrCaughtUp
	}
	for _, message := range messages {
		if r.at++; r.Fault != "drops long messages" || len(message) < 1<<10 {
			r.packer.Add(chunk, r.at, message)
		}
	}
	if !r.Pushes {
		r.taken.Store(r.at)
	}
	chunk.Positions = []spi.Position{{Split: "at", Value: strconv.AppendInt(nil, r.at, 10)}}
	return nil
}

func (*fakeReader) Wait(context.Context) { time.Sleep(time.Millisecond) }
func (*fakeReader) Close() error         { return nil }

func (r *fakeReader) push(ctx context.Context, spool spi.Spool) error {
	for r.at = r.taken.Load(); ctx.Err() == nil; r.Wait(ctx) {
		var chunk spi.Chunk
		err := r.Read(ctx, &chunk)
		if errors.Is(err, io.EOF) {
			return nil
		} else if errors.Is(err, errDown) {
			return err
		}
		if spool.Up(); err != nil {
			continue
		}
		if r.Fault == "acknowledges early" {
			r.taken.Store(r.at)
		}
		if err := errors.Join(spool.Keep(ctx, &chunk), spool.Sync(ctx)); err != nil {
			return err
		}
		if r.Fault != "never acknowledges" {
			r.taken.Store(r.at)
		}
	}
	return ctx.Err()
}

func fakeTarget(row, fault string) Target {
	return Target{Row: row, Buffers: 16 << 20, New: func(t testing.TB) Source {
		q := new(queue)
		id := fmt.Sprintf("%p", q)
		queues.Store(id, q)
		t.Cleanup(func() { queues.Delete(id) })
		return Source{
			Step: "fake", Options: fmt.Sprintf("queue: %q, fault: %q, pushes: %t", id, fault, row != "kafka"),
			Start: func() { q.up.Store(true) }, Stop: func() { q.up.Store(false) },
			Send: func(_ context.Context, messages [][]byte) int {
				q.mu.Lock()
				defer q.mu.Unlock()
				q.messages = append(q.messages, messages...)
				return len(messages)
			},
		}
	}}
}

func TestSoundReaderPasses(t *testing.T)   { Run(t, fakeTarget("kafka", "none")) }
func TestSoundListenerPasses(t *testing.T) { Run(t, fakeTarget("flume with pull", "none")) }

// verdict keeps a failure to itself.
type verdict struct {
	testing.TB
	failure string
}

func (v *verdict) Fatal(args ...any) { v.Fatalf("%s", fmt.Sprint(args...)) }

func (v *verdict) Fatalf(format string, args ...any) {
	v.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func failureOf(t *testing.T, test func(testing.TB)) string {
	v, done := &verdict{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(v)
	}()
	<-done
	return v.failure
}

// This fault is no wait in vain, so it gets one try with full patience. What an earlier try left would be weighed too.
func TestReceiverThatReadsAheadWithoutBoundFails(t *testing.T) {
	target := fakeTarget("kafka", "reads ahead without bound")
	target.promise = Documented(t, "kafka")
	failure := failureOf(t, func(t testing.TB) { bearsBackPressure(newRig(t, target)) })
	if want := "MiB while the job takes nothing"; !strings.Contains(failure, want) {
		t.Errorf("the suite says %q, and should say %q", failure, want)
	}
}

func TestFaultyReceiversFail(t *testing.T) {
	for _, c := range []struct {
		row, fault string
		check      func(*rig)
		want       string
	}{
		{"kafka", "hides an outage", outlastsAnOutage, "shows no outage"},
		{"kafka", "gives up", outlastsAnOutage, "State:failed"},
		{"kafka", "forgets its position", keepsItsPromise, "times"},
		{"kafka", "keeps its position in the source", keepsItsPromise, "is lost"},
		{"kafka", "drains too little", drains, "is lost"},
		{"kafka", "never drains", drains, "does not end"},
		{"kafka", "drops long messages", survivesBadMessages, "one dead letter"},
		{"flume with pull", "acknowledges early", keepsItsPromise, "is lost"},
		{"flume with pull", "never acknowledges", drains, "times"},
		{"socket", "never acknowledges", keepsItsPromise, "times"},
	} {
		t.Run(c.row+" "+c.fault, func(t *testing.T) {
			// Most faults show as a wait in vain, so patience starts short. A busy machine may need more to get there.
			var failure string
			for patience := 250 * time.Millisecond; patience < time.Minute && !strings.Contains(failure, c.want); patience *= 4 {
				t.Run(patience.String(), func(t *testing.T) {
					target := fakeTarget(c.row, c.fault)
					target.promise, target.patience = Documented(t, c.row), patience
					failure = failureOf(t, func(t testing.TB) { c.check(newRig(t, target)) })
				})
				if failure == "" {
					break
				}
			}
			if !strings.Contains(failure, c.want) {
				t.Errorf("the suite says %q, and should say %q", failure, c.want)
			}
		})
	}
}

func TestReceiverNeedsARowInTheManual(t *testing.T) {
	if failure := failureOf(t, func(t testing.TB) { Documented(t, "flume") }); !strings.Contains(failure, "has no row") {
		t.Errorf("got %q", failure)
	}
}
