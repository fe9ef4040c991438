package e2e

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/weir/weir/all"
	"github.com/weir/weir/cli"
	_ "github.com/weir/weir/internal/testing/e2e/teststeps"
	"github.com/weir/weir/internal/testing/testserver"
)

const (
	// lifelineVariable makes the test binary act as weir. It holds an address that the tests' process listens on, and
	// the child exits when its connection there breaks, so not even a test that times out leaves one behind.
	lifelineVariable = "E2E_LIFELINE"
	// patience is only ever used up by a test that fails.
	patience = 90 * time.Second
	// usualCollector belongs in the environment of a process whose memory is weighed or capped.
	usualCollector = "GOGC=100"
)

var lifeline string

func TestMain(m *testing.M) {
	if address := os.Getenv(lifelineVariable); address != "" {
		go exitWithParent(address)
		cli.Main()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	lifeline = listener.Addr().String()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				log.Fatal(err)
			}
			go holdOpen(conn)
		}
	}()
	// Most tests wait for processes, and those of clusters for leases. Those of the long run keep the cores busy.
	testserver.RunAtOnce(testserver.Effort(8, 2))
	defer closeChromium()
	m.Run()
}

func exitWithParent(address string) {
	if conn, err := net.Dial("tcp", address); err == nil {
		holdOpen(conn)
	}
	os.Exit(99)
}

func holdOpen(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(io.Discard, conn)
}

// process is one run of weir.
type process struct {
	t testing.TB
	// cmd may be changed before start.
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// newProcess prepares weir to run in dir, with none of the caller's WEIR_ variables. It serves HTTP only where a test
// gives an address.
func newProcess(t testing.TB, dir string, env []string, args ...string) *process {
	self, err := os.Executable()
	must(t, err)
	p := &process{t: t, cmd: exec.Command(self, args...), exited: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "WEIR_") || strings.HasPrefix(v, "JOURNAL_STREAM=")
	})
	// Most processes are so short-lived that their first collections of garbage are a fifth of what they cost.
	collector := testserver.Effort("GOGC=400", usualCollector)
	p.cmd.Env = slices.Concat(inherited, []string{lifelineVariable + "=" + lifeline, "GORACE=atexit_sleep_ms=0", "WEIR_HTTP=off", collector}, env)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, &p.stdout, &p.stderr
	return p
}

// start runs the process until it exits or the test ends. A data race or a panic in it fails the test.
func (p *process) start() *process {
	p.t.Helper()
	must(p.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the outcome is in ProcessState
		close(p.exited)
	}()
	p.t.Cleanup(func() {
		p.kill()
		for _, sign := range []string{"DATA RACE", "panic", "fatal error:"} {
			if strings.Contains(p.stderr.String(), sign) {
				p.t.Errorf("found %q in the log of %s", sign, p)
			}
		}
	})
	return p
}

// pipeStdout gives the test the reading end of standard output, and starts the process.
func (p *process) pipeStdout() *os.File {
	r, w, err := os.Pipe()
	must(p.t, err)
	defer w.Close()
	p.cmd.Stdout = w
	p.start()
	p.t.Cleanup(func() { _ = r.Close() })
	// Where pipes have no deadlines, the tests' own time limit has to do.
	_ = r.SetReadDeadline(time.Now().Add(patience))
	return r
}

// kill ends the process with SIGKILL, and returns when it is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// killOnLog has the process killed as soon as it has logged text for the nth time. It is called before start.
func (p *process) killOnLog(text string, nth int) *process {
	started := make(chan struct{})
	defer close(started)
	p.stderr.watch = func(written []byte) {
		if nth -= bytes.Count(written, []byte(text)); nth <= 0 {
			<-started
			_ = p.cmd.Process.Kill() // it may have been killed already
		}
	}
	return p.start()
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("no exit from %s", p)
	}
	return p.cmd.ProcessState.ExitCode()
}

// exits waits for the process to end with code, having logged each of the texts.
func (p *process) exits(code int, logged ...string) *process {
	p.t.Helper()
	if got := p.wait(); got != code {
		p.t.Fatalf("exit code %d, want %d, from %s", got, code, p)
	}
	wantText(p.t, p.stderr.String(), logged...)
	return p
}

// output waits for the process to succeed, and returns its standard output.
func (p *process) output() string {
	p.t.Helper()
	return p.exits(0).stdout.String()
}

// await polls until check returns nil, and fails with its last error if the process exits or patience runs out.
func (p *process) await(check func() error) {
	p.t.Helper()
	for began := time.Now(); ; time.Sleep(min(5*time.Millisecond+time.Since(began)/8, 250*time.Millisecond)) {
		over := !p.running() || time.Since(began) > patience
		err := check()
		if err == nil {
			return
		}
		if over {
			p.t.Fatalf("%v, from %s", err, p)
		}
	}
}

func (p *process) awaitOutput(texts ...string) {
	p.t.Helper()
	p.await(func() error { return holds(p.stdout.String(), texts...) })
}

func (p *process) awaitLog(texts ...string) {
	p.t.Helper()
	p.await(func() error { return holds(p.stderr.String(), texts...) })
}

// peakMemory returns the most resident memory that the running process has had, if the system tells.
func (p *process) peakMemory() (size int64, known bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err := fmt.Sscan(rest, &size)
	return size << 10, err == nil
}

func (p *process) String() string {
	return fmt.Sprintf("weir %s\n--- stdout\n%s\n--- stderr\n%s", strings.Join(p.cmd.Args[1:], " "), excerpt(p.stdout.String()), excerpt(p.stderr.String()))
}

// transcript is what a process has written so far.
type transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	watch func(written []byte)
}

func (t *transcript) Write(b []byte) (int, error) {
	if t.watch != nil {
		t.watch(b)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func freePort(t testing.TB) string { return strconv.Itoa(testserver.FreePort(t)) }

// routeOffset takes a NATS server's client port to its route port.
const routeOffset = 2000

// natsAddress returns a free address whose route port is free too.
func natsAddress(t testing.TB) string { return testserver.FreeAddress(t, routeOffset) }

// server is a TCP server for a job to connect to.
type server struct {
	t testing.TB
	*net.TCPListener
}

func serve(t testing.TB, port string) server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return server{t, listener.(*net.TCPListener)}
}

// accept returns the next connection.
func (s server) accept() net.Conn {
	s.t.Helper()
	must(s.t, s.SetDeadline(time.Now().Add(patience)))
	conn, err := s.Accept()
	return connected(s.t, conn, err)
}

func dial(t testing.TB, port string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	return connected(t, conn, err)
}

func connected(t testing.TB, conn net.Conn, err error) net.Conn {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func send(t testing.TB, w io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(w, text)
	must(t, err)
}

// sendAll ends a connection after text, and returns when the job has read it all and hung up.
func sendAll(t testing.TB, conn net.Conn, text string) {
	t.Helper()
	send(t, conn, text)
	must(t, conn.(*net.TCPConn).CloseWrite())
	_, err := io.Copy(io.Discard, conn)
	must(t, err)
}

// soakLength returns WEIR_TEST_SOAK. A soak that is given no length is left to the long run.
func soakLength(t *testing.T) time.Duration {
	t.Helper()
	asked := os.Getenv("WEIR_TEST_SOAK")
	if asked == "" {
		testserver.Long(t, "is a soak")
		return 10 * time.Second
	}
	length, err := time.ParseDuration(asked)
	must(t, err)
	return length
}

func needs(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not installed")
	}
}
