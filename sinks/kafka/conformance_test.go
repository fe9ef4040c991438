package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
)

// unfit is too large for a topic that has smallLimit.
var unfit = fmt.Sprintf(`{"n":0,"word":%q}`, strings.Repeat("w", 3000))

const smallLimit = "2000"

// endTxn returns the key and the version with which the request that commits starts.
func endTxn(t testing.TB, b *kafkatest.Brokers) []string {
	versions, err := b.Admin().ApiVersions(t.Context())
	must(t, err)
	offered, _ := versions.Sorted()[0].KeyMaxVersion(kmsg.EndTxn.Int16())
	version := min(offered, new(kmsg.EndTxnRequest).MaxVersion())
	return []string{string([]byte{0, byte(kmsg.EndTxn), 0, byte(version)})}
}

var losses = []string{"delete", "replace", "empty"}

// loser returns what does one of the losses to a topic of one partition.
func loser(b *kafkatest.Brokers, topic string) func(way string) error {
	return func(way string) error {
		if way == "empty" {
			b.Empty(topic)
			return nil
		}
		b.Settle(topic)
		if way == "replace" {
			b.Replace(topic, 1)
		} else {
			b.Delete(topic)
		}
		return nil
	}
}

func TestKeepsItsPromise(t *testing.T) {
	kafkatest.NeedKcat(t)
	t.Parallel()
	suite.Run(t, suite.Target{
		Step: "kafka", Unfit: unfit, Losses: losses,
		New: func(t testing.TB, shape suite.Shape) suite.Destination {
			c := kafkatest.StartBehindProxies(t, kfake.DefaultNumPartitions(1))
			if shape.Refuses {
				c.Create("out", 1, "max.message.bytes", smallLimit)
			}
			return suite.Destination{
				Options: map[string]any{"brokers": c.Address, "topic": "out"},
				Faults:  c.Proxies[0], Marks: endTxn(t, &c.Brokers), Lose: loser(&c.Brokers, "out"),
				Read: func() ([]suite.Row, error) {
					text, err := c.Committed("out", "%s")
					if err != nil {
						return nil, err
					}
					return suite.JSONRows([]byte(text))
				},
			}
		},
	})
}

func TestKeepsItsPromiseOnKafka(t *testing.T) { keepsItsPromise(t, kafkatest.Current) }

func TestKeepsItsPromiseOnOldKafka(t *testing.T) {
	keepsItsPromise(t, func(t testing.TB) *kafkatest.Real { return kafkatest.Old(t, "0.11") })
}

func keepsItsPromise(t *testing.T, connect func(testing.TB) *kafkatest.Real) {
	t.Parallel()
	connect(t) // to skip the suite as a whole
	suite.Run(t, suite.Target{
		Step: "kafka", Unfit: unfit, Losses: losses,
		Lags: true, // a broker confirms a commit before it has reached the logs
		New: func(t testing.TB, shape suite.Shape) suite.Destination {
			c := connect(t)
			var settings []string
			if shape.Refuses {
				settings = []string{"max.message.bytes", smallLimit}
			}
			topic, detour := c.NewTopic(1, settings...), c.Detour()
			return suite.Destination{
				Options: map[string]any{"brokers": detour.Address, "topic": topic, "markers": c.Name()},
				Faults:  detour, Marks: endTxn(t, &c.Brokers), Lose: loser(&c.Brokers, topic),
				Read: func() ([]suite.Row, error) {
					values, err := c.Values(topic)
					if err != nil {
						return nil, err
					}
					return suite.JSONRows([]byte(strings.Join(values, "\n")))
				},
			}
		},
	})
}
