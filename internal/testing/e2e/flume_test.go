package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/flumeagent"
	"github.com/weir/weir/internal/testing/testserver"
)

func init() {
	examples["flume-push"] = testFlumePush
	examples["flume-pull"] = testFlumePull
}

// pushUntilAcknowledged retries as an agent does.
func pushUntilAcknowledged(t *testing.T, port string, bodies ...string) {
	t.Helper()
	sink := flumeagent.AvroSink{Address: "127.0.0.1:" + port}
	defer sink.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	testserver.Wait(t, "an acknowledgement", func() bool { return sink.Append(ctx, flumeagent.Events(bodies...)) == nil })
}

// wantAgentFits checks that the example's agent uses the port that its job does by default.
func wantAgentFits(t *testing.T, j *job, sinkType string) {
	wantText(t, j.read("job.yaml"), "localhost:${PORT:-41414}")
	wantText(t, j.read("agent.conf"), "sinks.weir.port = 41414", "sinks.weir.type = "+sinkType)
}

func testFlumePush(t *testing.T, j *job) {
	wantAgentFits(t, j, "avro")
	port := freePort(t)
	j.env = append(j.env, "PORT="+port)
	p := j.run()
	pushUntilAcknowledged(t, port, "hello world", "hello")
	p.awaitOutput("(hello,2)\n", "(world,1)\n")
	p.kill()
	p = j.run()
	pushUntilAcknowledged(t, port, "hello again")
	p.awaitOutput("(hello,3)\n", "(again,1)\n")
}

func testFlumePull(t *testing.T, j *job) {
	wantAgentFits(t, j, "org.apache.spark.streaming.flume.sink.SparkSink")
	agent := flumeagent.NewSparkSink(t)
	j.env = append(j.env, "PORT="+agent.Address[len("127.0.0.1:"):])
	agent.Put(flumeagent.Events("hello world", "hello"))
	p := j.run()
	agent.Start()
	p.awaitOutput("(hello,2)\n", "(world,1)\n")
	testserver.Wait(t, "the acknowledgement", func() bool { return agent.Unacknowledged() == 0 })
	p.kill()
	agent.Stop()
	agent.Start()
	agent.Put(flumeagent.Events("hello again"))
	wantText(t, j.drain().output(), "(hello,3)\n", "(again,1)\n")
}

// flumeTotals ticks so seldom that no tick commits an event before the test kills the job.
func flumeTotals(options string) string {
	return "batch: 1h\nsteps:\n  - flume: {" + options + "}\n  - count: {by: line, over: all}\n  - stdout\n"
}

// eachEventCounts wants the events from 1 to last, and no repeats but among those that were sent again.
func eachEventCounts(t testing.TB, state string, last int, resent func(n int) bool) error {
	counts := map[string]int{}
	for _, row := range decode[struct {
		Line  string
		Count int
	}](t, state) {
		counts[row.Line] = row.Count
	}
	for n := 1; n <= last; n++ {
		if count := counts[fmt.Sprint("event", n)]; count != 1 && (count != 2 || !resent(n)) {
			return fmt.Errorf("event %d counts %d times", n, count)
		}
	}
	return nil
}

func TestKillAroundAnAcknowledgementLosesNoFlumeEvent(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	j := newJob(t, flumeTotals("listen: "+port))
	unanswered := map[int]bool{}
	for round := range 4 {
		events := numbered("event%d", 25*round+1, 25*round+25)
		p := j.run()
		p.awaitLog("msg=listening")
		if round%2 == 0 {
			pushUntilAcknowledged(t, port, events...)
			p.kill()
			continue
		}
		// The kill races with the call, whose answer the agent never sees.
		call := flumeagent.Frame(1, flumeagent.Call(true, flumeagent.Events(events...)), flumeagent.BufferBytes)
		send(t, dial(t, port), string(call))
		p.kill()
		unanswered[round] = true
		p = j.run()
		pushUntilAcknowledged(t, port, events...)
		p.kill()
	}
	j.drain().exits(0)
	must(t, eachEventCounts(t, j.weir("state").output(), 100, func(n int) bool { return unanswered[(n-1)/25] }))
}
