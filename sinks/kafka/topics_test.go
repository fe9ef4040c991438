package kafka_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
)

func replicasOf(c *kafkatest.Real, topic string) int {
	return len(c.Layout(topic).Replicas[kafka.Partition{Topic: topic}])
}

func wantValues(t *testing.T, c *kafkatest.Real, topic string, want ...string) {
	t.Helper()
	c.Settle(topic)
	got, err := c.Values(topic)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarkersAreAsSafeAsTheRecords(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	r := driverOn(t, &c.Brokers, 1, "min.insync.replicas", "2")
	r.write(r.open(), counts(1, "a"))
	if replicas := replicasOf(c, r.step.Markers); replicas != 3 {
		t.Errorf("the markers have %d replicas", replicas)
	}
	for key, want := range map[string]string{"min.insync.replicas": "2", "cleanup.policy": "compact", "segment.bytes": "52428800"} {
		if got := c.Setting(r.step.Markers, key); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
}

func TestMarkersWithOneReplicaAreGivenMore(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	r := driverOn(t, &c.Brokers, 1)
	c.Create(r.step.Markers, 1, "cleanup.policy", "compact")
	c.Place(r.step.Markers, 0, 2)
	r.write(r.open(), counts(1, "a"))
	testserver.Wait(t, "three replicas", func() bool { return replicasOf(c, r.step.Markers) == 3 })
	r.write(r.open(), counts(1, "a"))
	wantValues(t, c, r.step.Topic, `{"word":"a","count":1}`)
}

func TestMarkersAreCreatedUnderAHostedClustersPolicy(t *testing.T) {
	r := newRig(t, kfake.NumBrokers(3), kfake.SeedTopics(1, "out"))
	breaksPolicy := func(request kmsg.Request) bool {
		topic := request.(*kmsg.CreateTopicsRequest).Topics[0]
		return topic.ReplicationFactor != 3 || slices.ContainsFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
			size, _ := strconv.Atoi(*c.Value)
			return c.Name == "segment.bytes" && size < 50<<20 || c.Name == "unclean.leader.election.enable"
		})
	}
	r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: breaksPolicy})
	r.write(r.open(), counts(1, "a"))
	if size := r.Setting("weir-markers", "segment.bytes"); size != "52428800" {
		t.Errorf("segments have %s bytes", size)
	}
}

func TestMissingTopicIsCreatedAtTheFirstAttempt(t *testing.T) {
	t.Parallel()
	kafkatest.OnEachReal(t, func(t *testing.T, c *kafkatest.Real) {
		r := newDriver(t, c.Address, c.Name(), c.Name())
		w, err := r.plan().Open(t.Context(), &r.env)
		must(t, err)
		defer w.Close()
		r.write(w, counts(1, "a"))
		wantValues(t, c, r.step.Topic, `{"word":"a","count":1}`)
	})
}

func TestBrokersWithNoTransactionsAreRefusedByVersion(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"0.10.0", "0.10.1"} {
		newDriver(t, kafkatest.Old(t, version).Address, testserver.Name(), testserver.Name()).wantFatal("older than Kafka 0.11")
	}
}

func TestJavaReadsEveryCompressionAndFindsKeysWhereItPutsThem(t *testing.T) {
	t.Parallel()
	kafkatest.OnEachReal(t, func(t *testing.T, c *kafkatest.Real) {
		r, model := driverOn(t, &c.Brokers, 5), c.NewTopic(5)
		var lines []string
		for i, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
			r.step.Compression = codec
			d := counts(uint64(i+1), pangram...)
			for _, word := range pangram {
				lines = append(lines, fmt.Sprintf("%s\t{\"word\":%q,\"count\":%d}", word, word, d.Sequence))
			}
			r.write(r.open(), d)
		}
		c.Write(model, "none", lines...)
		c.Settle(r.step.Topic)
		read := func(topic string) []string {
			records, err := c.Read(topic)
			must(t, err)
			slices.SortStableFunc(records, func(a, b kafkatest.Record) int { return a.Partition - b.Partition })
			var spelled []string
			for _, record := range records {
				spelled = append(spelled, fmt.Sprintf("%d %s %s", record.Partition, record.Key, record.Value))
			}
			return spelled
		}
		if got, want := read(r.step.Topic), read(model); len(got) != len(lines) || !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestRealBrokersTakeEveryRecordThatIsNotRefused(t *testing.T) {
	t.Parallel()
	kafkatest.OnEachReal(t, func(t *testing.T, c *kafkatest.Real) {
		for _, codec := range []string{"none", "snappy"} {
			r := driverOn(t, &c.Brokers, 1, "max.message.bytes", smallLimit)
			r.step.Key, r.step.Compression = []string{"count"}, codec
			var words []string
			for size := 1700; size < 2100; size += 4 {
				words = append(words, strings.Repeat("w", size))
			}
			r.write(r.open(), counts(1, words...))
			c.Settle(r.step.Topic)
			written, err := c.Read(r.step.Topic)
			must(t, err)
			if len(written) == 0 || len(r.refused) == 0 || len(written)+len(r.refused) != len(words) {
				t.Errorf("%d are written and %d refused", len(written), len(r.refused))
			}
		}
	})
}

func TestRealBrokersFenceAnEarlierWriterAndAbortItsTransaction(t *testing.T) {
	t.Parallel()
	kafkatest.OnEachReal(t, func(t *testing.T, c *kafkatest.Real) {
		r := driverOn(t, &c.Brokers, 1)
		stale := r.open()
		r.write(stale, counts(1, "a"))
		c.Abandon("weir-demo-"+r.env.Instance, r.step.Topic)
		w := r.open()
		if _, err := stale.Write(t.Context(), counts(2, "stale")); !errors.As(err, new(*kerr.Error)) {
			t.Fatalf("a fenced writer got %v", err)
		}
		r.write(w, counts(1, "a"))
		r.write(w, counts(2, "b"))
		wantValues(t, c, r.step.Topic, `{"word":"a","count":1}`, `{"word":"b","count":2}`)
	})
}

func TestTheRightsThatTheManualNamesAreEnough(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	r := newDriver(t, testserver.Address(t, "WEIR_TEST_KAFKA_SASL"), c.NewTopic(1), c.NewTopic(1, "cleanup.policy", "compact"))
	c.Place(r.step.Markers, 0, 1)
	r.planner.Job = testserver.Name()
	r.step.SASL, r.step.User, r.step.Password = "scram-sha-512", "guest", "secret"
	r.step.CAFile = filepath.Join(c.Dir, "cert.pem")
	r.wantFatal("ACLs")
	c.Allow(kadm.NewACLs().Topics(r.step.Topic, r.step.Markers).Operations(kadm.OpWrite))
	r.wantFatal("ACLs")
	c.Allow(kadm.NewACLs().Topics(r.step.Markers).Operations(kadm.OpRead))
	c.Allow(kadm.NewACLs().TransactionalIDs("weir-" + r.planner.Job + "-").Operations(kadm.OpWrite))
	r.write(r.open(), counts(1, "a"))
	r.write(r.open(), counts(2, "b"))
	wantValues(t, c, r.step.Topic, `{"word":"a","count":1}`, `{"word":"b","count":2}`)
	if !strings.Contains(r.log.String(), "fewer replicas") {
		t.Errorf("the log does not say that the markers are at risk: %s", &r.log)
	}
}
