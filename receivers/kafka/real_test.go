package kafka_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
)

func TestReadsWhatJavaWritesInEveryCompression(t *testing.T) {
	t.Parallel()
	kafkatest.OnEachReal(t, func(t *testing.T, c *kafkatest.Real) {
		topic, r := c.NewTopic(3), newReading(t, c.Address)
		codecs := []string{"none", "gzip", "snappy", "lz4"}
		if strings.HasSuffix(t.Name(), "current") {
			codecs = append(codecs, "zstd")
		}
		var want []string
		for _, codec := range codecs {
			lines := numbered(codec, 0, 3000)
			c.Write(topic, codec, lines...)
			want = append(want, lines...)
		}
		r.drain("topics: " + topic)
		r.want(want...)
	}, "0.10.1")
}

func TestRecordLargerThanAFetchIsRead(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	topic, r := c.NewTopic(1, "max.message.bytes", "8000000"), newReading(t, c.Address)
	large := strings.Repeat("w", 5<<20)
	client := c.Client(kgo.ProducerBatchMaxBytes(8_000_000), kgo.ProducerBatchCompression(kgo.NoCompression()))
	for _, value := range []string{"a", large, "b"} {
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
	r.drain("max_record: 8MiB, topics: " + topic)
	r.want("a", large, "b")
}

func TestBrokerThatIsTooOldIsRefusedByVersion(t *testing.T) {
	t.Parallel()
	c := kafkatest.Old(t, "0.10.0")
	topic := testserver.Name()
	c.Write(topic, "none", "a")
	r := newReading(t, c.Address)
	r.fails("topics: "+topic, "older than Kafka 0.10.1")
	wantError(t, r.run("topics: "+topic).End(), "older than Kafka 0.10.1")
}

func TestRealBrokersStartAtATimeAGroupOrTheEnd(t *testing.T) {
	t.Parallel()
	kafkatest.OnEachReal(t, func(t *testing.T, c *kafkatest.Real) {
		topic, group := c.NewTopic(2), testserver.Name()
		client, first := c.Client(), time.Now().UTC().Add(-24*time.Hour).Truncate(time.Hour)
		for hour := range 4 {
			record := &kgo.Record{Topic: topic, Value: fmt.Append(nil, hour), Timestamp: first.Add(time.Duration(hour) * time.Hour)}
			must(t, client.ProduceSync(t.Context(), record).FirstErr())
		}
		timed := newReading(t, c.Address)
		timed.drain(fmt.Sprintf("topics: %s, group: %s, start: %q", topic, group, first.Add(2*time.Hour).Format(time.RFC3339)))
		timed.want("2", "3")

		latest := newReading(t, c.Address)
		latest.drain("start: latest, topics: " + topic)
		c.Put(topic, 0, "new")
		latest.drain("start: latest, topics: " + topic)
		latest.want("new")

		heir := newReading(t, c.Address)
		heir.drain(fmt.Sprintf("topics: %s, group: %s, start: group", topic, group))
		heir.want("new")

		stranger := newReading(t, c.Address)
		stranger.drain(fmt.Sprintf("topics: %s, group: %s, start: group", topic, testserver.Name()))
		stranger.want("0", "1", "2", "3", "new")
	}, "0.10.1")
}

func TestRealTopicsAndPartitionsThatComeLaterAreRead(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	first, later := c.NewTopic(1), c.Name()
	r := newReading(t, c.Address)
	c.Put(first, 0, "a")
	job := r.run(fmt.Sprintf("pattern: %q", first+"|"+later))
	r.await(job, "a")
	c.Create(later, 2)
	c.Put(later, 1, "b")
	_, err := c.Admin().CreatePartitions(t.Context(), 1, first)
	must(t, err)
	testserver.Wait(t, "the new partition", func() bool {
		client := c.Client()
		defer client.Close()
		return client.ProduceSync(t.Context(), &kgo.Record{Topic: first, Partition: 1, Value: []byte("c")}).FirstErr() == nil
	})
	r.await(job, "a", "b", "c")
}

func TestDeletedRecordsStopTheJobUnlessItSkipsThem(t *testing.T) {
	kafkatest.OnEach(t, func(t *testing.T, b *kafkatest.Brokers) {
		topic, r := b.NewTopic(1), newReading(t, b.Address)
		b.Put(topic, 0, numbered("r", 0, 10)...)
		r.drain("topics: " + topic)
		b.Put(topic, 0, numbered("r", 10, 60)...)
		b.Trim(topic, 0, 50)
		r.fails("topics: "+topic, "partition 0 of topic "+topic, "40 offsets, 10 to 49", "`on_loss: skip`")
		r.drain("on_loss: skip, topics: " + topic)
		r.want(slices.Concat(numbered("r", 0, 10), numbered("r", 50, 60))...)

		// What was gone before a job began is no loss of its own.
		r = newReading(t, b.Address)
		r.drain("topics: " + topic)
		r.want(numbered("r", 50, 60)...)
	})
}

func TestRetentionIsALossOnlyOfWhatIsUnread(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	topic := c.NewTopic(1)
	ahead, behind := newReading(t, c.Address), newReading(t, c.Address)
	c.Put(topic, 0, "a")
	behind.drain("topics: " + topic)
	c.Put(topic, 0, "b", "c")
	ahead.drain("topics: " + topic)

	c.Configure(topic, "retention.ms", "1")
	testserver.Wait(t, "the records to expire", func() bool { return c.Starts(topic)[0] == 3 })
	c.Configure(topic, "retention.ms", "-1")
	c.Put(topic, 0, "d")
	ahead.drain("topics: " + topic)
	ahead.want("a", "b", "c", "d")
	behind.fails("topics: "+topic, "2 offsets, 1 to 2, were deleted")
}

func TestRealCompactionIsNoLoss(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	topic := c.NewTopic(1, "cleanup.policy", "compact", "segment.ms", "100", "min.cleanable.dirty.ratio", "0")
	r := newReading(t, c.Address)
	c.Write(topic, "none", "k\ta")
	r.drain("topics: " + topic)
	c.Write(topic, "lz4", "k\tgone", "other\tb", "k\tgone")
	c.Write(topic, "none", "k\tgone")
	c.Write(topic, "none", "k\tc")
	// Only a later record closes a segment, which the cleaner waits for.
	client := c.Client()
	testserver.Wait(t, "compaction", func() bool {
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte("tombstone")}).FirstErr())
		values, err := c.Values(topic)
		return err == nil && !slices.Contains(values, "gone")
	})
	r.drain("topics: " + topic)
	r.want("a", "b", "c")
}

