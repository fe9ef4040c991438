package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// scriptedWriter makes durable what it is given, but for the sequence at which it fails once.
type scriptedWriter struct {
	failAt    uint64
	sequences []uint64
	behind    []bool
}

func (w *scriptedWriter) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	if d.Sequence == w.failAt {
		w.failAt = 0
		return spi.Receipt{}, errors.New("an outage")
	}
	w.sequences = append(w.sequences, d.Sequence)
	w.behind = append(w.behind, d.Behind)
	return spi.Receipt{Durable: d.Sequence}, nil
}

func (*scriptedWriter) Close() error { return nil }

// newTestSink returns a sink, and work with a segment for each entry of endsBatch.
func newTestSink(t *testing.T, writer spi.Writer, endsBatch ...bool) (*Sink, Work) {
	ledger, err := persistence.OpenLedger(persistence.NewMemory())
	fault.Must(err)
	saved, release := checkpoint.Last(ledger)
	t.Cleanup(release)
	sink := &job.Sink{Step: &job.Step{Kind: spi.KindSink}}
	sink.Open = func(context.Context, *spi.SinkEnv) (spi.Writer, error) { return writer, nil }
	plan := &job.Plan{Spec: &job.Spec{}, Steps: []*job.Step{sink.Step}, Sinks: []*job.Sink{sink}}
	log := slog.New(slog.DiscardHandler)
	recording := epoch.RecorderConfig{Plan: plan, Ledger: ledger, Now: time.Now, OnDeadLetter: func(func() string) {}}
	s, err := NewSink(Config{
		Context:  t.Context(),
		Plan:     sink,
		Saved:    saved,
		Recorder: epoch.NewRecorder(recording),
		Status:   status.NewTracker(plan, log),
		Log:      log,
	})
	fault.Must(err)
	var work Work
	for i, ends := range endsBatch {
		segment := checkpoint.OutputSegment{Name: fmt.Sprint(i), Sequence: uint64(i + 1), EndsBatch: ends}
		block := &record.Block{Len: 1, Fields: []string{"n"}, Columns: [][]record.Value{{record.Int(int64(i + 1))}}}
		fault.Must(ledger.Put(segment.Name, record.AppendBlock(nil, block)))
		block.Removed = true
		fault.Must(ledger.Put(segment.Name+" removed", record.AppendBlock(nil, block)))
		work.Segments = append(work.Segments, segment)
	}
	return s, work
}

func TestASinkIsNotToldToWaitForABatchThatHasNotEnded(t *testing.T) {
	writer := &scriptedWriter{}
	sink, work := newTestSink(t, writer, true, false, true, false)
	if _, err := sink.Do(work); err != nil {
		t.Fatal(err)
	}
	if want := []bool{true, true, false, false}; !slices.Equal(writer.behind, want) {
		t.Errorf("the sink was behind at %v, not at %v", writer.behind, want)
	}
}

func TestAnOutageSendsTheSinkBackToWhatIsDurable(t *testing.T) {
	writer := &scriptedWriter{failAt: 2}
	sink, work := newTestSink(t, writer, true, true, true)
	result, err := sink.Do(work)
	if err != nil || result.Written != 1 || result.Outcome.Durable != 1 {
		t.Fatalf("after the outage: %+v, %v", result, err)
	}
	result, err = sink.Do(work)
	if err != nil || result.Outcome.Durable != 3 || !slices.Equal(writer.sequences, []uint64{1, 2, 3}) {
		t.Errorf("it wrote %v and gave %+v, %v", writer.sequences, result, err)
	}
}

func TestAHookEndsOnlyAnOutageOfItsOwn(t *testing.T) {
	sink, rows := newTestSink(t, &scriptedWriter{failAt: 1}, true)
	var hookErr error
	sink.plan.After = func(context.Context, *spi.SinkEnv) error { return hookErr }
	hook := Work{Hook: AfterHook}
	for i, step := range []struct {
		work    Work
		hookErr error
		isUp    bool
	}{{rows, nil, false}, {hook, nil, false}, {rows, nil, true}, {hook, errors.New("an outage"), false}, {hook, nil, true}} {
		hookErr = step.hookErr
		if _, err := sink.Do(step.work); err != nil || sink.config.Status.IsUp(sink.plan.Step) != step.isUp {
			t.Fatalf("after step %d the sink's health is wrong: %v", i, err)
		}
	}
}
