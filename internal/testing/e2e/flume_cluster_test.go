//go:build unix

package e2e

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// flumeListener returns the node that has logged an address with this port in its current run.
func (f *fleet) flumeListener(port string) (found *member) {
	f.t.Helper()
	f.await(func(context.Context) error {
		for _, m := range f.present() {
			if strings.Contains(m.stderr.String(), "address=127.0.0.1:"+port) {
				found = m
				return nil
			}
		}
		return os.ErrNotExist
	})
	return found
}

func TestAcknowledgedFlumeEventsOutliveTheListenersNode(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	port := freePort(t)
	f := newFleet(t, flumeTotals("node: any, listen: "+port)).startThree()
	f.members[0].weir("submit", "job.yaml").exits(0)
	f.awaitSpread()

	pushUntilAcknowledged(t, port, numbered("event%d", 1, 50)...)
	dead := f.flumeListener(port)
	dead.crash()
	must(t, os.RemoveAll(dead.data))

	pushUntilAcknowledged(t, port, numbered("event%d", 51, 100)...)
	f.awaitEvents(100, 51)
}

func TestFlumeListenerComesBackOnItsOwnNode(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	f := newFleet(t, flumeTotals("listen: "+port))
	f.startOne()
	home := f.addGuest().start()
	f.awaitMembers()
	home.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()

	pushUntilAcknowledged(t, port, numbered("event%d", 1, 50)...)
	home.crash()
	home.start()
	pushUntilAcknowledged(t, port, numbered("event%d", 51, 100)...)
	if at := f.flumeListener(port); at != home {
		t.Fatalf("the listener has moved to %s", at.name)
	}
	f.awaitEvents(100, 51)
}

// awaitEvents waits for the events up to last, of which those from firstResent on may have been sent twice.
func (f *fleet) awaitEvents(last, firstResent int) {
	f.t.Helper()
	f.await(func(context.Context) error {
		p := f.present()[0].weir("state", "demo")
		p.wait()
		return eachEventCounts(f.t, p.stdout.String(), last, func(n int) bool { return n >= firstResent })
	})
}
