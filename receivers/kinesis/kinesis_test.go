package kinesis_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/plugin/spi"
	receiver "github.com/weir/weir/receivers/kinesis"
)

func shard(n int) *string { return new(fmt.Sprintf("shardId-%012d", n)) }

func TestEachKeyStaysInOrderThroughASplitAndAMerge(t *testing.T) {
	t.Parallel()
	const keys = "abcdefgh"
	s, round := newStream(t, 1), 0
	write := func() {
		for _, key := range keys {
			s.put(fmt.Sprintf("%c%d", key, round))
		}
		round++
	}
	settle := func(_ any, err error) {
		must(t, err)
		s.awaitActive()
		time.Sleep(1100 * time.Millisecond) // kinesalite dates new shards a second ahead
	}
	check := func() {
		t.Helper()
		for _, key := range keys {
			own := slices.DeleteFunc(s.lines(), func(line string) bool { return rune(line[0]) != key })
			if want := strings.Fields(strings.ReplaceAll("?0 ?1 ?2", "?", string(key))); !slices.Equal(own, want) {
				t.Fatalf("got %s, want %s", own, want)
			}
		}
	}
	write()
	job := s.start(spi.Follow)
	s.await(job, len(keys))
	settle(s.client.SplitShard(t.Context(), &kinesis.SplitShardInput{
		StreamName: s.name, ShardToSplit: shard(0), NewStartingHashKey: new("170141183460469231731687303715884105728"),
	}))
	write()
	s.await(job, 2*len(keys))
	job.Kill()
	settle(s.client.MergeShards(t.Context(), &kinesis.MergeShardsInput{StreamName: s.name, ShardToMerge: shard(1), AdjacentShardToMerge: shard(2)}))
	write()
	s.drain()
	check()

	// A new job finds all four shards at once, and the one parent of the merge far slower than the other.
	var slowed atomic.Bool
	s.setMeddler(func(_ string, answer map[string]any) string {
		if records, _ := answer["Records"].([]any); len(records) > 0 && len(records) < len(keys) && !slowed.Swap(true) {
			time.Sleep(time.Second)
		}
		return ""
	})
	s.dir, s.out = t.TempDir(), &suite.Output{}
	s.drain()
	check()
}

func TestExpiredIteratorsAndThrottlingAreNoOutage(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	failures := map[string]chan string{"GetRecords": make(chan string, 2), "ListShards": make(chan string, 1)}
	s.setMeddler(func(operation string, _ map[string]any) (failure string) {
		select {
		case failure = <-failures[operation]:
		default:
		}
		return failure
	})
	failures["ListShards"] <- "LimitExceededException"
	s.put("a")
	job := s.start(spi.Follow)
	s.await(job, 1)
	failures["GetRecords"] <- "ExpiredIteratorException"
	failures["GetRecords"] <- "ProvisionedThroughputExceededException"
	s.put("b")
	s.await(job, 2)
	job.Await(func() string { return suite.Unless(len(failures["GetRecords"]) == 0, "it asks no more") })
	s.put("c")
	s.await(job, 3)
	s.want("a", "b", "c")
	if health := job.Status().Steps[0].Health; health.Outages > 0 {
		t.Errorf("got %+v", health)
	}
}

func TestShardIsAskedNoMoreOftenThanTheServiceAllows(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	var calls atomic.Int32
	s.setMeddler(func(operation string, answer map[string]any) string {
		if operation == "GetRecords" {
			calls.Add(1)
			answer["MillisBehindLatest"] = 1000
		}
		return ""
	})
	began := time.Now()
	s.start(spi.Follow).Await(func() string { return suite.Unless(calls.Load() >= 11, "it gives up on a shard that is behind") })
	if took := time.Since(began); took < time.Second {
		t.Errorf("11 calls took %s", took)
	}
}

// expire makes all positions older than the retention, and leaves some records out of every answer.
func (s *stream) expire(base64Data ...string) {
	s.setMeddler(func(_ string, answer map[string]any) string {
		if summary, ok := answer["StreamDescriptionSummary"].(map[string]any); ok {
			summary["RetentionPeriodHours"] = -1
		}
		if records, ok := answer["Records"].([]any); ok {
			answer["Records"] = slices.DeleteFunc(records, func(r any) bool { return slices.Contains(base64Data, r.(map[string]any)["Data"].(string)) })
		}
		return ""
	})
}

func TestExpiredRecordsStopTheJobUnlessItSkipsThem(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	s.put("a")
	s.drain()

	// While the last record read is there, nothing after it can be gone.
	s.put("b")
	s.expire()
	s.drain()
	s.want("a", "b")

	s.put("c", "d")
	s.expire("YQ==", "Yg==", "Yw==")
	s.fails(*shard(0), "have expired", "`on_loss: skip`")
	s.drain("on_loss: skip")
	s.want("a", "b", "d")
}

