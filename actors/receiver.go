package actors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin"
)

// receiver reads chunks while it has credit, and deals them to the mappers. Each read runs beside the actor and comes
// back as a message, so that a tick is never kept waiting.
//
// It takes: start, tick, pause, credit, settled, hurry, readResult.
type receiver struct {
	g     *generation
	plan  *job.Receiver
	self  feeder
	spool *spool // nil unless it listens

	epoch     *Epoch // nil before the first tick and after the last
	chunks    uint64 // dealt in this epoch
	bytes     int
	positions map[string][]byte
	moved     map[string][]byte // in this epoch
	// reported has the positions of each epoch that moved some and is not committed.
	reported [][]plugin.Position
	// parts has how much is unread of each part, and is nil until the reader has listed any.
	parts     map[string]int64
	credit    int
	load      []int     // chunks at each mapper
	heldSince time.Time // of back-pressure, as far as that is not in the status yet
	// acknowledger is the reader, if that is open and wants to know of commits.
	acknowledger plugin.Acknowledger

	reading, paused, ended, failing, askedForCut bool
	// waiting says that the last read found nothing, and caughtUp that some read in this epoch did.
	waiting, caughtUp bool

	// These belong to the read that is under way, if there is one.
	reader plugin.Reader
	waits  *backoff.ExponentialBackOff
	reads  sync.WaitGroup
	beside dispatcher
}

// hurry says that a sender waits for what is spooled to be committed.
type hurry struct{}

type readResult struct {
	chunk *plugin.Chunk
	err   error
}

func (r *receiver) handle(message any) error {
	switch m := message.(type) {
	case start:
		if r.waits, r.spool = newBackOff(), r.g.job.spool(r.plan); r.spool != nil {
			r.spool.hurry.Store(new(func() { r.g.send(r.self.address(), hurry{}) }))
		}
		r.beside = newDispatcher(r.g.stopped)
		r.positions, r.moved, r.load = map[string][]byte{}, map[string][]byte{}, make([]int, r.g.cores)
		for split, entry := range r.g.view.Under(stepKey(r.plan.Number, underPosition)) {
			r.positions[split] = entry.Value
		}
		for i, node := range r.g.placement.Slots {
			// Each node reads for itself, and passes chunks on only when it has more than it can handle.
			if r.plan.Spreads && r.g.placement.Shares[r.plan.Index] != nil && node != r.g.job.node {
				r.load[i] = 4
			}
		}
		// Enough to keep every core busy, and little enough for a barrier to get through in milliseconds.
		r.credit = (4*r.g.cores + 2) * plugin.ChunkBytes
		if len(r.g.placement.others(r.g.job.node)) > 0 {
			// Credit comes back from another node only after tens of milliseconds, when the cores on the way are busy.
			r.credit = max(r.credit, min(48*r.g.cores*plugin.ChunkBytes, int(r.g.job.config.Memory/4)))
		}
	case tick:
		r.endEpoch(m)
	case pause:
		r.paused = m.Paused
	case credit:
		if r.credit += m.Bytes; m.Mapper != noMapper {
			r.load[m.Mapper]--
		}
	case settled:
		if err := r.settle(); err != nil {
			return err
		}
	case readResult:
		if err := r.take(m); err != nil {
			return err
		}
	}
	if r.spool != nil && len(r.moved) > 0 && r.spool.awaitsCommit() {
		r.askForCut()
	}
	if !r.reading && !r.paused && !r.ended && r.epoch != nil && r.credit > 0 {
		r.startRead()
	}
	r.noteHeld(!r.reading && !r.ended && (r.paused || r.credit <= 0))
	return nil
}

func (r *receiver) noteHeld(held bool) {
	if !r.heldSince.IsZero() {
		share := time.Since(r.heldSince).Seconds() / float64(len(r.g.feeders(r.plan)))
		r.g.job.board.noteFlow(r.plan.Step, func(f *Flow) { f.HeldSeconds += share })
	}
	if r.heldSince = (time.Time{}); held {
		r.heldSince = time.Now()
	}
}

func (r *receiver) askForCut() {
	if !r.askedForCut && r.epoch != nil {
		r.askedForCut = true
		r.g.send(coordinatorAddress, cut{r.epoch.Number})
	}
}

func (r *receiver) settle() error {
	defer r.g.send(coordinatorAddress, acknowledged{})
	positions := r.reported[0]
	r.reported = r.reported[1:]
	if r.spool != nil {
		return r.spool.settle(positions)
	}
	if r.acknowledger != nil {
		r.acknowledger.Committed(positions)
	}
	return nil
}

func (r *receiver) startRead() {
	var positions map[string][]byte
	if r.reader == nil {
		positions = maps.Clone(r.positions)
	}
	r.reading = true
	idle, retry := r.waiting, r.failing
	r.reads.Add(1)
	r.beside.Schedule(func() {
		defer r.reads.Done()
		chunk := chunkPool.Get().(*plugin.Chunk)
		chunk.Reset()
		err := guarded(func() error { return r.read(r.g.ctx, chunk, positions, idle, retry) })
		r.g.send(r.self.address(), readResult{chunk, err})
	})
}

func (r *receiver) read(ctx context.Context, chunk *plugin.Chunk, positions map[string][]byte, idle, retry bool) (err error) {
	if retry {
		wait.For(ctx, r.waits.NextBackOff())
	} else {
		r.waits.Reset()
	}
	if r.reader == nil {
		open, env := r.plan.Open, r.g.job.receiverEnv(r.plan)
		if r.spool != nil {
			open = r.spool.opener(r.g)
		}
		env.Positions, env.Share = positions, plugin.Share{Index: r.self.Share, Count: len(r.g.feeders(r.plan))}
		reader, err := open(ctx, env)
		if err != nil {
			return err
		}
		r.reader = reader
	} else if idle {
		r.reader.Wait(ctx)
	}
	return r.reader.Read(ctx, chunk)
}

