// Package kafkatest gives tests a Kafka cluster, simulated or real.
package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/testing/testserver"
)

// Brokers is what any cluster offers through Kafka's protocol. Each change returns once every broker knows of it.
type Brokers struct {
	// Address is the first broker's.
	Address string

	t     testing.TB
	admin *kgo.Client
}

// OnEach runs a test, in parallel, on the simulation and on each real Kafka that has transactions.
func OnEach(t *testing.T, test func(t *testing.T, b *Brokers)) {
	t.Parallel()
	t.Run("simulated", func(t *testing.T) {
		t.Parallel()
		test(t, &Start(t).Brokers)
	})
	OnEachReal(t, func(t *testing.T, c *Real) { test(t, &c.Brokers) })
}

func (b *Brokers) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// Client returns a client that writes each record to the partition which it names.
func (b *Brokers) Client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	usual := []kgo.Opt{kgo.SeedBrokers(b.Address), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0)}
	client, err := kafka.Cluster{}.Connect(append(append(usual, kgo.RequestRetries(50)), options...)...)
	b.must(err)
	b.t.Cleanup(client.Close)
	return client
}

func (b *Brokers) adminClient() *kgo.Client {
	if b.admin == nil {
		b.admin = b.Client()
	}
	return b.admin
}

// Admin returns a client for requests that have no method here.
func (b *Brokers) Admin() *kadm.Client { return kadm.NewClient(b.adminClient()) }

// Put writes values to a partition.
func (b *Brokers) Put(topic string, partition int, values ...string) {
	b.t.Helper()
	client := b.Client()
	defer client.Close()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(value)}
	}
	b.must(client.ProduceSync(b.t.Context(), records...).FirstErr())
}

// Name returns a name for a topic, which is deleted at the end of the test if it then exists.
func (b *Brokers) Name() string {
	topic, admin := testserver.Name(), b.Admin()
	b.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testserver.Patience)
		defer cancel()
		_, _ = admin.DeleteTopic(ctx, topic)
	})
	return topic
}

// NewTopic creates a topic with a new name. settings alternates keys and values.
func (b *Brokers) NewTopic(partitions int, settings ...string) string {
	b.t.Helper()
	topic := b.Name()
	b.Create(topic, partitions, settings...)
	return topic
}

// Create creates a topic that has a replica on every broker.
func (b *Brokers) Create(topic string, partitions int, settings ...string) {
	b.t.Helper()
	config := map[string]*string{}
	for i := 0; i < len(settings); i += 2 {
		config[settings[i]] = &settings[i+1]
	}
	replicas := len(b.Layout().Brokers)
	testserver.Wait(b.t, "an earlier "+topic+" to be gone", func() bool {
		_, err := b.Admin().CreateTopic(b.t.Context(), int32(partitions), int16(replicas), config, topic)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return false
		}
		b.must(err)
		return true
	})
	b.awaitAll(topic, func(layout kafka.Layout) bool { return len(layout.Seats) == partitions })
	b.Ends(topic)
}

// Delete deletes a topic, which a running job may create again at once.
func (b *Brokers) Delete(topic string) {
	b.t.Helper()
	first := kafka.Partition{Topic: topic}
	old := b.Layout(topic).Seats[first].TopicID
	_, err := b.Admin().DeleteTopic(b.t.Context(), topic)
	b.must(err)
	if old == (kafka.TopicID{}) { // such a broker answers only when it no longer shows the topic
		return
	}
	b.awaitAll(topic, func(layout kafka.Layout) bool { return layout.Seats[first].TopicID != old })
}

