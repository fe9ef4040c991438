package kafka_test

import (
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/testing/testserver/kafkatest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/kafka"
)

func usual(brokers ...string) *kafka.Receiver {
	step := &kafka.Receiver{Topics: []string{"t"}, Start: "earliest", OnLoss: "stop", Discover: time.Second}
	step.Brokers = brokers
	return step
}

func openShare(t testing.TB, step *kafka.Receiver, share spi.Share, positions map[string][]byte) spi.Reader {
	t.Helper()
	plan, err := step.PlanReceiver(&spi.Planner{Zone: time.UTC})
	must(t, err)
	reader, err := plan.Open(t.Context(), &spi.ReceiverEnv{
		Mode: spi.Drain, Log: slog.New(slog.DiscardHandler), Positions: maps.Clone(positions), Share: share,
		Projection: spi.Projection{All: true}, Trouble: func(error) {},
	})
	must(t, err)
	t.Cleanup(func() { must(t, reader.Close()) })
	return reader
}

func eachChunk(t testing.TB, reader spi.Reader, visit func(*spi.Chunk)) {
	t.Helper()
	for chunk := new(spi.Chunk); ; chunk.Reset() {
		err := reader.Read(t.Context(), chunk)
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		visit(chunk)
	}
}

// drainShares runs some of a number of shares from one commit, and commits them together.
func drainShares(t *testing.T, step *kafka.Receiver, committed map[string][]byte, count int, indexes ...int) (lines []string) {
	t.Helper()
	before, writers := maps.Clone(committed), map[string]int{}
	for _, index := range indexes {
		eachChunk(t, openShare(t, step, spi.Share{Index: index, Count: count}, before), func(chunk *spi.Chunk) {
			lines = append(lines, strings.Fields(string(chunk.Data))...)
			for _, position := range chunk.Positions {
				if writer, written := writers[position.Split]; written && writer != index {
					t.Errorf("shares %d and %d both write %s", writer, index, position.Split)
				}
				committed[position.Split], writers[position.Split] = position.Value, index
			}
		})
	}
	slices.Sort(lines)
	return lines
}

func TestStartAtLatestHoldsForAShareThatNeverOpened(t *testing.T) {
	for opened := range 2 {
		c := kafkatest.Start(t, kfake.SeedTopics(4, "t"))
		step, committed := usual(c.Address), map[string][]byte{}
		step.Start = "latest"
		for partition := range 4 {
			c.Put("t", partition, "old")
		}
		if got := drainShares(t, step, committed, 2, opened); len(got) > 0 {
			t.Fatalf("got %s from before the start", got)
		}

		rigOn(t, c).addPartition()
		want := numbered("new", 0, 5)
		for partition, line := range want {
			c.Put("t", partition, line)
		}
		if got := drainShares(t, step, committed, 3, 0, 1, 2); !slices.Equal(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
		if got := drainShares(t, step, committed, 1, 0); len(got) > 0 {
			t.Errorf("got %s again", got)
		}
	}
}

func TestFiniteRunEndsWhereTheTopicDidAtItsStart(t *testing.T) {
	c := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	c.Put("t", 0, "a")
	reader := openShare(t, usual(c.Address), spi.Share{}, nil)
	c.Put("t", 0, "b")
	var got []byte
	committed := map[string][]byte{}
	eachChunk(t, reader, func(chunk *spi.Chunk) {
		got = append(got, chunk.Data...)
		for _, position := range chunk.Positions {
			committed[position.Split] = position.Value
		}
	})
	if rest := drainShares(t, usual(c.Address), committed, 1, 0); string(got) != "a\n" || !slices.Equal(rest, []string{"b"}) {
		t.Errorf("got %q, and then %q", got, rest)
	}
}

func TestRecordsAreReadWithoutAllocating(t *testing.T) {
	const count = 100_000
	c := kafkatest.Start(t, kfake.SeedTopics(1, "t"))
	client := c.Client(kgo.ProducerLinger(time.Second), kgo.ProducerBatchMaxBytes(100_000))
	for range count {
		client.Produce(t.Context(), &kgo.Record{Topic: "t", Key: []byte("key"), Value: []byte("a line of words")}, nil)
	}
	must(t, client.Flush(t.Context()))
	step := usual(c.Address)
	step.Meta = true
	read := 0
	allocations := testing.AllocsPerRun(1, func() {
		read = 0
		eachChunk(t, openShare(t, step, spi.Share{}, nil), func(chunk *spi.Chunk) { read += len(chunk.Data) / len("a line of words\n") })
	})
	if read != count || allocations > count/10 {
		t.Errorf("%d records took %v allocations", read, allocations)
	}
}
