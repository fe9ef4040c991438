// Package actors runs a planned job on protoactor-go. docs/internals.md is its map. It carries no promise to other
// modules.
package actors

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// Config says how to run a job. Plan, Store and Dir are required.
type Config struct {
	Plan  *job.Plan
	Store persistence.Store
	// Dir holds the spools and paged-out state.
	Dir  string
	Mode plugin.Mode
	// Reset names steps that start empty, or is [ResetAll] or [ResetLetters].
	Reset []string
	// ReadNothing keeps the receivers shut, for a job that is started only for [Job.Replay].
	ReadNothing bool

	// Cores is the number of mappers, and of reducers for each step. By default it is the number that Go may use.
	Cores int
	// Memory is the budget in bytes for state and buffers.
	Memory int64
	// StopPatience is how long a stop waits for a sink that makes no progress, or for a step that does not answer.
	StopPatience time.Duration
	// StallPatience is how long a finite run goes on with no progress while a step is down: 5 minutes by default.
	StallPatience time.Duration
	// LookPause is how long a sink is idle before each look at its destination: 5 seconds by default.
	LookPause time.Duration

	Log    *slog.Logger
	Stdin  io.Reader
	Stdout io.Writer
	// Now is the wall clock.
	Now func() time.Time
	// Stepped is for tests of a job: arrival time moves only by [Job.Advance], and the first fault ends the job.
	Stepped bool

	// Cluster is nil for a job that runs in this process alone.
	Cluster Peers
	// RunID, if set, is the same when one run is started again on another node, so that it resets nothing twice and its
	// counts go on.
	RunID string
}

// What Config.Reset may hold beside the names of steps.
const (
	ResetAll     = "all"
	ResetLetters = "dead-letters"
)

// DefaultMemory is the budget of a job that is given none.
const DefaultMemory = 512 << 20

// Errors with which a job ends.
var (
	ErrAborted     = errors.New("the job was cut short; it resumes from its last commit")
	ErrLeft        = errors.New("the job has left this node")
	ErrInterrupted = errors.New("stopped before the end of the input, so the results are incomplete")
)

// Job is a running job, on the node that has its coordinator: a series of generations, each from the last commit.
type Job struct {
	*host

	mu     sync.Mutex
	ledger *persistence.Ledger
	// rereads allows other nodes to read chunks from their source, until one finds other bytes there.
	rereads bool
	// current is the generation that is running, if one is.
	current atomic.Pointer[generation]
	replays replayQueue
	disk    diskHealth
	// stalled says why a finite run was stopped, if that was for lack of progress.
	stalled atomic.Pointer[error]
	// loss is what the next generation has to make good, if anything.
	loss *sinkLoss
	// launched hands the running generation to whoever waits for one.
	launched chan *generation

	stopping, leaving, aborting context.Context
	requestStop, leave, abort   context.CancelFunc
	done                        chan struct{}
	err                         error
}

// Start matches the plan to the saved state and runs it. An edit that would orphan state gives [job.Problems].
func Start(config Config) (*Job, error) { return newHost(config).lead() }

