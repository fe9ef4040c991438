package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Want asks for a partition's records from an offset on.
type Want struct {
	Partition
	Seat
	Offset int64
}

// Stretch is a part of a partition's log as the broker sent it, still compressed.
//
// We fetch for ourselves because the client's consumer tells how far it has read only by the records that it gives. It
// cannot say that the end was reached where the last offsets are aborted or compacted away, and it unpacks all that
// it fetches at once.
type Stretch struct {
	Want
	// Err is the broker's refusal.
	Err error
	// StableEnd is where the committed part of the log ends.
	StableEnd int64
	// LastEpoch is the leader epoch of the batches that were unpacked last, whether or not they gave records. It is -1
	// in the formats before Kafka 0.11.
	LastEpoch int32

	raw kmsg.FetchResponseTopicPartition
}

var errUnanswered = errors.New("the broker did not answer for this partition")

// Fetch asks one broker for about maxBytes of committed records, waiting for some if there are none. It returns a
// stretch for each want, in order. Earlier wants are served first.
func Fetch(ctx context.Context, client *kgo.Client, wants []Want, maxBytes int, wait time.Duration) []Stretch {
	const leastPartitionBytes = 1 << 20
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.SessionEpoch = readCommitted, -1
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, int32(maxBytes), int32(wait.Milliseconds())

	// Newer brokers answer by a topic's id, and older ones by its name.
	stretches, index, names := make([]Stretch, len(wants)), make(map[Partition]int, len(wants)), map[TopicID]string{}
	for i, want := range wants {
		stretches[i], index[want.Partition], names[want.TopicID] = Stretch{Want: want, Err: errUnanswered}, i, want.Topic
		if i == 0 || wants[i-1].Topic != want.Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: want.Topic, TopicID: want.TopicID})
		}
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.CurrentLeaderEpoch = want.Number, want.Offset, want.Epoch
		asked.PartitionMaxBytes = int32(max(leastPartitionBytes, maxBytes/len(wants)))
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, asked)
	}

	ctx, cancel := context.WithTimeout(ctx, wait+Timeout)
	defer cancel()
	var sent kmsg.Request = request
	if _, lacksID := names[TopicID{}]; lacksID {
		sent = fetchByName{request}
	}
	reply, err := client.Broker(int(wants[0].Leader)).Request(ctx, sent)
	response, _ := reply.(*kmsg.FetchResponse)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		for i := range stretches {
			stretches[i].Err = err
		}
		return stretches
	}
	for _, topic := range response.Topics {
		if topic.Topic == "" {
			topic.Topic = names[topic.TopicID]
		}
		for _, answer := range topic.Partitions {
			if i, asked := index[Partition{topic.Topic, answer.Partition}]; asked {
				stretches[i] = newStretch(wants[i], answer)
			}
		}
	}
	return stretches
}

// fetchByName is a fetch in a version that names its topics. The later versions have only ids, and a broker may offer
// them though it gives its topics none, as one does in the middle of an upgrade.
type fetchByName struct{ *kmsg.FetchRequest }

// MaxVersion implements [kmsg.Request].
func (fetchByName) MaxVersion() int16 { return 12 }

func newStretch(want Want, answer kmsg.FetchResponseTopicPartition) Stretch {
	s := Stretch{Want: want, Err: kerr.ErrorForCode(answer.ErrorCode), StableEnd: answer.LastStableOffset, raw: answer}
	if s.StableEnd < 0 { // there were no transactions before Kafka 0.11
		s.StableEnd = answer.HighWatermark
	}
	return s
}

// IsThrottled reports whether a stretch is empty because the broker left it out, as it does when a quota is used up.
func (s *Stretch) IsThrottled() bool { return errors.Is(s.Err, errUnanswered) }

// Where the fields of a batch's header start.
const lengthAt, epochAt, magicAt, lastDeltaAt = 8, 12, 16, 23

