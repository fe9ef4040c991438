package jobtest

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/weir/weir/plugin/spi"
)

// input stands in for a receiver. A job is restarted only once all its input is committed, so it needs no positions.
type input struct {
	standIn
	// reader is the step that takes this input as its table, or nil.
	reader  *spi.Step
	reading *spi.Reading

	mu      sync.Mutex
	entries []entry // not cut yet
	ended   bool
	// cutter outlives restarts, as the header of a file does.
	cutter *cutter
	// more wakes the reader, and taken is closed when it waits again with nothing left.
	more  chan struct{}
	taken chan struct{}
}

// PlanReceiver implements [spi.Receiver].
func (in *input) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	var plan spi.ReceiverPlan
	err := in.planReal(func() (err error) {
		plan, err = in.step.Options.(spi.Receiver).PlanReceiver(p)
		return err
	})
	if err == nil {
		in.reading, err = inUTF8(plan.Reading, p)
	}
	if err != nil {
		return plan, err
	}
	if in.more = make(chan struct{}, 1); in.reader == nil {
		in.c.inputs = append(in.c.inputs, in)
	} else {
		in.c.lookups = append(in.c.lookups, in)
	}
	replaced := spi.ReceiverPlan{Source: in.step.Name, Reading: withRecords(in.reading)}
	// What cannot be read as a table is refused as one here too.
	if in.reader == nil || plan.Open != nil {
		replaced.Open = in.open
	}
	return replaced, nil
}

func (in *input) open(_ context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	source := in
	if in.reader != nil {
		// A table is read whole, each time.
		source = &input{entries: slices.Clone(in.entries), ended: true}
	}
	if source.cutter == nil {
		source.cutter = &cutter{reading: in.reading, projection: env.Projection, file: in.c.file}
	}
	return source, nil
}

// give adds input, and returns a channel that is closed once the engine has it all and knows that there is no more.
func (in *input) give(entries []entry) <-chan struct{} {
	taken := make(chan struct{})
	in.change(func() { in.entries, in.taken = append(in.entries, entries...), taken })
	return taken
}

func (in *input) setEnded(ended bool) { in.change(func() { in.ended = ended }) }

func (in *input) change(apply func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	apply()
	select {
	case in.more <- struct{}{}:
	default:
	}
}

// Read implements [spi.Reader].
func (in *input) Read(_ context.Context, chunk *spi.Chunk) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for ; len(in.cutter.chunks) == 0 && len(in.entries) > 0; in.entries = in.entries[1:] {
		if err := in.cutter.add(in.entries[0], len(in.entries) == 1); err != nil {
			return spi.Fatal(err)
		}
	}
	switch {
	case len(in.cutter.chunks) > 0:
		*chunk, in.cutter.chunks = in.cutter.chunks[0], in.cutter.chunks[1:]
		return nil
	case in.ended:
		return io.EOF
	}
	return spi.ErrCaughtUp
}

// Wait implements [spi.Reader]. The engine calls it only when it has dealt out all that was read.
func (in *input) Wait(ctx context.Context) {
	in.mu.Lock()
	if in.taken != nil && len(in.entries) == 0 {
		close(in.taken)
		in.taken = nil
	}
	in.mu.Unlock()
	select {
	case <-in.more:
	case <-ctx.Done():
	}
}

// Close implements [spi.Reader].
func (*input) Close() error { return nil }
