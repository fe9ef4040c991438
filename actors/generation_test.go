package actors

import (
	"context"
	"errors"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
)

// heldStore finishes a put when the test sends its outcome.
type heldStore struct {
	persistence.Remote
	outcomes chan error
}

func (heldStore) Head() (string, error) { return "", nil }

func (s heldStore) StartPut(context.Context, string, []byte) func() error {
	return func() error { return <-s.outcomes }
}

// generationOn returns a generation with no actors, and the epochs whose reports have reached its coordinator.
func generationOn(t *testing.T, store heldStore) (g *generation, reported chan uint64) {
	h := newHost(Config{Plan: &job.Plan{Spec: &job.Spec{}}, Store: store, Dir: t.TempDir()})
	t.Cleanup(func() { _ = h.close() })
	ledger, err := persistence.OpenLedger(store)
	if err != nil {
		t.Fatal(err)
	}
	g = h.newGeneration(ledger, Assignment{})
	reported = make(chan uint64, 10)
	g.pids[message.Coordinator] = h.system.Root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		if report, isReport := c.Message().(message.Report); isReport {
			reported <- report.Epoch
		}
	}))
	return g, reported
}

func TestReportWaitsForItsSegmentsAndAFailedPutEndsTheGeneration(t *testing.T) {
	store := heldStore{outcomes: make(chan error)}
	g, reported := generationOn(t, store)
	self := message.MapperAt(0)
	recorder := g.newRecorder(self)
	// A receiver's report is not held, so it shows that nothing came before it.
	wantNoReport := func() {
		t.Helper()
		const marker = 99
		g.report(message.ReceiverAt(epoch.ReceiverID{}), &epoch.Epoch{Number: marker}, epoch.Report{})
		if number := <-reported; number != marker {
			t.Fatalf("epoch %d was reported without its segment", number)
		}
	}

	recorder.WriteSegment([]byte("data"))
	g.report(self, &epoch.Epoch{Number: 1}, recorder.Take())
	g.report(self, &epoch.Epoch{Number: 2}, recorder.Take())
	wantNoReport()
	store.outcomes <- nil
	if first, second := <-reported, <-reported; first != 1 || second != 2 {
		t.Errorf("the reports came as %d and %d", first, second)
	}

	recorder.WriteSegment([]byte("data"))
	g.report(self, &epoch.Epoch{Number: 3}, recorder.Take())
	store.outcomes <- persistence.ErrUnavailable
	if err := <-g.ended; !errors.Is(err, persistence.ErrUnavailable) {
		t.Errorf("the generation ended with %v", err)
	}
	wantNoReport()
}

func TestSinkNamesNoSegmentThatIsNotDurable(t *testing.T) {
	store := heldStore{outcomes: make(chan error, 1)}
	g, _ := generationOn(t, store)
	store.outcomes <- persistence.ErrUnavailable
	err := fault.Guard(func() error {
		g.newRecorder(message.Address{Role: message.RoleSink}).WriteSegment([]byte("dead letters"))
		return nil
	})
	if !errors.Is(err, persistence.ErrUnavailable) {
		t.Errorf("writing gave %v", err)
	}
}
