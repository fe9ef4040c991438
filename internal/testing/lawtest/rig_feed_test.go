package lawtest

import (
	"context"
	"io"
	"path"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/plugin/spi"
)

func init() { spi.Register[feedOptions]("feed", "Reads a test's lines from memory.") }

type feedOptions struct {
	Name string `weir:"name,main,required" doc:"The rig and the feed."`
	spi.ReadOptions
}

func (o *feedOptions) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	reading, err := o.Plan(p)
	r, name := findRig(o.Name)
	f := r.feed(name)
	open := func(_ context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
		next, _ := strconv.Atoi(string(env.Positions[name]))
		return &feedReader{feed: f, hiccup: &r.hiccup, name: name, next: next, follow: env.Mode == spi.Follow, chunkLines: int(r.chunkLines.Load())}, nil
	}
	return spi.ReceiverPlan{Source: path.Base(o.Name), Reading: reading, Open: open}, err
}

// feed is a log of lines that outlives runs.
type feed struct {
	mu    sync.Mutex
	lines []string
	// withheld lines at the end are there, but slow to read.
	withheld int
	changed  chan struct{}
	// taken is how many lines a reader had passed on when it last came to wait for more, and rests tells of that.
	taken atomic.Int64
	rests chan struct{}
}

func (f *feed) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *feed) add(lines ...string) { f.change(func() { f.lines = append(f.lines, lines...) }) }

// withhold makes a read of the last lines hang, until it is called again for fewer.
func (f *feed) withhold(lines int) { f.change(func() { f.withheld = lines }) }

func (f *feed) look() (lines []string, readable int, changed <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lines, len(f.lines) - f.withheld, f.changed
}

type feedReader struct {
	feed             *feed
	hiccup           *fault
	name             string
	next, chunkLines int
	follow           bool
}

func (r *feedReader) Read(ctx context.Context, chunk *spi.Chunk) error {
	lines, readable, _ := r.feed.look()
	switch {
	case r.next == len(lines) && r.follow:
		return spi.ErrCaughtUp
	case r.next == len(lines):
		return io.EOF
	case r.next >= readable:
		r.Wait(ctx)
		return ctx.Err()
	}
	chunk.Source, chunk.Line = r.name, int64(r.next+1)
	for end := min(readable, r.next+r.chunkLines); r.next < end; r.next++ {
		chunk.Data = append(append(chunk.Data, lines[r.next]...), '\n')
	}
	chunk.Positions = []spi.Position{{Split: r.name, Value: []byte(strconv.Itoa(r.next))}}
	if r.name == "labels" {
		return nil // a lookup table that cannot be read at the start fails the job
	}
	return r.hiccup.strike()
}

func (r *feedReader) Wait(ctx context.Context) {
	r.feed.taken.Store(int64(r.next))
	select {
	case r.feed.rests <- struct{}{}:
	default:
	}
	if _, readable, changed := r.feed.look(); r.next >= readable {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (*feedReader) Close() error { return nil }
