package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/persistence"
)

// In JetStream a segment is cut into parts that fit a message, each behind the number of parts.

func (c *Cluster) putSegment(ctx context.Context, state, name string, data []byte) error {
	parts := slices.Collect(slices.Chunk(data, c.partBytes()))
	var message []byte
	for i, part := range parts {
		leave, err := c.publishing.enter(ctx, len(part))
		if err != nil {
			return err
		}
		message = append(binary.AppendUvarint(message[:0], uint64(len(parts))), part...)
		err = c.putData(ctx, shardOf(name).subjectsOf(state)+name+"."+strconv.Itoa(i), message)
		leave()
		if err != nil {
			return err
		}
	}
	c.traffic.put[kindOf(name)].Add(int64(len(data)))
	return nil
}

func (c *Cluster) putData(ctx context.Context, subject string, data []byte, options ...jetstream.PublishOpt) error {
	options = append(options, jetstream.WithRetryAttempts(0))
	began := time.Now()
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.js.Publish(ctx, subject, data, options...)
		if err == nil {
			c.refusal.Store(nil)
		} else if time.Since(began) > leaseTime {
			c.refusal.Store(new(fmt.Errorf("JetStream does not take the jobs' data: %w", err)))
		}
		return err
	})
}

func (c *Cluster) getSegment(ctx context.Context, state, name string) (data []byte, err error) {
	for i, parts := uint64(0), uint64(1); i < parts; i++ {
		part, err := c.getPart(ctx, []shard{shardOf(name), oldShard}, state+"."+name+"."+strconv.FormatUint(i, 10))
		if err != nil {
			return nil, fmt.Errorf("piece %s: %w", name, err)
		}
		var width int
		parts, width = binary.Uvarint(part)
		if width <= 0 {
			return nil, persistence.ErrDamaged
		}
		data = append(data, part[width:]...)
	}
	c.traffic.fetched[kindOf(name)].Add(int64(len(data)))
	return data, nil
}

// getPart looks for a message in each of some shards. It asks some copy, picked by NATS, before each question to the
// leaders, since a leader's copy may be the damaged one.
func (c *Cluster) getPart(ctx context.Context, places []shard, part string) (data []byte, err error) {
	misses := 0
	askAny := true
	err = c.retry(ctx, func(ctx context.Context) error {
		if askAny {
			data, err = c.askAnyCopy(ctx, places, part)
			if err == nil {
				return nil
			}
			if ctx.Err() != nil {
				askAny = false // it may have gone to a node that is lost
				return err
			}
		}
		askAny = true
		data, err = c.askLeaders(ctx, places, part)
		if errors.Is(err, nats.ErrMsgNotFound) {
			misses++
		}
		if misses > mostMisses {
			return settled{fmt.Errorf("%w: it is missing", persistence.ErrDamaged)}
		}
		return err
	})
	return data, err
}

func (c *Cluster) askAnyCopy(ctx context.Context, places []shard, part string) (data []byte, err error) {
	for _, s := range places {
		var message *jetstream.RawStreamMsg
		message, err = c.stream(s.stream).GetLastMsgForSubject(ctx, s.prefix+part)
		if err == nil {
			return message.Data, nil
		}
	}
	return nil, err
}

// askLeaders returns [nats.ErrMsgNotFound] only if every leader has said so.
func (c *Cluster) askLeaders(ctx context.Context, places []shard, part string) ([]byte, error) {
	for _, s := range places {
		message, err := c.leaders.GetLastMsg(s.stream, s.prefix+part, nats.Context(ctx))
		if err == nil {
			return message.Data, nil
		}
		if !errors.Is(err, nats.ErrMsgNotFound) {
			return nil, err
		}
	}
	return nil, nats.ErrMsgNotFound
}

// listSegments returns the names of a state's segments, sorted.
func (c *Cluster) listSegments(ctx context.Context, state string) (all []string, err error) {
	var mu sync.Mutex
	err = eachShard(allShards, func(s shard) error {
		names, err := c.listShard(ctx, s, state)
		mu.Lock()
		defer mu.Unlock()
		all = append(all, names...)
		return err
	})
	slices.Sort(all)
	return all, err
}

// listShard returns the names of a state's segments in one shard, sorted.
func (c *Cluster) listShard(ctx context.Context, s shard, state string) (names []string, err error) {
	subjects, err := c.subjects(ctx, s.stream, s.subjectsOf(state)+">")
	for subject := range subjects {
		name, _, _ := strings.Cut(strings.TrimPrefix(subject, s.subjectsOf(state)), ".")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// deleteSegments returns the segments that it could not delete.
func (c *Cluster) deleteSegments(state string, names []string) (left []string) {
	old, err := c.listShard(c.ctx, oldShard, state)
	if err != nil {
		return names
	}
	byShard := map[shard][]string{}
	for _, name := range names {
		s := shardOf(name)
		if _, isOld := slices.BinarySearch(old, name); isOld {
			s = oldShard
		}
		byShard[s] = append(byShard[s], name)
	}
	var mu sync.Mutex
	_ = eachShard(allShards, func(s shard) error { // What is left says enough.
		for i, name := range byShard[s] {
			if err := c.purge(c.ctx, s.stream, s.subjectsOf(state)+name+".*", 0); err != nil {
				mu.Lock()
				defer mu.Unlock()
				left = append(left, byShard[s][i:]...)
				return err
			}
		}
		return nil
	})
	return left
}

// States returns how many segments' parts and writes of output each state has.
func (c *Cluster) States(ctx context.Context) (map[string]int, error) {
	states := map[string]int{}
	for _, s := range allShards {
		subjects, err := c.subjects(ctx, s.stream, ">")
		if err != nil {
			return nil, err
		}
		for subject := range subjects {
			rest := strings.TrimPrefix(strings.TrimPrefix(subject, s.prefix), outputSubject)
			state, _, _ := strings.Cut(rest, ".")
			states[state]++
		}
	}
	return states, nil
}

// Erase deletes all of a state, from JetStream and from every node.
func (c *Cluster) Erase(ctx context.Context, state string) error {
	// The head goes first, so that a state which is half erased still shows in States.
	if err := c.purge(ctx, controlStream, headSubject+state, 0); err != nil {
		return err
	}
	err := eachShard(allShards, func(s shard) error { return c.purge(ctx, s.stream, s.subjectsOf(state)+">", 0) })
	erased := deletion{State: state, Whole: true}
	c.local.apply(erased)
	c.announce(erased)
	return errors.Join(err, c.EraseOutput(ctx, state, "*"))
}
