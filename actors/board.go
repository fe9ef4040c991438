package actors

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
)

// board is where the parts of a job post its status. It outlives generations.
type board struct {
	plan *job.Plan
	log  *slog.Logger

	mu     sync.Mutex
	status Status
	// before is the balance at the start of the run.
	before   RunStatus
	advances int64 // of this generation
	ending   bool
	history  History
	reminded time.Time // of an outage
	// elsewhere has what each other node reports of the steps.
	elsewhere map[string]map[int]nodeStatus
	meter     rateMeter
	// committedAt is when the counts were last committed, if they ever were.
	committedAt time.Time
	// writingSince has the start of each write that a sink on this node is in, and sinks each sink's progress, by step.
	writingSince map[int]time.Time
	sinks        map[int]sinkProgress
	// refilled has a warning for each sink whose destination has been filled again in this run.
	refilled map[int]string

	progress, delivered, letters atomic.Int64
}

func newBoard(plan *job.Plan, log *slog.Logger) *board {
	b := &board{plan: plan, log: log, elsewhere: map[string]map[int]nodeStatus{}, status: Status{Name: plan.Name, State: "running", Interval: plan.Batch.Seconds()}}
	b.writingSince, b.sinks = map[int]time.Time{}, map[int]sinkProgress{}
	b.refilled = map[int]string{}
	for _, step := range plan.Steps {
		outside := step.Kind == plugin.KindReceiver || step.Kind == plugin.KindSink || step.HasTable
		b.status.Steps = append(b.status.Steps, StepStatus{Step: step.Handle, Kind: step.Kind, Inputs: step.FedBy, Outside: outside})
	}
	for _, r := range plan.Receivers {
		b.status.Steps[r.Index].Target = r.Source
	}
	for _, r := range plan.Reducers {
		b.status.Steps[r.Index].HasResults, b.status.Steps[r.Index].Final = r.Output.Identified && !r.Derived, isResult(r)
	}
	for _, s := range plan.Sinks {
		b.status.Steps[s.Index].Target, b.status.Steps[s.Index].Promise = s.Destination, s.Promise
	}
	return b
}

func (b *board) snapshot(spools []*spool) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.status
	s.Steps, s.Warnings = b.steps(), slices.Clone(s.Warnings)
	b.addPace(&s)
	s.Warnings = append(s.Warnings, slices.Sorted(maps.Values(b.refilled))...)
	for _, one := range spools {
		if one.log.Full() {
			s.Warnings = append(s.Warnings, "the spool of "+one.plan.Handle+" is full, so its senders wait")
		}
	}
	return s
}

func (b *board) noteRefill(loss *sinkLoss) {
	if loss.Moved {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	handle := b.plan.Steps[loss.Sink].Handle
	b.log.Warn("filling the destination again from the job's state", "step", handle, "cause", loss.Cause)
	b.refilled[loss.Sink] = fmt.Sprintf("%s: %s; it was filled again from the job's state at %s",
		handle, loss.Cause, time.Now().In(b.plan.Zone).Format(time.DateTime))
}

// steps returns a copy of the steps' status, each with the worst health that any node reports.
func (b *board) steps() []StepStatus {
	steps := slices.Clone(b.status.Steps)
	for index := range b.writingSince {
		steps[index].Flow = b.flow(index)
	}
	for _, reported := range b.elsewhere {
		for index, there := range reported {
			health := there.Health
			steps[index].Flow = steps[index].Flow.plus(there.Flow)
			shown := &steps[index].Health
			blocking := shown.Blocking || health.Blocking
			if shown.DownSince.IsZero() && (!health.DownSince.IsZero() || health.Outages > shown.Outages) {
				*shown = health
			}
			shown.Blocking = blocking
		}
	}
	return steps
}

// post copies what the coordinator knows, and logs what is news.
func (b *board) post(c *coordinator) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.advances != b.advances {
		b.progress.Add(min(c.advances, 1))
	}
	s := &b.status
	if c.paused != "" && s.Paused == "" {
		b.log.Warn("reading is paused: " + c.paused)
	}
	s.Batch, s.Paused, s.DeadLetters, b.advances, b.ending = c.progress.Batches, c.paused, c.letters.Count, c.advances, c.ending()
	s.Waiting = false
	for i := range s.Steps {
		step := &s.Steps[i]
		step.Counts = c.balance[step.Step]
		// Until the generation's reducers have reported, the sizes from before hold.
		if len(c.keys) > 0 {
			step.Keys, step.StateBytes = 0, 0
		}
		if step.Used = step.In - step.Filtered - step.Dead; step.Kind == plugin.KindSink {
			step.Used, step.Waiting = step.Out, step.Used-step.Out
		}
	}
	total := totals(b.plan, c.balance)
	s.Run.Read, s.Run.Written, s.Run.Dead = total.Read-b.before.Read, total.Written-b.before.Written, max(0, total.Dead-b.before.Dead)
	b.takeBatches(c)
	for from, size := range c.keys {
		s.Steps[from.Step].Keys += size.Keys
		s.Steps[from.Step].StateBytes += size.Bytes
	}
	for _, q := range c.queues {
		s.Steps[q.plan.Index].Backlog = q.bytes
		b.sinks[q.plan.Index] = q.progress()
	}
	for plan, clock := range c.clocks {
		if clock.Watermark != math.MinInt64 {
			s.Steps[plan.Index].Watermark = time.Unix(0, clock.Watermark).In(b.plan.Zone)
		}
	}
	var warnings []string
	for _, problem := range c.fields.missing(func(s fieldSighting) bool { return !s.Headed && !b.plan.Once }) {
		if warnings = append(warnings, problem.String()); !slices.Contains(s.Warnings, problem.String()) {
			b.log.Warn(problem.String())
		}
	}
	s.Warnings = warnings
}

