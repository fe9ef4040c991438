package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/plugin/spi"
)

func TestReadsWhatKcatWritesInEveryCompression(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"newest": kversion.Stable(), "2.4": kversion.V2_4_0()} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 3, kfake.NumBrokers(2), kfake.MaxVersions(versions))
			var want []string
			for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
				lines := numbered(codec, 0, 3000)
				r.Send("t", strings.Join(lines, "\n"), "-z", codec, "-X", "batch.num.messages=200")
				want = append(want, lines...)
			}
			r.drain("topics: t")
			r.want(want...)
		})
	}
}

func TestMetaSaysWhereARecordCameFrom(t *testing.T) {
	r := newRig(t, 2)
	stamp := time.Date(2025, 3, 1, 9, 0, 0, 0, time.UTC)
	must(t, r.Client().ProduceSync(t.Context(),
		&kgo.Record{Topic: "t", Partition: 1, Key: []byte("k"), Value: []byte(`{"a":1}`), Timestamp: stamp, Headers: []kgo.RecordHeader{
			{Key: "h", Value: []byte("v")}, {Key: "api_key", Value: []byte("secret")},
		}},
		&kgo.Record{Topic: "t", Partition: 1, Key: []byte{0xff, 1}, Value: []byte(`{"a":2}`), Timestamp: stamp},
	).FirstErr())
	r.drain("topics: t, meta: true, format: json")
	want := []string{
		`{"a":1,"_topic":"t","_partition":1,"_offset":0,"_key":"k","_time":"2025-03-01T09:00:00Z","_headers":{"h":"v"}}`,
		`{"a":2,"_topic":"t","_partition":1,"_offset":1,"_key":"/wE=","_time":"2025-03-01T09:00:00Z","_headers":{}}`,
	}
	if got := r.out.Rows(); !slices.Equal(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestRecreatedTopicStopsTheJobUnlessItSkips(t *testing.T) {
	for name, c := range map[string]struct {
		versions *kversion.Versions
		records  int
	}{"shorter": {kversion.Stable(), 3}, "longer": {kversion.Stable(), 30}, "with no topic ids": {kversion.V2_4_0(), 3}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, kfake.MaxVersions(c.versions))
			r.Put("t", 0, numbered("old", 0, 10)...)
			r.drain("topics: t")
			must(t, r.DeleteTopic("t"))
			must(t, r.CreateTopic("t", 1, nil))
			r.Put("t", 0, numbered("new", 0, c.records)...)
			r.fails("topics: t", "partition 0 of topic t", "offset 10", "`on_loss: skip`")
			r.drain("topics: t, on_loss: skip")
			r.want(slices.Concat(numbered("old", 0, 10), numbered("new", 0, c.records))...)
		})
	}
}

func TestTopicRecreatedUnderARunningJobStopsIt(t *testing.T) {
	r := newRig(t, 1)
	r.Put("t", 0, "a")
	job := r.run("topics: t")
	r.await(job, "a")
	must(t, r.DeleteTopic("t"))
	must(t, r.CreateTopic("t", 1, nil))
	r.Put("t", 0, "b", "c")
	wantError(t, job.End(), "created again")
	r.want("a")
}

func TestBrokerThatStillTellsOfTheDeletedTopicRepeatsNothing(t *testing.T) {
	r := newRig(t, 1)
	r.Put("t", 0, "a")
	job := r.run("topics: t, on_loss: skip")
	r.await(job, "a")
	oldID := r.TopicInfo("t").TopicID
	r.Delete("t")
	r.Create("t", 1)
	r.Put("t", 0, "b")
	r.await(job, "a", "b")

	outdated, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}).RequestWith(t.Context(), r.Client())
	must(t, err)
	outdated.Topics[0].TopicID = oldID
	// The job heeds a survey between two fetches.
	fetches := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1})
	var caughtUp atomic.Bool
	r.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.KeepControl()
		return outdated, nil, !caughtUp.Load()
	})
	job.Await(func() string { return suite.Unless(fetches.Hits() >= 3, "the job does not fetch") })
	caughtUp.Store(true)
	r.Put("t", 0, "c")
	r.await(job, "a", "b", "c")
}

