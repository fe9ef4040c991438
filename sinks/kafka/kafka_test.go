package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/kafka"
)

func TestRowsOfOneIdentityStayInOrderWhereJavaWouldPutThem(t *testing.T) {
	r := newRig(t, kfake.NumBrokers(3), kfake.SeedTopics(5, "out", "model"))
	words := strings.Fields("the quick brown fox jumps over a lazy dog")
	for sequence := range uint64(3) {
		r.write(r.open(), counts(sequence+1, words...))
	}
	r.Send("model", strings.Join(words, "=\n")+"=", "-K", "=", "-X", "partitioner=murmur2")
	got := r.read("out", "%k %p %s")
	for _, place := range r.read("model", "%k %p") {
		word, _, _ := strings.Cut(place, " ")
		var want []string
		for count := 1; count <= 3; count++ {
			want = append(want, fmt.Sprintf(`%s {"word":%q,"count":%d}`, place, word, count))
		}
		if own := slices.DeleteFunc(slices.Clone(got), func(row string) bool { return !strings.HasPrefix(row, word+" ") }); !slices.Equal(own, want) {
			t.Errorf("got %q, want %q", own, want)
		}
	}
	if len(got) != 3*len(words) {
		t.Errorf("got %d records", len(got))
	}
}

func TestKeysFormatsAndRemovals(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(1))
	removal := func(sequence uint64) *spi.Delivery {
		d := counts(sequence, "a")
		d.Blocks[0].Removed = true
		return d
	}
	r.write(r.open(), removal(1))
	r.step.Tombstones = true
	r.write(r.open(), removal(2))
	r.step.Key, r.step.Format, r.planner.Input.Removes = []string{"count", "word"}, "csv", false
	r.write(r.open(), counts(3, "b|c", "d"))
	r.want("%k %s", `a {"word":"a","count":1,"_deleted":true}`, "a NULL", `3|b\|c b|c,3`, "3|d d,3")
}

func TestEveryRecordIsWrittenOrRefusedAroundTheLimit(t *testing.T) {
	r := newRig(t)
	must(t, r.CreateTopic("out", 1, map[string]string{"max.message.bytes": "2000"}))
	r.step.Key, r.step.Compression = []string{"count"}, "none"
	var words []string
	for size := 1700; size < 2100; size++ {
		words = append(words, strings.Repeat("w", size))
	}
	r.write(r.open(), counts(1, words...))
	if written := len(r.read("out", "%S")); written < 100 || written+len(r.refused) != len(words) || r.refused[0].Row != written ||
		!strings.Contains(r.refused[0].Reason.Error(), "max.message.bytes") {
		t.Errorf("%d are written and %d refused", written, len(r.refused))
	}
}

func TestOpenTransactionOfAFencedWriterNeverShows(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(1))
	stale := r.open()
	r.write(stale, counts(1, "a"))
	r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.UnknownServerError})
	if _, err := stale.Write(t.Context(), counts(2, "b")); err == nil {
		t.Fatal("the commit did not fail")
	}
	w := r.open()
	for sequence, word := range []string{"a", "b"} {
		r.write(w, counts(uint64(sequence+1), word))
	}
	r.open()
	if _, err := w.Write(t.Context(), counts(3, "c")); err == nil || spi.IsFatal(err) {
		t.Fatalf("a fenced writer got %v", err)
	}
	r.want("%k", "a", "b")
}

func TestMarkerIsFoundFarBackAndBehindAnotherJobsTransaction(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(1))
	w := r.open()
	other := r.Client(kgo.TransactionalID("other"))
	must(t, other.BeginTransaction())
	noise := func(n int) {
		for range n {
			other.Produce(t.Context(), &kgo.Record{Topic: "weir-markers", Key: []byte("other"), Value: []byte("9")}, nil)
		}
		must(t, other.Flush(t.Context()))
	}
	noise(1)
	r.write(w, counts(1, "a"))
	noise(20_000)
	ended := make(chan error)
	time.AfterFunc(300*time.Millisecond, func() { ended <- other.EndTransaction(t.Context(), kgo.TryCommit) })
	w = r.open()
	must(t, <-ended)
	r.write(w, counts(1, "a"))
	r.write(w, counts(2, "b"))
	r.want("%k", "a", "b")
}

func TestBatchJobRemovesItsMarker(t *testing.T) {
	r := newRig(t)
	r.planner.Once = true
	r.write(r.open(), counts(1, "a"))
	must(t, r.plan().After(t.Context(), &r.env))
	if got := r.read("weir-markers", "%k %s"); !slices.Equal(got, []string{"weir-demo-one 1", "weir-demo-one NULL"}) {
		t.Errorf("got %q", got)
	}
}

func TestUnfitTopicsAreRefusedBeforeAnyWrite(t *testing.T) {
	r := newRig(t, kfake.SeedTopics(1, "expiring"))
	must(t, r.CreateTopic("out", 1, map[string]string{"cleanup.policy": "compact"}))
	r.planner.Input = spi.Stream{}
	r.wantFatal("name the fields in `key`")
	r.step.Markers = "expiring"
	r.wantFatal("markers would expire")
}

func TestBadOptionsAreAllReported(t *testing.T) {
	step := &kafka.Sink{Topic: "same", Markers: "same", Tombstones: true, MaxMessage: 1}
	step.Brokers, step.Encoding = []string{"localhost:2181"}, "ucs-2"
	_, err := step.PlanSink(&spi.Planner{Zone: time.UTC})
	for _, want := range []string{"ZooKeeper", "topic for markers", "tombstones:", "max_message:", "UTF-16"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in %v", want, err)
		}
	}
}
