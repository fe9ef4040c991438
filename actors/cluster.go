package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// Peers is what a job needs on each of the nodes that it is spread over.
type Peers interface {
	// Node is this node's name.
	Node() string
	// Connect opens a generation's link to other nodes. It gives receive each message, whole and in order, or else calls
	// broken: when one is lost, a node falls silent, or a node has closed the link for all.
	Connect(name string, nodes []string, receive func(message []byte), broken func(error)) Link
}

// Leader is what [Config.Cluster] must also be on the coordinator's node.
type Leader interface {
	Peers
	// Place says where the job's actors run, or what stands in the way. The context that it returns ends with ctx, or
	// when the answer has changed.
	Place(ctx context.Context, plan *job.Plan) (Placement, context.Context, error)
	// Launch has another node call [Worker.Serve].
	Launch(ctx context.Context, node string, a Assignment) error
}

// Link carries messages to other nodes.
type Link interface {
	// Send does not keep message.
	Send(node string, message []byte)
	Close(forAll bool)
}

// Placement says which node runs each actor.
type Placement struct {
	// Leader has the coordinator and the committer.
	Leader string `json:"leader"`
	// Slots has a node for each core that the job uses. Each runs one mapper, and one reducer of each step.
	Slots []string `json:"slots"`
	// Steps has the node of each receiver and sink, by index.
	Steps map[int]string `json:"steps"`
	// Shares has, in place of that, a node for each share of a receiver that is spread. A receiver that listens
	// does so in its first share, and the others read the spools that it has left on other nodes.
	Shares map[int][]string `json:"shares,omitempty"`
}

func (p Placement) nodeOf(a Address) string {
	switch a.Role {
	case RoleCoordinator, RoleCommitter, RoleDesk:
		return p.Leader
	case RoleMapper, RoleReducer:
		return p.Slots[a.Index]
	default:
		if shares := p.Shares[a.Step]; shares != nil {
			return shares[a.Index]
		}
		return p.Steps[a.Step]
	}
}

func (p Placement) others(self string) []string {
	nodes := slices.Concat([]string{p.Leader}, p.Slots, slices.Collect(maps.Values(p.Steps)))
	for _, shares := range p.Shares {
		nodes = append(nodes, shares...)
	}
	slices.Sort(nodes)
	return slices.DeleteFunc(slices.Compact(nodes), func(node string) bool { return node == self })
}

// KeyGroups returns how many of a step's key groups a node owns.
func (p Placement) KeyGroups(node string) (n int) {
	for i, owner := range p.Slots {
		if groups := groupsOf(i, len(p.Slots)); owner == node {
			n += groups.To - groups.From
		}
	}
	return n
}

// Assignment is all that a node needs, beside the job itself, to run its part of a generation.
type Assignment struct {
	Generation uint64    `json:"generation"`
	Head       string    `json:"head"`
	Now        int64     `json:"now"`
	Placement  Placement `json:"placement"`
	Rereads    bool      `json:"rereads"`
	// Replay has the keys of the dead letters that the generation starts with.
	Replay []string `json:"replay,omitempty"`
}

// launch returns when every other node has its actors.
func (j *Job) launch(ctx context.Context, g *generation) error {
	j.board.forgetNews()
	nodes := g.placement.others(j.node)
	a := Assignment{g.identity.Generation, g.ledger.Head(), g.now, g.placement, j.rereads, g.replay}
	failures := make([]error, len(nodes))
	var launches sync.WaitGroup
	for i, node := range nodes {
		launches.Go(func() { failures[i] = j.config.Cluster.(Leader).Launch(ctx, node, a) })
	}
	launches.Wait()
	if ctx.Err() != nil && errors.Join(failures...) != nil {
		return errPlacedAnew
	}
	return errors.Join(failures...)
}

// Worker runs a node's part of a job whose coordinator is on another. Its Serve and Close are never called at once.
type Worker struct {
	*host
	generation uint64
	// end ends the present generation, and ended is closed when its actors have stopped.
	end   func(error)
	ended chan struct{}
}

// NewWorker returns a worker with nothing to do yet. config.Cluster is required.
func NewWorker(config Config) *Worker {
	w := &Worker{host: newHost(config), end: func(error) {}, ended: make(chan struct{})}
	close(w.ended)
	return w
}

var errSuperseded = fmt.Errorf("%w: a later generation has begun", persistence.ErrUnavailable)

// Serve starts this node's actors of a generation, in place of those of any earlier one.
func (w *Worker) Serve(a Assignment) error {
	if a.Generation <= w.generation {
		return errSuperseded
	}
	w.end(errSuperseded)
	<-w.ended
	ledger, err := persistence.OpenLedgerAt(w.config.Store, a.Head)
	if err != nil {
		return err
	}
	g := w.newGeneration(ledger, a.Placement, a.Now)
	g.replay = a.Replay
	if w.generation == 0 {
		if _, err := w.config.Plan.Match(g.identity.Steps, nil); err != nil {
			return err
		}
	}
	w.generation, w.end, w.ended = a.Generation, g.end, make(chan struct{})
	if err = g.spawn(a.Rereads); err != nil {
		g.end(err)
	}
	go w.attend(g, w.ended)
	return err
}

// attend keeps the coordinator informed until the generation ends.
func (w *Worker) attend(g *generation, ended chan<- struct{}) {
	defer close(ended)
	every := time.NewTicker(250 * time.Millisecond)
	defer every.Stop()
	runs := func(step *job.Step) bool {
		if step.Kind != plugin.KindReceiver && step.Kind != plugin.KindSink {
			return true
		}
		return g.placement.Steps[step.Index] == w.node || slices.Contains(g.placement.Shares[step.Index], w.node)
	}
	for {
		select {
		case <-every.C:
			g.send(coordinatorAddress, w.board.news(w.node, runs))
		case err := <-w.listenerFatal:
			g.end(err)
		case err := <-g.ended:
			f := failure{
				Cause: fmt.Sprintf("on node %s: %v", w.node, err), Fatal: !recoverable(err),
				Unavailable: errors.Is(err, persistence.ErrUnavailable), Misread: errors.Is(err, errMisread),
			}
			errors.As(err, &f.Loss)
			g.send(coordinatorAddress, f)
			patience, cancel := context.WithTimeout(context.Background(), w.config.StopPatience)
			g.stop(patience)
			cancel()
			return
		}
	}
}

// Idle is closed while the worker has no actors. It is not for use during Serve.
func (w *Worker) Idle() <-chan struct{} { return w.ended }

// Lead ends the worker's actors and starts the job's coordinator here, as [Start] would. Receivers that listen keep their
// connections. Of config, which is for the same run, it takes Store, Cluster and Stdout. The worker is not used again.
func (w *Worker) Lead(config Config) (*Job, error) {
	w.end(errSuperseded)
	<-w.ended
	w.config.Store, w.config.Cluster, w.config.Stdout = config.Store, config.Cluster, &lockedWriter{writer: config.Stdout}
	return w.lead()
}

// Close stops the worker's actors and receivers.
func (w *Worker) Close() error {
	w.end(fmt.Errorf("%w: the node has left the job", persistence.ErrUnavailable))
	<-w.ended
	return w.close()
}

// remoteError has the text of another node's error, and wraps only what decides about recovery.
type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

func (f failure) err() error {
	switch {
	case f.Loss != nil:
		return f.Loss
	case f.Misread:
		return remoteError{f.Cause, errMisread}
	case f.Unavailable:
		return remoteError{f.Cause, persistence.ErrUnavailable}
	case f.Fatal:
		return plugin.Fatal(errors.New(f.Cause))
	}
	return errors.New(f.Cause)
}
