package kafka

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/credentials"
	"github.com/weir/weir/record"
)

const (
	// fetchBudget is shared between the brokers, within these bounds for each.
	fetchBudget, largestFetch, smallestFetch = 32 << 20, 4 << 20, 1 << 20
	// fetchWait is how long a broker may hold a fetch for which it has nothing.
	fetchWait = 500 * time.Millisecond
)

var errNoLeader = errors.New("it has no leader")

// fetched is a stretch that is yet to be read.
type fetched struct {
	*kafka.Stretch
	of *partition
}

// request starts a fetch at each broker that has none, and an inspection of the partitions that need one first.
func (r *reader) request() error {
	wanting, doubted := map[int32][]*partition{}, map[int32][]*partition{}
	for _, p := range r.partitions {
		if p.busy || p.held || p.gone {
			continue
		}
		if err := r.checkTopic(p); err != nil {
			return err
		}
		switch leader := p.seat.Leader; {
		case r.finite() && p.unread() == 0:
		case leader < 0:
			r.fail(p, errNoLeader)
		case p.needsInspection():
			doubted[leader] = append(doubted[leader], p)
		case r.fetching[leader] == 0:
			wanting[leader] = append(wanting[leader], p)
		}
	}
	for _, partitions := range doubted {
		r.inspect(partitions)
	}
	for leader, partitions := range wanting {
		r.fetching[leader] = len(partitions)
	}
	for _, partitions := range wanting {
		r.fetch(partitions, min(max(fetchBudget/len(r.fetching), smallestFetch), largestFetch))
	}
	return nil
}

func (r *reader) fetch(partitions []*partition, maxBytes int) {
	// A broker fills its answer in order, so those that have waited longest go first.
	slices.SortFunc(partitions, func(a, b *partition) int {
		return cmp.Or(cmp.Compare(a.served, b.served), cmp.Compare(a.name, b.name))
	})
	wants, wait := make([]kafka.Want, len(partitions)), fetchWait
	for i, p := range partitions {
		p.busy, wants[i] = true, kafka.Want{Partition: p.Partition, Seat: p.seat, Offset: max(p.at.offset, 0)}
		if p.end == unknown {
			wait = 0
		}
	}
	r.tasks.Go(func() {
		stretches := kafka.Fetch(r.life, r.client, wants, maxBytes, wait)
		r.post(func() error {
			r.fetches++
			for i, p := range partitions {
				// A live job goes on with its other topics, and shows this one in its status.
				if err := stretches[i].Err; r.finite() && kafka.IsDenied(err) {
					return r.Explain(fmt.Errorf("topic %s: %w", p.Topic, err))
				}
				r.receive(fetched{&stretches[i], p})
			}
			return nil
		})
	})
}

func (r *reader) receive(f fetched) {
	switch p := f.of; {
	case f.IsThrottled():
		p.held = true
		nudge(r.resurvey)
	case kafka.Is(f.Err, kerr.OffsetOutOfRange):
		p.strayed = true
	case f.Err != nil:
		r.fail(p, f.Err)
	default:
		p.at.offset, p.end, p.failures = f.Offset, max(f.StableEnd, 0), 0
		if r.touch(p); !f.Done() {
			p.served, r.ready = r.fetches, append(r.ready, f)
			return
		}
	}
	r.release(f)
}

func (r *reader) release(f fetched) {
	f.of.busy = false
	if r.fetching[f.Leader]--; r.fetching[f.Leader] == 0 {
		r.due = true
	}
}

// readStretch fills a chunk from the first stretch that is ready.
func (r *reader) readStretch(chunk *spi.Chunk) error {
	f := r.ready[0]
	p := f.of
	chunk.Source, chunk.Part = p.name, p.name
	if damage := r.filler.fill(chunk, f); damage != nil {
		if err := r.lose(p, damage.Next, fmt.Sprintf("offsets %d to %d cannot be unpacked (%v)", p.at.offset, damage.Next-1, damage.Err)); err != nil {
			return err
		}
		f.Offset = damage.Next
	}
	if r.touch(p); len(r.filler.rest) == 0 && (f.Done() || p.at.offset >= p.limit) {
		r.ready = slices.Delete(r.ready, 0, 1)
		r.release(f)
	}
	return nil
}

