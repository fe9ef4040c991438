package spool

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

// cutOne admits a sender that has sent text, and gives the outcome of cutting its first record.
func cutOne(t *testing.T, s *senders, text string) (rest io.Writer, outcome chan error) {
	reading, err := spi.ReadOptions{}.Plan(&spi.Planner{})
	if err != nil {
		t.Fatal(err)
	}
	cutter, _ := framing.NewCutter(reading, spi.Projection{All: true}, 0, nil)
	ours, theirs := net.Pipe()
	t.Cleanup(func() { _ = theirs.Close() })
	ctx, interrupt := context.WithCancelCause(t.Context())
	conn, _ := interruptible(ctx, ours)
	r, leave := s.admit(ctx, interrupt, conn, cutter)
	outcome = make(chan error, 1)
	go func() { _, _ = io.WriteString(theirs, text) }()
	go func() {
		defer leave()
		outcome <- cutter.Cut(r, new(spi.Chunk))
	}()
	return theirs, outcome
}

func TestLongRecordsTakeTurnsAndShortOnesDoNotWait(t *testing.T) {
	long := strings.Repeat("x", 2*spi.ChunkBytes)
	for _, patience := range []time.Duration{time.Hour, 200 * time.Millisecond} {
		s := &senders{seats: make(chan struct{}, 1), patience: patience}
		rest, first := cutOne(t, s, long)
		for len(s.seats) == 0 {
			time.Sleep(time.Millisecond)
		}
		if _, short := cutOne(t, s, "a\n"); <-short != nil {
			t.Fatal("a short record was not read")
		}
		_, second := cutOne(t, s, long+"\n")
		want := errSlowRecord
		if patience == time.Hour {
			for want = nil; s.waiting.Load() == 0; time.Sleep(time.Millisecond) {
				if len(second) > 0 {
					t.Fatal("a long record was read with no seat")
				}
			}
			_, _ = io.WriteString(rest, "\n")
		}
		if got, next := <-first, <-second; !errors.Is(got, want) || next != nil {
			t.Errorf("with a patience of %v: %v, and then %v", patience, got, next)
		}
	}
}
