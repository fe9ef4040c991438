package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/internal/job"
)

// A spool stays on its node's disk when its receiver moves. So each generation asks the nodes what spools they have,
// and reads those too.

const methodSpools = "spools"

// listener is a job's part on this node, as far as its receivers go.
type listener interface {
	StopListening()
	Spooling() bool
	Listeners() []int
}

// hosted is this node's part in the run of an order.
type hosted struct {
	listener
	order order
}

func (n *Node) hosts() (hosts []hosted) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.leading {
		if running := l.running.Load(); running != nil {
			hosts = append(hosts, hosted{running, l.order})
		}
	}
	for _, w := range n.working {
		hosts = append(hosts, hosted{w.worker, w.order})
	}
	return hosts
}

// spoolsOf returns the numbers of a job's steps that have spooled input on this node, or are still taking some in.
func (n *Node) spoolsOf(o order) (numbers []int) {
	for _, host := range n.hosts() {
		if host.order.State == o.State {
			numbers = append(numbers, host.Listeners()...)
		}
	}
	return append(numbers, actors.StoredSpools(n.jobDir(o))...)
}

// addSpools gives each listening receiver a share on every other node that has a spool of it.
func (l *leadership) addSpools(ctx context.Context, p *actors.Placement, plan *job.Plan, view cluster.View) {
	listening := slices.DeleteFunc(slices.Clone(plan.Receivers), func(r *job.Receiver) bool { return r.Listen == nil })
	if len(listening) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	nodes := slices.Sorted(maps.Keys(workforce(view)))
	spools, failures := make([][]int, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			member, question := view.Members[node], order{Name: l.order.Name, State: l.order.State}
			spools[i], failures[i] = cluster.Call[[]int](ctx, l.node.cluster, member, methodSpools, question)
		})
	}
	asking.Wait()
	for _, r := range listening {
		shares := []string{p.Steps[r.Index]}
		for i, node := range nodes {
			// A node that does not answer may have one.
			if node != shares[0] && (failures[i] != nil || slices.Contains(spools[i], r.Number)) {
				shares = append(shares, node)
			}
		}
		if len(shares) > 1 {
			p.Shares[r.Index] = shares
		}
	}
}

// lostListeners returns the nodes that have died while a receiver of the job listened there, and are not back.
func (o ownership) lostListeners(view cluster.View) []string {
	nodes := slices.AppendSeq(slices.Clone(o.LostListeners), maps.Values(o.Listeners))
	slices.Sort(nodes)
	return slices.DeleteFunc(slices.Compact(nodes), func(node string) bool { return !slices.Contains(view.Lost, node) })
}

func (o ownership) spoolWarnings(view cluster.View) (warnings []string) {
	for _, node := range o.lostListeners(view) {
		warnings = append(warnings, "node "+node+" was lost, and any input in its spool is read when it is back")
	}
	return warnings
}

// withLostSpools has a job's listeners count as holding input while a node with their spools is lost, so that no edit
// drops that input unasked.
func (n *Node) withLostSpools(o order, saved job.Saved) job.Saved {
	view := n.cluster.View()
	e := entryIn(view, o.Name)
	if e.State != o.State || len(e.owner.lostListeners(view)) == 0 {
		return saved
	}
	for i, step := range saved.Steps {
		if _, listens := e.owner.Listeners[step.Handle]; listens {
			saved.Steps[i].Holds = true
		}
	}
	return saved
}

// strandedInput returns an error for each job that has ended on this node with input in its spool.
func strandedInput(hosts []hosted) (err error) {
	for _, host := range hosts {
		if host.Spooling() {
			err = errors.Join(err, fmt.Errorf("job %q has input in this node's spool that could not be committed; "+
				"it is read when this node is started again with its data folder", host.order.Name))
		}
	}
	return err
}
