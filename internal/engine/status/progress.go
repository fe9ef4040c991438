package status

import (
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/plugin/spi"
)

// Progress is what the coordinator knows of a job.
type Progress struct {
	// Now is the arrival time.
	Now     int64
	Batches uint64
	// Ended has the batches that have been committed since the last Progress.
	Ended   []EndedBatch
	Balance checkpoint.Balance
	// DeadLetters is how many the job keeps.
	DeadLetters int64
	// Paused says why no input is being read, if that is so.
	Paused string
	// Delivering says that the last epoch is committed.
	Delivering bool
	Warnings   []string
	// These go by step. State is empty until the generation's reducers have reported.
	State      map[int]state.Size
	Watermarks map[int]int64
	Sinks      map[int]SinkProgress
}

// SinkProgress is how far a sink has got with its committed output.
type SinkProgress struct {
	// Backlog is the size of the output that is not durable yet.
	Backlog int64
	// Unanswered is the first sequence that the sink has not answered for, or 0, and Newest is the last.
	Unanswered, Newest uint64
	// Refusing counts the rows that it has refused in output that is not durable yet, which are not dead letters yet.
	Refusing int64
}

// Update takes in the coordinator's progress. It keeps no part of p but the warnings.
func (t *Tracker) Update(p Progress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.update(p)
}

func (t *Tracker) update(p Progress) {
	s := &t.status
	if p.Paused != "" && s.Paused == "" {
		t.log.Warn("reading is paused: " + p.Paused)
	}
	for _, warning := range p.Warnings {
		if !slices.Contains(s.Warnings, warning) {
			t.log.Warn(warning)
		}
	}
	s.Batch = p.Batches
	s.Paused = p.Paused
	s.Waiting = false
	s.Warnings = p.Warnings
	s.DeadLetters = p.DeadLetters
	t.delivering = p.Delivering

	run := p.Balance.Totals(t.plan).Since(t.runStart)
	s.Run = RunStatus{Read: run.Read, Written: run.Written, Dead: run.Dead, FirstDead: s.Run.FirstDead}
	for i := range s.Steps {
		s.Steps[i].setCounts(p.Balance[s.Steps[i].Step])
	}
	for index, size := range p.State {
		s.Steps[index].Keys = size.Keys
		s.Steps[index].StateBytes = size.Bytes
	}
	for index, watermark := range p.Watermarks {
		if watermark != math.MinInt64 {
			s.Steps[index].Watermark = time.Unix(0, watermark).In(t.plan.Zone)
		}
	}
	for index, sink := range p.Sinks {
		s.Steps[index].Backlog = sink.Backlog
		t.sinks[index] = sink
	}
	t.addBatches(p.Ended, p.Now)
}

func (s *StepStatus) setCounts(counts checkpoint.Counts) {
	s.Counts = counts
	s.Used = counts.In - counts.Filtered - counts.Dead
	if s.Kind == spi.KindSink {
		s.Waiting = s.Used - counts.Out
		s.Used = counts.Out
	}
}

// Show shows the figures of a checkpoint, until a generation has newer ones.
func (t *Tracker) Show(saved *checkpoint.Checkpoint) {
	p := progressOf(saved, t.plan)
	runStart := saved.Identity().Before
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runStart = runStart
	t.update(p)
	t.meter = rateMeter{}
	t.committedAt = time.Time{}
	if p.Now != 0 {
		t.committedAt = time.Unix(0, p.Now)
	}
}

func progressOf(saved *checkpoint.Checkpoint, plan *job.Plan) Progress {
	stored := saved.Progress()
	p := Progress{
		Now:         stored.Now,
		Batches:     stored.Batches,
		Balance:     stored.Balance,
		DeadLetters: saved.CountDeadLetters(),
		State:       map[int]state.Size{},
		Watermarks:  map[int]int64{},
		Sinks:       map[int]SinkProgress{},
	}
	for _, r := range plan.Reducers {
		p.State[r.Index] = saved.State(r.Number).Size()
	}
	for _, clock := range plan.Clocks {
		if c := stored.Clocks[clock.Handle]; c.Field == clock.Field && len(c.Latest) > 0 {
			p.Watermarks[clock.Index] = min(c.Watermark, stored.Now-int64(clock.Disorder))
		}
	}
	for _, sink := range plan.Sinks {
		p.Sinks[sink.Index] = sinkProgressOf(saved.Output(sink.Number))
	}
	return p
}

func sinkProgressOf(unanswered []checkpoint.OutputSegment) SinkProgress {
	var p SinkProgress
	for _, segment := range unanswered {
		p.Backlog += segment.Weight()
	}
	if len(unanswered) > 0 {
		p.Unanswered = unanswered[0].Sequence
		p.Newest = unanswered[len(unanswered)-1].Sequence
	}
	return p
}

// OfStopped returns what a checkpoint can tell of a job that is stopped.
func OfStopped(saved *checkpoint.Checkpoint, plan *job.Plan) Status {
	t := NewTracker(plan, slog.New(slog.DiscardHandler))
	t.Show(saved)
	t.End(nil, true)
	return t.Status()
}

// OfWaiting returns what a checkpoint can tell of a run that has no coordinator, and whether that run has begun.
func OfWaiting(saved *checkpoint.Checkpoint, plan *job.Plan, runID string) (s Status, hasBegun bool) {
	t := NewTracker(plan, slog.New(slog.DiscardHandler))
	t.Show(saved)
	t.status.Waiting = true
	s = t.Status()
	hasBegun = saved.Identity().Run == runID
	if !hasBegun {
		s.Run = RunStatus{}
	}
	return s, hasBegun
}