func TestRealTopicThatIsMadeAnewStopsTheJobUnlessItSkips(t *testing.T) {
	t.Parallel()
	kafkatest.OnEachReal(t, func(t *testing.T, c *kafkatest.Real) {
		topic, stopping, skipping := c.NewTopic(1), newReading(t, c.Address), newReading(t, c.Address)
		old := numbered("old", 0, 10)
		c.Put(topic, 0, old...)
		stopped, skipped := stopping.run("topics: "+topic), skipping.run("on_loss: skip, topics: "+topic)
		stopping.await(stopped, old...)
		skipping.await(skipped, old...)
		c.Replace(topic, 1)
		c.Put(topic, 0, "a", "b")
		wantError(t, stopped.End(), "partition 0 of topic "+topic, "offset 10", "`on_loss: skip`")
		stopping.want(old...)
		skipping.await(skipped, append(old, "a", "b")...)
	})
}

func TestRunningJobFollowsLeadersAndReassignments(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	topic, r := c.NewTopic(2), newReading(t, c.Address)
	job := r.run("topics: " + topic)
	var sent []string
	for round, nodes := range [][]int32{{1, 2}, {2, 3}, {3}, {1, 3, 2}} {
		lines := numbered(fmt.Sprint(round, "-"), 0, 100)
		c.Put(topic, 0, lines[:50]...)
		c.Place(topic, 0, nodes...)
		c.ChangeLeader(topic, 1)
		c.Put(topic, 1, lines[50:]...)
		sent = append(sent, lines...)
		r.await(job, sent...)
	}
	awaitTrouble(job, "kafka at", false)
}

