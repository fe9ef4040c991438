package e2e

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/flumeagent"
)

func TestRealFlumeAgentsAndWeirAreKilledInTurn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, example string
		release       flumeagent.Release
	}{
		{"push from 1.11", "flume-push", flumeagent.Current},
		{"push from 1.9", "flume-push", flumeagent.WithSparkSink},
		{"pull from 1.9", "flume-pull", flumeagent.WithSparkSink},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.release.Need(t)
			killFlumeAndWeirInTurn(t, copyExample(t, c.example), c.release)
		})
	}
}

// exampleAgent returns the example's agent, not started, with the ports of its source and sink. Only those differ from
// its file, and for how many seconds SparkSink holds a batch that nobody acknowledges.
func exampleAgent(j *job, release flumeagent.Release, timeout int) (agent *flumeagent.Real, typed, port string) {
	typed, port = freePort(j.t), freePort(j.t)
	j.env = append(j.env, "PORT="+port)
	configuration := strings.NewReplacer("= 44444", "= "+typed, "= 41414", "= "+port).Replace(j.read("agent.conf"))
	return flumeagent.NewReal(j.t, release, configuration+fmt.Sprintln("agent.sinks.weir.timeout =", timeout)), typed, port
}

// Each abandoned request holds one of the four threads that serve the agent's connections.
func TestAFlumeAgentThatAbandonedRequestsHaveSilencedIsExplainedAndRecovers(t *testing.T) {
	t.Parallel()
	j := copyExample(t, "flume-pull")
	agent, typed, port := exampleAgent(j, flumeagent.WithSparkSink, 1)
	agent.Start("127.0.0.1:" + typed)
	agent.AwaitListener("127.0.0.1:" + port)
	j.write("job.yaml", "steps:\n  - flume: {pull: localhost:$PORT, idle: 200ms}\n  - stdout\n")
	for range 4 {
		j.drain().exits(0)
	}
	p := j.run()
	p.awaitLog("until it has events")
	send(t, dial(t, typed), "at last\n")
	p.awaitOutput("at last")
}

func killFlumeAndWeirInTurn(t *testing.T, j *job, release flumeagent.Release) {
	agent, typed, _ := exampleAgent(j, release, 8)

	sent := 0
	// The netcat source answers OK for each line that is in the channel.
	typeLines := func() {
		t.Helper()
		const count = 100
		conn := dial(t, typed)
		defer conn.Close()
		send(t, conn, asFile(numbered("event%d", sent+1, sent+count)))
		answers := bufio.NewScanner(conn)
		for range count {
			if !answers.Scan() || answers.Text() != "OK" {
				t.Fatalf("the agent answers %q (error %v)", answers.Text(), answers.Err())
			}
		}
		sent += count
	}
	// A kill can cost an acknowledgement, so each may add a repeat.
	awaitAll := func(p *process, kills int) {
		t.Helper()
		p.await(func() error {
			rows := decode[struct {
				Word  string
				Count int
			}](t, j.weir("state").output())
			counts := map[string]int{}
			for _, row := range rows {
				counts[row.Word] = row.Count
			}
			for _, word := range numbered("event%d", 1, sent) {
				if counts[word] < 1 || counts[word] > 1+kills {
					return fmt.Errorf("%s counts %d times after %d kills", word, counts[word], kills)
				}
			}
			if len(counts) != sent {
				return fmt.Errorf("there are %d words, and %d were sent", len(counts), sent)
			}
			return nil
		})
	}

	p := j.run()
	agent.Start("127.0.0.1:" + typed)
	typeLines()
	awaitAll(p, 0)
	p.awaitOutput(",1)\n")

	typeLines()
	p.kill()
	typeLines()
	p = j.run()
	awaitAll(p, 1)

	typeLines()
	agent.Kill()
	agent.Start("127.0.0.1:" + typed)
	typeLines()
	awaitAll(p, 2)

	// These events are only in the channel when the agent dies.
	p.kill()
	typeLines()
	agent.Kill()
	p = j.run()
	agent.Start("127.0.0.1:" + typed)
	awaitAll(p, 4)
}
