package actors

import (
	"context"
	"maps"
	"slices"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/plugin/spi"
)

// Peers is what a job needs on each of the nodes that it is spread over.
type Peers interface {
	// Node is this node's name.
	Node() string
	// Connect opens a generation's link to other nodes. It gives receive each message, whole and in order, or else calls
	// broken: when a message is lost, a node falls silent, or a node has closed the link for all.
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

// Assignment is all that a node needs, beside the job itself, to run its part of a generation.
type Assignment struct {
	Generation uint64 `json:"generation"`
	// Head names the commit to start from, and Now is the arrival time at the start.
	Head      string    `json:"head"`
	Now       int64     `json:"now"`
	Placement Placement `json:"placement"`
	// Replay has the keys of the dead letters that the first epoch feeds in again.
	Replay []string `json:"replay,omitempty"`
}

// Placement says which node runs each actor.
type Placement struct {
	// Leader has the coordinator and the committer.
	Leader string `json:"leader"`
	// Slots has a node for each core that the job uses, sorted. Each runs one mapper, and one reducer of each step.
	Slots []string `json:"slots"`
	// Owners has the key groups of each slot. Homes has them by the name of the slot to which they return, which may be
	// on a node that is away. See [Placement.AssignGroups].
	Owners []state.Groups          `json:"owners,omitempty"`
	Homes  map[string]state.Groups `json:"homes,omitempty"`
	// Steps has the node of each receiver and sink, by index.
	Steps map[int]string `json:"steps"`
	// Shares has, in place of that, a node for each share of a receiver that is spread. A receiver that listens
	// does so in its first share, and the others read the spools that it has left on other nodes.
	Shares map[int][]string `json:"shares,omitempty"`
	// SeenByAll has the receivers whose input every node can read.
	SeenByAll []int `json:"seen_by_all,omitempty"`
}

func (p Placement) nodeOf(a message.Address) string {
	switch a.Role {
	case message.RoleSupervisor, message.RoleCoordinator, message.RoleCommitter:
		return p.Leader
	case message.RoleRangeReader, message.RoleMapper, message.RoleReducer, message.RoleLane:
		return p.Slots[a.Index]
	}
	if shares := p.Shares[a.Step]; shares != nil {
		return shares[a.Index]
	}
	return p.Steps[a.Step]
}

// runs reports whether a node has a part in a step.
func (p Placement) runs(node string, step *job.Step) bool {
	if step.Kind != spi.KindReceiver && step.Kind != spi.KindSink {
		return true
	}
	return p.Steps[step.Index] == node || slices.Contains(p.Shares[step.Index], node)
}

// others returns the job's nodes but for one.
func (p Placement) others(self string) []string {
	nodes := slices.Concat([]string{p.Leader}, p.Slots, slices.Collect(maps.Values(p.Steps)))
	for _, shares := range p.Shares {
		nodes = append(nodes, shares...)
	}
	slices.Sort(nodes)
	return slices.DeleteFunc(slices.Compact(nodes), func(node string) bool { return node == self })
}
