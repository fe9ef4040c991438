package spool

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

const (
	// readBudget is shared out as the size of each sender's reads.
	readBudget = 8 << 20
	// shortRecord is how much of an unfinished record any sender may hold. For more it needs a seat.
	shortRecord = 32 << 10
	seatBudget  = 64 << 20
	// seatPatience is how long a sender may keep us waiting for the rest of a long record, while others need its seat.
	seatPatience = 30 * time.Second
)

var errSlowRecord = errors.New("its end was too long in coming, while other senders waited for the memory")

// senders bounds the memory of all the streams that are being copied into one spool. Each stream may hold a short
// unfinished record. For a long one it takes one of a few seats, which is a semaphore, or waits until a seat is free.
type senders struct {
	count, waiting atomic.Int64
	seats          chan struct{}
	patience       time.Duration
}

func newSenders(maxRecord spi.Size) *senders {
	seats := max(2, seatBudget/max(maxRecord, shortRecord))
	return &senders{seats: make(chan struct{}, seats), patience: seatPatience}
}

// share is the most that one sender reads at a time.
func (s *senders) share() int {
	return int(min(max(readBudget/max(s.count.Load(), 1), 4<<10), spi.ChunkBytes))
}

// admit returns a reader for the cutter. interrupt must end ctx, and make r return.
func (s *senders) admit(
	ctx context.Context, interrupt context.CancelCauseFunc, r io.Reader, cutter *framing.Cutter,
) (_ io.Reader, leave func()) {
	s.count.Add(1)
	one := &sender{senders: s, ctx: ctx, interrupt: interrupt, source: r, cutter: cutter}
	return one, func() {
		one.stand()
		s.count.Add(-1)
	}
}

type sender struct {
	*senders
	ctx       context.Context
	interrupt context.CancelCauseFunc
	source    io.Reader
	cutter    *framing.Cutter

	seated bool
	// held is the size of the unfinished record at the last read, and waited is how long reads for it have taken.
	held   int
	waited time.Duration
}

func (s *sender) stand() {
	if s.seated {
		<-s.seats
		s.seated, s.waited = false, 0
	}
}

func (s *sender) Read(p []byte) (int, error) {
	held := s.cutter.Unfinished()
	if held <= shortRecord || held < s.held {
		s.stand()
	}
	s.held = held
	if held > shortRecord {
		if err := s.sit(); err != nil {
			return 0, err
		}
		defer s.watch()()
	}
	n, err := s.source.Read(p[:min(len(p), s.share())])
	if err != nil && s.ctx.Err() != nil {
		err = context.Cause(s.ctx)
	}
	return n, err
}

func (s *sender) sit() error {
	if s.seated {
		return nil
	}
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	select {
	case s.seats <- struct{}{}:
		s.seated = true
		return nil
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

// watch interrupts one read once the sender's time is up and its seat is wanted.
func (s *sender) watch() (stop func()) {
	began, done := time.Now(), make(chan struct{})
	timer := time.AfterFunc(s.patience-s.waited, func() {
		for s.waiting.Load() == 0 {
			select {
			case <-done:
				return
			case <-time.After(s.patience / 10):
			}
		}
		s.interrupt(errSlowRecord)
	})
	return func() {
		timer.Stop()
		close(done)
		s.waited += time.Since(began)
	}
}