func totals(plan *job.Plan, balance map[string]Counts) (total RunStatus) {
	for _, step := range plan.Steps {
		counts := balance[step.Handle]
		total.Dead += counts.Dead
		switch step.Kind {
		case plugin.KindReceiver:
			total.Read += counts.In
		case plugin.KindSink:
			total.Written, total.given = total.Written+counts.Out, total.given+counts.In
		}
	}
	return total
}

// setPaused says why there is no generation.
func (b *board) setPaused(reason string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if reason != b.status.Paused {
		b.log.Warn("waiting: " + reason)
	}
	b.status.Paused, b.status.Waiting = reason, true
	b.meter = rateMeter{}
}

// news returns what a worker has to tell of the steps that it runs.
func (b *board) news(node string, runs func(step *job.Step) bool) news {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := news{Node: node, Steps: map[int]nodeStatus{}, FirstDead: b.status.Run.FirstDead, Deliveries: b.delivered.Swap(0)}
	b.status.Run.FirstDead = nil
	for _, step := range b.plan.Steps {
		here := nodeStatus{Flow: b.flow(step.Index)}
		if runs(step) {
			here.Health = b.status.Steps[step.Index].Health
		}
		n.Steps[step.Index] = here
	}
	return n
}

func (b *board) takeNews(n news) {
	b.delivered.Add(n.Deliveries)
	for _, letter := range n.FirstDead {
		b.noteLetter(func() string { return letter })
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.elsewhere[n.Node] = n.Steps
}

// forgetNews comes between generations, whose steps may run in other places.
func (b *board) forgetNews() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.elsewhere)
}

// setHealth records how a receiver's or sink's last attempt went, and logs the start and end of an outage.
func (b *board) setHealth(step *job.Step, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := &b.status.Steps[step.Index].Health
	switch down := !h.DownSince.IsZero(); {
	case err == nil && down:
		b.log.Info("working again", "step", step.Handle, "after", time.Since(h.DownSince).Round(time.Millisecond))
		h.DownSince = time.Time{}
	case err != nil && !down:
		b.log.Warn("failing, and trying again", "step", step.Handle, "error", err)
		h.DownSince, b.reminded = time.Now(), time.Now()
		h.Outages++
	case err != nil && time.Since(b.reminded) > time.Minute:
		b.log.Warn("still failing, and trying again", "step", step.Handle, "for", time.Since(h.DownSince).Round(time.Second), "error", err)
		b.reminded = time.Now()
	}
	if err != nil {
		h.LastError = err.Error()
	}
}

func (b *board) noteFlow(step *job.Step, change func(f *Flow)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.status.Steps[step.Index].Flow)
}

// flow returns a step's flow on this node, with the time of a write that it is still in. The caller holds the mutex.
func (b *board) flow(index int) Flow {
	f := b.status.Steps[index].Flow
	if since, writing := b.writingSince[index]; writing {
		f.BusySeconds += time.Since(since).Seconds()
	}
	return f
}

// beginWriting counts a sink as busy until end is called.
func (b *board) beginWriting(sink *job.Step) (end func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writingSince[sink.Index] = time.Now()
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.status.Steps[sink.Index].Flow = b.flow(sink.Index)
		delete(b.writingSince, sink.Index)
	}
}

// noteDelivery counts a delivery that a sink has answered, and the rows that its destination took.
func (b *board) noteDelivery(sink *job.Step, d *plugin.Delivery, refused int) {
	b.delivered.Add(1)
	if len(d.Blocks) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	f := &b.status.Steps[sink.Index].Flow
	f.Sent, f.SentBy = f.Sent-int64(refused), b.flow(sink.Index).BusySeconds
	for _, block := range d.Blocks {
		f.Sent += int64(block.Len)
	}
}

func (b *board) healthy(step *job.Step) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status.Steps[step.Index].DownSince.IsZero()
}

// noteLetter keeps a description of the first few dead letters.
func (b *board) noteLetter(describe func() string) {
	const shown = 5
	if b.letters.Load() >= shown {
		return
	}
	b.letters.Add(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.status.Run.FirstDead) == 0 && !b.plan.Once {
		b.log.Warn("a record has become a dead letter; `weir dead` lists them all", "letter", describe())
	}
	b.status.Run.FirstDead = append(b.status.Run.FirstDead, describe())
}

func (b *board) deliveries() int64   { return b.delivered.Load() }
func (b *board) progressMade() int64 { return b.progress.Load() }

// waitingForSinks reports whether delivering is all that is left of the run.
func (b *board) waitingForSinks() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ending
}

func (b *board) stalledSinks() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var stalled []string
	for _, step := range b.steps() {
		switch {
		case step.Kind == plugin.KindSink && !step.DownSince.IsZero():
			stalled = append(stalled, "sink "+step.Step+" ("+step.LastError+")")
		case step.Backlog > 0:
			stalled = append(stalled, "sink "+step.Step)
		}
	}
	return cmp.Or(strings.Join(stalled, " and "), "a sink")
}

func (b *board) end(err error, stopped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case err != nil:
		b.status.State, b.status.Error = "failed", err.Error()
	case stopped:
		b.status.State = "stopped"
	default:
		b.status.State = "finished"
	}
}
