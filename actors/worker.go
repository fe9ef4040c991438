package actors

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
)

// Worker runs a node's part of a job whose coordinator is on another. Its Serve and Close are never called at once.
type Worker struct {
	*host
	// last is the latest generation, if there has been one, and idle is closed once its actors have stopped.
	last *generation
	idle chan struct{}
}

// NewWorker returns a worker with nothing to do yet. config.Cluster is required.
func NewWorker(config Config) *Worker {
	w := &Worker{host: newHost(config), idle: make(chan struct{})}
	close(w.idle)
	return w
}

var errSuperseded = fmt.Errorf("%w: a later generation has begun", persistence.ErrUnavailable)

// Serve starts this node's actors of a generation, in place of those of any earlier one.
func (w *Worker) Serve(a Assignment) error {
	if w.last != nil && a.Generation <= w.last.Generation {
		return errSuperseded
	}
	w.endGeneration(errSuperseded)
	ledger, err := persistence.OpenLedgerAt(w.config.Store, a.Head)
	if err != nil {
		return err
	}
	g := w.newGeneration(ledger, a)
	if w.last == nil {
		if _, err := w.config.Plan.Match(g.identity.Steps, nil); err != nil {
			return err
		}
	}
	w.last = g
	w.idle = make(chan struct{})
	err = g.spawn()
	if err != nil {
		g.end(err)
	}
	go w.attend(g, w.idle)
	return err
}

func (w *Worker) endGeneration(reason error) {
	if w.last != nil {
		w.last.end(reason)
	}
	<-w.idle
}

// attend keeps the coordinator's node informed until the generation ends.
func (w *Worker) attend(g *generation, idle chan<- struct{}) {
	defer close(idle)
	every := time.NewTicker(250 * time.Millisecond)
	defer every.Stop()
	runsHere := func(step *job.Step) bool { return g.Placement.runs(w.node, step) }
	for {
		select {
		case <-every.C:
			g.send(message.Supervisor, w.status.News(w.node, runsHere))
		case err := <-w.spools.Failures():
			g.end(err)
		case err := <-g.ended:
			g.send(message.Supervisor, failureOf(w.node, err))
			patience, cancel := context.WithTimeout(context.Background(), w.config.StopPatience)
			g.stop(patience)
			cancel()
			return
		}
	}
}

// Idle is closed while the worker has no actors. It is not for use during Serve.
func (w *Worker) Idle() <-chan struct{} { return w.idle }

// Lead ends the worker's actors and starts the job's coordinator here, as [Start] would. Receivers that listen keep
// their connections. Of config, which is for the same run, it takes Store, Cluster and Stdout. The worker is not used
// again.
func (w *Worker) Lead(config Config) (*Job, error) {
	w.endGeneration(errSuperseded)
	w.config.Store = config.Store
	w.config.Cluster = config.Cluster
	w.stdout = &lockedWriter{writer: config.Stdout}
	return w.lead()
}

// Close stops the worker's actors and receivers.
func (w *Worker) Close() error {
	w.endGeneration(fmt.Errorf("%w: the node has left the job", persistence.ErrUnavailable))
	return w.close()
}