func TestNewLeaderThatLacksWhatWasReadStopsTheJob(t *testing.T) {
	r := newRig(t, 1, kfake.NumBrokers(2))
	r.Put("t", 0, "a", "b", "c")
	r.drain("topics: t")
	must(t, r.MoveTopicPartition("t", 0, 1-r.LeaderFor("t", 0)))
	r.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.KeepControl()
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}}}
		return response, nil, true
	})
	r.fails("topics: t", "a new leader lacks offsets 1 to 2")
}

func TestLeadersMayMoveAndABrokerMayBeAway(t *testing.T) {
	r := newRig(t, 2, kfake.NumBrokers(2))
	must(t, r.MoveTopicPartition("t", 0, 1))
	must(t, r.MoveTopicPartition("t", 1, 1))
	r.Put("t", 0, "a")
	r.Put("t", 1, "b")
	job := r.run("topics: t")
	r.await(job, "a", "b")

	must(t, r.MoveTopicPartition("t", 0, 0))
	r.Put("t", 0, "c")
	r.await(job, "a", "b", "c")
	producer := r.Client()
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte("d")}).FirstErr())
	r.Proxies[1].Down()
	awaitTrouble(job, "kafka at "+r.Address, true)
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte("e")}).FirstErr())
	r.await(job, "a", "b", "c", "d", "e")

	r.Proxies[1].Up()
	r.Put("t", 1, "f")
	r.await(job, "a", "b", "c", "d", "e", "f")
	awaitTrouble(job, "kafka at "+r.Address, false)
}

func TestPartitionsAddedAfterAStartAtLatestAreReadWhole(t *testing.T) {
	const options = "topics: t, start: latest, group: g"
	r := newRig(t, 1)
	r.Send("t", "old")
	job := r.run(options)
	job.Await(func() string { return suite.Unless(r.reported("g", 0) == 1, "the start is not committed") })
	r.addPartition()
	r.Send("t", strings.Join(numbered("a", 0, 5), "\n"), "-p", "1")
	r.await(job, numbered("a", 0, 5)...)
	job.Kill()

	r.addPartition()
	r.Send("t", strings.Join(numbered("b", 0, 5), "\n"), "-p", "2")
	r.drain(options)
	r.want(slices.Concat(numbered("a", 0, 5), numbered("b", 0, 5))...)
}

func TestTopicAddedToTheJobFileStartsWhereTheJobSays(t *testing.T) {
	r := newRig(t, 1, kfake.SeedTopics(1, "u"))
	r.drain("topics: t, start: latest")
	r.Put("t", 0, "a")
	r.Put("u", 0, "old")
	r.drain("topics: [t, u], start: latest")
	r.Put("u", 0, "b")
	r.drain("topics: [t, u], start: latest")
	r.want("a", "b")
}

func TestPatternFindsTopicsThatAreMadeLater(t *testing.T) {
	r := newRig(t, 1, kfake.SeedTopics(1, "log-a", "xlog-a"))
	r.Put("log-a", 0, "a")
	r.Put("xlog-a", 0, "no")
	r.Put("t", 0, "t")
	job := r.run(`topics: [t, later], pattern: "log-.*"`)
	r.await(job, "a", "t")
	awaitTrouble(job, "there is no topic later yet", true)
	for _, topic := range []string{"log-b", "later"} {
		must(t, r.CreateTopic(topic, 2, nil))
		r.Put(topic, 1, topic)
	}
	r.await(job, "a", "t", "log-b", "later")
	must(t, r.DeleteTopic("log-a"))
	awaitTrouble(job, "kafka at", false)
	job.Kill()
	r.fails("topics: nowhere", "there is no topic nowhere")
}

