package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/wait"
)

// balanceLeaders spreads the shards' leaders over the servers, until the node's end. JetStream picks them by chance, and
// gives none back to a server that has restarted.
//
// A move can hold up a put for most of a second. So only the first node by name makes moves, one at a time, and only
// while no node comes or goes.
func (c *Cluster) balanceLeaders() {
	const every, afterRefusal = 10 * time.Second, 10 * time.Minute
	var before map[string]Member
	for wait.For(c.ctx, every) {
		members := c.View().Members
		isSteady := maps.EqualFunc(before, members, func(then, now Member) bool {
			return then.Incarnation == now.Incarnation && !now.Leaving
		})
		before = members
		isFirst := len(members) > 0 && slices.Min(slices.Collect(maps.Keys(members))) == c.options.Name
		if !isSteady || !isFirst || c.conn.ConnectedClusterName() == "" {
			continue
		}
		stream, to := nextMove(c.shardGroups())
		if stream == "" {
			continue
		}
		if err := c.moveLeader(stream, to); err != nil {
			c.options.Log.Debug("cannot move a stream's leader", "stream", stream, "error", err)
			wait.For(c.ctx, afterRefusal) // A NATS of the user's own may forbid it.
		}
	}
}

// shardGroups returns the servers of each shard by stream, or nil unless every shard has a leader.
func (c *Cluster) shardGroups() map[string]*jetstream.ClusterInfo {
	ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	groups := map[string]*jetstream.ClusterInfo{}
	for _, s := range shards {
		stream, err := c.js.Stream(ctx, s.stream)
		if err != nil {
			return nil
		}
		group := stream.CachedInfo().Cluster
		if group == nil || group.Leader == "" {
			return nil
		}
		groups[s.stream] = group
	}
	return groups
}

// nextMove returns the change of leader that evens out the servers most, or no stream if none would.
func nextMove(groups map[string]*jetstream.ClusterInfo) (stream, to string) {
	led := map[string]int{}
	for _, group := range groups {
		led[group.Leader]++
	}
	widest := 1
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		for _, replica := range groups[name].Replicas {
			gap := led[groups[name].Leader] - led[replica.Name]
			if gap > widest && replica.Current && !replica.Offline {
				widest = gap
				stream, to = name, replica.Name
			}
		}
	}
	return stream, to
}

func (c *Cluster) moveLeader(stream, to string) error {
	ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	wanted := server.JSApiLeaderStepdownRequest{Placement: &server.Placement{Preferred: to}}
	request, _ := json.Marshal(wanted) // It has only text.
	reply, err := c.conn.RequestWithContext(ctx, fmt.Sprintf(server.JSApiStreamLeaderStepDownT, stream), request)
	if err != nil {
		return err
	}
	var answer server.JSApiStreamLeaderStepDownResponse
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return err
	}
	return answer.ToError()
}
