package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/persistence"
)

// In JetStream a segment is cut into parts that fit a message, each behind the number of parts.

func segmentsOf(state string) string { return segmentSubject + state + "." }

func (c *Cluster) putSegment(ctx context.Context, state, name string, data []byte) error {
	parts := slices.Collect(slices.Chunk(data, c.partBytes()))
	var message []byte
	for i, part := range parts {
		leave, err := c.publishing.enter(ctx, len(part))
		if err != nil {
			return err
		}
		message = append(binary.AppendUvarint(message[:0], uint64(len(parts))), part...)
		err = c.putData(ctx, segmentsOf(state)+name+"."+strconv.Itoa(i), message)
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
		part, err := c.getPart(ctx, segmentsOf(state)+name+"."+strconv.FormatUint(i, 10))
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

// getPart asks some copy, picked by NATS, before each question to the leader, since the leader's copy may be the
// damaged one.
func (c *Cluster) getPart(ctx context.Context, subject string) (data []byte, err error) {
	misses := 0
	askAny := true
	err = c.retry(ctx, func(ctx context.Context) error {
		if askAny {
			message, err := c.data.GetLastMsgForSubject(ctx, subject)
			if err == nil {
				data = message.Data
				return nil
			}
			if ctx.Err() != nil {
				askAny = false // it may have gone to a node that is lost
				return err
			}
		}
		askAny = true
		message, err := c.leaders.GetLastMsg(dataStream, subject, nats.Context(ctx))
		if err == nil {
			data = message.Data
		} else if errors.Is(err, nats.ErrMsgNotFound) {
			misses++
			if misses > mostMisses {
				return settled{fmt.Errorf("%w: it is missing", persistence.ErrDamaged)}
			}
		}
		return err
	})
	return data, err
}

// listSegments returns the names of a state's segments, sorted.
func (c *Cluster) listSegments(ctx context.Context, state string) (names []string, err error) {
	subjects, err := c.subjects(ctx, dataStream, segmentsOf(state)+">")
	for subject := range subjects {
		name, _, _ := strings.Cut(strings.TrimPrefix(subject, segmentsOf(state)), ".")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (c *Cluster) subjects(ctx context.Context, streamName, filter string) (subjects map[string]uint64, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		// A handle of its own, since asking for its state changes a handle.
		stream, err := c.js.Stream(ctx, streamName)
		if err != nil {
			return err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err == nil {
			subjects = info.State.Subjects
		}
		return err
	})
	return subjects, err
}

// States returns how many segments' parts and writes of output each state has.
func (c *Cluster) States(ctx context.Context) (map[string]int, error) {
	subjects, err := c.subjects(ctx, dataStream, ">")
	states := map[string]int{}
	for subject := range subjects {
		states[strings.Split(subject, ".")[2]]++
	}
	return states, err
}

// Erase deletes all of a state, from JetStream and from every node.
func (c *Cluster) Erase(ctx context.Context, state string) error {
	// The head goes first, so that a state which is half erased still shows in States.
	if err := c.purge(ctx, &c.control, headSubject+state, 0); err != nil {
		return err
	}
	err := errors.Join(c.purge(ctx, &c.data, segmentsOf(state)+">", 0), c.EraseOutput(ctx, state, "*"))
	erased := deletion{State: state, Whole: true}
	c.local.apply(erased)
	c.announce(erased)
	return err
}

// purge is given the field, which is not set until the node is ready.
func (c *Cluster) purge(ctx context.Context, stream *jetstream.Stream, subjects string, keep uint64) error {
	options := []jetstream.StreamPurgeOpt{jetstream.WithPurgeSubject(subjects)}
	if keep > 0 {
		options = append(options, jetstream.WithPurgeKeep(keep))
	}
	return c.retry(ctx, func(ctx context.Context) error { return (*stream).Purge(ctx, options...) })
}
