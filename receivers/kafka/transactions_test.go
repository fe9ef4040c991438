package kafka_test

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
	"github.com/weir/weir/plugin/spi"
)

// producer writes to a topic's first partition in transactions.
type producer struct {
	t      *testing.T
	client *kgo.Client
}

func newProducer(t *testing.T, b *kafkatest.Brokers, topic string, options ...kgo.Opt) producer {
	return producer{t, b.Client(append(options, kgo.TransactionalID(testserver.Name()), kgo.DefaultProduceTopic(topic))...)}
}

// begin opens a transaction, and writes values in it.
func (p producer) begin(values ...string) {
	p.t.Helper()
	must(p.t, p.client.BeginTransaction())
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kgo.StringRecord(value))
	}
	must(p.t, p.client.ProduceSync(p.t.Context(), records...).FirstErr())
}

func (p producer) end(how kgo.TransactionEndTry) {
	p.t.Helper()
	must(p.t, p.client.EndTransaction(p.t.Context(), how))
}

func TestDrainEndsAtAnOpenTransactionBehindAnAbortedRecord(t *testing.T) {
	kafkatest.OnEach(t, func(t *testing.T, b *kafkatest.Brokers) {
		topic, r := b.NewTopic(1), newReading(t, b.Address)
		b.Put(topic, 0, "a")
		first, second := newProducer(t, b, topic), newProducer(t, b, topic)
		first.begin("x")
		second.begin("b")
		first.end(kgo.TryAbort)
		b.Put(topic, 0, "c")
		r.drain("topics: " + topic)
		r.want("a")
		second.end(kgo.TryCommit)
		b.Settle(topic)
		r.drain("topics: " + topic)
		r.want("a", "b", "c")
	})
}

func TestLongTransactionsOfOneProducerAreToldApart(t *testing.T) {
	kafkatest.OnEach(t, func(t *testing.T, b *kafkatest.Brokers) {
		topic, r := b.NewTopic(1), newReading(t, b.Address)
		p := newProducer(t, b, topic, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(20_000))
		var want []string
		for round := range 6 {
			lines := numbered(fmt.Sprint(round, strings.Repeat("-", 200)), 0, 500)
			if round%2 == 1 {
				want = append(want, lines...)
			}
			p.begin(lines...)
			p.end(round%2 == 1)
		}
		b.Settle(topic)
		r.drain("topics: " + topic)
		r.want(want...)
	})
}

// outlastsChangesOfLeader has the job stop where the last offsets hold no record, and are of a later leader than the
// last one that does.
func outlastsChangesOfLeader(t *testing.T, b *kafkatest.Brokers, topic string, changeLeader func()) {
	r, p := newReading(t, b.Address), newProducer(t, b, topic)
	drainTwice := func(want ...string) {
		t.Helper()
		b.Settle(topic)
		r.drain("topics: " + topic)
		r.drain("topics: " + topic)
		r.want(want...)
	}
	p.begin("a")
	changeLeader()
	p.end(kgo.TryCommit)
	drainTwice("a")

	changeLeader()
	p.begin("x", "y")
	p.end(kgo.TryAbort)
	drainTwice("a")

	changeLeader()
	p.begin("b")
	p.end(kgo.TryCommit)
	drainTwice("a", "b")
}

func TestChangeOfLeaderAmongTransactionsIsNoLoss(t *testing.T) {
	t.Parallel()
	t.Run("simulated", func(t *testing.T) {
		c := kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(1, "t"))
		outlastsChangesOfLeader(t, &c.Brokers, "t", func() { must(t, c.MoveTopicPartition("t", 0, 1-c.LeaderFor("t", 0))) })
	})
	t.Run("current", func(t *testing.T) {
		c := kafkatest.Current(t)
		topic := c.NewTopic(1)
		outlastsChangesOfLeader(t, &c.Brokers, topic, func() { c.ChangeLeader(topic, 0) })
	})
}