// Replace deletes a topic, and creates it again.
//
// Kafka 0.11 answers a deletion before its controller has finished with it, and a topic that is created in between may
// never appear. The controller takes its work in order, so it has finished once it has made a later topic.
func (b *Brokers) Replace(topic string, partitions int) {
	b.t.Helper()
	hasID := b.Layout(topic).Seats[kafka.Partition{Topic: topic}].TopicID != kafka.TopicID{}
	b.Delete(topic)
	if !hasID {
		testserver.Wait(b.t, topic+" to be gone", func() bool {
			answers, err := b.Admin().ValidateCreateTopics(b.t.Context(), 1, 1, nil, topic)
			b.must(err)
			return answers[topic].Err == nil
		})
		b.Create("after_"+rand.Text(), 1)
	}
	b.Create(topic, partitions)
}

// Layout returns what a broker says of some topics.
func (b *Brokers) Layout(topics ...string) kafka.Layout {
	b.t.Helper()
	layout, err := kafka.Survey(b.t.Context(), b.adminClient(), topics, func(string) bool { return len(topics) > 0 })
	b.must(err)
	return layout
}

// awaitAll waits until a topic is as wanted in the eyes of every broker that is up.
func (b *Brokers) awaitAll(topic string, wanted func(kafka.Layout) bool) {
	b.t.Helper()
	testserver.Wait(b.t, "every broker to hear of the change to "+topic, func() bool {
		for _, broker := range b.Layout().Brokers {
			layout, err := kafka.Survey(b.t.Context(), b.adminClient().Broker(int(broker.NodeID)), []string{topic}, nil)
			if err != nil || !wanted(layout) {
				return false
			}
		}
		return true
	})
}

func (b *Brokers) offsets(topic string, place kafka.Place) (offsets []int64) {
	b.t.Helper()
	testserver.Wait(b.t, "the offsets of "+topic, func() bool {
		partitions := b.Layout(topic).Partitions(topic)
		found, err := kafka.Offsets(b.t.Context(), b.adminClient(), partitions, place)
		offsets = make([]int64, len(partitions))
		for p, offset := range found {
			offsets[p.Number] = offset
		}
		return err == nil
	})
	return offsets
}

// Starts returns the oldest offset of each partition.
func (b *Brokers) Starts(topic string) []int64 { return b.offsets(topic, kafka.Start) }

// Ends returns the offset that follows the last record of each partition.
func (b *Brokers) Ends(topic string) []int64 { return b.offsets(topic, kafka.End) }

// Settle waits until no transaction is open in a topic. A broker confirms a commit before it has reached the logs.
func (b *Brokers) Settle(topic string) {
	b.t.Helper()
	testserver.Wait(b.t, "the transactions in "+topic+" to end", func() bool {
		ends := b.Ends(topic)
		for p, stable := range b.offsets(topic, kafka.StableEnd) {
			if stable < ends[p] {
				return false
			}
		}
		return true
	})
}

// Trim deletes the records of a partition that come before an offset.
func (b *Brokers) Trim(topic string, partition int, offset int64) {
	b.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, int32(partition), offset, -1)
	answers, err := b.Admin().DeleteRecords(b.t.Context(), offsets)
	b.must(err)
	b.must(answers.Error())
}

// Empty deletes all of a topic's records, as kafka-delete-records does.
func (b *Brokers) Empty(topic string) {
	b.t.Helper()
	b.Settle(topic)
	for partition, end := range b.Ends(topic) {
		b.Trim(topic, partition, end)
	}
}

// Setting returns one of a topic's settings.
func (b *Brokers) Setting(topic, key string) string {
	b.t.Helper()
	described, err := b.Admin().DescribeTopicConfigs(b.t.Context(), topic)
	b.must(err)
	for _, config := range described[0].Configs {
		if config.Key == key {
			return config.MaybeValue()
		}
	}
	return ""
}

// Abandon leaves a transaction open that has written to a topic, as a producer does that is killed.
func (b *Brokers) Abandon(transactionalID, topic string) {
	b.t.Helper()
	client := b.Client(kgo.TransactionalID(transactionalID))
	defer client.Close()
	b.must(client.BeginTransaction())
	b.must(client.ProduceSync(b.t.Context(), &kgo.Record{Topic: topic, Value: []byte("abandoned")}).FirstErr())
}
