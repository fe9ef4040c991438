package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

const (
	// The bounds of a batch's size. usualLimit is what brokers have taken by default in every version.
	smallestLimit, usualLimit, largestLimit = 1 << 10, 1_000_000, 64 << 20

	brokersDefault = -1
	cleanupPolicy  = "cleanup.policy"
	leastInSync    = "min.insync.replicas"

	// markerReplicas is the least where there are enough brokers, since other sinks may come to share the markers.
	markerReplicas = 3
	// markerSegment is small, since compaction never touches the segment that is being written. Confluent Cloud takes
	// no less.
	markerSegment = 50 << 20
)

// errNotYet is for news of a topic that has yet to reach every broker. It is one that [persist] waits out.
var errNotYet = kerr.UnknownTopicOrPartition

// prepareMarkers creates the markers' topic if it is missing, and checks it.
func (w *writer) prepareMarkers(ctx context.Context) error {
	layout, err := kafka.Survey(ctx, w.client, []string{w.Markers}, nil)
	if err != nil {
		return err
	}
	if len(layout.Missing) > 0 {
		if err := w.createMarkers(ctx); err != nil {
			return err
		}
	}
	config, err := w.describe(ctx, w.Markers)
	if policy := config[cleanupPolicy]; policy != "" && policy != "compact" {
		return spi.Fatal(fmt.Errorf("topic %s has %s=%s, under which markers would expire; "+
			"set it to compact, or name another topic in `markers`", w.Markers, cleanupPolicy, policy))
	}
	return err
}

// createMarkers makes the markers as safe as the records that they tell of, so it needs the records' topic first.
func (w *writer) createMarkers(ctx context.Context) error {
	layout, config, err := w.findTopic(ctx)
	if err != nil {
		return err
	}
	replicas := max(len(layout.Replicas[kafka.Partition{Topic: w.Topic}]), min(markerReplicas, len(layout.Brokers)))
	wanted := map[string]*string{
		cleanupPolicy:                    new("compact"),
		"segment.bytes":                  new(strconv.Itoa(markerSegment)),
		"unclean.leader.election.enable": new("false"),
	}
	if inSync, err := strconv.Atoi(config[leastInSync]); err == nil {
		wanted[leastInSync] = new(strconv.Itoa(min(inSync, replicas)))
	}
	err = w.create(ctx, w.Markers, 1, replicas, wanted)
	// A hosted cluster may reserve some settings for itself. They are given up one at a time.
	for _, setting := range []string{"unclean.leader.election.enable", "segment.bytes", leastInSync} {
		if kafka.Is(err, kerr.PolicyViolation, kerr.InvalidConfig) {
			delete(wanted, setting)
			err = w.create(ctx, w.Markers, 1, replicas, wanted)
		}
	}
	if kafka.Is(err, kerr.InvalidReplicationFactor) { // a broker is down, and will be waited for
		return fmt.Errorf("creating topic %s: %w", w.Markers, err)
	}
	return explainCreation(err, w.Markers, fmt.Sprintf(" with one partition, %d replicas and %s=compact", replicas, cleanupPolicy))
}

// findTopic returns the layout and the configuration of the sink's topic, which it creates if need be.
func (w *writer) findTopic(ctx context.Context) (kafka.Layout, map[string]string, error) {
	layout, err := kafka.Survey(ctx, w.client, []string{w.Topic}, nil)
	if err != nil {
		return layout, nil, err
	}
	if len(layout.Missing) > 0 {
		err := explainCreation(w.createTopic(ctx, layout), w.Topic, "")
		return layout, nil, cmp.Or(err, fmt.Errorf("topic %s: %w", w.Topic, errNotYet))
	}
	config, err := w.describe(ctx, w.Topic)
	return layout, config, err
}

// createTopic creates the sink's topic with the brokers' defaults. Before Kafka 2.4 they have to be looked up.
func (w *writer) createTopic(ctx context.Context, layout kafka.Layout) error {
	refusal := w.create(ctx, w.Topic, brokersDefault, brokersDefault, nil)
	if !kafka.Is(refusal, kerr.InvalidPartitions, kerr.InvalidReplicationFactor, kerr.InvalidRequest) || len(layout.Brokers) == 0 {
		return refusal
	}
	ctx, cancel := context.WithTimeout(ctx, kafka.Timeout)
	defer cancel()
	config, err := valuesOf(kadm.NewClient(w.client).DescribeBrokerConfigs(ctx, layout.Brokers[0].NodeID))
	if err != nil {
		return err
	}
	partitions, partitionsErr := strconv.ParseInt(config["num.partitions"], 10, 32)
	replicas, replicasErr := strconv.Atoi(config["default.replication.factor"])
	if partitionsErr != nil || replicasErr != nil {
		return refusal
	}
	return w.create(ctx, w.Topic, int32(partitions), replicas, nil)
}

