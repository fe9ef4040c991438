package flume

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/flumeagent"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
)

const eventsPerCall = 1000

// sendTo returns how many messages were acknowledged.
func sendTo(ctx context.Context, sink *flumeagent.AvroSink, messages [][]byte) (taken int) {
	for batch := range slices.Chunk(messages, eventsPerCall) {
		if sink.Append(ctx, flumeagent.Events(batch...)) != nil {
			break
		}
		taken += len(batch)
	}
	return taken
}

var pushed = suite.Target{Row: "flume with listen", Kind: suite.Listener, BenchBytes: 64 << 20, New: func(t testing.TB) suite.Source {
	address, free := suite.Occupy(t)
	sink := &flumeagent.AvroSink{Address: address}
	t.Cleanup(sink.Close)
	return suite.Source{
		Step: "flume", Options: fmt.Sprintf("listen: %q", address), Start: free,
		Send: func(ctx context.Context, messages [][]byte) int { return sendTo(ctx, sink, messages) },
		Bare: func(_ context.Context, n int, ready func()) error { return bareSource(address, n, ready, journal(t)) },
	}
}}

var pulled = suite.Target{Row: "flume with pull", Kind: suite.Stored, BenchBytes: 64 << 20, New: func(t testing.TB) suite.Source {
	agent := flumeagent.NewSparkSink(t)
	return suite.Source{
		Step: "flume", Options: fmt.Sprintf("pull: %q, idle: 2s", agent.Address), Start: agent.Start, Stop: agent.Stop,
		Send: func(_ context.Context, messages [][]byte) int {
			agent.Put(flumeagent.Events(messages...))
			return len(messages)
		},
		Bare: func(_ context.Context, n int, _ func()) error { return barePull(agent.Address, n, journal(t)) },
	}
}}

func TestPushConforms(t *testing.T) { suite.Run(t, pushed) }
func TestPullConforms(t *testing.T) { suite.Run(t, pulled) }

func BenchmarkWordCountPushed(b *testing.B) { suite.Benchmark(b, pushed) }
func BenchmarkWordCountPulled(b *testing.B) { suite.Benchmark(b, pulled) }

// journal returns what a bare client does with a batch before it acknowledges it. It syncs the batch to a file, as it
// must to make the same promise, unless WEIR_BENCH_UNSYNCED is set.
func journal(t testing.TB) func(batch []byte) error {
	file, err := os.Create(filepath.Join(t.TempDir(), "journal"))
	t.Cleanup(func() { _ = file.Close() })
	return func(batch []byte) error {
		if err != nil || os.Getenv("WEIR_BENCH_UNSYNCED") != "" {
			return err
		}
		_, err := file.Write(batch)
		return errors.Join(err, file.Sync())
	}
}

// bareSource decodes n pushed events with an Avro library, keeps them and acknowledges them.
func bareSource(address string, n int, ready func(), keep func([]byte) error) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	ready()
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 32<<10)
	for handshake := len(flumeagent.Handshake()); n > 0 && err == nil; handshake = 0 {
		var serial uint32
		var content []byte
		if serial, content, err = flumeagent.ReadFrame(in); err == nil {
			events, callErr := flumeagent.ReadCall(content[handshake:])
			n -= len(events)
			if err = errors.Join(callErr, keep(content)); err == nil {
				_, err = conn.Write(framed(serial, []byte(answerOK)))
			}
		}
	}
	return err
}

// barePull is the same for pulled events.
func barePull(address string, n int, keep func([]byte) error) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 32<<10)
	var answer []byte
	call := func(name string, argument []byte) []byte {
		if _, err = conn.Write(framed(1, append(appendText([]byte{0}, name), argument...))); err == nil {
			_, answer, err = flumeagent.ReadFrame(in)
		}
		return answer[min(2, len(answer)):]
	}
	for call("", nil); n > 0 && err == nil; {
		batch, batchErr := flumeagent.ReadBatch(call("getEventBatch", binary.AppendVarint(nil, eventsPerCall)))
		n -= len(batch.Events)
		if err := errors.Join(err, batchErr, keep(answer)); err != nil {
			return err
		}
		call("ack", appendText(nil, batch.Sequence))
	}
	return err
}
