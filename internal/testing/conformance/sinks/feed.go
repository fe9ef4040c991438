package sinks

import (
	"context"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func init() { spi.Register[feedStep]("sink_suite_feed", "Reads a test's records from memory.") }

// feedStep is planned without a way to open it, which the rig then adds.
type feedStep struct {
	Name string `weir:"name,main,required" doc:"Which of the test's feeds to read."`
}

func (s *feedStep) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	reading, err := spi.ReadOptions{Format: "json", MaxRecord: 16 << 20}.Plan(p)
	return spi.ReceiverPlan{Source: s.Name, Reading: reading}, err
}

// feed is a log of JSON records that outlives runs.
type feed struct {
	mu    sync.Mutex
	lines []string
}

func (f *feed) add(lines ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lines = append(f.lines, lines...)
}

func (f *feed) all() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lines
}

const feedSplit = "feed"

type feedReader struct {
	feed   *feed
	next   int
	follow bool
	onRead func()
}

func (f *feed) open(env *spi.ReceiverEnv, onRead func()) *feedReader {
	next, _ := strconv.Atoi(string(env.Positions[feedSplit]))
	return &feedReader{feed: f, next: next, follow: env.Mode == spi.Follow, onRead: onRead}
}

func (r *feedReader) Read(_ context.Context, chunk *spi.Chunk) error {
	lines := r.feed.all()
	switch {
	case r.next == len(lines) && r.follow:
		return spi.ErrCaughtUp
	case r.next == len(lines):
		return io.EOF
	}
	chunk.Source, chunk.Line = feedSplit, int64(r.next+1)
	for ; r.next < len(lines); r.next++ {
		chunk.Data = append(append(chunk.Data, lines[r.next]...), '\n')
	}
	chunk.Positions = []spi.Position{{Split: feedSplit, Value: []byte(strconv.Itoa(r.next))}}
	r.onRead()
	return nil
}

func (*feedReader) Wait(ctx context.Context) {
	select {
	case <-time.After(5 * time.Millisecond):
	case <-ctx.Done():
	}
}

func (*feedReader) Close() error { return nil }
