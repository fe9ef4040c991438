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
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/job"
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

	// Cores is the number of mappers, and of reducers for each step. By default it is the number that Go may use.
	Cores int
	// Memory is the budget in bytes for state and buffers.
	Memory int64
	// StopPatience is how long a stop waits for a sink that makes no progress.
	StopPatience time.Duration

	Log    *slog.Logger
	Stdin  io.Reader
	Stdout io.Writer
	// Now is the wall clock.
	Now func() time.Time
	// NewTransport makes the transport of each generation.
	NewTransport func(system *actor.ActorSystem) Transport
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
	ErrInterrupted = errors.New("stopped before the end of the input, so the results are incomplete")
)

// Job is a running job: a series of generations, each of which starts from the last commit.
type Job struct {
	config Config
	system *actor.ActorSystem
	board  *board
	spools map[int]*spool // by step
	// arrival outlives generations, so that a restart does not set it back.
	arrival *arrivalClock

	mu     sync.Mutex
	ledger *persistence.Ledger

	stopping      context.Context
	requestStop   context.CancelFunc
	aborting      context.Context
	abort         context.CancelFunc
	listeners     sync.WaitGroup
	listenerFatal chan error
	done          chan struct{}
	err           error
}

// Start matches the plan to the saved state and runs it. An edit that would orphan state gives [job.Problems].
func Start(config Config) (*Job, error) {
	config.Cores = min(cmp.Or(config.Cores, runtime.GOMAXPROCS(0)), plugin.KeyGroups)
	config.Memory = cmp.Or(config.Memory, DefaultMemory)
	config.StopPatience = cmp.Or(config.StopPatience, 10*time.Second)
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.Stdout = &lockedWriter{writer: cmp.Or(config.Stdout, io.Discard)}
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.NewTransport == nil {
		config.NewTransport = newLocalTransport
	}
	j := &Job{
		config: config, board: newBoard(config.Plan, config.Log), spools: map[int]*spool{}, arrival: &arrivalClock{wall: config.Now},
		listenerFatal: make(chan error, len(config.Plan.Receivers)), done: make(chan struct{}),
	}
	j.stopping, j.requestStop = context.WithCancel(context.Background())
	j.aborting, j.abort = context.WithCancel(context.Background())
	if err := j.adopt(); err != nil {
		return nil, errors.Join(err, j.closeSpools())
	}
	// The library's own log would show the content of messages.
	j.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	for _, s := range j.spools {
		j.listeners.Go(func() { s.listen(j) })
	}
	go j.run()
	return j, nil
}

// adopt commits the plan as the owner of the saved state, and opens the spools.
func (j *Job) adopt() error {
	ledger, err := persistence.OpenLedger(j.config.Store)
	if err != nil {
		return err
	}
	view, release := ledger.View()
	defer release()
	self := readJSON[identity](view.Get(keyIdentity))
	var changes []persistence.Change
	switch {
	case slices.Contains(j.config.Reset, ResetAll):
		changes, self.Instance = removeUnder(view, ""), ""
	case slices.Contains(j.config.Reset, ResetLetters):
		changes = removeUnder(view, keyDead)
	}
	edit, err := Preview(j.config.Plan, savedSteps(view, j.config.Dir), j.config.Reset)
	if err != nil {
		return err
	}
	self.Instance, self.Steps = cmp.Or(self.Instance, strings.ToLower(rand.Text()[:12])), edit.Saved
	changes = append(append(changes, discard(view, edit.Saved)...), setJSON(keyIdentity, "", self))
	if err := ledger.Commit(changes); err != nil {
		return err
	}
	j.ledger = ledger
	if err := os.RemoveAll(spillDir(j.config.Dir)); err != nil {
		return err
	}
	return j.openSpools(view)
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

func spillDir(dir string) string { return filepath.Join(dir, "spill") }

// Stop asks the job to commit what it has read, deliver it, and end.
func (j *Job) Stop() { j.requestStop() }

// Abort ends the job at once, as a kill would.
func (j *Job) Abort() { j.abort() }

// Done is closed when the job has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

// Wait returns when the job has ended: nil if it finished or stopped cleanly.
func (j *Job) Wait() error {
	<-j.done
	return j.err
}

// Status returns how the job is doing.
func (j *Job) Status() Status { return j.board.snapshot(j.spools) }

// Snapshot returns the job's last commit, which must be closed.
func (j *Job) Snapshot() *Snapshot {
	j.mu.Lock()
	defer j.mu.Unlock()
	return newSnapshot(j.ledger, j.config.Dir)
}

func (j *Job) run() {
	// A fault that comes back without a batch getting through in between will not go away.
	const mostTries = 5
	waits := newBackOff()
	for tries := 1; ; tries++ {
		before := j.board.progressMade()
		j.err = j.runGeneration()
		if j.board.progressMade() > before {
			tries = 1
			waits.Reset()
		}
		if j.err == nil || !recoverable(j.err) || tries == mostTries {
			break
		}
		j.config.Log.Warn("restarting from the last commit", "cause", j.err)
		sleep(j.aborting, waits.NextBackOff())
	}
	stopped := j.stopping.Err() != nil
	j.requestStop()
	j.abort()
	j.listeners.Wait()
	j.err = cmp.Or(j.err, j.closeSpools())
	j.system.Shutdown()
	j.board.end(j.err, stopped)
	close(j.done)
}

func recoverable(err error) bool {
	for _, final := range []error{ErrAborted, ErrInterrupted, persistence.ErrDamaged, persistence.ErrVersion, persistence.ErrFenced} {
		if errors.Is(err, final) {
			return false
		}
	}
	return !plugin.IsFatal(err) && !errors.As(err, new(job.Problems))
}

// runGeneration returns nil when the job has finished, and otherwise why it has not.
func (j *Job) runGeneration() error {
	if j.aborting.Err() != nil {
		return ErrAborted
	}
	g, err := j.newGeneration()
	if err != nil {
		return err
	}
	supervisor := j.system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return &supervisor{generation: g} }))
	err = j.await(g)
	g.cancel()
	j.system.Root.Stop(supervisor)
	// An actor can be stuck in a write to a pipe that nobody reads. That must not hold up an exit, but it does hold up
	// the next generation, which would write there too.
	patience := j.aborting
	if err == nil || !recoverable(err) {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
	}
	select {
	case <-g.stopped:
	case <-patience.Done():
	}
	return err
}

// await passes on a request to stop, and waits for the generation's end.
func (j *Job) await(g *generation) error {
	stopRequested, started := j.stopping.Done(), g.started
	var overdue <-chan time.Time
	progress := j.board.deliveries()
	for {
		select {
		case err := <-g.ended:
			return err
		case err := <-j.listenerFatal:
			return err
		case <-j.aborting.Done():
			return ErrAborted
		case <-stopRequested:
			if j.config.Plan.Once {
				return ErrInterrupted
			}
			stopRequested, overdue = nil, time.After(j.config.StopPatience)
			j.listeners.Wait()
			<-started
			g.send(coordinatorAddress, stop{})
		case <-overdue:
			if now := j.board.deliveries(); now > progress || !j.board.waitingForSinks() {
				progress, overdue = now, time.After(j.config.StopPatience)
				continue
			}
			return plugin.Fatal(fmt.Errorf("gave up waiting for %s; its output is saved, and is delivered at the next start", j.board.stalledSinks()))
		}
	}
}

func newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: 3 * time.Second}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

type lockedWriter struct {
	mu     sync.Mutex
	writer io.Writer
}

func (w *lockedWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writer.Write(b)
}
