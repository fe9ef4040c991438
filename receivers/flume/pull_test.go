package flume

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/conformance/flumeagent"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// twoAgents returns one that is up and one that is not, each with its name as an event.
func twoAgents(t *testing.T) (up, down *flumeagent.SparkSink, options string) {
	up, down = flumeagent.NewSparkSink(t), flumeagent.NewSparkSink(t)
	up.Put(flumeagent.Events("up"))
	down.Put(flumeagent.Events("down"))
	up.Start()
	return up, down, fmt.Sprintf("pull: [%q, %q]", down.Address, up.Address)
}

func TestAgentThatIsDownStopsNoOther(t *testing.T) {
	up, down, options := twoAgents(t)
	j := start(t, spi.Follow, options)
	j.awaitRows(asRows("up")...)
	j.Await(func() string {
		health := j.Status().Steps[0].Health
		return suite.Unless(!health.DownSince.IsZero() && strings.Contains(health.LastError, down.Address) && !strings.Contains(health.LastError, up.Address),
			"the status does not name just the agent that is down")
	})
	down.Start()
	j.awaitRows(asRows("up", "down")...)
	j.Await(func() string {
		return suite.Unless(j.Status().Steps[0].DownSince.IsZero() && up.Unacknowledged()+down.Unacknowledged() == 0, "the outage goes on")
	})
}

func TestFiniteRunNamesAnAgentThatIsDown(t *testing.T) {
	testserver.Long(t, "waits out an outage")
	t.Parallel()
	// A run that keeps nothing must take nothing if it is to fail.
	for mode, left := range map[spi.Mode]int{spi.Drain: 0, spi.Once: 1} {
		t.Run(fmt.Sprint(mode), func(t *testing.T) {
			t.Parallel()
			up, down, options := twoAgents(t)
			if err := start(t, mode, options).End(); err == nil || !strings.Contains(err.Error(), down.Address) {
				t.Errorf("the run ends with %v", err)
			}
			if up.Unacknowledged() != left {
				t.Errorf("the other agent has %d events, want %d", up.Unacknowledged(), left)
			}
		})
	}
}

func TestBatchesShrinkUntilTheyFit(t *testing.T) {
	for name, c := range map[string]struct {
		capacity int
		lines    []string
	}{
		"the channel's transactions": {100, numbered(500, "")},
		"max_call":                   {0, numbered(500, strings.Repeat("x", 8<<10))},
	} {
		t.Run(name, func(t *testing.T) {
			agent := flumeagent.NewSparkSink(t)
			agent.Capacity = c.capacity
			agent.Put(flumeagent.Events(c.lines...))
			agent.Start()
			j := start(t, spi.Once, "idle: 1m, max_record: 16KiB, max_call: 16KiB, pull: "+agent.Address)
			must(t, j.End())
			j.wantRows(asRows(c.lines...)...)
			j.awaitLog("asking for smaller batches")
		})
	}
}

// wantTrickleToArrive sends one event after another to an agent that waits to fill its batches. Fewer are sent than a
// batch may hold, and the agent's wait for the next never ends.
func wantTrickleToArrive(t *testing.T, address string, put func([]flumeagent.Event)) {
	j := start(t, spi.Follow, "pull: "+address)
	sent := 0
	j.Await(func() string {
		if sent < 999 {
			put(flumeagent.Events(fmt.Sprint(sent)))
			sent++
		}
		time.Sleep(50 * time.Millisecond)
		return suite.Unless(len(j.output.Rows()) >= 40, fmt.Sprintf("%d of %d events have come", len(j.output.Rows()), sent))
	})
}

func TestATrickleIsNotHeldBack(t *testing.T) {
	t.Parallel()
	agent := flumeagent.NewSparkSink(t)
	agent.KeepAlive = time.Hour
	agent.Start()
	wantTrickleToArrive(t, agent.Address, agent.Put)
}

func TestRequestsFollowTheRateOfEvents(t *testing.T) {
	for _, c := range []struct {
		asked, got int
		took       time.Duration
		want       int
	}{
		{1, 1, time.Millisecond, 2},
		{800, 800, time.Millisecond, 1600},
		{100, 7, time.Millisecond, 100},
		{100, 100, 4 * time.Second, 25},
		{100, 3, time.Hour, 1},
		{100, 0, time.Hour, 1},
	} {
		if got := nextRequest(c.asked, c.got, c.took); got != c.want {
			t.Errorf("after %+v it asks for %d", c, got)
		}
	}
}
