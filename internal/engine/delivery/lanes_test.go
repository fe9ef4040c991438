package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// laneWriter checks that each delivery has its own rows, and that its lane has prepared just those.
type laneWriter struct {
	scriptedWriter
	prepared int
}

type notingLane struct{ rows string }

func (l *notingLane) Prepare(blocks []*record.Block) { l.rows = blocks[0].Columns[0][0].String() }

func (*laneWriter) NewLane() spi.Lane { return &notingLane{} }

func (w *laneWriter) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	rows := d.Blocks[0].Columns[0][0].String()
	l, isPrepared := d.Lane.(*notingLane)
	if rows != fmt.Sprint(d.Sequence) || isPrepared && l.rows != rows {
		return spi.Receipt{}, spi.Fatal(fmt.Errorf("delivery %d has the rows of %s, and the lane %v", d.Sequence, rows, l))
	}
	if isPrepared {
		w.prepared++
	}
	return w.scriptedWriter.Write(ctx, d)
}

func TestLanesKeepTheOrderThroughAnOutage(t *testing.T) {
	writer := &laneWriter{scriptedWriter: scriptedWriter{failAt: 4}}
	sink, work := newTestSink(t, writer, make([]bool, 9)...)
	sink.config.Lanes = 3
	for _, durable := range []uint64{3, 9} {
		result, err := sink.Do(work)
		if err != nil || result.Outcome.Durable != durable {
			t.Fatalf("got %+v, %v; want durable up to %d", result, err, durable)
		}
	}
	// The delivery that opens a writer has no lane.
	if !slices.Equal(writer.sequences, []uint64{1, 2, 3, 4, 5, 6, 7, 8, 9}) || writer.prepared != 8 {
		t.Errorf("it wrote %v, and %d had a lane", writer.sequences, writer.prepared)
	}
	if len(sink.idleLanes) != 3 {
		t.Errorf("there are %d lanes", len(sink.idleLanes))
	}
}

func TestADamagedSegmentStopsTheSinkOnlyAtItsTurn(t *testing.T) {
	writer := &laneWriter{}
	sink, work := newTestSink(t, writer, make([]bool, 5)...)
	sink.config.Lanes = 4
	work.Segments[3].Name = "missing"
	err := fault.Guard(func() error {
		_, err := sink.Do(work)
		return err
	})
	if !errors.Is(err, persistence.ErrDamaged) || !slices.Equal(writer.sequences, []uint64{1, 2, 3}) {
		t.Errorf("it wrote %v and gave %v", writer.sequences, err)
	}
}
