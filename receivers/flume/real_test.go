package flume

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/flumeagent"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// The parts of an agent's configuration, without the prefix "agent.".
const (
	fileChannel   = "channels.c.type = file\nchannels.c.checkpointDir = checkpoint\nchannels.c.dataDirs = data\n"
	memoryChannel = "channels.c.type = memory\n"
	avroSink      = "sinks.k.type = avro\n"
	sparkSink     = "sinks.k.type = org.apache.spark.streaming.flume.sink.SparkSink\nsinks.k.backoffInterval = 20\n"
)

// realAgent is Apache Flume with an Avro source, through which tests fill its channel.
type realAgent struct {
	*flumeagent.Real
	t      testing.TB
	source flumeagent.AvroSink
}

// newRealAgent returns an agent that is not started. Its sink sends to an address, or listens there.
func newRealAgent(t testing.TB, release flumeagent.Release, sink, properties string) *realAgent {
	a := &realAgent{t: t, source: flumeagent.AvroSink{Address: testserver.FreeAddress(t)}}
	_, sourcePort, _ := net.SplitHostPort(a.source.Address)
	_, sinkPort, _ := net.SplitHostPort(sink)
	var configuration strings.Builder
	for line := range strings.Lines(`sources = r
channels = c
sinks = k
sources.r.type = avro
sources.r.bind = 127.0.0.1
sources.r.port = ` + sourcePort + `
sources.r.channels = c
channels.c.capacity = 100000
channels.c.transactionCapacity = 1000
sinks.k.hostname = 127.0.0.1
sinks.k.port = ` + sinkPort + `
sinks.k.channel = c
` + properties) {
		configuration.WriteString("agent." + line)
	}
	a.Real = flumeagent.NewReal(t, release, configuration.String())
	t.Cleanup(a.source.Close)
	return a
}

func (a *realAgent) start() {
	a.source.Close()
	a.Start(a.source.Address)
}

// send returns how many messages the agent has put in its channel.
func (a *realAgent) send(ctx context.Context, messages [][]byte) int {
	return sendTo(ctx, &a.source, messages)
}

func (a *realAgent) put(events []flumeagent.Event) {
	a.t.Helper()
	for batch := range slices.Chunk(events, 50) {
		must(a.t, a.source.Append(a.t.Context(), batch))
	}
}

// startSparkSink returns a running agent, and the address to pull from.
func startSparkSink(t testing.TB, properties string) (*realAgent, string) {
	address := testserver.FreeAddress(t)
	agent := newRealAgent(t, flumeagent.WithSparkSink, address, sparkSink+properties)
	agent.start()
	agent.AwaitListener(address)
	return agent, address
}

// Here all that the agent has taken must arrive, which is more than the receiver has acknowledged.
func TestPushConformsWithARealAgent(t *testing.T) {
	flumeagent.Current.Need(t)
	suite.Run(t, suite.Target{Row: pushed.Row, Kind: pushed.Kind, New: func(t testing.TB) suite.Source {
		address, free := suite.Occupy(t)
		agent := newRealAgent(t, flumeagent.Current, address, fileChannel+avroSink)
		return suite.Source{Step: "flume", Options: fmt.Sprintf("listen: %q", address), Send: agent.send, Start: func() {
			free()
			agent.start()
		}}
	}})
}

func TestPullConformsWithARealAgent(t *testing.T) {
	flumeagent.WithSparkSink.Need(t)
	suite.Run(t, suite.Target{Row: pulled.Row, Kind: pulled.Kind, New: func(t testing.TB) suite.Source {
		address := testserver.FreeAddress(t)
		agent := newRealAgent(t, flumeagent.WithSparkSink, address, fileChannel+sparkSink+"sinks.k.timeout = 8\n")
		return suite.Source{
			Step: "flume", Options: fmt.Sprintf("pull: %q, idle: 8s", address), Send: agent.send, Stop: agent.Kill,
			Start: func() {
				agent.start()
				agent.AwaitListener(address)
			},
		}
	}})
}

// withHeaders returns events that take many of Avro's buffers, of which one is longer than a buffer, and their rows.
func withHeaders() (events []flumeagent.Event, rows []string) {
	for n, line := range append(numbered(2499, " naïve 河"), strings.Repeat("long", 50_000)) {
		events = append(events, flumeagent.Event{Headers: map[string]string{"n": fmt.Sprint(n)}, Body: []byte(line)})
		rows = append(rows, fmt.Sprintf(`{"line":%q,"_headers":{"n":"%d"}}`, line, n))
	}
	return events, rows
}

func TestRealAgentsPushDeflatedAndWithTLS(t *testing.T) {
	t.Parallel()
	const deflate = "sinks.k.compression-type = deflate\n"
	const secure = "sinks.k.ssl = true\nsinks.k.trust-all-certs = true\n"
	for version, release := range map[string]flumeagent.Release{"1.11": flumeagent.Current, "1.9": flumeagent.WithSparkSink} {
		for name, properties := range map[string]string{
			"deflated": deflate, "deflated at level 0": deflate + "sinks.k.compression-level = 0\n",
			"with TLS": secure, "deflated with TLS": deflate + secure,
		} {
			t.Run(version+" "+name, func(t *testing.T) {
				t.Parallel()
				release.Need(t)
				options := "meta: true"
				if strings.Contains(properties, secure) {
					options += fmt.Sprintf(", cert_file: %q, key_file: %[1]q", selfSigned(t))
				}
				j := listen(t, options)
				agent := newRealAgent(t, release, j.address,
					memoryChannel+"channels.c.keep-alive = 1\n"+avroSink+"sinks.k.batch-size = 500\n"+properties)
				agent.start()
				events, rows := withHeaders()
				agent.put(events)
				j.awaitRows(rows...)
			})
		}
	}
}

func TestBatchesShrinkToARealChannelsTransactions(t *testing.T) {
	t.Parallel()
	for name, channel := range map[string]string{"file": fileChannel, "memory": memoryChannel} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agent, address := startSparkSink(t, channel+"channels.c.transactionCapacity = 100\n")
			events, rows := withHeaders()
			agent.put(events)
			j := start(t, spi.Once, "meta: true, idle: 1m, pull: "+address)
			must(t, j.End())
			j.wantRows(rows...)
			j.awaitLog("asking for smaller batches")
		})
	}
}

func TestARealAgentGivesAgainWhatWasTooMuch(t *testing.T) {
	t.Parallel()
	agent, address := startSparkSink(t, fileChannel)
	lines := numbered(500, strings.Repeat("x", 8<<10))
	agent.put(flumeagent.Events(lines...))
	j := start(t, spi.Once, "idle: 1m, max_record: 16KiB, max_call: 16KiB, pull: "+address)
	must(t, j.End())
	j.wantRows(asRows(lines...)...)
}

func TestATrickleThroughARealMemoryChannelIsNotHeldBack(t *testing.T) {
	t.Parallel()
	agent, address := startSparkSink(t, memoryChannel+"channels.c.keep-alive = 600\n")
	wantTrickleToArrive(t, address, agent.put)
}