func (j *host) receiverEnv(r *job.Receiver) *plugin.ReceiverEnv {
	env := &plugin.ReceiverEnv{
		Mode: j.config.Mode, Log: j.config.Log.With("step", r.Handle), Stdin: j.config.Stdin, Projection: r.Projection,
		Trouble: func(err error) { j.board.setHealth(r.Step, err) },
	}
	if j.config.Mode != plugin.Once {
		env.Dir = spoolDir(j.config.Dir, r.Number)
	}
	return env
}

func (r *receiver) take(result readResult) error {
	wasFailing, err := r.failing, result.err
	r.reading, r.ended = false, err == io.EOF //nolint:errorlint // a wrapped EOF is a fault
	r.waiting = r.ended || errors.Is(err, plugin.ErrCaughtUp)
	r.caughtUp, r.failing = r.caughtUp || r.waiting, err != nil && !r.waiting
	switch {
	case plugin.IsFatal(err):
		return fmt.Errorf("%s: %w", r.plan.Handle, err)
	case r.failing:
		r.g.job.board.setHealth(r.plan.Step, err)
		r.closeReader()
		r.parts = nil // the next reader lists its own, and one that it lacks must not hold time back
	case wasFailing:
		r.g.job.board.setHealth(r.plan.Step, nil)
	}
	r.acknowledger, _ = r.reader.(plugin.Acknowledger)
	if r.parts == nil && r.plan.Spreads && !r.failing {
		r.parts = map[string]int64{} // a share may have none
	}
	if r.waiting {
		r.g.job.board.noteFlow(r.plan.Step, func(f *Flow) { f.UnreadBytes = 0 })
	}
	if r.ended {
		r.g.send(coordinatorAddress, inputEnded{r.self})
	}
	if err != nil || r.epoch == nil || !r.deal(result.chunk) {
		chunkPool.Put(result.chunk)
	}
	return nil
}

// deal notes a chunk's positions and, if it has records, sends it to the least busy mapper.
func (r *receiver) deal(chunk *plugin.Chunk) bool {
	for _, position := range chunk.Positions {
		r.moved[position.Split], r.positions[position.Split] = position.Value, position.Value
		if position.Value == nil {
			delete(r.positions, position.Split)
		}
	}
	for _, part := range chunk.Parts {
		if r.parts == nil {
			r.parts = map[string]int64{}
		}
		if r.parts[part.Name] = part.Unread; part.Gone {
			delete(r.parts, part.Name)
		}
	}
	r.g.job.board.noteFlow(r.plan.Step, func(f *Flow) {
		f.ReadBytes, f.UnreadBytes, f.Unread = f.ReadBytes+int64(len(chunk.Data)), chunk.Unread, 0
		for _, unread := range r.parts {
			f.Unread += unread
		}
	})
	if len(chunk.Data) == 0 && len(chunk.Refused) == 0 && chunk.Filtered == 0 {
		return false
	}
	// A spool is trimmed only by commits, so it needs them before it fills, however long the batch.
	if r.bytes += chunkCost(chunk); r.spool != nil && r.bytes > spoolLimit/4 {
		r.askForCut()
	}
	mapper := slices.Index(r.load, slices.Min(r.load))
	r.load[mapper]++
	r.credit -= chunkCost(chunk)
	r.g.send(Address{RoleMapper, 0, mapper}, mapChunk{r.epoch, r.self, r.chunks, chunk, nil})
	r.chunks++
	return true
}

func (r *receiver) endEpoch(t tick) {
	for _, mapper := range r.g.mappers() {
		r.g.send(mapper, barrier{t.Ending})
	}
	rep := report{
		Epoch: t.Ending.Number, From: r.self.address(),
		CaughtUp: r.caughtUp && !r.paused, Reachable: r.g.job.board.healthy(r.plan.Step),
	}
	rep.Parts = map[string]bool{}
	if r.parts == nil {
		rep.Parts[""] = rep.CaughtUp && !r.failing
	}
	for name, unread := range r.parts {
		rep.Parts[name] = unread == 0 && !r.paused && !r.failing
	}
	var positions []plugin.Position
	for split, value := range r.moved {
		change := set(stepKey(r.plan.Number, underPosition+split), value)
		change.Delete = value == nil
		change.Piece = r.g.view.Get(change.Key).Piece // a split that came with a backup has one
		rep.Changes, positions = append(rep.Changes, change), append(positions, plugin.Position{Split: split, Value: value})
	}
	r.g.send(coordinatorAddress, rep)
	r.epoch, r.chunks, r.bytes, r.caughtUp, r.askedForCut = t.Next, 0, 0, r.waiting, false
	if len(r.moved) > 0 {
		r.moved, r.reported = map[string][]byte{}, append(r.reported, positions)
	}
}

func (r *receiver) closeReader() {
	if r.reader != nil {
		if err := r.reader.Close(); err != nil {
			r.g.log(r.plan.Step).Warn("cannot close the input", "error", err)
		}
		r.reader = nil
	}
}

func (r *receiver) close() {
	r.reads.Wait()
	r.g.job.board.noteFlow(r.plan.Step, func(f *Flow) { f.Unread, f.UnreadBytes = 0, 0 })
	r.closeReader()
}
