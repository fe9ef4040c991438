package cluster

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/persistence"
)

const (
	// pendingBytes bounds the segments of one store that are not durable yet.
	pendingBytes = 32 << 20
	// publishingBytes bounds what a node has sent to JetStream with no answer yet. Heartbeats queue behind it, and with
	// more a slow disk would make every try time out and be sent again.
	publishingBytes = 4 << 20
	// leastWeight is what even a tiny segment counts for against those, so that their number has a bound too.
	leastWeight = 16 << 10
)

// window bounds bytes that are on their way. Something larger than the whole window goes alone.
type window struct {
	size int64
	room *semaphore.Weighted
}

func newWindow(size int64) window { return window{size: size, room: semaphore.NewWeighted(size)} }

func (w window) enter(ctx context.Context, bytes int) (leave func(), err error) {
	weight := min(max(int64(bytes), leastWeight), w.size)
	if err := w.room.Acquire(ctx, weight); err != nil {
		return nil, fmt.Errorf("%w: %w", persistence.ErrUnavailable, err)
	}
	return func() { w.room.Release(weight) }, nil
}

// pendingPut is a segment on its way to JetStream.
type pendingPut struct {
	data []byte
	// err is set before done is closed.
	err  error
	done chan struct{}
}

func (p *pendingPut) wait() error {
	<-p.done
	return p.err
}

// Put implements [persistence.Store].
func (s *Store) Put(name string, data []byte) error { return s.StartPut(s.ctx, name, data)() }

// StartPut implements [persistence.Remote].
func (s *Store) StartPut(ctx context.Context, name string, data []byte) (wait func() error) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(s.ctx, cancel)
	leave, err := s.pending.enter(ctx, len(data))
	if err != nil {
		detach()
		cancel()
		return func() error { return err }
	}
	put := &pendingPut{data: slices.Clone(data), done: make(chan struct{})}
	s.local.pending.Store(name, put)
	go func() {
		put.err = s.cluster.putSegment(ctx, s.state, name, put.data)
		if put.err == nil {
			s.local.keep(name, put.data)
		}
		s.local.pending.Delete(name)
		leave()
		detach()
		cancel()
		close(put.done)
	}()
	return put.wait
}
