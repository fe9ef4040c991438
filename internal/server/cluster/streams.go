package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/wait"
)

// Every stream has one message to a subject. Control is always read from its leader. What the others hold is never
// changed, so any copy will do. All these names are stored.
const (
	controlStream = "WEIR_CONTROL"
	recordSubject = "weir.record." // KEY
	headSubject   = "weir.head."   // STATE

	dataStream    = "WEIR_DATA"
	outputSubject = "weir.output." // STATE.ID
)

// shard is a stream that holds segments, under subjects that are its prefix and STATE.NAME.PART.
type shard struct{ stream, prefix string }

// Segments are spread over the shards by the hash of their names, so that each job uses every shard's leader. More shards
// would each cost files and heartbeats, and one more election to wait for when a server dies.
var shards = []shard{newShard(0), newShard(1), newShard(2), newShard(3)}

// oldShard has the segments of earlier versions, until their jobs delete them. Nothing more is put there.
var oldShard = shard{stream: dataStream, prefix: "weir.piece."}

var allShards = append([]shard{oldShard}, shards...)

func newShard(i int) shard {
	return shard{stream: fmt.Sprint("WEIR_SEGMENTS_", i), prefix: fmt.Sprintf("weir.segment.%d.", i)}
}

func shardOf(segment string) shard { return shards[xxh3.HashString(segment)%uint64(len(shards))] }

// subjectsOf starts the subject of each of a state's segments.
func (s shard) subjectsOf(state string) string { return s.prefix + state + "." }

// eachShard makes a call for each shard, side by side, and returns one of their errors.
func eachShard(shards []shard, call func(s shard) error) error {
	var calls errgroup.Group
	for _, s := range shards {
		calls.Go(func() error { return call(s) })
	}
	return calls.Wait()
}

func streamNames() []string {
	names := []string{controlStream}
	for _, s := range allShards {
		names = append(names, s.stream)
	}
	return names
}

// openStreams reports whether it has found or made the streams before the node's end.
func (c *Cluster) openStreams() bool {
	began, warned := time.Now(), false
	for ; c.ctx.Err() == nil; wait.For(c.ctx, 200*time.Millisecond) {
		err := c.openStreamsOnce()
		if err == nil {
			return true
		}
		if !warned && time.Since(began) > 10*time.Second {
			warned = true
			if !c.conn.IsConnected() {
				err = errors.New("NATS cannot be reached") // the client would speak of its buffer
			}
			c.options.Log.Warn("still waiting for JetStream; it must be enabled, and a new cluster needs all its peers "+
				"to start: three, unless --replicas says fewer", "error", err)
		}
	}
	return false
}

// openStreamsOnce keeps the streams that an earlier try has opened.
func (c *Cluster) openStreamsOnce() error {
	replicas := c.options.Replicas
	if replicas == 0 && c.conn.ConnectedClusterName() != "" {
		replicas = 3
	}
	err := c.openStream(jetstream.StreamConfig{
		Name:     controlStream,
		Subjects: []string{recordSubject + ">", headSubject + ">"},
		Replicas: replicas,
	})
	if err != nil {
		return err
	}
	// A cluster of an earlier version gets its shards with as many replicas as it has.
	replicas = c.stream(controlStream).CachedInfo().Config.Replicas
	return eachShard(allShards, func(s shard) error {
		config := jetstream.StreamConfig{Name: s.stream, Subjects: []string{s.prefix + ">"}, Replicas: replicas}
		config.AllowDirect = true
		if s.stream == dataStream {
			config.Subjects = append(config.Subjects, outputSubject+">")
		}
		return c.openStream(config)
	})
}

// openStream makes a stream with this configuration if there is none of its name.
func (c *Cluster) openStream(config jetstream.StreamConfig) error {
	if _, isOpen := c.streams.Load(config.Name); isOpen {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	stream, err := c.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config.MaxMsgsPerSubject = 1
		stream, err = c.js.CreateStream(ctx, config)
	}
	if err == nil {
		c.streams.Store(config.Name, stream)
	}
	return err
}

// stream must not be called before the streams are open.
func (c *Cluster) stream(name string) jetstream.Stream {
	stream, _ := c.streams.Load(name)
	return stream.(jetstream.Stream)
}

// subjects returns the subjects in a stream that match a filter.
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

// purge deletes the messages in a stream that match a filter, but for the last keep of them.
func (c *Cluster) purge(ctx context.Context, streamName, filter string, keep uint64) error {
	options := []jetstream.StreamPurgeOpt{jetstream.WithPurgeSubject(filter)}
	if keep > 0 {
		options = append(options, jetstream.WithPurgeKeep(keep))
	}
	return c.retry(ctx, func(ctx context.Context) error { return c.stream(streamName).Purge(ctx, options...) })
}