func TestUncleanElectionStopsTheJobUnlessItSkips(t *testing.T) {
	c := kafkatest.Own(t)
	topic, stopping, skipping := c.NewTopic(1), newReading(t, c.Address), newReading(t, c.Address)
	c.Place(topic, 0, 2, 3)
	c.Put(topic, 0, "a")
	c.Kill(3)
	c.Await(1, 2)
	c.Put(topic, 0, "b", "c")
	stopping.drain("topics: " + topic)
	job := skipping.run("on_loss: skip, topics: " + topic)
	skipping.await(job, "a", "b", "c")

	c.Kill(2)
	c.Revive(3)
	awaitTrouble(job, "cannot be read", true)
	c.Await(1, 3)
	c.ElectUncleanly(topic, 3)
	c.Revive(2)
	// The log is now longer than it was, so only the leader epochs show the loss.
	c.Put(topic, 0, "d", "e", "f")
	stopping.fails("topics: "+topic, "a new leader lacks offsets 1 to 2")
	skipping.await(job, "a", "b", "c", "d", "e", "f")
}

func TestRealTLSAndSASL(t *testing.T) {
	t.Parallel()
	c := kafkatest.Current(t)
	topic := c.NewTopic(1)
	c.Put(topic, 0, "a")
	tls, sasl := testserver.Address(t, "WEIR_TEST_KAFKA_TLS"), testserver.Address(t, "WEIR_TEST_KAFKA_SASL")
	certificate, key := filepath.Join(c.Dir, "cert.pem"), filepath.Join(c.Dir, "key.pem")
	trusting := fmt.Sprintf("topics: %s, ca_file: %q", topic, certificate)
	login := func(mechanism, user, password string) string {
		return fmt.Sprintf("%s, sasl: %s, user: %s, password: %s", trusting, mechanism, user, password)
	}
	reads := func(brokers, options string) {
		t.Helper()
		r := newReading(t, brokers)
		r.drain(options)
		r.want("a")
	}
	reads(tls, fmt.Sprintf("%s, cert_file: %q, key_file: %q", trusting, certificate, key))
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		reads(sasl, login(mechanism, "admin", "secret"))
		newReading(t, sasl).fails(login(mechanism, "admin", "wrong"), "check `sasl`, `user` and `password`")
	}
	newReading(t, tls).fails("tls: true, topics: "+topic, "`ca_file`")

	guest := login("scram-sha-512", "guest", "secret")
	newReading(t, sasl).fails(guest, "ACLs")
	c.Allow(kadm.NewACLs().Topics(topic).Operations(kadm.OpDescribe))
	newReading(t, sasl).fails(guest, "ACLs")
	c.Allow(kadm.NewACLs().Topics(topic).Operations(kadm.OpRead))
	reads(sasl, guest)

	// These look like outages, so the status must show the way on.
	for _, mistake := range []struct{ brokers, options, advice string }{
		{sasl, trusting, "`sasl`"},
		{sasl, "topics: " + topic, "`tls`"},
		{c.Address, trusting, "`tls`"},
		{tls, trusting, "`cert_file`"},
	} {
		job := newReading(t, mistake.brokers).run(mistake.options)
		awaitTrouble(job, "kafka at", true)
		if shown := job.Status().Steps[0].LastError; !strings.Contains(shown, mistake.advice) {
			t.Errorf("with %s, the status lacks %s: %s", mistake.options, mistake.advice, shown)
		}
		job.Kill()
	}
}
