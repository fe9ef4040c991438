package actors

import (
	"context"
	"errors"
	"io"
	"maps"
	"sync"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

// source runs a receiver's [spi.Reader] beside its actor, one read at a time, so that a slow read never keeps a tick
// waiting. Each read comes back to the actor as a [readResult].
type source struct {
	g    *generation
	plan *job.Receiver
	id   epoch.ReceiverID
	// spool, if set, is read in place of the receiver's own input.
	spool *spool.Spool
	// ranges is nil unless other cores read for the reader.
	ranges  *ranges
	trouble func(error)

	beside dispatcher
	reads  sync.WaitGroup
	// acknowledger is the reader, if that is open and wants to know of commits. Unlike the reader, it may be used
	// during a read.
	acknowledger spi.Acknowledger

	// These belong to the read that is under way, if there is one. reader is nil until it is opened, and after a failure.
	reader spi.Reader
	pauses *backoff.ExponentialBackOff
}

type readResult struct {
	chunk *spi.Chunk
	// taken is set if the chunk's data is that of a range.
	taken *startedRange
	err   error
}

// readOutcome is how a read has ended.
type readOutcome uint8

const (
	gotChunk readOutcome = iota
	// caughtUp says that there is nothing to read for now, and inputEnded that there never will be.
	caughtUp
	inputEnded
	readFailed
)

func outcomeOf(err error) readOutcome {
	switch {
	case err == nil:
		return gotChunk
	case err == io.EOF: //nolint:errorlint // A wrapped EOF is a fault.
		return inputEnded
	case errors.Is(err, spi.ErrCaughtUp):
		return caughtUp
	}
	return readFailed
}

func (o readOutcome) foundNothing() bool { return o == caughtUp || o == inputEnded }

func newSource(g *generation, plan *job.Receiver, id epoch.ReceiverID, from *spool.Spool, trouble func(error)) *source {
	return &source{
		g: g, plan: plan, id: id, spool: from, trouble: trouble,
		beside: newDispatcher(message.ReceiverAt(id), g.stopped), pauses: wait.NewBackOff(),
	}
}

// startRead goes on from some positions if it has to open a reader.
func (s *source) startRead(last readOutcome, positions map[string][]byte) {
	var from map[string][]byte
	if s.reader == nil {
		from = maps.Clone(positions)
	}
	s.reads.Add(1)
	s.beside.Schedule(func() {
		defer s.reads.Done()
		chunk := message.NewInput()
		err := fault.Guard(func() error { return s.read(s.g.ctx, chunk, last, from) })
		s.g.send(message.ReceiverAt(s.id), readResult{chunk: chunk, taken: s.ranges.endRead(), err: err})
	})
}

func (s *source) read(ctx context.Context, chunk *spi.Chunk, last readOutcome, from map[string][]byte) error {
	if last == readFailed {
		wait.For(ctx, s.pauses.NextBackOff())
	} else {
		s.pauses.Reset()
	}
	if s.reader == nil {
		reader, err := s.open(ctx, from)
		if err != nil {
			return err
		}
		s.reader = reader
	} else if last == caughtUp {
		s.reader.Wait(ctx)
	}
	return s.reader.Read(ctx, chunk)
}

func (s *source) open(ctx context.Context, from map[string][]byte) (spi.Reader, error) {
	if s.spool != nil {
		return s.spool.NewReader(s.g.saved, from), nil
	}
	env := s.g.host.receiverEnv(s.plan)
	env.Positions = from
	env.Trouble = s.trouble
	env.Share = spi.Share{Index: s.id.Share, Count: len(s.g.layout.Receivers(s.plan))}
	if s.ranges != nil {
		env.Ranges = s.ranges
	}
	return s.plan.Open(ctx, env)
}

// endRead comes when the actor has the read's result.
func (s *source) endRead(outcome readOutcome) {
	if outcome == readFailed {
		s.closeReader()
	}
	s.acknowledger, _ = s.reader.(spi.Acknowledger)
}

func (s *source) acknowledge(committed []spi.Position) {
	if s.acknowledger != nil {
		s.acknowledger.Committed(committed)
	}
}

func (s *source) closeReader() {
	if s.reader == nil {
		return
	}
	if err := s.reader.Close(); err != nil {
		s.g.host.log(s.plan.Step).Warn("cannot close the input", "error", err)
	}
	s.reader = nil
}

// close waits for a read that is under way, which the end of the generation cuts short.
func (s *source) close() {
	s.reads.Wait()
	s.closeReader()
}
