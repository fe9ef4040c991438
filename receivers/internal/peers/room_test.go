package peers

import (
	"bufio"
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

const large = 8 << 20

var zeros = make([]byte, large)

// countingSpool is full until room is closed.
type countingSpool struct {
	spi.Spool
	room  chan struct{}
	bytes atomic.Int64
}

func (s *countingSpool) Keep(_ context.Context, chunk *spi.Chunk) error {
	<-s.room
	s.bytes.Add(int64(len(chunk.Data)))
	return nil
}

func newInbox(t *testing.T) (*Inbox, *countingSpool) {
	reading, err := framing.PlanMessages(spi.ReadOptions{}, &spi.Planner{})
	if err != nil {
		t.Fatal(err)
	}
	spool := &countingSpool{room: make(chan struct{})}
	return &Inbox{Env: &spi.ReceiverEnv{}, Spool: spool, Reading: reading, Limit: 2 * large}, spool
}

// receive takes one message of a size from a sender that stalls after sent bytes.
func receive(ctx context.Context, in *Inbox, size, sent int) error {
	ours, theirs := net.Pipe()
	go func() { _, _ = theirs.Write(zeros[:sent]) }()
	return in.Talk(ctx, ours, "sender", func(p *Peer) error {
		if err := p.Body(Stream{bufio.NewReaderSize(p, ReadBytes)}, size); err != nil {
			return err
		}
		return errors.Join(p.End(), p.Keep())
	})
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestManyLargeMessagesTakeTurnsAndNoneIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const senders = 24
		in, spool := newInbox(t)
		close(spool.room)
		var all sync.WaitGroup
		for range senders {
			all.Go(func() {
				if err := receive(t.Context(), in, large, large); err != nil {
					t.Error(err)
				}
			})
		}
		if all.Wait(); spool.bytes.Load() != senders*(large+1) || in.room.lent != 0 {
			t.Errorf("%d bytes were kept, and %d are still lent", spool.bytes.Load(), in.room.lent)
		}
	})
}

func TestStalledSendersHoldBoundedMemoryAndGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const senders = 24
		in, spool := newInbox(t)
		close(spool.room)
		before := liveHeap()
		ctx, stop := context.WithCancel(t.Context())
		var all sync.WaitGroup
		var dropped atomic.Int32
		for range senders {
			all.Go(func() {
				if errors.Is(receive(ctx, in, large, large-1), errStalled) {
					dropped.Add(1)
				}
			})
		}
		synctest.Wait()
		if held := liveHeap() - before; held > sharedBytes+in.Limit+senders*2*ownBytes {
			t.Errorf("the senders hold %d MiB", held>>20)
		}
		began := time.Now()
		if err := receive(ctx, in, 1000, 1000); err != nil || time.Since(began) > 0 {
			t.Errorf("a small message took %v: %v", time.Since(began), err)
		}
		if err := receive(ctx, in, large, large); err != nil || dropped.Load() == 0 {
			t.Errorf("a large message gave %v, after %d senders were dropped", err, dropped.Load())
		}
		stop()
		all.Wait()
	})
}

func TestSenderThatWaitsForTheSpoolIsNotTakenForStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, spool := newInbox(t)
		in.room.lent = sharedBytes
		var all sync.WaitGroup
		for range 2 {
			all.Go(func() {
				ours, theirs := net.Pipe()
				go func() { _, _ = theirs.Write(zeros) }()
				err := in.Talk(t.Context(), ours, "sender", func(p *Peer) error {
					return errors.Join(p.Body(Stream{bufio.NewReader(p)}, large), p.End(), p.Keep(), p.ctx.Err())
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(10 * stall)
		close(spool.room)
		all.Wait()
	})
}
