//go:build unix

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/testing/testserver/kafkatest"
)

func TestKafkaExample(t *testing.T) {
	kafkatest.NeedKcat(t)
	t.Parallel()
	c := kafkatest.Start(t, kfake.SeedTopics(3, "lines"))
	runKafkaExample(t, c.Address, func(settings, text string) { c.Send("lines", text, "-F", settings) })
}

// runKafkaExample has produce send text to the topic lines, with the settings in a file.
func runKafkaExample(t *testing.T, address string, produce func(settings, text string)) {
	j := copyExample(t, "kafka")
	j.env = append(j.env, "BROKERS="+address)
	settings := strings.Replace(j.read("producer.properties"), "localhost:9092", address, 1)
	j.write("producer.properties", settings)
	send := func(text string) { produce(j.path("producer.properties"), text) }

	send("hello world\nhello\n")
	p := j.run()
	p.awaitOutput("(hello,2)\n", "(world,1)\n")
	send("hello again\n")
	p.kill()
	send("world\n")
	j.drain().exits(0)
	j.wantState(total("hello", 3), total("world", 2), total("again", 1))
}

func TestKafkaPartitionsSpreadOverNodesAndOutliveOne(t *testing.T) {
	kafkatest.NeedKcat(t)
	t.Parallel()
	const partitions, perRound = 4, 500
	c := kafkatest.Start(t, kfake.SeedTopics(partitions, "in", "out"))
	f := newFleet(t, fmt.Sprintf(`
batch: 100ms
steps:
  - kafka: {brokers: %[1]q, topics: in, node: any}
  - kafka: {brokers: %[1]q, topic: out, format: lines, node: any}
  - split
  - filter: word == "up"
  - count: {by: word, over: all}
  - print
`, c.Address))
	first, second := f.startOne(), f.addGuest().start()
	f.awaitMembers()

	var sent []string
	send := func() {
		for partition := range partitions {
			lines := numbered("up %d", len(sent)+1, len(sent)+perRound)
			c.Send("in", asFile(lines), "-p", fmt.Sprint(partition))
			sent = append(sent, lines...)
		}
	}
	// With one broker, a reader that has nothing to do asks for all its partitions in one fetch.
	awaitFetchesOf := func(count int) {
		fetches := c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "in", Observe: true, Count: -1, When: func(request kmsg.Request) bool {
			topics := request.(*kmsg.FetchRequest).Topics
			return len(topics) == 1 && len(topics[0].Partitions) == count
		}})
		defer fetches.Remove()
		f.await(func(context.Context) error {
			if fetches.Hits() < 4 {
				return fmt.Errorf("no reader has %d partitions", count)
			}
			return nil
		})
	}

	send()
	first.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()
	f.awaitState("demo", total("up", len(sent)))
	awaitFetchesOf(partitions / 2)

	send()
	second.crash()
	send()
	f.awaitState("demo", total("up", len(sent)))
	awaitFetchesOf(partitions)

	second.start()
	send()
	f.awaitSpread()
	send()
	f.awaitState("demo", total("up", len(sent)))
	slices.Sort(sent)
	f.await(func(context.Context) error {
		text, err := c.Committed("out", "%s")
		if got := slices.Sorted(slices.Values(lines(text))); err == nil && !slices.Equal(got, sent) {
			err = fmt.Errorf("the topic has %d records, want each of %d once", len(got), len(sent))
		}
		return err
	})
}
