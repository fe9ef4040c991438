package node

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/persistence"
)

// peers implements [actors.Peers]: a job's links to the generation's other nodes.
type peers struct {
	node    *Node
	members atomic.Pointer[map[string]cluster.Member]
}

func (p *peers) setMembers(members map[string]cluster.Member) { p.members.Store(&members) }

// Node implements [actors.Peers].
func (p *peers) Node() string { return p.node.Name() }

// Connect implements [actors.Peers].
func (p *peers) Connect(name string, nodes []string, receive func(message []byte), broken func(error)) actors.Link {
	var members []cluster.Member
	for _, node := range nodes {
		members = append(members, (*p.members.Load())[node])
	}
	return p.node.cluster.Connect(name, members, receive, broken)
}

const methodLaunch = "launch"

type launch struct {
	Job        jobRecord                 `json:"job"`
	Assignment actors.Assignment         `json:"assignment"`
	Members    map[string]cluster.Member `json:"members"`
}

type launchRefusal struct {
	Cause string `json:"cause"`
	// Passing says that the cause is an outage.
	Passing bool `json:"passing"`
}

// work is this node's part in one run of a job that another coordinates.
type work struct {
	peers
	job    jobRecord
	store  *cluster.Store
	worker *actors.Worker
	// generations counts those whose actors are starting or running here.
	generations atomic.Int32

	serving sync.Mutex
	closed  bool
}

func (w *work) busy() bool { return w.generations.Load() > 0 }

// over reports whether the work can go, as its job now stands. Its actors go on until the coordinator is done with them.
func (w *work) over(e entry) bool {
	superseded := e.Run != w.job.Run && (e.Name == "" || e.Submitted.After(w.job.Submitted))
	if e.Run == w.job.Run && e.Stopped || superseded {
		go w.worker.StopListening()
	}
	return !w.busy() && (superseded || e.Run == w.job.Run && e.ended())
}

// takeWork takes the work that a test picks off the node's list.
func (n *Node) takeWork(pick func(w *work) bool) (taken []*work) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, w := range n.working {
		if pick(w) {
			taken = append(taken, w)
			delete(n.working, name)
		}
	}
	return taken
}

func (n *Node) endWork(over func(w *work) bool) {
	for _, w := range n.takeWork(over) {
		w.close()
	}
}

// retire returns when no generation is starting, and none will.
func (w *work) retire() {
	_ = w.store.Close()
	w.serving.Lock()
	defer w.serving.Unlock()
	w.closed = true
}

func (w *work) close() {
	w.retire()
	if err := w.worker.Close(); err != nil {
		w.node.options.Log.Warn("cannot close a spool", "job", w.job.Name, "error", err)
	}
}

var errNotTaking = fmt.Errorf("%w: the node is leaving, or still ending an earlier part in the job", persistence.ErrUnavailable)

func (n *Node) serveLaunch(request launch) launchRefusal {
	if err := n.launch(request); err != nil {
		return launchRefusal{err.Error(), errors.Is(err, persistence.ErrUnavailable)}
	}
	return launchRefusal{}
}

func (n *Node) launch(request launch) error {
	j := request.Job
	if entryIn(n.cluster.View(), j.Name).Run != j.Run {
		if err := n.cluster.CatchUp(n.ctx); err != nil {
			return err
		}
	}
	// A node that was paused may still send a run that has since been replaced or removed.
	if e := entryIn(n.cluster.View(), j.Name); e.Run != j.Run && (e.State != j.State || e.owner.Node != request.Assignment.Placement.Leader) {
		return errNotTaking
	}
	n.endWork(func(w *work) bool { return w.job.Name == j.Name && w.job.Run != j.Run })
	w, err := n.workOn(j)
	if err != nil {
		return err
	}
	finish := func() {
		w.generations.Add(-1)
		n.wake()
	}
	w.serving.Lock()
	defer w.serving.Unlock()
	if w.closed {
		return errNotTaking
	}
	w.setMembers(request.Members)
	if err := w.worker.Serve(request.Assignment); err != nil {
		finish()
		return err
	}
	go func(idle <-chan struct{}) {
		<-idle
		finish()
	}(w.worker.Idle())
	return nil
}

// workOn returns this node's work on a run, with one more generation counted.
func (n *Node) workOn(j jobRecord) (*work, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leaving || n.leading[j.Name] != nil {
		return nil, errNotTaking
	}
	w := n.working[j.Name]
	if w == nil {
		plan, err := n.planner(j)()
		if err != nil {
			return nil, err
		}
		w = &work{peers: peers{node: n}, job: j, store: n.cluster.Store(n.ctx, j.State, nil)}
		w.worker = actors.NewWorker(n.config(j, plan, w.store, &w.peers))
		n.working[j.Name] = w
	}
	w.generations.Add(1)
	return w, nil
}
