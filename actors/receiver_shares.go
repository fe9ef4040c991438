package actors

import (
	"maps"
	"slices"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/job"
)

const (
	// coresPerShare is about how many mappers one reader of messages keeps busy.
	coresPerShare = 4
	// mostSharesOnNode bounds a node's buffers and connections, and the barriers of each epoch.
	mostSharesOnNode = 8
)

// Spread gives a receiver whose plan spreads it a share for every few cores of each node in Slots. The nodes take
// turns, so that a few splits reach as many nodes as they can.
func (p *Placement) Spread(r *job.Receiver) {
	cores := map[string]int{}
	for _, node := range p.Slots {
		cores[node]++
	}
	nodes := slices.Sorted(maps.Keys(cores))
	var shares []string
	for turn := range mostSharesOnNode {
		for _, node := range nodes {
			if turn*coresPerShare < cores[node] {
				shares = append(shares, node)
			}
		}
	}
	if p.Shares == nil {
		p.Shares = map[int][]string{}
	}
	p.Shares[r.Index] = shares
	delete(p.Steps, r.Index)
}

// placeAlone returns the placement of a job that runs in this process alone.
func placeAlone(plan *job.Plan, cores int) Placement {
	p := Placement{Slots: make([]string, cores)}
	for _, r := range plan.Receivers {
		if r.Spreads {
			p.Spread(r)
		}
	}
	return p
}

// localShares returns how many of a receiver's actors run on this node.
func (g *generation) localShares(r *job.Receiver) (count int) {
	for _, id := range g.layout.Receivers(r) {
		if g.isLocal(message.ReceiverAt(id)) {
			count++
		}
	}
	return count
}
