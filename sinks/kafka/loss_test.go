package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
	"github.com/weir/weir/plugin/spi"
)

var pangram = strings.Fields("the quick brown fox jumps over a lazy dog")

func wantLost(t *testing.T, err error, text string) {
	t.Helper()
	if spi.LossOf(err) == spi.NoLoss || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want a loss with %q", err, text)
	}
}

func (r *driver) wantLostAtOpen(text string) {
	r.t.Helper()
	_, err := r.plan().Open(r.t.Context(), &r.env)
	wantLost(r.t, err, text)
}

func TestLostTopicIsNoticedByTheWriterAndTheNext(t *testing.T) {
	kafkatest.OnEach(t, func(t *testing.T, b *kafkatest.Brokers) {
		for what, lose := range map[string]func(topic string){
			"has been deleted":                   b.Delete,
			"has been emptied":                   b.Empty,
			"has been deleted and created again": func(topic string) { b.Replace(topic, 2) },
		} {
			r := driverOn(t, b, 2)
			w := r.open()
			r.write(w, counts(1, pangram...))
			r.env.Durable = 1
			b.Settle(r.step.Topic)
			lose(r.step.Topic)
			_, err := w.Write(t.Context(), counts(2, "a"))
			wantLost(t, err, r.step.Topic+" "+what)
			r.wantLostAtOpen(r.step.Topic + " " + what)
			r.wantLostAtOpen(r.step.Topic + " " + what)

			r.env.Instance += "new"
			r.env.Durable = 0
			r.write(r.open(), counts(3, pangram...))
			r.write(r.open(), counts(4, "a"))
		}
	})
}

func TestTopicMadeAnewIsNoticedThoughOthersHaveFilledIt(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(1))
	r.write(r.open(), counts(1, "a"))
	r.Delete("out")
	r.Create("out", 1)
	r.Put("out", 0, pangram...)
	r.wantLostAtOpen("created again")
}

func TestLossIsNoticedWhileTheJobIsIdle(t *testing.T) {
	r := newRig(t)
	w := r.open()
	r.write(w, counts(1, "a"))
	r.Empty("out")
	wantLost(t, w.(spi.Looker).Look(t.Context()), "emptied")
}

func TestTopicEmptiedInTheMiddleOfADeliveryIsNoticed(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(1))
	w := r.open()
	r.write(w, counts(1, "a"))
	// A writer records its refusals between its look and its transaction.
	r.onRefuse = func() { r.Empty("out") }
	r.write(w, counts(2, "b"))
	_, err := w.Write(t.Context(), counts(3, "c"))
	wantLost(t, err, "emptied")
}

func TestLostMarkerIsALoss(t *testing.T) {
	kafkatest.OnEach(t, func(t *testing.T, b *kafkatest.Brokers) {
		r := driverOn(t, b, 1)
		r.write(r.open(), counts(1, "a"))
		b.Settle(r.step.Markers)
		b.Delete(r.step.Markers)
		r.env.Durable = 1
		// An old broker may still be deleting the markers when the sink makes them again. A job takes that for an outage.
		var err error
		testserver.Wait(t, "the outage to end", func() bool {
			_, err = r.plan().Open(t.Context(), &r.env)
			return err == nil || spi.IsFatal(err)
		})
		if spi.LossOf(err) != spi.Reverted {
			t.Fatalf("with records in the topic, got the error %v", err)
		}
		b.Empty(r.step.Topic)
		if _, err := r.plan().Open(t.Context(), &r.env); spi.LossOf(err) != spi.Lost {
			t.Fatalf("with none, got the error %v", err)
		}
	})
}

func TestSomeRecordsDeletedOrAllRefusedIsNoLoss(t *testing.T) {
	kafkatest.OnEach(t, func(t *testing.T, b *kafkatest.Brokers) {
		r := driverOn(t, b, 2, "max.message.bytes", smallLimit)
		w := r.open()
		r.write(w, counts(1, strings.Repeat("w", 3000)))
		r.write(w, counts(2, pangram...))
		r.write(w, counts(3, pangram...))
		b.Settle(r.step.Topic)
		b.Trim(r.step.Topic, 0, b.Ends(r.step.Topic)[0])
		b.Trim(r.step.Topic, 1, 1)
		r.write(w, &spi.Delivery{Sequence: 3, Flush: true})
		r.write(r.open(), counts(4, "a"))
	})
}

func TestExpiryIsNoLossEvenIfRetentionGrowsLater(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	awaitExpiry := func(topic string) {
		testserver.Wait(t, "the records to expire", func() bool { return c.Starts(topic)[0] == c.Ends(topic)[0] })
	}
	// The first job is stopped all the while.
	stopped := driverOn(t, &c.Brokers, 1, "retention.ms", "1")
	stopped.write(stopped.open(), counts(1, "a"))
	c.Settle(stopped.step.Topic)
	awaitExpiry(stopped.step.Topic)
	c.Configure(stopped.step.Topic, "retention.ms", "-1")
	stopped.write(stopped.open(), counts(2, "b"))

	running := driverOn(t, &c.Brokers, 1)
	w := running.open()
	running.write(w, counts(1, "a"))
	c.Settle(running.step.Topic)
	c.Configure(running.step.Topic, "retention.ms", "1")
	awaitExpiry(running.step.Topic)
	running.write(w, &spi.Delivery{Sequence: 1, Flush: true})
	c.Configure(running.step.Topic, "retention.ms", "-1")
	running.write(running.open(), counts(2, "b"))
}

func TestRecordsPushedOutByLaterOnesAreNoLoss(t *testing.T) {
	r := newRig(t)
	r.Create("out", 1, "retention.bytes", "1000")
	w := r.open()
	r.write(w, counts(1, "a"))
	end := r.Ends("out")[0]
	r.write(w, counts(2, "b"))
	r.Trim("out", 0, end)
	r.write(w, counts(3, "c"))
}

func TestOneBrokerThatDeniesTheTopicIsNoLoss(t *testing.T) {
	r := newRig(t, kfake.NumBrokers(2), kfake.DefaultNumPartitions(1))
	w := r.open()
	r.write(w, counts(1, "a"))
	denial := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "out", Err: kerr.UnknownTopicOrPartition})
	r.write(w, counts(2, "b"))
	if denial.Hits() != 1 {
		t.Errorf("the topic was denied %d times", denial.Hits())
	}
	r.want("%k", "a", "b")
}

func TestAnotherDestinationIsNoLoss(t *testing.T) {
	r := newRig(t)
	r.write(r.open(), counts(1, "a"))
	r.env.Durable = 1
	r.step.Topic = "other"
	r.open()
	r.Delete("other")
	r.wantLostAtOpen("other has been deleted")
}

func TestMarkerThatHoldsOnlyASequenceOpensAndLearnsItsTopic(t *testing.T) {
	r := newRig(t)
	r.Create("out", 1)
	r.Create("weir-markers", 1, "cleanup.policy", "compact")
	marker := &kgo.Record{Topic: "weir-markers", Key: []byte("weir-demo-one"), Value: []byte("7"), Timestamp: time.Now()}
	must(t, r.Client().ProduceSync(t.Context(), marker).FirstErr())
	r.env.Durable = 6
	r.write(r.open(), counts(7, "written before"))
	if end := r.Ends("out")[0]; end != 0 {
		t.Errorf("a delivery was written again, up to offset %d", end)
	}
	r.Delete("out")
	r.wantLostAtOpen("deleted")
}
