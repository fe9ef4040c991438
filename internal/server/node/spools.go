package node

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/internal/server/cluster"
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

// hosted is this node's part in one run of a job.
type hosted struct {
	listener
	job jobRecord
}

func (n *Node) hosts() (hosts []hosted) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.leading {
		if running := l.running.Load(); running != nil {
			hosts = append(hosts, hosted{running, l.job})
		}
	}
	for _, w := range n.working {
		hosts = append(hosts, hosted{w.worker, w.job})
	}
	return hosts
}

// spoolsOf returns the numbers of a job's steps that have spooled input on this node, or are still taking some in.
func (n *Node) spoolsOf(j jobRecord) (numbers []int) {
	for _, host := range n.hosts() {
		if host.job.State == j.State {
			numbers = append(numbers, host.Listeners()...)
		}
	}
	return append(numbers, (spool.Folder{Dir: n.jobDir(j)}).Steps()...)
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
			member, question := view.Members[node], jobRecord{Name: l.job.Name, State: l.job.State}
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

// spoolKey names the spool of one of the job's steps, on whichever node.
func (j jobRecord) spoolKey(number int) string { return j.State + "/" + strconv.Itoa(number) }

// spoolNodes brings [ownership.Spools] up to date with a placement. A node that takes the job's work has been asked for
// its spools, and one that takes none stays listed until it is known to have left nothing behind.
func (l *leadership) spoolNodes(before map[string][]string, plan *job.Plan, p actors.Placement,
	asked map[string]string) map[string][]string {
	view, spools := l.node.cluster.View(), map[string][]string{}
	for _, r := range plan.Receivers {
		if r.Listen == nil {
			continue
		}
		key := l.job.spoolKey(r.Number)
		nodes := append([]string{p.Steps[r.Index]}, p.Shares[r.Index]...)
		for _, node := range before[key] {
			_, alive := view.Members[node]
			if asked[node] == "" && (alive || isAwayWith(view, node, key)) {
				nodes = append(nodes, node)
			}
		}
		slices.Sort(nodes)
		spools[key] = slices.Compact(nodes)
	}
	return spools
}

// isAwayWith reports whether a node that has had a spool is gone, and may have input in it.
func isAwayWith(view cluster.View, node, spoolKey string) bool {
	member, absent := view.Absent[node]
	return absent && (!member.Left || slices.Contains(member.Stranded, spoolKey))
}
