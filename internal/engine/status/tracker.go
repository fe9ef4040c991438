package status

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// Tracker keeps the status of one job in one process, and logs what is news. It outlives generations, and any goroutine
// may use it.
//
// Three kinds of fact meet here:
//
//   - [Progress] comes from the coordinator, and is as of the last commit.
//   - [Health] and [Flow] come from this node's actors as things happen.
//   - [News] brings the health and flow of other nodes.
//
// The unexported methods expect the caller to hold mu.
type Tracker struct {
	plan *job.Plan
	log  *slog.Logger

	mu     sync.Mutex
	status Status
	// runStart has the totals at the start of the run.
	runStart checkpoint.Totals
	// delivering says that delivering output is all that is left of the run.
	delivering bool
	history    History
	meter      rateMeter
	// committedAt is when the counts were last committed, if they ever were.
	committedAt time.Time
	// remindedAt is when the log last told of an outage.
	remindedAt time.Time
	disk       Health
	// elsewhere has what each other node reports, by step.
	elsewhere map[string]map[int]StepNews
	// writingSince has the start of each write that a sink on this node is in, by step.
	writingSince map[int]time.Time
	sinks        map[int]SinkProgress
	// refilled has a warning for each sink whose destination has been filled again in this run.
	refilled map[int]string
	// copies has the live copies of transforms and reducers on this node that report outages.
	copies map[*stepCopy]bool

	deliveries, deadLettersShown atomic.Int64
}

// NewTracker returns the tracker of a running job that has done nothing yet.
func NewTracker(plan *job.Plan, log *slog.Logger) *Tracker {
	return &Tracker{
		plan:         plan,
		log:          log,
		status:       Status{Name: plan.Name, State: running, Interval: plan.Batch.Seconds(), Steps: describeSteps(plan)},
		elsewhere:    map[string]map[int]StepNews{},
		writingSince: map[int]time.Time{},
		sinks:        map[int]SinkProgress{},
		refilled:     map[int]string{},
		copies:       map[*stepCopy]bool{},
	}
}

func describeSteps(plan *job.Plan) []StepStatus {
	var steps []StepStatus
	for _, step := range plan.Steps {
		outside := step.Kind == spi.KindReceiver || step.Kind == spi.KindSink || step.HasTable
		steps = append(steps, StepStatus{Step: step.Handle, Kind: step.Kind, Inputs: step.FedBy, Outside: outside})
	}
	for _, r := range plan.Receivers {
		steps[r.Index].Target = r.Source
	}
	for _, r := range plan.Reducers {
		steps[r.Index].HasResults = r.Output.Identified && !r.Derived
		steps[r.Index].Final = r.IsResult()
	}
	for _, s := range plan.Sinks {
		steps[s.Index].Target = s.Destination
		steps[s.Index].Promise = s.Promise
	}
	return steps
}

// Status returns a copy of the status as it is now.
func (t *Tracker) Status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.status
	s.Steps = t.steps()
	s.Warnings = slices.Concat(s.Warnings, slices.Sorted(maps.Values(t.refilled)))
	t.addRates(&s)
	return s.WithStorage(StorageDisk, t.disk)
}

// steps returns a copy of the steps' status, with the flow of all nodes and the worst health that any node reports.
func (t *Tracker) steps() []StepStatus {
	steps := slices.Clone(t.status.Steps)
	for index := range t.writingSince {
		steps[index].Flow = t.flow(index)
	}
	for _, reported := range t.elsewhere {
		for index, there := range reported {
			steps[index].Flow = steps[index].plus(there.Flow)
			steps[index].Health = worse(steps[index].Health, there.Health)
		}
	}
	return steps
}

// Wait says why none of the job's steps is running.
func (t *Tracker) Wait(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if reason != t.status.Paused {
		t.log.Warn("waiting: " + reason)
	}
	t.status.Paused = reason
	t.status.Waiting = true
	t.meter = rateMeter{}
}

// End says how the job has ended.
func (t *Tracker) End(err error, wasStopped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil:
		t.status.State = failed
		t.status.Error = err.Error()
	case wasStopped:
		t.status.State = stopped
	default:
		t.status.State = finished
	}
}

// NoteRefill says that a sink's destination is being filled again after a loss.
func (t *Tracker) NoteRefill(loss *checkpoint.SinkLoss) {
	handle := t.plan.Steps[loss.Sink].Handle
	if loss.Moved {
		t.log.Warn("the destination is new: it gets the current results, but no records or dropped windows from before",
			"step", handle)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log.Warn("filling the destination again from the job's state", "step", handle, "cause", loss.Cause)
	t.refilled[loss.Sink] = fmt.Sprintf("%s: %s; it was filled again from the job's state at %s",
		handle, loss.Cause, time.Now().In(t.plan.Zone).Format(time.DateTime))
}

// NoteDeadLetter keeps a description of the run's first few dead letters. It calls describe only for those.
func (t *Tracker) NoteDeadLetter(describe func() string) {
	const shown = 5
	if t.deadLettersShown.Load() >= shown {
		return
	}
	t.deadLettersShown.Add(1)
	description := describe()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.status.Run.FirstDead) == 0 && !t.plan.Once {
		t.log.Warn("a record has become a dead letter; `weir dead` lists them all", "letter", description)
	}
	t.status.Run.FirstDead = append(t.status.Run.FirstDead, description)
}
