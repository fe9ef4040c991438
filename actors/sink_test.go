package actors

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

type behindRecorder struct{ behind []bool }

func (r *behindRecorder) Write(_ context.Context, d *plugin.Delivery) (plugin.Receipt, error) {
	r.behind = append(r.behind, d.Behind)
	return plugin.Receipt{}, nil
}

func (*behindRecorder) Close() error { return nil }

func TestASinkIsNotToldToWaitForABatchThatHasNotEnded(t *testing.T) {
	g, recorder := idleGeneration(t), &behindRecorder{}
	var err error
	g.ledger, err = persistence.OpenLedger(persistence.NewMemory())
	must(err)
	var m deliver
	for i, ends := range []bool{true, false, true, false} {
		m.Pieces = append(m.Pieces, outboxPiece{Piece: fmt.Sprint(i), Sequence: uint64(i + 1), EndsBatch: ends})
		must(g.ledger.Put(m.Pieces[i].Piece, nil))
	}
	must((&sinkActor{g: g, plan: &job.Sink{Step: &job.Step{}}, writer: recorder}).deliver(m))
	if want := []bool{true, true, false, false}; !slices.Equal(recorder.behind, want) {
		t.Errorf("the sink was behind at %v, not at %v", recorder.behind, want)
	}
}
