package kafka_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	suite "github.com/weir/weir/internal/testing/conformance/receivers"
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

func TestPartitionsKeepTheirOrderWhenTheNumberOfReadersChanges(t *testing.T) {
	const partitions, perRound = 6, 20
	r := newRig(t, partitions)
	var all []string
	for round, cores := range []int{16, 1, 9} {
		r.cores = cores
		job := r.run("topics: t")
		for partition := range partitions {
			lines := numbered(fmt.Sprint(partition, ":"), round*perRound, (round+1)*perRound)
			r.Put("t", partition, lines...)
			all = append(all, lines...)
		}
		r.await(job, all...)
		job.Kill()
	}
	next := map[int]int{}
	for _, row := range r.out.Rows() {
		var partition, n int
		_, err := fmt.Sscanf(row, `{"line":"%d:%d"}`, &partition, &n)
		if err != nil || n != next[partition] {
			t.Fatalf("got %s where number %d was due: %v", row, next[partition], err)
		}
		next[partition]++
	}
}

// countingListener counts the connections that a broker has taken.
type countingListener struct {
	net.Listener
	count *atomic.Int32
}

func (l countingListener) Accept() (net.Conn, error) {
	defer l.count.Add(1)
	return l.Listener.Accept()
}

func TestReadersWithoutPartitionsShareAConnectionUntilTheyGetOne(t *testing.T) {
	t.Parallel()
	var connections atomic.Int32
	listen := kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return countingListener{listener, &connections}, err
	})
	r := rigOn(t, kafkatest.Start(t, kfake.SeedTopics(1, "t"), listen))
	r.cores = 32
	r.Put("t", 0, "a")
	before := connections.Load()
	r.drain("topics: t")
	// Each of two clients connects to the seed and to the broker that the seed names, and one of them also fetches.
	if made := connections.Load() - before; made > 5 {
		t.Errorf("eight readers of one partition made %d connections", made)
	}

	job := r.run("topics: t")
	r.Put("t", 0, "b")
	r.await(job, "a", "b")
	r.addPartition()
	r.Put("t", 1, "c")
	r.await(job, "a", "b", "c")
}

func TestReaderThatRecoversLeavesTheOutageOfAnother(t *testing.T) {
	r := newRig(t, 2)
	r.cores = 8
	var faults []*kfake.FaultHandle
	for partition := range int32(2) {
		hasPartition := func(request kmsg.Request) bool {
			topics := request.(*kmsg.FetchRequest).Topics
			return len(topics) == 1 && len(topics[0].Partitions) == 1 && topics[0].Partitions[0].Partition == partition
		}
		fault := kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.KafkaStorageError, Count: -1, When: hasPartition}
		faults = append(faults, r.Fault(fault))
	}
	job := r.run("topics: t")
	job.Await(func() string {
		return suite.Unless(min(faults[0].Hits(), faults[1].Hits()) > 2, "a reader has not failed yet")
	})
	faults[0].Remove()
	r.Put("t", 0, "a")
	r.await(job, "a")
	if health := job.Status().Steps[0].Health; health.DownSince.IsZero() {
		t.Errorf("the health is %+v, though partition 1 cannot be read", health)
	}
	faults[1].Remove()
	awaitTrouble(job, "kafka at", false)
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
