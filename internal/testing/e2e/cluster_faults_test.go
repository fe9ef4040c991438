//go:build unix

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

// Each fault waits for the output to go on without the node, and again with it.

func (tr *traffic) role(m *member) string {
	if m == tr.coordinator() {
		return "the coordinator " + m.name
	}
	return "the worker " + m.name
}

func (tr *traffic) without(fault string) {
	tr.t.Helper()
	tr.awaitFlow(fault)
	tr.awaitMembers()
}

func (tr *traffic) with(m *member) {
	tr.t.Helper()
	m.away = false
	tr.awaitSpread()
	tr.awaitFlow("the joining of " + m.name)
}

func (tr *traffic) leaveAndReturn(m *member) {
	role := tr.role(m)
	m.away = true
	m.signal(syscall.SIGTERM)
	tr.without("the leave of " + role)
	m.exits(0)
	tr.with(m.start())
}

func (tr *traffic) killAndWipe(m *member) {
	role := tr.role(m)
	m.crash()
	must(tr.t, os.RemoveAll(m.data))
	tr.without("the kill of " + role)
	tr.with(m.start())
}

func (tr *traffic) killAndRestartAtOnce(m *member) {
	role := tr.role(m)
	m.crash()
	m.start()
	tr.awaitFlow("the restart of " + role)
	tr.with(m)
}

func (tr *traffic) pause(m *member) {
	role := tr.role(m)
	m.away = true
	m.signal(syscall.SIGSTOP)
	tr.without("the pause of " + role)
}

func (tr *traffic) pauseAndResume(m *member) {
	tr.pause(m)
	m.signal(syscall.SIGCONT)
	tr.with(m)
}

// resumeIntoStoppedJob wakes a node while nothing else writes, so any change is the stale node's.
func (tr *traffic) resumeIntoStoppedJob(m *member) {
	tr.pause(m)
	other := tr.present()[0]
	other.weir("stop", "demo").exits(0, "demo stopped")
	lastCommit := func() []byte {
		var backup bytes.Buffer
		tr.await(func(ctx context.Context) error {
			backup.Reset()
			return other.api().WriteBackup(ctx, &backup, "demo")
		})
		return backup.Bytes()
	}
	commit, files := lastCommit(), tr.look()
	m.signal(syscall.SIGCONT)
	m.away = false
	tr.awaitMembers()
	// Once it has exited, it has done all that it ever will.
	m.leave()
	if !bytes.Equal(commit, lastCommit()) || files != tr.look() {
		tr.t.Fatalf("the stale node has committed, or has shown %d files", tr.look()-files)
	}
	other.weir("submit", "job.yaml").exits(0)
	tr.with(m.start())
}

func (tr *traffic) cutOffAndHeal(m *member) {
	role := tr.role(m)
	m.away = true
	tr.network.isolated.Store(m.name)
	tr.without("the isolation of " + role)
	tr.network.isolated.Store("")
	tr.with(m)
}

func (tr *traffic) killAll(*member) {
	for _, m := range tr.members {
		m.signal(syscall.SIGKILL)
	}
	if tr.external != nil {
		tr.external.kill()
		tr.external.start()
	}
	for _, m := range tr.members {
		m.crash()
	}
	for _, m := range tr.members {
		m.start()
	}
	tr.awaitFlow("the kill of all")
	tr.awaitSpread()
}

func TestClusterKeepsTheLawWhenItsCoordinatorIsKilled(t *testing.T) {
	t.Parallel()
	tr := newFleet(t, threeBranches).startThree().startTraffic()
	tr.killAndWipe(tr.coordinator())
	tr.wantLaw()
}

func TestClusterKeepsTheLawThroughEveryFault(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	for _, nats := range []string{"embedded", "external"} {
		t.Run(nats, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, threeBranches)
			if nats == "external" {
				f.withExternalNATS()
			}
			tr := f.startThree().startTraffic()
			tr.leaveAndReturn(tr.coordinator())
			// The coordinator stays where it is until its node goes, so it is killed at least once.
			for _, m := range f.members {
				tr.killAndWipe(m)
			}
			tr.resumeIntoStoppedJob(tr.coordinator())
			tr.cutOffAndHeal(tr.coordinator())
			tr.killAll(nil)
			tr.with(tr.addGuest().start())
			tr.leaveAndReturn(tr.worker())
			tr.wantLaw()
		})
	}
}

// TestClusterSoak mixes faults for WEIR_TEST_SOAK (such as 10m), in the order that WEIR_TEST_SEED gives.
// WEIR_TEST_SOAK_NATS=external runs it on a NATS server of its own.
func TestClusterSoak(t *testing.T) {
	t.Parallel()
	length := soakLength(t)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("WEIR_TEST_SEED"), "1"), 10, 64)
	must(t, err)
	f := newFleet(t, threeBranches)
	if os.Getenv("WEIR_TEST_SOAK_NATS") == "external" {
		f.withExternalNATS()
	}
	tr := f.startThree().startTraffic()
	faults := []func(*member){
		tr.leaveAndReturn, tr.killAndWipe, tr.killAndRestartAtOnce, tr.pauseAndResume, tr.cutOffAndHeal, tr.killAll,
		func(*member) {
			if len(tr.members) == 3 {
				tr.with(tr.addGuest().start())
			}
		},
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for began := time.Now(); time.Since(began) < length; {
		time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
		faults[random.IntN(len(faults))](tr.members[random.IntN(len(tr.members))])
	}
	tr.wantLaw()
}
