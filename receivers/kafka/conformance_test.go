package kafka_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
	_ "github.com/weir/weir/receivers"
)

// sourceOn returns a topic that the job reaches at an address.
func sourceOn(c *kafkatest.Brokers, address, topic string, options ...kgo.Opt) suite.Source {
	client := c.Client(options...)
	return suite.Source{
		Step: "kafka", Options: fmt.Sprintf("brokers: %q, topics: %s", address, topic),
		Send: func(ctx context.Context, messages [][]byte) int {
			records := make([]*kgo.Record, len(messages))
			for i, message := range messages {
				records[i] = &kgo.Record{Topic: topic, Value: message}
			}
			if client.ProduceSync(ctx, records...).FirstErr() != nil {
				return 0
			}
			return len(messages)
		},
	}
}

func TestKeepsItsPromise(t *testing.T) {
	suite.Run(t, suite.Target{Row: "kafka", Kind: suite.Stored, New: func(t testing.TB) suite.Source {
		c := kafkatest.StartBehindProxies(t, kfake.SeedTopics(1, "t"))
		source := sourceOn(&c.Brokers, c.Address, "t")
		source.Start, source.Stop = c.Proxies[0].Up, c.Proxies[0].Down
		source.Stop()
		return source
	}})
}

func TestKeepsItsPromiseOnKafka(t *testing.T) { keepsItsPromise(t, kafkatest.Current) }

func TestKeepsItsPromiseOnOldKafka(t *testing.T) {
	for _, version := range []string{"0.11", "0.10.1"} {
		t.Run(version, func(t *testing.T) {
			keepsItsPromise(t, func(t testing.TB) *kafkatest.Real { return kafkatest.Old(t, version) })
		})
	}
}

func keepsItsPromise(t *testing.T, connect func(testing.TB) *kafkatest.Real) {
	// The suite's usual allowance covers one broker, and the receiver holds a fetch for each.
	const usual, fetch = 24 << 20, 4 << 20
	buffers := usual + fetch*(len(connect(t).Addresses)-1)
	suite.Run(t, suite.Target{Row: "kafka", Kind: suite.Stored, Buffers: buffers, New: func(t testing.TB) suite.Source {
		c := connect(t)
		detour := c.Detour()
		source := sourceOn(&c.Brokers, detour.Address, c.NewTopic(3), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
		source.Start = detour.Up
		source.Stop = detour.Down
		source.Stop()
		return source
	}})
}

// The broker runs in this process, and takes its part of the cores.
func BenchmarkWordCount(b *testing.B) {
	suite.Benchmark(b, suite.Target{Row: "kafka", Kind: suite.Stored, New: func(t testing.TB) suite.Source {
		c := kafkatest.Start(t, kfake.SeedTopics(4, "t"))
		return sourceOn(&c.Brokers, c.Address, "t",
			kgo.RecordPartitioner(kgo.StickyPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(5*time.Millisecond))
	}})
}