var metaFields = []string{"_topic", "_partition", "_offset", "_key", "_time", "_headers"}

// filler puts a stretch's records into chunks.
type filler struct {
	unpacker *kafka.Unpacker
	packer   *framing.Packer
	meta     bool
	// rest is unpacked, and did not fit the last chunk.
	rest    []*kgo.Record
	headers []record.Field
	screen  credentials.Screen
	// decoder and sample are for trying blank values.
	decoder spi.Decoder
	sample  spi.Chunk
}

func newFiller(planned settings, client *kgo.Client, projection spi.Projection) filler {
	packer := framing.NewPacker(planned.reading, projection)
	packer.FromZero = true
	return filler{
		unpacker: kafka.NewUnpacker(client), packer: packer, meta: planned.Meta,
		decoder: planned.reading.NewDecoder(projection),
	}
}

// fill moves the partition's position over all that it adds to the chunk or passes over.
func (f *filler) fill(chunk *spi.Chunk, from fetched) *kafka.Damage {
	p := from.of
	for {
		for i, message := range f.rest {
			if message.Offset >= p.limit {
				break
			}
			if chunk.Full() {
				f.rest = f.rest[i:]
				return nil
			}
			p.at.offset, p.at.epoch = message.Offset+1, message.LeaderEpoch
			if f.holdsNothing(p, message) {
				chunk.Filtered++
			} else {
				f.add(chunk, p, message)
			}
		}
		f.rest = nil
		if passed := min(from.Offset, p.limit); passed > p.at.offset {
			p.at.offset = passed
			p.at.epoch = from.LastEpoch
		}
		if from.Done() || p.at.offset >= p.limit {
			return nil
		}
		var damage *kafka.Damage
		if f.rest, damage = f.unpacker.Next(from.Stretch); damage != nil {
			return damage
		}
	}
}

// holdsNothing reports whether a value gives neither a record nor a dead letter. A null value only deletes its key from
// a compacted topic. A blank one is a record in some formats and nothing in others, so the format is asked.
func (f *filler) holdsNothing(p *partition, message *kgo.Record) bool {
	if message.Value == nil {
		return true
	}
	if len(bytes.TrimSpace(message.Value)) > 0 {
		return false
	}
	f.sample.Reset()
	f.add(&f.sample, p, message)
	given := len(f.sample.Refused)
	reject := func(int, []byte, error) { given++ }
	f.decoder.Start(f.sample.Data, f.sample.Dialect)
	for block := f.decoder.Next(reject); block != nil; block = f.decoder.Next(reject) {
		given += block.Len
	}
	return given == 0
}

func (f *filler) add(chunk *spi.Chunk, p *partition, message *kgo.Record) {
	if !f.meta {
		f.packer.Add(chunk, message.Offset, message.Value)
		return
	}
	stamp := record.Null()
	if nanos, err := timetext.Nanos(message.Timestamp); err == nil && nanos >= 0 {
		stamp = record.Time(nanos)
	}
	f.headers = f.headers[:0]
	for _, header := range message.Headers {
		f.headers = f.screen.Append(f.headers, header.Key, textOf(header.Value))
	}
	f.packer.Add(chunk, message.Offset, message.Value, record.Text(p.Topic), record.Int(int64(p.Number)), record.Int(message.Offset),
		textOf(message.Key), stamp, record.Object(record.Unique(f.headers)))
}

// textOf spells bytes that are not UTF-8 in base64, so that different ones stay different.
func textOf(data []byte) record.Value {
	switch {
	case data == nil:
		return record.Null()
	case utf8.Valid(data):
		return record.Text(record.View(data))
	}
	return record.Text(base64.StdEncoding.EncodeToString(data))
}