// batchAt returns the size of the batch that data starts with and the offset that follows it. The size is 0 if the
// batch is cut short, as the last of a fetch may be.
func batchAt(data []byte) (size int, next int64) {
	const lengthEnd, headSize = lengthAt + 4, lastDeltaAt + 4
	if len(data) <= magicAt {
		return 0, 0
	}
	length := int64(binary.BigEndian.Uint32(data[lengthAt:]))
	if length > int64(len(data)-lengthEnd) {
		return 0, 0
	}
	size, next = lengthEnd+int(length), int64(binary.BigEndian.Uint64(data))+1
	// A message of the older formats starts with its last offset, and a batch with its first.
	if data[magicAt] >= 2 && size >= headSize {
		next += int64(binary.BigEndian.Uint32(data[lastDeltaAt:]))
	}
	return size, next
}

// epochOf returns the leader epoch of the whole batch that data starts with, or -1 if its format has none.
func epochOf(data []byte) int32 {
	if data[magicAt] < 2 {
		return -1
	}
	return int32(binary.BigEndian.Uint32(data[epochAt:]))
}

// Done reports whether all of the stretch lies before its Offset.
func (s *Stretch) Done() bool {
	for {
		size, next := batchAt(s.raw.RecordBatches)
		if size == 0 || next > s.Offset {
			return size == 0
		}
		s.raw.RecordBatches = s.raw.RecordBatches[size:]
	}
}

// Unpacker turns stretches into records, a little at a time and in memory that it uses again.
type Unpacker struct {
	options      kgo.ProcessFetchPartitionOpts
	decompressor kgo.Decompressor
	slab         slab
}

// NewUnpacker returns an unpacker for what a client fetches.
func NewUnpacker(client *kgo.Client) *Unpacker {
	u := &Unpacker{decompressor: client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)}
	u.options = kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, IsolationLevel: kgo.ReadCommitted(), Pools: []kgo.Pool{&u.slab}}
	return u
}

// Damage is a batch that cannot be unpacked.
type Damage struct {
	// Next is the offset after it.
	Next int64
	Err  error
}

// Next returns the next committed records of a stretch that is not done, which are valid until the next call. It moves
// the stretch's Offset past them and past any offsets that hold no such record, so there may be none. One call
// never spans two leader epochs.
func (u *Unpacker) Next(s *Stretch) ([]*kgo.Record, *Damage) {
	const stepBytes = 64 << 10
	step := s.raw
	end, afterFirst := batchAt(step.RecordBatches)
	epoch := epochOf(step.RecordBatches)
	for end < stepBytes {
		size, _ := batchAt(step.RecordBatches[end:])
		if size == 0 || epochOf(step.RecordBatches[end:]) != epoch {
			break
		}
		end += size
	}
	step.RecordBatches = step.RecordBatches[:end]

	u.slab.used, u.options.Offset = 0, s.Offset
	unpacked, next := kgo.ProcessFetchPartition(u.options, &step, u.decompressor, nil)
	if next <= s.Offset || unpacked.Err != nil && next < afterFirst {
		if unpacked.Err == nil {
			unpacked.Err = errors.New("the batch is cut short")
		}
		return nil, &Damage{afterFirst, unpacked.Err}
	}
	// Damage further on is met again when it comes first.
	s.Offset = next
	s.LastEpoch = epoch
	return slices.DeleteFunc(unpacked.Records, func(r *kgo.Record) bool {
		if !r.Attrs.IsControl() {
			return false
		}
		// The next step must not take this producer's later transactions for the one that has just ended.
		s.raw.AbortedTransactions = slices.DeleteFunc(s.raw.AbortedTransactions, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			return t.ProducerID == r.ProducerID && t.FirstOffset <= r.Offset
		})
		return true
	}), nil
}

// slab is a [kgo.PoolRecords] that takes all its records back at once.
type slab struct {
	records []kgo.Record
	used    int
}

// GetRecords implements [kgo.PoolRecords].
func (s *slab) GetRecords(n int) []kgo.Record {
	if s.used+n > len(s.records) {
		s.records, s.used = make([]kgo.Record, max(n, 2*len(s.records))), 0
	}
	s.used += n
	return s.records[s.used-n : s.used : s.used]
}

// PutRecords implements [kgo.PoolRecords].
func (s *slab) PutRecords([]kgo.Record) {}