func TestStaleEpochInAPositionOfVersionOneIsNoLoss(t *testing.T) {
	t.Parallel()
	c := kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(1, "t"))
	firstEpoch := c.PartitionInfo("t", 0).Epoch
	p := newProducer(t, &c.Brokers, "t")
	p.begin("a")
	must(t, c.MoveTopicPartition("t", 0, 1-c.LeaderFor("t", 0)))
	p.end(kgo.TryCommit)
	c.Put("t", 0, "b")

	const version, afterCommit = 1, 2
	saved := append([]byte{version}, c.TopicInfo("t").TopicID[:]...)
	saved = binary.AppendVarint(binary.AppendVarint(saved, afterCommit), int64(firstEpoch))
	if got := drainShares(t, usual(c.Address), map[string][]byte{"t/0": saved}, 1, 0); !slices.Equal(got, []string{"b"}) {
		t.Errorf("got %q", got)
	}
}

func TestEveryCommittedRecordIsInTheBalanceAndTheLagReachesZero(t *testing.T) {
	kafkatest.OnEach(t, func(t *testing.T, b *kafkatest.Brokers) {
		topic, group := b.NewTopic(1), testserver.Name()
		p := newProducer(t, b, topic)
		p.begin(`{"line":"x"}`)
		p.end(kgo.TryAbort)
		p.begin(`{"line":"a"}`)
		for _, value := range [][]byte{nil, {}, []byte(" \n")} {
			must(t, p.client.ProduceSync(t.Context(), &kgo.Record{Key: []byte("k"), Value: value}).FirstErr())
		}
		p.end(kgo.TryCommit)
		b.Settle(topic)

		// A blank value is a line, but it is no JSON record.
		for format, filtered := range map[string]int64{"json": 3, "lines": 1} {
			r := newReading(t, b.Address)
			wantBalance := func(in, filtered int64) {
				t.Helper()
				job := r.start(spi.Drain, fmt.Sprintf("topics: %s, group: %s, format: %s", topic, group, format))
				must(t, job.End())
				if step := job.Status().Steps[0]; step.In != in || step.Filtered != filtered || step.Used != int64(len(r.out.Rows())) {
					t.Errorf("%s: %d in, %d filtered and %d used, with the rows %q", format, step.In, step.Filtered, step.Used, r.out.Rows())
				}
			}
			wantBalance(4, filtered)
			wantBalance(4, filtered)
		}
		offsets, err := b.Admin().FetchOffsets(t.Context(), group)
		must(t, err)
		if reported, _ := offsets.Lookup(topic, 0); reported.At != b.Ends(topic)[0] {
			t.Errorf("the group is at %d, and the log ends at %d", reported.At, b.Ends(topic))
		}
	})
}

func TestTombstonesAloneAreCounted(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.Client().ProduceSync(t.Context(), &kgo.Record{Topic: "t", Key: []byte("k")}).FirstErr())
	job := r.start(spi.Drain, "topics: t")
	must(t, job.End())
	if step := job.Status().Steps[0]; step.In != 1 || step.Filtered != 1 {
		t.Errorf("%d are in and %d filtered", step.In, step.Filtered)
	}
}

func TestKafkaConsumerGroupsShowsTheLag(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	topic, group := c.NewTopic(2), testserver.Name()
	p := newProducer(t, &c.Brokers, topic)
	p.begin("a", "b")
	p.end(kgo.TryCommit)
	p.begin("x")
	p.end(kgo.TryAbort)
	c.Put(topic, 1, "c")
	c.Settle(topic)
	newReading(t, c.Address).drain("topics: " + topic + ", group: " + group)
	c.Put(topic, 1, numbered("unread", 0, 7)...)

	table := c.Tool("consumer.group.ConsumerGroupCommand", "", "--describe", "--group", group)
	// The columns are the partition, the group's offset, the log's end and the lag.
	for _, row := range []string{"0 +5 +5 +0 ", "1 +1 +8 +7 "} {
		if !regexp.MustCompile(topic + " +" + row).MatchString(table) {
			t.Errorf("no row is %q in:\n%s", row, table)
		}
	}
}
