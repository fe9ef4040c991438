package delivery

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// numberLane prepares the one number of a test's segment as text. It leaves 2 to the writer, and refuses 5.
type numberLane struct{}

func (numberLane) Prepare(buffer []byte, blocks iter.Seq2[int, *record.Block], hint []byte) ([]byte, []spi.RefusedRow) {
	var n int64
	for _, block := range blocks {
		n, _ = block.Columns[0][0].AsInt()
	}
	prepared := fmt.Appendf(buffer[:0], "%d%s", n, hint)
	switch n {
	case 2:
		return nil, nil
	case 5:
		return prepared, []spi.RefusedRow{{Reason: errors.New("unfit")}}
	}
	return prepared, nil
}

// laneWriter notes what it is given of each delivery. What a lane makes of 6 does not fit.
type laneWriter struct {
	scriptedWriter
	given []string
}

func (*laneWriter) Fits(prepared []byte) (bool, []byte) { return prepared[0] != '6', []byte("!") }

func (w *laneWriter) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	if d.Prepared != nil {
		w.given = append(w.given, string(d.Prepared))
	} else {
		w.given = append(w.given, fmt.Sprint("rows of ", d.Blocks[0].Columns[0][0]))
	}
	return w.scriptedWriter.Write(ctx, d)
}

// testLanes has one lane, which works when its answer is awaited. It is also the coordinator, which takes any commit.
type testLanes struct {
	Coordinator
	lane       *Lane
	unanswered int
	// widest is the most that were unanswered at once.
	widest int
	dead   int64
}

func (l *testLanes) Start(task LaneTask) func() *Prepared {
	l.unanswered++
	l.widest = max(l.widest, l.unanswered)
	return func() *Prepared {
		l.unanswered--
		return l.lane.Prepare(task)
	}
}

func (l *testLanes) Commit(outcome Outcome, _ persistence.Change) error {
	for _, counts := range outcome.Report.Counts {
		l.dead += counts.Dead
	}
	return nil
}

func withLanes(sink *Sink) *testLanes {
	sink.plan.NewLane = func() spi.Lane { return numberLane{} }
	lanes := &testLanes{lane: NewLane(&job.Plan{Sinks: []*job.Sink{sink.plan}}, sink.config.Saved)}
	sink.config.Lanes = lanes
	sink.config.Coordinator = lanes
	sink.config.Ahead = 2
	return lanes
}

func TestLanesKeepTheOrderAndTheDeadLettersThroughAnOutage(t *testing.T) {
	writer := &laneWriter{scriptedWriter: scriptedWriter{failAt: 4}}
	sink, work := newTestSink(t, writer, make([]bool, 9)...)
	lanes := withLanes(sink)
	for _, durable := range []uint64{3, 9} {
		result, err := sink.Do(work)
		if err != nil || result.Outcome.Durable != durable || lanes.unanswered != 0 {
			t.Fatalf("got %+v, %v with %d tasks left; want durable up to %d", result, err, lanes.unanswered, durable)
		}
		fault.Must(lanes.Commit(result.Outcome, persistence.Change{}))
	}
	// The delivery that opens a writer has no lane.
	want := []string{"rows of 1", "rows of 2", "3", "4", "rows of 4", "5", "rows of 6", "7", "8!", "9!"}
	if !slices.Equal(writer.given, want) || lanes.dead != 1 {
		t.Errorf("the writer was given %q, and there are %d dead letters", writer.given, lanes.dead)
	}
}

func TestWhatLanesHaveMadeForOtherColumnsIsNotUsed(t *testing.T) {
	before, after := &laneWriter{}, &laneWriter{}
	sink, work := newTestSink(t, before, make([]bool, 5)...)
	withLanes(sink)
	sink.plan.Inputs = []*job.Edge{{}}
	sink.plan.Replan = func([]string, bool) (spi.SinkPlan, error) {
		return spi.SinkPlan{
			Open:    func(context.Context, *spi.SinkEnv) (spi.Writer, error) { return after, nil },
			NewLane: func() spi.Lane { return markingLane{} },
		}, nil
	}
	work.Segments[2].Name += " removed"
	_, err := sink.Do(work)
	if want := []string{"rows of 3", "rows of 4", "5 marked"}; err != nil || !slices.Equal(after.given, want) {
		t.Errorf("the writer with a column for removals was given %q, and the sink gave %v", after.given, err)
	}
}

type markingLane struct{}

func (markingLane) Prepare(_ []byte, blocks iter.Seq2[int, *record.Block], _ []byte) ([]byte, []spi.RefusedRow) {
	return numberLane{}.Prepare(nil, blocks, []byte(" marked"))
}

// swellingLane makes so many bytes of any segment.
type swellingLane int

func (l swellingLane) Prepare(_ []byte, blocks iter.Seq2[int, *record.Block], _ []byte) ([]byte, []spi.RefusedRow) {
	numberLane{}.Prepare(nil, blocks, nil)
	return make([]byte, l), nil
}

func TestLanesWorkOnlyAsFarAheadAsTheirAnswersFitInMemory(t *testing.T) {
	for answerBytes, want := range map[swellingLane]int{100: 8, 300: 3, 5000: 2} {
		writer := &laneWriter{}
		sink, work := newTestSink(t, writer, make([]bool, 30)...)
		lanes := withLanes(sink)
		sink.plan.NewLane = func() spi.Lane { return answerBytes }
		sink.config.Ahead = 8
		sink.config.AheadBytes = 1000
		_, err := sink.Do(work)
		if err != nil || len(writer.sequences) != 30 || lanes.widest != want {
			t.Errorf("with answers of %d bytes, %d were under way and not %d; it wrote %d and gave %v",
				answerBytes, lanes.widest, want, len(writer.sequences), err)
		}
	}
}

func TestADamagedSegmentStopsTheSinkOnlyAtItsTurn(t *testing.T) {
	writer := &laneWriter{}
	sink, work := newTestSink(t, writer, make([]bool, 5)...)
	withLanes(sink)
	work.Segments[3].Name = "missing"
	err := fault.Guard(func() error {
		_, err := sink.Do(work)
		return err
	})
	if !errors.Is(err, persistence.ErrDamaged) || !slices.Equal(writer.sequences, []uint64{1, 2, 3}) {
		t.Errorf("it wrote %v and gave %v", writer.sequences, err)
	}
}
