package actors

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

func (j *Job) run() {
	err := j.runGenerations()
	if stalled := j.stalled.Load(); stalled != nil && (err == nil || isIncompleteStop(err)) {
		err = spi.Fatal(*stalled)
	}
	j.err = cmp.Or(err, j.close())
	j.status.End(j.err, j.stopping.Err() != nil)
	close(j.done)
}

// runGenerations is the one way to recover: it starts a new generation from the last commit, until one finishes or
// another would not help.
func (j *Job) runGenerations() error {
	// A fault that comes back with no records getting through in between will not go away. An outage will.
	const mostTries, outagePause = 5, 200 * time.Millisecond
	pauses := wait.NewBackOff()
	tries := 0
	for {
		wasProductive, err := j.runGeneration()
		if wasProductive {
			tries = 0
			pauses.Reset()
		}
		switch {
		case errors.Is(err, errHandedOver) || errors.As(err, &j.loss):
			continue
		case err == nil || !isRecoverable(err) || j.config.Stepped:
			return err
		case persistence.IsFullDisk(err):
			if !j.waitsForRoom() || j.stopping.Err() != nil {
				return err
			}
			j.status.SetDiskHealth(err)
			wait.For(j.aborting, time.Second)
			continue
		}
		pause := outagePause
		if !errors.Is(err, persistence.ErrUnavailable) {
			tries++
			pause = pauses.NextBackOff()
		}
		if tries == mostTries {
			return err
		}
		j.config.Log.Warn("restarting from the last commit", "cause", err)
		wait.For(j.aborting, pause)
	}
}

// runGeneration returns whether records got through, and why the job has not finished.
func (j *Job) runGeneration() (wasProductive bool, err error) {
	ctx, cancel := context.WithCancel(j.aborting)
	defer cancel()
	placement, outdated, err := j.place(ctx)
	switch {
	case j.aborting.Err() != nil:
		return false, ErrAborted
	case j.leaving.Err() != nil:
		return false, ErrLeft
	case err != nil && j.config.Plan.Once:
		return false, ErrInterrupted
	case err != nil:
		return false, nil // It was stopped while it waited for a node.
	}
	g, err := j.nextGeneration(placement)
	if err != nil {
		return false, err
	}
	err = j.runActors(g, outdated)
	// An actor can be stuck in a write to a pipe that nobody reads. That must not hold up an exit, but it does hold up
	// the next generation, which would write there too.
	if err == nil || !isRecoverable(err) {
		ctx, cancel = context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
	}
	g.stop(ctx)
	return g.productive.Load(), err
}

// place returns where the actors are to run, and a context that ends when that is out of date. It fails only if the job
// is asked to end while it waits for a node.
func (j *Job) place(ctx context.Context) (Placement, context.Context, error) {
	if j.config.Cluster == nil {
		return placeAlone(j.config.Plan, j.config.Cores), ctx, nil
	}
	for {
		placement, outdated, obstacle := j.config.Cluster.(Leader).Place(ctx, j.config.Plan)
		if obstacle == nil {
			return placement, outdated, nil
		}
		j.status.Wait(obstacle.Error())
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
	ledger, err := j.ledger.Load().Reopen()
	if err != nil {
		return nil, err
	}
	j.ledger.Store(ledger)
	saved, release := checkpoint.Last(ledger)
	release() // No segment is read from it.

	var changes []persistence.Change
	var obstacle error
	if j.loss != nil {
		changes, obstacle = saved.Refill(j.config.Plan, j.loss)
	}
	identity := saved.Identity()
	identity.Generation++
	if err := cmp.Or(ledger.Commit(append(changes, identity.Change())), obstacle); err != nil {
		return nil, err
	}
	if j.loss != nil {
		j.status.NoteRefill(j.loss)
		j.loss = nil
	}
	if err := ledger.Collect(); err != nil {
		return nil, err
	}

	last := saved.Progress().Now
	now := j.arrival.now(last)
	if j.config.Plan.Once && last != 0 {
		now = last // A batch job is one batch, even across a restart.
	}
	return j.newGeneration(ledger, Assignment{
		Generation: identity.Generation,
		Head:       ledger.Head(),
		Now:        now,
		Placement:  placement,
		Replay:     j.replays.next(saved),
	}), nil
}

func (j *Job) runActors(g *generation, outdated context.Context) error {
	if err := g.spawn(); err != nil {
		return err
	}
	if err := j.launchWorkers(outdated, g.Assignment); err != nil {
		return err
	}
	g.send(message.Coordinator, message.Start{})
	j.current.Store(g)
	defer j.current.Store(nil)
	return j.attend(g, outdated)
}

// launchWorkers returns when every other node has its actors.
func (j *Job) launchWorkers(outdated context.Context, a Assignment) error {
	j.status.ForgetNews()
	nodes := a.Placement.others(j.node)
	failures := make([]error, len(nodes))
	var launches sync.WaitGroup
	for i, node := range nodes {
		launches.Go(func() { failures[i] = j.config.Cluster.(Leader).Launch(outdated, node, a) })
	}
	launches.Wait()
	err := errors.Join(failures...)
	if err != nil && outdated.Err() != nil {
		return errHandedOver
	}
	return err
}

// attend passes on requests to stop, move or replay, and waits for the generation's end.
func (j *Job) attend(g *generation, outdated context.Context) error {
	// A handover saves redoing the open epoch, which is not worth a long wait.
	const handoverPatience = time.Second
	// Each channel is set to nil while it is not to be heard.
	begun, moved, leaving, stopping := g.begun.Done(), outdated.Done(), j.leaving.Done(), j.stopping.Done()
	var replayWanted <-chan struct{}
	var handoverOverdue <-chan time.Time
	handOver := func() {
		moved = nil
		leaving = nil
		handoverOverdue = time.After(handoverPatience)
		g.send(message.Coordinator, message.Handover{})
	}
	stop := newGracefulStop(g)
	for {
		select {
		case err := <-g.ended:
			if err == nil && stopping == nil {
				return stop.outcome()
			}
			return err
		case err := <-j.spools.Failures():
			return err
		case <-j.aborting.Done():
			return ErrAborted
		case j.running <- g:
		case <-begun:
			begun = nil
			replayWanted = j.replays.wanted
			j.status.SetDiskHealth(nil)
			if g.Replay != nil {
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
			return errHandedOver

		case <-stopping:
			if j.config.Plan.Once {
				return ErrInterrupted
			}
			stopping = nil
			stop.begin()
		case <-stop.spoolsOverdue:
			stop.endReading()
		case <-stop.polls:
			stop.poll()
		case <-stop.overdue:
			if err := stop.checkProgress(); err != nil {
				return err
			}
		}
	}
}
