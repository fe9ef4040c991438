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
	Order      order                     `json:"order"`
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
	order  order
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
	superseded := e.Run != w.order.Run && (e.Name == "" || e.Submitted.After(w.order.Submitted))
	if e.Run == w.order.Run && e.Stopped || superseded {
		go w.worker.StopListening()
	}
	return !w.busy() && (superseded || e.Run == w.order.Run && e.ended())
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
		w.node.options.Log.Warn("cannot close a spool", "job", w.order.Name, "error", err)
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
	o := request.Order
	if entryIn(n.cluster.View(), o.Name).Run != o.Run {
		if err := n.cluster.CatchUp(n.ctx); err != nil {
			return err
		}
	}
	// A node that was paused may still send a run that has since been replaced or removed.
	if e := entryIn(n.cluster.View(), o.Name); e.Run != o.Run && (e.State != o.State || e.owner.Node != request.Assignment.Placement.Leader) {
		return errNotTaking
	}
	n.endWork(func(w *work) bool { return w.order.Name == o.Name && w.order.Run != o.Run })
	w, err := n.workOn(o)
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
func (n *Node) workOn(o order) (*work, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leaving || n.leading[o.Name] != nil {
		return nil, errNotTaking
	}
	w := n.working[o.Name]
	if w == nil {
		plan, err := n.planner(o)()
		if err != nil {
			return nil, err
		}
		w = &work{peers: peers{node: n}, order: o, store: n.cluster.Store(n.ctx, o.State, nil)}
		w.worker = actors.NewWorker(n.config(o, plan, w.store, &w.peers))
		n.working[o.Name] = w
	}
	w.generations.Add(1)
	return w, nil
}
