package kafka

import (
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Partition names one of a topic's logs.
type Partition struct {
	Topic  string
	Number int32
}

// String returns topic/number.
func (p Partition) String() string { return p.Topic + "/" + strconv.Itoa(int(p.Number)) }

// TopicID tells a topic from an earlier one of its name. It is zero before Kafka 2.8.
type TopicID [16]byte

// Differs reports whether the two are known to be of different topics.
func (id TopicID) Differs(other TopicID) bool {
	return id != other && id != TopicID{} && other != TopicID{}
}

// Seat is where a partition is served now.
type Seat struct {
	TopicID TopicID
	// Leader is the broker, or negative while there is none. Epoch grows with each new one.
	Leader, Epoch int32
}

// Layout is what the cluster says of some topics.
type Layout struct {
	Seats map[Partition]Seat
	// Missing names the topics that were asked for and do not exist.
	Missing []string
	// Replicas has the brokers that keep each partition.
	Replicas map[Partition][]int32
	// Brokers are those that are up.
	Brokers []kmsg.MetadataResponseBroker
}

// Partitions returns those of a topic, in no order.
func (l Layout) Partitions(topic string) (partitions []Partition) {
	for p := range l.Seats {
		if p.Topic == topic {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// Survey asks for the named topics or, with none, for all but Kafka's own. wanted may be nil. It creates no topic,
// except that before Kafka 0.11 a broker may do so unasked.
func Survey(ctx context.Context, client kmsg.Requestor, topics []string, wanted func(topic string) bool) (Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return Layout{}, err
	}
	layout := Layout{Seats: map[Partition]Seat{}, Replicas: map[Partition][]int32{}, Brokers: response.Brokers}
	for _, topic := range response.Topics {
		if topic.Topic == nil || topic.IsInternal && len(topics) == 0 || wanted != nil && !wanted(*topic.Topic) {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); Is(err, kerr.UnknownTopicOrPartition) {
			layout.Missing = append(layout.Missing, *topic.Topic)
		} else if err != nil {
			return Layout{}, fmt.Errorf("topic %s: %w", *topic.Topic, err)
		}
		for _, p := range topic.Partitions {
			name := Partition{*topic.Topic, p.Partition}
			layout.Seats[name] = Seat{topic.TopicID, p.Leader, p.LeaderEpoch}
			layout.Replicas[name] = p.Replicas
		}
	}
	return layout, nil
}

// Place is a place in a log whose offset can be asked for.
type Place struct {
	millis    int64
	committed bool
}

// The places that every log has.
var (
	// Start is the oldest offset that is kept.
	Start = Place{millis: -2}
	// End follows the last record.
	End = Place{millis: -1}
	// StableEnd is End, or the start of the oldest transaction that is still open.
	StableEnd = Place{millis: -1, committed: true}
)

// At is the place of the first record that is stamped with a Unix time or later. Its offset is -1 if there is none.
func At(millis int64) Place { return Place{millis: max(millis, 0), committed: true} }

const readCommitted = 1

// Offsets returns the offset of a place in every one of the partitions.
func Offsets(ctx context.Context, client *kgo.Client, partitions []Partition, place Place) (map[Partition]int64, error) {
	offsets := make(map[Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request := kmsg.NewPtrListOffsetsRequest()
	if place.committed {
		request.IsolationLevel = readCommitted
	}
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, p := range partitions {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Number, place.millis
		byTopic[p.Topic] = append(byTopic[p.Topic], asked)
	}
	for topic, asked := range byTopic {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: asked})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("asking for offsets: %w", err)
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			p := Partition{topic.Topic, answer.Partition}
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return nil, fmt.Errorf("partition %s: %w", p, err)
			}
			offsets[p] = answer.Offset
		}
	}
	for _, p := range partitions {
		if _, found := offsets[p]; !found {
			return nil, fmt.Errorf("partition %s: the broker gave no offset", p)
		}
	}
	return offsets, nil
}