func TestStartAtATimeOrAGroup(t *testing.T) {
	r := newRig(t, 2)
	client := r.Client()
	for hour := range 4 {
		for partition := range 1 + (3-hour)/3 {
			must(t, client.ProduceSync(t.Context(), &kgo.Record{
				Topic: "t", Partition: int32(partition), Value: fmt.Append(nil, partition, ":", hour), Timestamp: time.Date(2025, 3, 1, hour, 0, 0, 0, time.UTC),
			}).FirstErr())
		}
	}
	r.drain(`topics: t, start: "2025-03-01 02:00:00"`)
	r.want("0:2", "0:3")

	var offsets kadm.Offsets
	offsets.AddOffset("t", 0, 3, -1)
	must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "g", offsets))
	r = rigOn(t, r.Cluster)
	must(t, r.start(spi.Once, "topics: t, start: group, group: g").End())
	r.want("0:3", "1:0")
	if offset := r.reported("g", 0); offset != 3 {
		t.Errorf("a batch job moved the group to %d", offset)
	}

	r = rigOn(t, r.Cluster)
	r.fails("topics: t, start: 2200-01-01", "still to come")
	r.drain("topics: t, start: group, group: fresh")
	r.want("0:0", "0:1", "0:2", "0:3", "1:0")
}

func TestGapsLeftByCompactionAreNoLoss(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.CreateTopic("c", 1, map[string]string{"cleanup.policy": "compact"}))
	put := func(pairs ...string) {
		for _, pair := range pairs {
			r.Send("c", pair, "-K", "=")
		}
	}
	put("first=a", "k=b")
	r.drain("topics: c")
	put("k=gone", "k=gone", "k=c", "last=d")
	r.Compact()
	r.drain("topics: c")
	r.want("a", "b", "c", "d")
}

const tenSecondCounts = "  - time: {field: at, idle: 300ms, disorder: 0s}\n  - count: {over: 10s}\n"

func stamped(start time.Time, from, to int) (lines []string) {
	for second := from; second < to; second++ {
		lines = append(lines, fmt.Sprintf(`{"at":%d}`, start.Unix()+int64(second)))
	}
	return lines
}

func TestPartitionThatIsNeverWrittenHoldsNoWindowOpen(t *testing.T) {
	r := newRig(t, 2)
	r.steps = tenSecondCounts
	r.Put("t", 0, stamped(time.Now().Add(-time.Hour).Truncate(time.Minute), 0, 11)...)
	r.run("topics: t, format: json").Await(func() string {
		rows := r.out.Rows()
		return suite.Unless(len(rows) > 0 && strings.HasPrefix(rows[0], `{"count":10,`), fmt.Sprint("got ", rows))
	})
}

func TestWindowsWaitForThePartitionThatIsReadSlowly(t *testing.T) {
	r := newRig(t, 2, kfake.NumBrokers(2))
	r.steps = tenSecondCounts
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for partition := range 2 {
		must(t, r.MoveTopicPartition("t", int32(partition), int32(partition)))
		r.Put("t", partition, stamped(start, 0, 3601)...)
	}
	release := make(chan struct{})
	r.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if r.CurrentNode() == 1 {
			r.SleepControl(func() {
				select {
				case <-release:
				case <-t.Context().Done():
				}
			})
		}
		return nil, nil, false
	})
	job := r.run("topics: t, format: json")
	job.Await(func() string { return suite.Unless(job.Status().Run.Read == 3601, "the quick partition is not read") })
	wellPastIdle := job.Status().Batch + 40
	job.Await(func() string { return suite.Unless(job.Status().Batch > wellPastIdle, "no batches end") })
	close(release)
	job.Await(func() string { return suite.Unless(len(r.out.Rows()) >= 360, "the windows do not close") })
	for _, row := range r.out.Rows()[:360] {
		if !strings.HasPrefix(row, `{"count":20,`) {
			t.Fatalf("a window closed early: %s", row)
		}
	}
}