// prepareTopic creates the sink's topic if it is missing, checks it, and notes what the writer must know of it.
func (w *writer) prepareTopic(ctx context.Context) error {
	layout, config, err := w.findTopic(ctx)
	if err != nil {
		return err
	}
	if strings.Contains(config[cleanupPolicy], "compact") && w.layout.Naming == tables.Inserted {
		return spi.Fatal(fmt.Errorf("topic %s is compacted, so its records need a key; name the fields in `key`", w.Topic))
	}
	w.limit.Store(w.batchLimit(config))
	w.retention = retentionOf(config)
	first := kafka.Partition{Topic: w.Topic}
	if w.marker.Destination != w.destination() {
		w.marker = marker{sequence: w.marker.sequence, Destination: w.destination()}
	}
	if id := layout.Seats[first].TopicID; w.marker.TopicID == nil && id != (kafka.TopicID{}) {
		w.marker.TopicID = id[:]
	}
	if err := w.replicateMarkers(ctx, layout.Replicas[first]); err != nil {
		w.env.Log.Warn("the markers may have fewer replicas than the records; add some with kafka-reassign-partitions",
			"markers", w.Markers, "topic", w.Topic, "error", err)
	}
	return nil
}

func (s settings) batchLimit(config map[string]string) int32 {
	limit, err := strconv.Atoi(config["max.message.bytes"])
	switch {
	case s.MaxMessage != 0 && (err != nil || int(s.MaxMessage) < limit):
		limit = int(s.MaxMessage)
	case err != nil:
		limit = usualLimit
	}
	return int32(min(max(limit, smallestLimit), largestLimit))
}

// replicateMarkers gives markers that were created for a less safe topic as many replicas as these.
func (w *writer) replicateMarkers(ctx context.Context, model []int32) error {
	ctx, cancel := context.WithTimeout(ctx, kafka.Timeout)
	defer cancel()
	layout, err := kafka.Survey(ctx, w.client, []string{w.Markers}, nil)
	replicas := layout.Replicas[kafka.Partition{Topic: w.Markers}]
	if err != nil || len(replicas) == 0 || len(replicas) >= len(model) {
		return err
	}
	for _, broker := range model {
		if len(replicas) < len(model) && !slices.Contains(replicas, broker) {
			replicas = append(replicas, broker)
		}
	}
	var request kadm.AlterPartitionAssignmentsReq
	request.Assign(w.Markers, 0, replicas)
	answers, err := kadm.NewClient(w.client).AlterPartitionAssignments(ctx, request)
	return cmp.Or(err, answers.Error())
}

func (w *writer) create(ctx context.Context, topic string, partitions int32, replicas int, config map[string]*string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*kafka.Timeout)
	defer cancel()
	answer, err := kadm.NewClient(w.client).CreateTopic(ctx, partitions, int16(replicas), config, topic)
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists):
		return nil
	case err != nil && answer.ErrMessage != "":
		return fmt.Errorf("%w %s", err, answer.ErrMessage)
	}
	return err
}

// explainCreation makes a refusal fatal. how completes the advice "create it".
func explainCreation(err error, topic, how string) error {
	if err == nil {
		return nil
	}
	if answer, refused := errors.AsType[*kerr.Error](err); refused && !answer.Retriable {
		return spi.Fatal(fmt.Errorf("there is no topic %s, and it cannot be created (%v); create it%s", topic, err, how)) //nolint:errorlint // it needs no more advice
	}
	return fmt.Errorf("creating topic %s: %w", topic, err)
}

// describe returns a topic's configuration, or nothing if this user may not see it.
func (w *writer) describe(ctx context.Context, topic string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.Timeout)
	defer cancel()
	config, err := valuesOf(kadm.NewClient(w.client).DescribeTopicConfigs(ctx, topic))
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	return config, nil
}

// valuesOf takes a denial for an empty configuration.
func valuesOf(described kadm.ResourceConfigs, err error) (map[string]string, error) {
	values := map[string]string{}
	for _, resource := range described {
		err = errors.Join(err, resource.Err)
		for _, config := range resource.Configs {
			values[config.Key] = config.MaybeValue()
		}
	}
	if err != nil && !kafka.IsDenied(err) {
		return nil, err
	}
	return values, nil
}
