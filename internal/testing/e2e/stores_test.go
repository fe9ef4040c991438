package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/conformance/natsserver"
	"github.com/weir/weir/internal/testing/testserver"
)

// countsIntoStore runs an example that counts a socket's words, with a kill. totals gives the store's rows as word=count.
func countsIntoStore(t *testing.T, j *job, totals func() []string, env ...string) {
	port := freePort(t)
	j.env = append(append(j.env, env...), "PORT="+port)
	source := serve(t, port)
	for _, step := range [][2]string{{"a b a\n", "a=2 b=1"}, {"b c\n", "a=2 b=2 c=1"}} {
		p := j.run()
		send(t, source.accept(), step[0])
		p.await(func() error {
			if got := strings.Join(slices.Sorted(slices.Values(totals())), " "); got != step[1] {
				return fmt.Errorf("the store has %q, want %q", got, step[1])
			}
			return nil
		})
		p.kill()
	}
}

func testRedisExample(t *testing.T, j *job) {
	url, hash := testserver.Address(t, "WEIR_TEST_REDIS"), testserver.Name()
	cli := func(arguments ...string) []string {
		out, err := exec.Command("redis-cli", append([]string{"-u", url}, arguments...)...).Output()
		must(t, err)
		return strings.Fields(string(out))
	}
	defer cli("del", hash, "weir:hash:{"+hash+"}")
	countsIntoStore(t, j, func() (totals []string) {
		for pair := range slices.Chunk(cli("hgetall", hash), 2) {
			totals = append(totals, strings.Join(pair, "="))
		}
		return totals
	}, "REDIS_URL="+url, "HASH="+hash)
}

func TestJetStreamIsExactWithBatchesLongerThanAnAckWait(t *testing.T) {
	t.Parallel()
	s := natsserver.Run(t)
	stream := s.Create(jetstream.StreamConfig{Name: "words"})
	_, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "job", AckWait: time.Second})
	must(t, err)
	j := newJob(t, "batch: 5s\nsteps:\n  - nats: {url: $NATS, stream: words}\n  - count: {as: count, over: all}\n"+
		"  - nats: {url: $NATS, subject: totals, stream: totals}\n", "NATS="+s.Address)
	half := slices.Repeat([][]byte{[]byte("a")}, 2500)
	s.Store("words", half...)
	p := j.run()
	j.awaitStatus(p, "a commit of the first half", func(s status.Status) bool { return s.Run.Read == 2500 })
	s.Store("words", half...)
	time.Sleep(1500 * time.Millisecond)
	p.kill()
	j.drain().exits(0)

	totals, err := s.JS.Stream(t.Context(), "totals")
	must(t, err)
	last, err := totals.GetLastMsgForSubject(t.Context(), "totals")
	must(t, err)
	wantText(t, string(last.Data), `{"count":5000}`)
}
