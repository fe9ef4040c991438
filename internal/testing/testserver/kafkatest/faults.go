package kafkatest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/testing/testserver"
)

// Configure changes one of a topic's settings.
func (c *Real) Configure(topic, key, value string) {
	c.t.Helper()
	answers, err := c.Admin().AlterTopicConfigs(c.t.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
	c.must(err)
	c.must(answers[0].Err)
	for node := range len(c.Addresses) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		request.Resources = []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{key}},
		}
		testserver.Wait(c.t, "every broker to hear of "+key, func() bool {
			response, err := request.RequestWith(c.t.Context(), c.adminClient().Broker(node+1))
			return err == nil && *response.Resources[0].Configs[0].Value == value
		})
	}
}

// Place moves a partition to these brokers, and makes the first its leader.
func (c *Real) Place(topic string, partition int, nodes ...int32) {
	c.t.Helper()
	name := kafka.Partition{Topic: topic, Number: int32(partition)}
	var request kadm.AlterPartitionAssignmentsReq
	request.Assign(topic, name.Number, nodes)
	answers, err := c.Admin().AlterPartitionAssignments(c.t.Context(), request)
	c.must(err)
	c.must(answers.Error())
	c.awaitAll(topic, func(layout kafka.Layout) bool { return slices.Equal(layout.Replicas[name], nodes) })
	c.elect(kadm.ElectPreferredReplica, name, nodes[0])
}

// ChangeLeader hands a partition to the next of its replicas.
func (c *Real) ChangeLeader(topic string, partition int) {
	c.t.Helper()
	name := kafka.Partition{Topic: topic, Number: int32(partition)}
	layout := c.Layout(topic)
	nodes := layout.Replicas[name]
	next := slices.Index(nodes, layout.Seats[name].Leader) + 1
	c.Place(topic, partition, slices.Concat(nodes[next:], nodes[:next])...)
}

// ElectUncleanly makes a broker the leader of a topic's first partition, though it has missed records.
func (c *Real) ElectUncleanly(topic string, node int32) {
	c.t.Helper()
	c.elect(kadm.ElectLiveReplica, kafka.Partition{Topic: topic}, node)
}

func (c *Real) elect(how kadm.ElectLeadersHow, name kafka.Partition, node int32) {
	c.t.Helper()
	leads := func(layout kafka.Layout) bool { return layout.Seats[name].Leader == node }
	testserver.Wait(c.t, fmt.Sprint("broker ", node, " to lead ", name), func() bool {
		_, err := c.Admin().ElectLeaders(c.t.Context(), how, kadm.TopicsSet{name.Topic: {name.Number: {}}})
		return err == nil && leads(c.Layout(name.Topic))
	})
	c.awaitAll(name.Topic, leads)
	c.Ends(name.Topic)
}

// Owned is the current Kafka while no other test uses it, so that its brokers may be killed.
type Owned struct{ *Real }

// Own waits until no other test, in any process, uses the current Kafka. It leaves the cluster whole again.
func Own(t testing.TB) Owned {
	t.Helper()
	c := Owned{current(t, (*flock.Flock).Lock)}
	admin := c.Admin()
	t.Cleanup(func() {
		for node := range int32(len(c.Addresses)) {
			c.must(os.RemoveAll(c.file("down", node+1)))
		}
		testserver.Wait(t, "every replica to be in sync", func() bool {
			cluster, err := admin.Metadata(context.Background())
			whole := err == nil && len(cluster.Brokers) == len(c.Addresses)
			cluster.Topics.EachPartition(func(p kadm.PartitionDetail) { whole = whole && len(p.ISR) == len(p.Replicas) })
			return whole
		})
	})
	return c
}

func (c Owned) file(kind string, node int32) string {
	return filepath.Join(c.Dir, fmt.Sprint(kind, ".", node))
}

// Kill kills broker 2 or 3, which the cluster takes some seconds to notice. Broker 1 is also the only controller.
func (c Owned) Kill(node int32) {
	c.t.Helper()
	c.must(os.WriteFile(c.file("down", node), nil, 0o600))
	text, err := os.ReadFile(c.file("pid", node))
	c.must(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	c.must(err)
	process, err := os.FindProcess(pid)
	c.must(err)
	c.must(process.Kill())
}

// Revive starts a broker again.
func (c Owned) Revive(node int32) {
	c.t.Helper()
	c.must(os.Remove(c.file("down", node)))
}

// Await waits until the cluster counts exactly these brokers as up.
func (c Owned) Await(nodes ...int32) {
	c.t.Helper()
	testserver.Wait(c.t, fmt.Sprint("the brokers to be ", nodes), func() bool {
		response, err := kmsg.NewPtrMetadataRequest().RequestWith(c.t.Context(), c.adminClient().SeedBrokers()[0])
		if err != nil {
			return false
		}
		var up []int32
		for _, broker := range response.Brokers {
			up = append(up, broker.NodeID)
		}
		slices.Sort(up)
		return slices.Equal(up, nodes)
	})
}