func TestShardThatExpiredUnfinishedStopsTheJob(t *testing.T) {
	t.Parallel()
	s := newStream(t, 2)
	s.drain()
	s.setMeddler(func(_ string, answer map[string]any) string {
		if shards, ok := answer["Shards"].([]any); ok {
			answer["Shards"] = shards[1:]
		}
		return ""
	})
	s.fails(*shard(0)+" has expired", "`on_loss: skip`")
	s.drain("on_loss: skip")
	s.drain()
}

func TestRecreatedStreamStopsTheJobUnlessItSkips(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	s.put("a")
	s.drain()
	s.delete()
	s.fails("check `stream` and `region`")
	time.Sleep(time.Second) // creation times are in seconds
	s.create(1)
	s.put("b")
	s.fails("created again", "`on_loss: skip`")
	s.drain("on_loss: skip")
	s.want("a", "b")
}

func TestStartAtLatestIsKeptAcrossARestart(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	s.put("old")
	time.Sleep(1100 * time.Millisecond)
	var listed atomic.Bool
	s.setMeddler(func(operation string, _ map[string]any) string {
		listed.CompareAndSwap(false, operation == "ListShards")
		return ""
	})
	job := s.start(spi.Follow, "start: latest")
	job.Await(func() string { return suite.Unless(listed.Load(), "it does not start") })
	committed := job.Status().Batch + 25
	job.Await(func() string { return suite.Unless(job.Status().Batch > committed, "no batches end") })
	job.Kill()
	s.put("new")
	time.Sleep(1100 * time.Millisecond)
	s.drain("start: latest")
	s.want("new")
}

func TestDeniedKeysAreFatalAtFirstContact(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	s.setMeddler(func(string, map[string]any) string { return "AccessDeniedException" })
	s.fails("check the keys")
}

func TestAggregatedRecordsAreTakenApart(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	s.put(string(receiver.Sample()), "plain")
	s.drain("meta: true")
	s.want("one", "two", "plain")
	for i, key := range []string{"second", "first", "k70"} {
		want := fmt.Sprintf(`"_topic":%q,"_partition":%q,"_offset":"`, *s.name, *shard(0))
		if row := s.out.Rows()[i]; !strings.Contains(row, want) || !strings.Contains(row, `"_key":"`+key+`","_time":"2`) {
			t.Errorf("got %s", row)
		}
	}
}

func TestRecordsThatTheKPLSendsAgainAfterASplitCountOnce(t *testing.T) {
	t.Parallel()
	const half = "170141183460469231731687303715884105728"
	s := newStream(t, 1)
	put := func(hashKey string, records ...[3]string) {
		s.writing.Lock()
		defer s.writing.Unlock()
		_, err := s.client.PutRecord(t.Context(), &kinesis.PutRecordInput{
			StreamName: s.name, PartitionKey: new("a"), ExplicitHashKey: &hashKey, Data: receiver.Pack(records...),
		})
		must(t, err)
	}
	// The MD5 of "a" starts with 0c, and that of "b" with 92.
	put("0", [3]string{"a", "", "low1"}, [3]string{"b", "", "high1"})
	_, err := s.client.SplitShard(t.Context(), &kinesis.SplitShardInput{StreamName: s.name, ShardToSplit: shard(0), NewStartingHashKey: new(half)})
	must(t, err)
	s.awaitActive()
	time.Sleep(1100 * time.Millisecond) // kinesalite dates new shards a second ahead
	low, high := [3]string{"a", "", "low2"}, [3]string{"b", "", "high2"}
	put("0", low, high)
	put("0", low)
	put(half, high, [3]string{"a", half, "steered"})

	job := s.start(spi.Follow)
	s.await(job, 5)
	job.Await(func() string {
		letters := job.Letters()
		ok := strings.Count(letters, "has keys of another shard") == 2 && strings.Contains(letters, "low2") && strings.Contains(letters, "high2")
		return suite.Unless(ok, "the dead letters are "+letters)
	})
	job.Kill()
	s.drain()
	if got := slices.Sorted(slices.Values(s.lines())); !slices.Equal(got, []string{"high1", "high2", "low1", "low2", "steered"}) {
		t.Errorf("got %q", got)
	}
}

func TestStreamIsANameOrAnARN(t *testing.T) {
	const arn = "arn:aws:kinesis:eu-west-1:123456789012:stream/clicks"
	for _, c := range []struct{ stream, region, want string }{
		{"clicks", "", "<nil>"}, {arn, "", "<nil>"}, {arn, "us-east-1", "is in eu-west-1"}, {"a b", "", "neither"},
	} {
		step := &receiver.Receiver{Stream: c.stream, Start: "earliest"}
		step.Region = c.region
		if _, err := step.PlanReceiver(&spi.Planner{Zone: time.UTC}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.stream, err, c.want)
		}
	}
}
