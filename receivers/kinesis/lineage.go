package kinesis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"golang.org/x/time/rate"
)

func parentsOf(shard types.Shard) []string {
	return slices.DeleteFunc([]string{sdk.ToString(shard.ParentShardId), sdk.ToString(shard.AdjacentParentShardId)},
		func(id string) bool { return id == "" })
}

// startShards follows every shard whose parents are read to their end or have expired, which keeps each key's records
// in order. Shards come only from those that close, so it is called at the start and whenever one has ended.
func (r *reader) startShards(ctx context.Context, ended string) error {
	shards, err := r.listShards(ctx)
	if err != nil {
		return err
	}
	listed, hasChild := map[string]bool{}, map[string]bool{}
	for _, shard := range shards {
		listed[sdk.ToString(shard.ShardId)] = true
		for _, parent := range parentsOf(shard) {
			hasChild[parent] = true
		}
	}
	if ended != "" && !hasChild[ended] {
		return fmt.Errorf("%s has ended, and no shard that follows it is listed yet", ended)
	}
	if err := r.dropExpired(listed); err != nil {
		return err
	}
	unfinished := func(id string) bool {
		at, known := r.positions[id]
		return (listed[id] || known) && !at.Ended
	}
	for _, shard := range shards {
		id := sdk.ToString(shard.ShardId)
		if !r.started[id] && unfinished(id) && !slices.ContainsFunc(parentsOf(shard), unfinished) {
			r.follow(id, shard)
		}
	}
	if r.active == 0 && len(r.started) == 0 {
		return fmt.Errorf("none of its %d shards is open", len(shards))
	}
	return nil
}

// dropExpired forgets the shards that the stream no longer has.
func (r *reader) dropExpired(listed map[string]bool) error {
	for _, id := range slices.Sorted(maps.Keys(r.positions)) {
		at := r.positions[id]
		if listed[id] || r.started[id] && !at.Ended {
			continue
		}
		if !at.Ended {
			if err := r.lose(id + " has expired before it was read to its end"); err != nil {
				return err
			}
		}
		r.forget(id)
		delete(r.started, id)
	}
	return nil
}

func (r *reader) follow(id string, shard types.Shard) {
	at, known := r.positions[id]
	if !known {
		at.Through = r.firstArrival(shard)
		r.move(id, at)
	}
	f := &follower{
		reader: r, shard: id, hashKeys: hashRangeOf(shard), at: at, pace: rate.NewLimiter(callsPerSecond, callsPerSecond),
		closed: shard.SequenceNumberRange != nil && shard.SequenceNumberRange.EndingSequenceNumber != nil,
	}
	r.started[id], r.active = true, r.active+1
	r.setBehind(id, true)
	r.followers.Go(func() { f.run(r.life) })
}

// firstArrival returns a time before which a shard that we begin has no record for us, if one is known that is within
// the retention. Should the job stop now, that is what tells whether any expired meanwhile.
func (r *reader) firstArrival(shard types.Shard) time.Time {
	latest := r.origin.From
	for _, parent := range parentsOf(shard) {
		if through := r.positions[parent].Through; through.After(latest) {
			latest = through
		}
	}
	if latest.Before(r.now().Add(-r.stream.retention)) {
		return time.Time{}
	}
	return latest
}
