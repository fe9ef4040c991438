//go:build unix

package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/testing/testserver/kafkatest"
)

func TestKafkaExampleWithKafkasOwnTools(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	c.Create("lines", 3)
	t.Cleanup(func() {
		_, err := c.Admin().DeleteTopic(context.Background(), "lines")
		must(t, err)
	})
	runKafkaExample(t, c.Address, func(settings, text string) {
		c.Tool("ConsoleProducer", text, "--topic", "lines", "--command-config", settings)
	})
	table := c.Tool("consumer.group.ConsumerGroupCommand", "", "--describe", "--group", "wordcount")
	if caughtUp := regexp.MustCompile(`wordcount +lines +\d +\d+ +\d+ +0 `).FindAllString(table, -1); len(caughtUp) != 3 {
		t.Errorf("not every partition has a lag of 0:\n%s", table)
	}
}

// awaitTopic waits until Kafka's own client reads exactly these values, in any order.
func awaitTopic(p *process, c *kafkatest.Real, topic string, want []string) {
	want = slices.Sorted(slices.Values(want))
	p.await(func() error {
		got, err := c.Values(topic)
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the topic has %d records, want each of %d once: %s", len(got), len(want), excerpt(fmt.Sprint(got)))
		}
		return err
	})
}

func TestKafkaToKafkaIsExactWhileBrokersAndWeirAreKilled(t *testing.T) {
	const partitions = 3
	c := kafkatest.Own(t)
	in, out, markers := c.NewTopic(partitions), c.NewTopic(partitions, "min.insync.replicas", "2"), c.Name()
	j := newJob(t, fmt.Sprintf(`
batch: 50ms
steps:
  - kafka: {brokers: %[1]q, topics: %s}
  - kafka: {brokers: %[1]q, topic: %[3]s, markers: %s, format: lines}
`, c.Address, in, out, markers))

	// send does not wait for the brokers, so that faults come while records are on their way.
	var sent []string
	producer := c.Client(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.DefaultProduceTopic(in))
	send := func() {
		for _, line := range numbered("line %d", len(sent)+1, len(sent)+2000) {
			sent = append(sent, line)
			producer.Produce(t.Context(), kgo.StringRecord(line), nil)
		}
	}
	send()
	p := j.run()
	awaitTopic(p, c.Real, out, sent)

	// The broker that dies leads a partition of each topic, and the markers.
	for _, topic := range []string{in, out, markers} {
		c.Place(topic, 0, 2, 3, 1)
		send()
	}
	c.Kill(2)
	send()
	awaitTopic(p, c.Real, out, sent)

	c.Revive(2)
	for range 3 {
		send()
		j.awaitBatches(p, 1)
		p.kill()
		p = j.run()
	}
	c.Await(1, 2, 3)
	for _, topic := range []string{in, out, markers} {
		send()
		c.Place(topic, 0, 2, 3, 1)
	}
	awaitTopic(p, c.Real, out, sent)
	p.kill()

	j.drain().exits(0)
	c.Settle(out)
	got, err := c.Values(out)
	must(t, err)
	wantRows(t, got, sent...)
}

func TestKafkaTopicThatIsLostIsFilledAgainOrStopsTheJob(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	in := c.NewTopic(1)
	c.Put(in, 0, "a", "b", "a")
	jobTo := func(topic, steps string) *job {
		return newJob(t, fmt.Sprintf(`
batch: 50ms
steps:
  - kafka: {brokers: %[1]q, topics: %s}
  - %s
  - kafka: {brokers: %[1]q, topic: %[4]s, markers: %s, id: out}
`, c.Address, in, steps, topic, c.Name()))
	}

	totals := c.NewTopic(2)
	counting := jobTo(totals, "count: {by: line, over: all}")
	counting.drain().exits(0)
	rows := []string{`{"line":"a","count":2}`, `{"line":"b","count":1}`}
	c.Delete(totals)
	p := counting.run()
	p.awaitLog("has been deleted")
	awaitTopic(p, c, totals, rows)
	c.Empty(totals)
	p.awaitLog("has been emptied")
	awaitTopic(p, c, totals, rows)

	records := c.NewTopic(1)
	copying := jobTo(records, "select: line")
	copying.drain().exits(0)
	c.Replace(records, 1)
	c.Put(in, 0, "c")
	copying.drain().exits(1, "created again", "--reset out")
	copying.drain("--reset", "out").exits(0)
}
