package node

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/plugin/spi"
)

// workforce returns the incarnation of each node that takes work.
func workforce(view cluster.View) map[string]string {
	nodes := map[string]string{}
	for name, member := range view.Members {
		if !member.Leaving {
			nodes[name] = member.Incarnation
		}
	}
	return nodes
}

// sameWorkforce reports whether the same processes take work in both views.
func sameWorkforce(before, now cluster.View) bool {
	return maps.Equal(workforce(before), workforce(now))
}

// preferredNode is the favourite if that takes work, and otherwise one on which all nodes with the same view agree.
func preferredNode(view cluster.View, favourite, purpose string) string {
	nodes := workforce(view)
	if nodes[favourite] != "" || len(nodes) == 0 {
		return favourite
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(nodes)), func(a, b string) int {
		return cmp.Compare(xxh3.HashString(purpose+"/"+a), xxh3.HashString(purpose+"/"+b))
	})
}

// isFree reports whether a step may run on any node.
func isFree(step *job.Step, reach spi.Reach) bool {
	return step.Node == spi.AnyNode || step.Node == "" && reach == spi.EveryNode
}

// place spreads a job over the nodes. listeners says where its receivers last were.
func place(plan *job.Plan, view cluster.View, leader, home string, listeners map[string]string) (actors.Placement, error) {
	nodes := slices.Sorted(maps.Keys(workforce(view)))
	if len(nodes) == 0 {
		return actors.Placement{}, errors.New("no node takes work")
	}
	p := actors.Placement{Leader: leader, Steps: map[int]string{}, Shares: map[int][]string{}}
	var obstacle error
	require := func(step *job.Step) string {
		node := cmp.Or(step.Node, home)
		if !slices.Contains(nodes, node) {
			obstacle = fmt.Errorf("step %s runs on node %s, which is not there or cannot run the job", step.Handle, node)
		}
		return node
	}
	put := func(step *job.Step, reach spi.Reach, spooled bool) {
		switch {
		case reach == spi.Console:
			p.Steps[step.Index] = leader
		case !isFree(step, reach):
			p.Steps[step.Index] = require(step)
		case spooled:
			// Its senders are connected there, and its spool is there.
			p.Steps[step.Index] = preferredNode(view, cmp.Or(listeners[step.Handle], home), plan.Name)
		default:
			p.Steps[step.Index] = nodes[len(p.Steps)%len(nodes)]
		}
	}
	for _, r := range plan.Receivers {
		put(r.Step, r.Reach, r.Listen != nil)
	}
	for _, s := range plan.Sinks {
		put(s.Step, s.Reach, false)
	}
	// Every mapper and reducer loads a table, so all must be where it is.
	workers := nodes
	for _, step := range plan.Steps {
		if step.ReadsTable && step.Node != spi.AnyNode {
			workers = []string{require(step)}
		}
	}
	if obstacle != nil {
		return actors.Placement{}, obstacle
	}
	for core, more := 0, true; more; core++ {
		more = false
		for _, node := range workers {
			if core < view.Members[node].Cores && len(p.Slots) < keyed.KeyGroups {
				p.Slots, more = append(p.Slots, node), true
			}
		}
	}
	slices.Sort(p.Slots)
	for _, r := range plan.Receivers {
		if !isFree(r.Step, r.Reach) {
			continue
		}
		p.SeenByAll = append(p.SeenByAll, r.Index)
		if r.Spreads {
			p.Spread(r)
		}
	}
	return p, nil
}
