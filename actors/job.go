package actors

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// Job is a running job, on the node that has its coordinator.
type Job struct {
	*host
	// ledger is replaced at the start of each generation.
	ledger atomic.Pointer[persistence.Ledger]
	// current is the generation that is running, if one is, and running hands that to whoever waits for one.
	current atomic.Pointer[generation]
	running chan *generation
	replays replayQueue

	stopping, leaving, aborting context.Context
	stop, leave, abort          context.CancelFunc
	// stalled says why a finite run was stopped, if that was for lack of progress.
	stalled atomic.Pointer[error]
	done    chan struct{}
	err     error

	// The rest belongs to the goroutine of run.

	// loss is what the next generation has to make good, if anything.
	loss *checkpoint.SinkLoss
}

// Start matches the plan to the saved state and runs it. An edit that would orphan state gives [job.Problems].
func Start(config Config) (*Job, error) { return newHost(config).lead() }

func (h *host) lead() (*Job, error) {
	j := &Job{
		host:    h,
		running: make(chan *generation),
		replays: newReplayQueue(),
		done:    make(chan struct{}),
	}
	j.stopping, j.stop = context.WithCancel(context.Background())
	j.leaving, j.leave = context.WithCancel(context.Background())
	j.aborting, j.abort = context.WithCancel(context.Background())
	if err := fault.Guard(j.adopt); err != nil {
		return nil, cmp.Or(err, j.close())
	}
	go j.run()
	if j.config.Mode != spi.Follow {
		go j.stopWhenStalled()
	}
	return j, nil
}

// adopt commits the plan as the owner of the saved state.
func (j *Job) adopt() error {
	ledger, err := persistence.OpenLedger(j.config.Store)
	if err != nil {
		return err
	}
	saved, release := checkpoint.Last(ledger)
	defer release()
	adoption, err := j.match(saved)
	if err != nil {
		return err
	}
	if err := ledger.Commit(saved.Adopt(adoption)); err != nil {
		return err
	}
	j.ledger.Store(ledger)
	adopted, releaseAdopted := checkpoint.Last(ledger)
	defer releaseAdopted()
	j.status.Show(adopted)
	return nil
}

func (j *Job) match(saved *checkpoint.Checkpoint) (checkpoint.Adoption, error) {
	plan := j.config.Plan
	a := checkpoint.Adoption{Plan: plan, RunID: j.config.RunID}
	if !saved.HasBegun(a.RunID) {
		a.Resets = j.config.Reset
	}
	a.Before = saved.Steps(func(step int) bool { return j.spoolFolder().HasUnread(saved, step) })
	edit, err := plan.Preview(a.Before, a.Resets)
	a.After = edit.Saved
	// A node has asked the sinks when it took the job, and a first start has no state to spoil.
	if err != nil || j.config.Cluster != nil || len(a.Before.Steps) == 0 {
		return a, err
	}
	// A sink that no edit has touched is not asked, since a job that has run must start again after a crash.
	return a, plan.VerifySinks(j.stopping, a.Before, func(s *job.Sink) bool { return s.IsEdited(a.Before) })
}

// Stop asks the job to commit what it has read, deliver it, and end.
func (j *Job) Stop() { j.stop() }

// Leave asks the job to commit what it has read and end with [ErrLeft], so that another node can go on with it.
func (j *Job) Leave() { j.leave() }

// Abort ends the job at once, as a kill would.
func (j *Job) Abort() { j.abort() }

// Done is closed when the job has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

// Wait returns when the job has ended: nil if it finished or stopped cleanly.
func (j *Job) Wait() error {
	<-j.done
	return j.err
}

// Plan returns what the job runs.
func (j *Job) Plan() *job.Plan { return j.config.Plan }

// Advance moves the arrival time of a [Config.Stepped] job, and returns when the batch that this ends, if any, is
// committed and delivered. If the job ends first, it returns what [Job.Wait] does.
func (j *Job) Advance(to time.Time) error {
	for {
		select {
		case g := <-j.running:
			j.arrival.now(to.UnixNano())
			if _, err := g.request(g.ctx, message.Coordinator, message.AwaitRest{})(); err == nil {
				return nil
			}
		case <-j.done:
			return j.err
		}
	}
}
