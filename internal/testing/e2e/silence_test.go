//go:build unix

package e2e

import (
	"strings"
	"syscall"
	"testing"
)

func TestSocketWhoseServerHangsIsDownAfterItsStall(t *testing.T) {
	t.Parallel()
	source := serve(t, "0")
	j := newJob(t, "batch: 50ms\nsteps: [socket: {connect: '"+source.Addr().String()+"', stall: 300ms}, stdout]")
	p := j.once()
	source.accept()
	p.exits(1, "has sent nothing for 300ms")

	p = j.run()
	source.accept()
	p.awaitLog("has sent nothing for 300ms")
	source.accept()
}

func TestStopReadsWhatTheSpoolHolds(t *testing.T) {
	t.Parallel()
	source := serve(t, "0")
	j := newJob(t, "batch: 50ms\nsteps: [socket: '"+source.Addr().String()+"', stdout]")
	p := j.run()
	// The half line reaches the spool only at the stop.
	send(t, source.accept(), "whole\nhal")
	p.awaitOutput("whole")
	p.signal(syscall.SIGTERM)
	// An overloaded machine may run out of time for it, and must then say so.
	if strings.Contains(p.exits(0).stderr.String(), "still waits in the spool") {
		p = j.run()
	}
	p.await(func() error { return holds(j.weir("dead").output(), `"hal"`, "stopped before the end") })
}
