package zeromq

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
)

// Debian's python3-zmq is for this interpreter, which need not be the first on the path.
const python = "/usr/bin/python3"

var findLibzmq = sync.OnceValue(func() error { return exec.Command(python, "-c", "import zmq").Run() })

func needLibzmq(t testing.TB) {
	if err := findLibzmq(); err != nil {
		t.Skipf("this needs python3-zmq for %s: %v", python, err)
	}
}

// libzmq is a run of testdata/sender.py.
type libzmq struct {
	in   io.WriteCloser
	out  io.Reader
	kill func()
	// turn is taken while messages are on their way to the program.
	turn chan struct{}
}

func startLibzmq(t testing.TB, args ...string) *libzmq {
	needLibzmq(t)
	cmd := exec.Command(python, append([]string{"testdata/sender.py"}, args...)...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	s := &libzmq{in: in, out: out, turn: make(chan struct{}, 1)}
	s.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(s.kill)
	s.send(t.Context(), nil)
	return s
}

func (s *libzmq) send(ctx context.Context, messages [][]byte) int {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	queued := make(chan error, 1)
	go func() {
		_, err := s.in.Write(append(suite.AppendLines(nil, messages), '\n'))
		if err == nil {
			_, err = s.out.Read(make([]byte, 1))
		}
		queued <- err
		<-s.turn
	}()
	select {
	case err := <-queued:
		if err == nil {
			return len(messages)
		}
	case <-ctx.Done():
	}
	return 0
}

func (s *libzmq) say(messages ...string) {
	s.send(context.Background(), [][]byte{[]byte(strings.Join(messages, "\n"))})
}

func freeEndpoint(t testing.TB) string { return fmt.Sprint("tcp://127.0.0.1:", testserver.FreePort(t)) }

func TestSubThatConnectsConforms(t *testing.T) {
	needLibzmq(t)
	suite.Run(t, suite.Target{Row: "zeromq", Kind: suite.Connection, Sheds: true, New: func(t testing.TB) suite.Source {
		at := freeEndpoint(t)
		var sender *libzmq
		return suite.Source{
			Step: "zeromq", Options: fmt.Sprintf("connect: %q", at),
			Start: func() { sender = startLibzmq(t, "PUB", "bind", at) },
			Stop:  func() { sender.kill() },
			End:   func() { must(t, sender.in.Close()) },
			Send:  func(ctx context.Context, messages [][]byte) int { return sender.send(ctx, messages) },
		}
	}})
}

func TestPullThatBindsConforms(t *testing.T) {
	needLibzmq(t)
	suite.Run(t, suite.Target{Row: "zeromq", Kind: suite.Listener, New: func(t testing.TB) suite.Source {
		address, free := suite.Occupy(t)
		sender := startLibzmq(t, "PUSH", "connect", "tcp://"+address)
		return suite.Source{Step: "zeromq", Options: fmt.Sprintf("socket: pull, bind: %q", address), Start: free, Send: sender.send}
	}})
}

func TestTopicsAndPartsFromLibzmq(t *testing.T) {
	long := strings.Repeat("t", 300)
	for name, c := range map[string]struct {
		kind, how, options string
		sent, want         []string
	}{
		"a prefix stays in a message of one part": {"PUB", "bind", "topics: [a, ab, " + long + "], meta: true",
			[]string{"ab 1", "b 2", "ac 3", long},
			[]string{`{"line":"ab 1","_topic":"ab"}`, `{"line":"ac 3","_topic":"a"}`, `{"line":"` + long + `","_topic":"` + long + `"}`}},
		"the first of several parts is the topic": {"PUB", "connect", "topics: a, meta: true",
			[]string{"a.b\t1\t2", "b\ta"}, []string{`{"line":"1","_topic":"a.b"}`, `{"line":"2","_topic":"a.b"}`}},
		"strip_topic": {"XPUB", "bind", "topics: a, strip_topic: true",
			[]string{"a 1", "a2", "a\ta 3"}, []string{`{"line":"1"}`, `{"line":"2"}`, `{"line":"a 3"}`}},
		"a longer envelope": {"PUB", "bind", "envelope: 2, meta: true",
			[]string{"x\ty\t1", "x\t2", "3"}, []string{`{"line":"1","_topic":"x"}`, `{"line":"2","_topic":"x"}`, `{"line":"3","_topic":null}`}},
		"every part that is pulled counts": {"PUSH", "bind", "socket: pull",
			[]string{"1\t2", long}, []string{`{"line":"1"}`, `{"line":"2"}`, `{"line":"` + long + `"}`}},
	} {
		t.Run(name, func(t *testing.T) {
			at := freeEndpoint(t)
			sender := startLibzmq(t, c.kind, c.how, at)
			j := start(t, fmt.Sprintf("%s: %q, %s", map[string]string{"bind": "connect", "connect": "bind"}[c.how], at, c.options))
			j.reach(sender, "a probe")
			sender.say(c.sent...)
			j.awaitRows(c.want...)
		})
	}
}

// reach returns once a sender's messages arrive.
func (j *job) reach(sender *libzmq, probe string) {
	j.Await(func() string {
		sender.say(probe)
		time.Sleep(10 * time.Millisecond)
		arrived := slices.ContainsFunc(j.output.Rows(), func(row string) bool { return strings.Contains(row, probe[2:]) })
		return suite.Unless(arrived, "nothing arrives")
	})
}

func TestPublisherThatIsDownStopsNoOther(t *testing.T) {
	up, down := freeEndpoint(t), freeEndpoint(t)
	j := start(t, fmt.Sprintf("connect: [%q, %q]", down, up))
	j.reach(startLibzmq(t, "PUB", "bind", up), "a probe from one")
	j.awaitOutage(strings.TrimPrefix(down, "tcp://"))
	j.reach(startLibzmq(t, "PUB", "bind", down), "a probe from the other")
}

func TestMismatchedSenderIsExplained(t *testing.T) {
	for want, args := range map[string][]string{"needs a PUB sender": {"PUSH"}, `wants "PLAIN" security`: {"PUB", "PLAIN_SERVER=1"}} {
		at := freeEndpoint(t)
		startLibzmq(t, append([]string{args[0], "bind", at}, args[1:]...)...)
		start(t, fmt.Sprintf("connect: %q", at)).awaitOutage(want)
	}
}

func TestIPCSocketIsBoundOverAStaleFile(t *testing.T) {
	needLibzmq(t)
	dir, err := os.MkdirTemp("", "zmq") // the test's own folder is too long for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	at := "ipc://" + filepath.Join(dir, "s")
	startLibzmq(t, "PULL", "bind", at).kill()
	j := start(t, fmt.Sprintf("socket: pull, bind: %q", at))
	startLibzmq(t, "PUSH", "connect", at, "HEARTBEAT_IVL=1", "HEARTBEAT_TIMEOUT=60000").say("a")
	j.awaitRows(`{"line":"a"}`)
}
