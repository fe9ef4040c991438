package zeromq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"

	"github.com/weir/weir/actors"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// job is a running job that writes what zeromq receives.
type job struct {
	*suite.Running
	output suite.Output
}

func start(t *testing.T, options string) *job {
	j := new(job)
	j.Running = suite.Start(t, t.TempDir(), "batch: 10ms\nsteps:\n  - zeromq: {"+options+"}\n  - json_lines\n", actors.Config{Stdout: &j.output})
	return j
}

// awaitRows waits for just these rows, in any order, beside probes.
func (j *job) awaitRows(want ...string) {
	slices.Sort(want)
	j.Await(func() string {
		got := slices.DeleteFunc(slices.Sorted(slices.Values(j.output.Rows())), func(row string) bool { return strings.Contains(row, "probe") })
		return suite.Unless(slices.Equal(got, want), fmt.Sprintf("got %s, want %s", got, want))
	})
}

func (j *job) awaitOutage(text string) {
	j.Await(func() string {
		return suite.Unless(strings.Contains(j.Status().Steps[0].LastError, text), "the status does not say "+text)
	})
}

func dial(t testing.TB, address string) (conn net.Conn) {
	testserver.Wait(t, "the listener", func() bool {
		conn, _ = net.Dial("tcp", address)
		return conn != nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// dialAsPush returns a connection that has shaken hands.
func dialAsPush(t testing.TB, address string) net.Conn {
	conn := dial(t, address)
	write(t, conn, appendHello(greeting(), "PUSH"))
	head := make([]byte, greetingBytes+2)
	_, err := io.ReadFull(conn, head)
	must(t, err)
	_, err = io.CopyN(io.Discard, conn, int64(head[greetingBytes+1]))
	must(t, err)
	return conn
}

func write(t testing.TB, conn net.Conn, data []byte) {
	t.Helper()
	_, err := conn.Write(data)
	must(t, err)
}

func bind(t *testing.T, options string) (j *job, address string) {
	port := testserver.FreePort(t)
	return start(t, fmt.Sprintf("socket: pull, bind: %d, %s", port, options)), fmt.Sprint("127.0.0.1:", port)
}

func TestBrokenSenderLosesOnlyItsConnectionAndItsUnfinishedMessage(t *testing.T) {
	j, address := bind(t, "")
	dial(t, address) // one that never greets holds nobody up
	other, want := dialAsPush(t, address), []string{`{"line":"other"}`}
	for i, broken := range []string{"\x02\xff\xff\xff\xff\xff\xff\xff\xff", "\x80\x00", "\x06\x00\x00\x00\x00\x10\x00\x00\x00", "\x04\x01\x09"} {
		conn := dialAsPush(t, address)
		must(t, conn.SetDeadline(time.Now().Add(testserver.Patience)))
		write(t, conn, append(appendFrame(appendFrame(nil, 0, fmt.Sprint(i)), flagMore, "unfinished"), broken...))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("%q does not end the connection", broken)
		}
		want = append(want, fmt.Sprintf(`{"line":"%d"}`, i))
	}
	write(t, other, appendFrame(nil, 0, "other"))
	j.awaitRows(want...)
}

func TestWholeMessageDoesNotWaitForTheNext(t *testing.T) {
	j, address := bind(t, "")
	conn := dialAsPush(t, address)
	write(t, conn, []byte("\x00\x01a"+"\x01\x01b\x00\x02c"))
	j.awaitRows(`{"line":"a"}`)
	write(t, conn, []byte("d"))
	j.awaitRows(`{"line":"a"}`, `{"line":"b"}`, `{"line":"cd"}`)
}

func TestOversizedFrameIsADeadLetterAndIsNotHeld(t *testing.T) {
	j, address := bind(t, "max_record: 1KiB")
	conn := dialAsPush(t, address)
	sent := appendFrame(appendFrame(nil, 0, "big "+strings.Repeat("x", 64<<20)), 0, "after")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	write(t, conn, sent)
	j.awaitRows(`{"line":"after"}`)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 48<<20 {
		t.Errorf("it took %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
	}
	j.Await(func() string {
		letters := j.Letters()
		return suite.Unless(strings.Contains(letters, "big xxx") && strings.Contains(letters, "raise `max_record`"), "the letters are "+letters)
	})
}

func TestHeartbeatIsAnswered(t *testing.T) {
	_, address := bind(t, "")
	conn := dialAsPush(t, address)
	must(t, conn.SetDeadline(time.Now().Add(testserver.Patience)))
	write(t, conn, []byte("\x04\x09\x04PING\x00\x0aid"))
	const want = "\x04\x07\x04PONGid"
	if got, err := io.ReadAll(io.LimitReader(conn, int64(len(want)))); string(got) != want {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestOptions(t *testing.T) {
	for want, z := range map[string]ZeroMQ{
		"source 127.0.0.1:5556":   {Bind: "5556"},
		"source 0.0.0.0:5556":     {Bind: "tcp://*:5556"},
		"source /run/s,a:1,b:1":   {Connect: []string{"b:1", "tcp://a:1", "tcp://b:1", "ipc:///run/s"}},
		"needs an endpoint":       {},
		"either connects or":      {Bind: "1", Connect: []string{"2"}},
		`"pgm://a:1" is not tcp:`: {Connect: []string{"pgm://a:1"}},
		`"tcp://*:1" is not tcp:`: {Connect: []string{"tcp://*:1"}},
		"gets every message":      {Bind: "1", Socket: "pull", Topics: []string{"a"}},
		"list them":               {Bind: "1", StripTopic: true},
	} {
		plan, err := z.PlanReceiver(&spi.Planner{})
		got := "source " + plan.Source
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

type gatheringSpool struct {
	spi.Spool
	data []byte
}

func (s *gatheringSpool) Keep(_ context.Context, chunk *spi.Chunk) error {
	s.data = append(s.data, chunk.Data...)
	return nil
}

// FuzzFrames wants no panic and no hang, and the same records however the bytes arrive.
func FuzzFrames(f *testing.F) {
	hello := appendHello(nil, "PUB")
	f.Add(appendFrame(appendFrame(appendFrame(hello, flagMore, "a"), 0, "x\ny"), 0, "a "+strings.Repeat("z", 300)))
	f.Add(appendFrame(appendCommand(slices.Clone(hello), "PING", "\x00\x00id"), 0, "a 1"))
	z := ZeroMQ{Topics: []string{"a"}, StripTopic: true, Meta: true}
	s, err := z.planSocket()
	must(f, err)
	reading, err := framing.PlanMessages(spi.ReadOptions{MaxRecord: 100}, &spi.Planner{}, "_topic")
	must(f, err)
	f.Fuzz(func(t *testing.T, frames []byte) {
		run := func(pieceBytes int) []byte {
			ours, theirs := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, theirs) }()
			spool := new(gatheringSpool)
			inbox := &peers.Inbox{Env: &spi.ReceiverEnv{}, Spool: spool, Reading: reading, Limit: 1 << 20, Meta: topicOf}
			_ = inbox.Talk(t.Context(), &inPieces{ours, append(greeting(), frames...), pieceBytes}, "sender", s.receive)
			return spool.data
		}
		if whole, piecemeal := run(1<<20), run(1); !bytes.Equal(whole, piecemeal) {
			t.Fatalf("whole: %q; byte by byte: %q", whole, piecemeal)
		}
	})
}

type inPieces struct {
	net.Conn
	rest []byte
	size int
}

func (p *inPieces) Read(b []byte) (int, error) {
	if len(p.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(b[:min(len(b), p.size)], p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

// The sender writes frames itself, since one in Python would be the slowest part on both sides.
func BenchmarkWordCount(b *testing.B) {
	suite.Benchmark(b, suite.Target{Kind: suite.Listener, BenchBytes: 64 << 20, New: func(t testing.TB) suite.Source {
		address, free := suite.Occupy(t)
		var conn net.Conn
		var frames []byte
		return suite.Source{
			Step: "zeromq", Options: fmt.Sprintf("socket: pull, bind: %q", address), Start: free,
			Send: func(_ context.Context, messages [][]byte) int {
				if conn == nil {
					conn = dialAsPush(t, address)
				}
				frames = frames[:0]
				for _, message := range messages {
					frames = appendFrame(frames, 0, string(message))
				}
				write(t, conn, frames)
				return len(messages)
			},
			Bare: func(ctx context.Context, n int, ready func()) error {
				pull := zmq4.NewPull(ctx)
				defer pull.Close()
				err := pull.Listen("tcp://" + address)
				for ready(); n > 0 && err == nil; n-- {
					_, err = pull.Recv()
				}
				return err
			},
		}
	}})
}