func (h *host) lead() (*Job, error) {
	j := &Job{host: h, rereads: true, done: make(chan struct{}), launched: make(chan *generation)}
	j.replays.wanted, j.replays.done = make(chan struct{}, 1), make(chan struct{}, 1)
	j.stopping, j.requestStop = context.WithCancel(context.Background())
	j.leaving, j.leave = context.WithCancel(context.Background())
	j.aborting, j.abort = context.WithCancel(context.Background())
	if err := guarded(j.adopt); err != nil {
		return nil, cmp.Or(err, j.close())
	}
	go j.run()
	if j.config.Mode != plugin.Follow {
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
	view, release := ledger.View()
	defer release()
	self, resets := readJSON[identity](view.Get(keyIdentity)), j.config.Reset
	if self.Run != "" && self.Run == j.config.RunID {
		resets = nil
	} else {
		self.Run, self.Before = j.config.RunID, totals(j.config.Plan, readJSON[progress](view.Get(keyProgress)).Balance)
	}
	var changes []persistence.Change
	switch {
	case slices.Contains(resets, ResetAll):
		changes, self.Instance, self.Before = removeUnder(view, ""), "", RunStatus{}
	case slices.Contains(resets, ResetLetters):
		changes = removeUnder(view, keyDead)
	}
	saved := savedSteps(view, j.config.Dir, j.node)
	edit, err := Preview(j.config.Plan, saved, resets)
	// A node has asked the sinks when it took the job, and a first start has no state to spoil. A sink that no edit has
	// touched is not asked, since a job that has run must start again after a crash.
	if err == nil && j.config.Cluster == nil && len(saved.Steps) > 0 {
		err = VerifySinks(j.stopping, j.config.Plan, saved, func(s *job.Sink) bool { return s.IsEdited(saved) })
	}
	if err != nil {
		return err
	}
	for _, sink := range j.config.Plan.Sinks {
		if self.Restored && sink.Table {
			changes = append(changes, resend(view, sink)...)
		}
	}
	if !slices.Contains(resets, ResetAll) {
		kept, err := keepOutputAfterLoss(ledger, view, saved, edit.Saved)
		if err != nil {
			return err
		}
		changes = append(changes, kept...)
	}
	changes = append(changes, flagsOfPlan(j.config.Plan, saved)...)
	changes = append(changes, noteMoves(view, j.config.Plan, saved, edit.Saved)...)
	self.Instance, self.Steps, self.Restored = cmp.Or(self.Instance, strings.ToLower(rand.Text()[:12])), edit.Saved, false
	changes = append(append(changes, discard(view, edit.Saved)...), setJSON(keyIdentity, "", self))
	j.ledger, j.board.before = ledger, self.Before
	if err := ledger.Commit(changes); err != nil {
		return err
	}
	adopted := j.Snapshot()
	defer adopted.Close()
	j.board.postCommit(adopted.view)
	return nil
}

// Preview matches a plan to saved state as [Start] would with these resets.
func Preview(plan *job.Plan, saved job.Saved, resets []string) (job.Edit, error) {
	steps := slices.DeleteFunc(slices.Clone(resets), func(name string) bool { return name == ResetAll || name == ResetLetters })
	if slices.Contains(resets, ResetAll) {
		for _, step := range saved.Steps {
			steps = append(steps, step.Handle)
		}
	}
	return plan.Match(saved, steps)
}

// Stop asks the job to commit what it has read, deliver it, and end.
func (j *Job) Stop() { j.requestStop() }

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

// Status returns how the job is doing.
func (j *Job) Status() Status {
	status := j.board.snapshot(j.allSpools())
	j.addStorage(&status)
	if lead := j.arrival.lead(); lead > time.Minute {
		status.Warnings = append(status.Warnings, fmt.Sprintf(
			"the machine's clock is %s behind the job's, which runs at half speed until they meet", lead.Round(time.Second)))
	}
	return status
}

// Snapshot returns the job's last commit, which must be closed.
func (j *Job) Snapshot() *Snapshot {
	j.mu.Lock()
	defer j.mu.Unlock()
	snapshot := newSnapshot(j.ledger, j.config.Dir, j.node)
	snapshot.latest = func() (*Snapshot, error) { return j.Snapshot(), nil }
	return snapshot
}

func (j *Job) run() {
	// A fault that comes back without a batch getting through in between will not go away. An outage will.
	const mostTries, outagePause = 5, 200 * time.Millisecond
	waits := newBackOff()
	for tries := 0; ; {
		before := j.board.progressMade()
		j.err = j.runGeneration()
		if j.board.progressMade() > before {
			tries = 0
			waits.Reset()
		}
		if errors.Is(j.err, errPlacedAnew) || errors.As(j.err, &j.loss) {
			continue
		}
		if persistence.IsFullDisk(j.err) && recoverable(j.err) {
			if j.pauseForRoom(j.err) {
				continue
			}
			break
		}
		pause := outagePause
		if !errors.Is(j.err, persistence.ErrUnavailable) {
			tries, pause = tries+1, waits.NextBackOff()
		}
		if j.err == nil || !recoverable(j.err) || tries == mostTries || j.config.Stepped {
			break
		}
		j.rereads = j.rereads && !errors.Is(j.err, errMisread)
		j.config.Log.Warn("restarting from the last commit", "cause", j.err)
		wait.For(j.aborting, pause)
	}
	if stalled := j.stalled.Load(); stalled != nil && (j.err == nil || isIncompleteStop(j.err)) {
		j.err = plugin.Fatal(*stalled)
	}
	j.err = cmp.Or(j.err, j.close())
	j.board.end(j.err, j.stopping.Err() != nil)
	close(j.done)
}

// incompleteStop ends a job that was stopped, and has left work for its next start.
type incompleteStop string

func (e incompleteStop) Error() string { return string(e) }

func isIncompleteStop(err error) bool {
	return errors.Is(err, ErrInterrupted) || errors.As(err, new(incompleteStop))
}

// errPlacedAnew ends a generation because the nodes have changed.
var errPlacedAnew = errors.New("the job's nodes have changed")

func recoverable(err error) bool {
	for _, final := range []error{ErrAborted, ErrLeft, ErrInterrupted, persistence.ErrDamaged, persistence.ErrVersion, persistence.ErrFenced} {
		if errors.Is(err, final) {
			return false
		}
	}
	return !plugin.IsFatal(err) && !errors.As(err, new(job.Problems))
}

// runGeneration returns nil when the job has finished, and otherwise why it has not.
func (j *Job) runGeneration() error {
	ctx, cancel := context.WithCancel(j.aborting)
	defer cancel()
	placement, outdated, err := j.place(ctx)
	switch {
	case j.aborting.Err() != nil:
		return ErrAborted
	case j.leaving.Err() != nil:
		return ErrLeft
	case err != nil && j.config.Plan.Once:
		return ErrInterrupted
	case err != nil:
		return nil // it was stopped while it waited for a node
	}
	g, err := j.nextGeneration(placement)
	if err != nil {
		return err
	}
	g.replay = j.replays.take(g.view)
	if err = g.spawn(j.rereads); err == nil {
		err = j.launch(outdated, g)
	}
	if err == nil {
		// Nothing moves until the coordinator has started.
		g.send(coordinatorAddress, start{})
		j.current.Store(g)
		err = j.await(g, outdated)
		j.current.Store(nil)
	}
	// An actor can be stuck in a write to a pipe that nobody reads. That must not hold up an exit, but it does hold up
	// the next generation, which would write there too.
	if err == nil || !recoverable(err) {
		ctx, cancel = context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
	}
	g.stop(ctx)
	return err
}

// place returns where the actors are to run, and a context that ends when that is out of date. It fails only if the job
// is asked to end while it waits for a node.
func (j *Job) place(ctx context.Context) (Placement, context.Context, error) {
	if j.config.Cluster == nil {
		return Placement{Slots: make([]string, j.config.Cores)}, ctx, nil
	}
	for {
		placement, outdated, obstacle := j.config.Cluster.(Leader).Place(ctx, j.config.Plan)
		if obstacle == nil {
			return placement, outdated, nil
		}
		j.board.setPaused(obstacle.Error())
		select {
		case <-outdated.Done():
		case <-j.stopping.Done():
		case <-j.leaving.Done():
		}
		if err := cmp.Or(ctx.Err(), j.stopping.Err(), j.leaving.Err()); err != nil {
			return placement, nil, err
		}
	}
}

// nextGeneration commits the generation's number before anything is read or delivered, which fences earlier ones.
func (j *Job) nextGeneration(placement Placement) (*generation, error) {
	ledger, err := j.ledger.Reopen()
	if err != nil {
		return nil, err
	}
	j.mu.Lock()
	j.ledger = ledger
	j.mu.Unlock()
	view, release := ledger.View()
	release()
	self, saved := readJSON[identity](view.Get(keyIdentity)), readJSON[progress](view.Get(keyProgress))
	self.Generation++
	var changes []persistence.Change
	var obstacle error
	if j.loss != nil {
		changes, obstacle = refill(view, j.config.Plan, j.loss)
	}
	if err := cmp.Or(ledger.Commit(append(changes, setJSON(keyIdentity, "", self))), obstacle); err != nil {
		return nil, err
	}
	if j.loss != nil {
		j.board.noteRefill(j.loss)
		j.loss = nil
	}
	if err := ledger.Collect(); err != nil {
		return nil, err
	}
	now := j.arrival.now(saved.Now)
	if j.config.Plan.Once && saved.Now != 0 {
		now = saved.Now // a batch job is one batch, even across a restart
	}
	return j.newGeneration(ledger, placement, now), nil
}

// await passes on requests to stop or move, and waits for the generation's end.
func (j *Job) await(g *generation, outdated context.Context) error {
	// A handover saves redoing the open epoch, which is not worth a long wait.
	const handoverPatience = time.Second
	// A stop first reads what the spools hold. A long backlog is safe there, and is left to the next start.
	const spoolPatience = 2 * time.Second
	stopRequested, moved, leaving := j.stopping.Done(), outdated.Done(), j.leaving.Done()
	begun := g.begun.Done()
	var replayWanted <-chan struct{}
	var stopOverdue, handoverOverdue, spoolsOverdue, stopCheck <-chan time.Time
	stopReading := func() {
		spoolsOverdue = nil
		g.send(coordinatorAddress, stop{})
	}
	handOver := func() {
		moved, leaving, handoverOverdue = nil, nil, time.After(handoverPatience)
		g.send(coordinatorAddress, handover{})
	}
	// What a blocked step holds up is not committed, so the next start reads it again.
	abandonedAt := ""
	abandonAt := func(step string) {
		abandonedAt, stopCheck = step, nil
		stopReading()
		j.config.Log.Warn("stopping at the last commit, and not waiting for " + step)
		g.send(coordinatorAddress, abandon{})
	}
	progress := j.board.deliveries()
	for {
		select {
		case err := <-g.ended:
			if err == nil && abandonedAt != "" && j.Spooling() {
				return plugin.Fatal(incompleteStop("gave up waiting for " + abandonedAt +
					"; the input that was received is saved, and is read at the next start"))
			}
			if err == nil && stopRequested == nil && j.Spooling() {
				j.config.Log.Warn("input that was received still waits in the spool, and is read at the next start")
			}
			return err
		case err := <-j.listenerFatal:
			return err
		case <-j.aborting.Done():
			return ErrAborted
		case j.launched <- g:
		case <-begun:
			begun, replayWanted = nil, j.replays.wanted
			j.noteRoom()
			if g.replay != nil {
				signal(j.replays.done)
			}
		case <-replayWanted:
			replayWanted = nil
			handOver()
		case <-moved:
			handOver()
		case <-leaving:
			handOver()
		case <-handoverOverdue:
			return errPlacedAnew
		case <-stopRequested:
			if j.config.Plan.Once {
				return ErrInterrupted
			}
			stopRequested, stopOverdue = nil, time.After(j.config.StopPatience)
			j.StopListening()
			spoolsOverdue, stopCheck = time.After(spoolPatience), time.Tick(100*time.Millisecond)
			if !j.Spooling() {
				stopReading()
			}
		case <-spoolsOverdue:
			stopReading()
		case <-stopCheck:
			if step, down := j.board.blockingStep(); down {
				abandonAt(step)
			} else if spoolsOverdue != nil && !j.Spooling() {
				stopReading()
			}
		case <-stopOverdue:
			if step, _ := j.board.blockingStep(); step != "" && abandonedAt == "" {
				abandonAt(step)
				stopOverdue = time.After(j.config.StopPatience)
				continue
			}
			if now := j.board.deliveries(); now > progress || !j.board.waitingForSinks() {
				progress, stopOverdue = now, time.After(j.config.StopPatience)
				continue
			}
			return plugin.Fatal(incompleteStop("gave up waiting for " + j.board.stalledSinks() +
				"; its output is saved, and is delivered at the next start"))
		}
	}
}

func newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: 3 * time.Second}
}
