package nats

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/internal/testing/conformance/natsserver"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	st "github.com/weir/weir/sinks/internal/sinktest"
)

func publishing(t *testing.T, s *natsserver.Server) *st.Job {
	sink := &Sink{Subject: "out.rows", Stream: "rows", Options: client.Options{URL: []string{s.Address}}}
	sink.Format = "lines"
	return st.New(t, sink, spi.Stream{}, "one")
}

func numbers(from, to int) (block *record.Block, lines []string) {
	var rows []string
	for n := from; n < to; n++ {
		rows, lines = append(rows, fmt.Sprintf(`{"n":%d}`, n)), append(lines, strconv.Itoa(n))
	}
	return st.Rows(rows...), lines
}

// ours leaves out what other publishers wrote.
func ours(s *natsserver.Server) []string {
	return strings.Fields(strings.ReplaceAll(string(bytes.Join(stored(s, "out.rows"), []byte(" "))), "theirs", ""))
}

func TestItResumesWithinADeliveryAfterIDsHaveExpired(t *testing.T) {
	s := natsserver.Run(t)
	config := jetstream.StreamConfig{
		Name: "rows", Subjects: []string{"out.*"}, MaxMsgs: 37, Discard: jetstream.DiscardNew, Duplicates: 100 * time.Millisecond, AllowDirect: true,
	}
	s.Create(config)
	j := publishing(t, s)
	block, want := numbers(0, 100)
	j.Fails(false, block, "maximum messages")
	st.Same(t, ours(s), want[:37])

	config.MaxMsgs = -1
	_, err := s.JS.UpdateStream(t.Context(), config)
	s.Must(err)
	s.Store("out.rows", []byte("theirs"), []byte("theirs"))
	time.Sleep(3 * config.Duplicates)
	s.Stop()
	s.Start()
	s.Connect()
	j.Write(block)
	st.Same(t, ours(s), want)
}

func TestTwinWritersAmongOtherPublishersAddEachRowOnce(t *testing.T) {
	testserver.Long(t, "waits for a cluster of three servers")
	lone, cluster := natsserver.Run(t), natsserver.RunCluster(t)
	for _, config := range []jetstream.StreamConfig{{}, {Replicas: 3}, {Replicas: 3, AllowAtomicPublish: true}} {
		s := lone
		if config.Replicas > 1 {
			s = cluster
		}
		config.Name, config.Subjects = "rows", []string{"out.*"}
		s.Create(config)
		j, twin := publishing(t, s), publishing(t, s)
		j.Write(st.Rows(`{"n":0}`))
		twin.Env.Note, twin.Env.Durable, twin.Next = j.Env.Note, j.Env.Durable, j.Next

		var running sync.WaitGroup
		running.Go(func() {
			for i := range 100 {
				_, _ = s.JS.Publish(context.Background(), []string{"out.rows", "out.other", "out.other"}[i%3], []byte("theirs"))
				time.Sleep(time.Millisecond)
			}
		})
		for _, writer := range []*st.Job{j, twin} {
			running.Go(func() {
				for from := 1; from < 1000; from += 200 {
					block, _ := numbers(from, from+200)
					if err := writer.Try(block); err != nil {
						t.Error(err)
					}
				}
			})
		}
		running.Wait()
		_, want := numbers(0, 1001)
		st.Same(t, ours(s), want)
		st.Same(t, strings.Contains(j.Log.String(), "allow_atomic"), s == cluster && !config.AllowAtomicPublish)
		s.Must(s.JS.DeleteStream(t.Context(), "rows"))
	}
}

func TestEachMessageIsAFileOfItsOwn(t *testing.T) {
	s := natsserver.Run(t)
	j := publishing(t, s)
	j.Sink.(*Sink).Format = "csv"
	j.Write(st.Rows(`{"a":1,"b":"x"}`, `{"a":2,"b":"y\nz"}`))
	st.Same(t, fmt.Sprintf("%q", stored(s, "out.rows")), `["a,b\n1,x" "a,b\n2,\"y\nz\""]`)
}

func TestRowsTooLargeForTheStreamAreRefusedAndNoLoss(t *testing.T) {
	s := natsserver.Run(t)
	s.Create(jetstream.StreamConfig{Name: "rows", Subjects: []string{"out.*"}, MaxMsgSize: 1000})
	j := publishing(t, s)
	longest := strings.Repeat("x", 1000-headerRoom-len("one"))
	j.Write(st.Rows(`{"a":"a"}`, `{"a":"`+longest+`"}`))
	j.Write(st.Rows(`{"a":"` + longest + `x"}`))
	st.Holds(t, fmt.Sprint(j.Refused), "takes at most")
	j.Restart()
	j.Write(st.Rows(`{"a":"b"}`))
	st.Same(t, ours(s), []string{"a", longest, "b"})
}

func TestStreamsThatCannotKeepThePromiseAreRefused(t *testing.T) {
	for want, config := range map[string]jetstream.StreamConfig{
		"goes to stream other": {Name: "other", Subjects: []string{"out.*"}},
		"not among them":       {Name: "rows", Subjects: []string{"in"}},
		"limits retention":     {Name: "rows", Subjects: []string{"out.*"}, Retention: jetstream.WorkQueuePolicy},
	} {
		s := natsserver.Run(t)
		s.Create(config)
		publishing(t, s).Fails(true, st.Rows(`{"n":1}`), want)
	}
}

func TestASubjectThatTheUserMayNotWriteStopsTheJob(t *testing.T) {
	s := natsserver.Run(t, func(o *server.Options) {
		o.NoAuthUser, o.Users = "ada", []*server.User{{Username: "ada", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"out.*"}}}}}
	})
	j := publishing(t, s)
	j.Sink.(*Sink).Stream = ""
	j.Fails(true, st.Rows(`{"n":1}`), "out.rows", "give the user that right")
}
