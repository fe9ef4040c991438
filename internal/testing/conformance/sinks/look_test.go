package sinks

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// These tests are of the engine's part in the looks of an idle sink, for which the fake will do.

func startIdle(t *testing.T) (*run, *fakeServer) {
	t.Parallel()
	r := newRig(t, fakeTarget(true, none), totals)
	running := r.start(spi.Follow, looksOften)
	running.deliver(words("a")...)
	return running, serverOf(r)
}

func (r *run) awaitLooks(more int64) {
	r.t.Helper()
	wanted := r.looks.Load() + more
	r.await("more looks", func(status.Status, status.StepStatus) bool { return r.looks.Load() >= wanted })
}

func (r *run) hadOutages(want int) {
	r.t.Helper()
	if health := r.engine.Status().Steps[r.sinkStep].Health; health.Outages != want {
		r.t.Fatalf("the sink's health is %+v, want %d outages", health, want)
	}
}

// hang makes the next call at a point wait for its context, and returns once it does. The function that it gives waits
// for the end of that, and wants it to have been cut short before any deadline.
func hang(t *testing.T, point *atomic.Pointer[fault]) (wantCutShort func()) {
	ended := make(chan error, 1)
	point.Store(new(fault(func(ctx context.Context) error {
		point.Store(nil)
		<-ctx.Done()
		ended <- ctx.Err()
		return ctx.Err()
	})))
	testserver.Wait(t, "the call to hang", func() bool { return point.Load() == nil })
	return func() {
		t.Helper()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Fatalf("the call ended with %v", err)
		}
	}
}

func TestAConnectionThatWasClosedWhileIdleIsNoOutage(t *testing.T) {
	running, server := startIdle(t)
	var calls atomic.Int64
	server.onLook.Store(new(fault(func(context.Context) error {
		if calls.Add(1)%2 == 1 {
			return errors.New("closed")
		}
		return nil
	})))
	running.awaitLooks(6)
	running.hadOutages(0)
}

func TestALookThatKeepsFailingIsOneOutageEvenIfItIsFatal(t *testing.T) {
	running, server := startIdle(t)
	// The fake still opens, and takes quiet batches.
	server.onLook.Store(new(fault(func(context.Context) error { return spi.Fatal(errors.New("unfit")) })))
	running.awaitHealth(true)
	running.awaitLooks(2)
	running.send()
	running.hadOutages(1)
	server.onLook.Store(nil)
	running.awaitHealth(false)
	running.hadOutages(1)
}

func TestRowsCutShortALookThatHangs(t *testing.T) {
	running, server := startIdle(t)
	wantCutShort := hang(t, &server.onLook)
	running.deliver(words("b")...)
	wantCutShort()
	running.hadOutages(0)
	running.holds("a 1", "b 1")
	running.awaitLooks(2)
}

func TestRowsCutShortALookThatHangsAsItOpens(t *testing.T) {
	running, server := startIdle(t)
	server.Down()
	wantCutShort := hang(t, &server.onOpen)
	server.Up()
	running.deliver(words("b")...)
	wantCutShort()
	running.holds("a 1", "b 1")
}

func TestAStopDoesNotWaitForALookThatHangs(t *testing.T) {
	running, server := startIdle(t)
	wantCutShort := hang(t, &server.onLook)
	running.stop()
	wantCutShort()
}
