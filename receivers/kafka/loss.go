package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/plugin/spi"
)

// lose stops the job for what a partition has lost or, where the job allows that, goes on at another offset.
func (r *reader) lose(p *partition, resume int64, what string) error {
	if r.OnLoss != "skip" {
		return spi.Fatal(fmt.Errorf("partition %d of topic %s: %s; to go on with what it holds now, set `on_loss: skip`", p.Number, p.Topic, what))
	}
	r.env.Log.Warn("records are lost, and reading goes on", "partition", p.name, "cause", what)
	p.at.offset, p.at.epoch = resume, unknown
	r.touch(p)
	return nil
}

// checkTopic notices that a partition's position is in an earlier topic of the same name.
func (r *reader) checkTopic(p *partition) error {
	if p.at.topicID.Differs(p.seat.TopicID) {
		if p.at.offset != oldest {
			what := fmt.Sprintf("the topic was deleted and created again, and whatever the old one held from offset %d on is lost", p.at.offset)
			if err := r.lose(p, oldest, what); err != nil {
				return err
			}
		}
		p.checked, p.strayed = unknown, false
		p.formerID = p.at.topicID
		if r.finite() && p.end != unknown {
			p.limit = 0 // the new topic is younger than this run
		}
		p.end = unknown
	}
	if p.seat.TopicID != (kafka.TopicID{}) {
		p.at.topicID = p.seat.TopicID
	}
	return nil
}

// needsInspection reports whether the log may not go on from our position. A new leader may lack records that we read
// from the old one, and have given their offsets to others.
func (p *partition) needsInspection() bool {
	return p.strayed || p.at.epoch != unknown && p.at.epoch < p.seat.Epoch && p.checked < p.seat.Epoch
}

// bounds is what an inspection finds. shared is where the log parts from the one that we read, or unknown.
type bounds struct{ start, end, shared int64 }

// inspect compares the positions in some partitions of one leader with their logs.
func (r *reader) inspect(partitions []*partition) {
	names, epochs := namesOf(partitions), kadm.OffsetForLeaderEpochRequest{}
	seats := make([]kafka.Seat, len(partitions))
	for i, p := range partitions {
		if p.busy, seats[i] = true, p.seat; p.at.epoch != unknown {
			epochs.Add(p.Topic, p.Number, p.at.epoch)
		}
	}
	r.tasks.Go(func() {
		found, err := r.findBounds(r.life, names, epochs)
		r.post(func() error {
			for i, p := range partitions {
				if p.busy = false; err != nil {
					r.fail(p, err)
				} else if err := r.judge(p, found[i]); err != nil {
					return err
				} else {
					p.checked, p.strayed = seats[i].Epoch, false
				}
			}
			return nil
		})
	})
}

func (r *reader) findBounds(ctx context.Context, names []kafka.Partition, epochs kadm.OffsetForLeaderEpochRequest) ([]bounds, error) {
	starts, err := kafka.Offsets(ctx, r.client, names, kafka.Start)
	if err != nil {
		return nil, err
	}
	ends, err := kafka.Offsets(ctx, r.client, names, kafka.End)
	if err != nil {
		return nil, err
	}
	var epochEnds kadm.OffsetsForLeaderEpochs
	if len(epochs) > 0 {
		ctx, cancel := context.WithTimeout(ctx, kafka.Timeout)
		defer cancel()
		// Before Kafka 2.3, only brokers may ask this.
		if epochEnds, err = kadm.NewClient(r.client).OffsetForLeaderEpoch(ctx, epochs); err != nil && !kafka.IsDenied(err) {
			return nil, err
		}
	}
	found := make([]bounds, len(names))
	for i, name := range names {
		found[i] = bounds{starts[name], ends[name], unknown}
		if answer, asked := epochEnds[name.Topic][name.Number]; kerr.IsRetriable(answer.Err) {
			return nil, answer.Err
		} else if asked && answer.Err == nil {
			found[i].shared = answer.EndOffset
		}
	}
	return found, nil
}

func (r *reader) judge(p *partition, log bounds) error {
	if r.finite() {
		p.limit = min(p.limit, log.end)
	}
	switch offset := p.at.offset; {
	case offset == oldest:
		p.at.offset = log.start
	case offset < log.start:
		return r.lose(p, log.start, fmt.Sprintf("%d offsets, %d to %d, were deleted before they were read", log.start-offset, offset, log.start-1))
	case p.at.epoch < p.seat.Epoch && log.shared >= 0 && log.shared < offset:
		return r.lose(p, max(log.shared, log.start), fmt.Sprintf("a new leader lacks offsets %d to %d, which were read already", log.shared, offset-1))
	case p.strayed && offset > log.end:
		resume := log.end
		if p.at.topicID == (kafka.TopicID{}) {
			resume = log.start // with no id to tell, it is most likely a new topic
		}
		return r.lose(p, resume, fmt.Sprintf("reading should go on at offset %d, but the log was cut back or made anew, and ends at %d", offset, log.end))
	case p.strayed:
		r.fail(p, kerr.OffsetOutOfRange)
	}
	return nil
}
