package sinks

import (
	"maps"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// These tests are of the engine's part in a loss, for which the fake will do.

func TestWindowsAreWrittenAgainWhileTheStateHasThemAll(t *testing.T) {
	t.Parallel()
	for _, table := range []bool{true, false} {
		r := newRig(t, fakeTarget(table, none), tumbling)
		r.drain(at(1, "a"), at(11, "a"), at(12, "a"), at(21, "b"))
		r.lose("all")
		r.drain()
		r.holds("a 1", "a 2", "b 1")
	}
}

func TestAWindowThatWasEmittedEarlyIsWrittenAgain(t *testing.T) {
	t.Parallel()
	early := tumbling
	early.steps = []string{eventTime, "count: {by: word, over: 10s, emit: changed}"}
	r := newRig(t, fakeTarget(true, none), early)
	running := r.start(spi.Follow, looksOften)
	running.deliver(at(1, "a"), at(11, "b"))
	r.lose("all")
	running.awaitRefill()
	r.holds("a 1", "b 1")
}

func TestALossStopsTheJobOnceAWindowIsDropped(t *testing.T) {
	t.Parallel()
	brief := tumbling
	brief.steps = []string{"time: {field: at, disorder: 0s, idle: 1h, keep: 0s}", "count: {by: word, over: 10s}"}
	r := newRig(t, fakeTarget(true, none), brief)
	running := r.start(spi.Follow, how{})
	running.deliver(at(1, "a"), at(11, "a"), at(21, "a"))
	running.deliver(at(31, "a"))
	running.stop()
	r.lose("all")
	r.failsWith("does not hold every row")
}

func TestRecordsFromBeforeAnEditAreNotForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t, fakeTarget(false, none), records)
	r.drain(`{"n":1,"word":"a"}`)
	r.job = totals
	r.drain(words("a")...)
	r.lose("all")
	r.failsWith("does not hold every row")
}

func serverOf(r *rig) *fakeServer {
	found, _ := fakeServers.Load(r.Options["name"])
	return found.(*fakeServer)
}

func TestAStopDoesNotWaitForAnIdleSinkWhoseServerHangs(t *testing.T) {
	t.Parallel()
	r := newRig(t, fakeTarget(true, none), totals)
	running := r.start(spi.Follow, how{})
	running.deliver(words("a")...)
	serverOf(r).hung.Store(true)
	testserver.Wait(t, "a quiet batch", serverOf(r).hanging.Load)
	running.stop()
	r.holds("a 1")
}

// snapshot returns a function that takes a fake destination back to what it is now.
func snapshot(r *rig) (revert func()) {
	s := serverOf(r)
	rows, markers := maps.Clone(s.rows), maps.Clone(s.markers)
	return func() { s.rows, s.markers = rows, markers }
}

func TestARevertedTableIsBroughtUpToDate(t *testing.T) {
	t.Parallel()
	r := newRig(t, fakeTarget(true, none), totals)
	r.drain(words("a", "b")...)
	revert := snapshot(r)
	r.drain(words("a", "c")...)
	revert()
	r.drain()
	r.holds("a 2", "b 1", "c 1")
}

func TestARevertedTableThatMayHoldRemovedRowsStopsTheJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, fakeTarget(true, none), notTwo)
	r.drain(words("a", "b")...)
	revert := snapshot(r)
	r.drain(words("a")...)
	revert()
	r.failsWith("has removed since")
	r.lose("all")
	r.drain()
	r.holds("b 1")
}

func TestOutputThatARefillSupersedesIsInTheBalance(t *testing.T) {
	t.Parallel()
	r := newRig(t, fakeTarget(true, none), totals)
	running := r.start(spi.Follow, how{})
	running.deliver(words("a", "b")...)
	r.Faults.Down()
	running.send(words("a")...)
	r.lose("all")
	r.Faults.Up()
	running.awaitRefill()
	r.holds("a 2", "b 1")
	if sink := r.status.Steps[running.sinkStep]; sink.In != 5 || sink.Filtered != 1 || sink.Out != 4 {
		t.Errorf("the sink's balance is %+v", sink.Counts)
	}
	if warnings := strings.Join(r.status.Warnings, "\n"); !strings.Contains(warnings, "fake: the marker is gone") {
		t.Errorf("the warnings do not name the cause: %q", warnings)
	}
}
