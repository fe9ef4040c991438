package flumeagent

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// Release is a version of Apache Flume, named by the variable that its script in .ci/servers provides.
type Release string

// The releases.
const (
	// Current is Flume 1.11.
	Current Release = "WEIR_TEST_FLUME"
	// WithSparkSink is Flume 1.9 with Spark's sink.
	WithSparkSink Release = "WEIR_TEST_OLD_FLUME"
)

// Need skips the test if the release is not installed, and otherwise returns the program that runs an agent.
func (r Release) Need(t testing.TB) string {
	t.Helper()
	return testserver.Address(t, string(r))
}

// Real is a whole agent of Apache Flume, named "agent". It keeps its working folder through restarts.
type Real struct {
	t            testing.TB
	program, dir string
	kill         func()
}

// NewReal returns an agent that is not started. Where its configuration sets a property twice, the last counts.
func NewReal(t testing.TB, release Release, configuration string) *Real {
	t.Helper()
	a := &Real{t: t, program: release.Need(t), dir: t.TempDir(), kill: func() {}}
	if err := os.WriteFile(filepath.Join(a.dir, "agent.conf"), []byte(configuration), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		a.Kill()
		if t.Failed() {
			log := a.Log()
			t.Logf("the end of the agent's log:\n%s", log[max(0, len(log)-8<<10):])
		}
	})
	return a
}

// Start returns once the agent listens at the address of its source.
func (a *Real) Start(source string) {
	a.t.Helper()
	log, err := os.OpenFile(filepath.Join(a.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		a.t.Fatal(err)
	}
	defer log.Close()
	command := exec.Command(a.program, "--name", "agent", "--conf-file", "agent.conf", "--no-reload-conf")
	command.Dir, command.Stdout, command.Stderr = a.dir, log, log
	if err := command.Start(); err != nil {
		a.t.Fatal(err)
	}
	a.kill = func() {
		_ = command.Process.Kill()
		_ = command.Wait() // it reports the kill
	}
	a.AwaitListener(source)
}

// AwaitListener returns once one of the agent's addresses takes connections.
func (a *Real) AwaitListener(address string) {
	a.t.Helper()
	testserver.Wait(a.t, "the agent to listen at "+address, func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil
	})
}

// Kill ends the agent with SIGKILL, and returns when it is gone.
func (a *Real) Kill() {
	a.kill()
	a.kill = func() {}
}

// Log returns what all runs of the agent have logged.
func (a *Real) Log() string {
	log, _ := os.ReadFile(filepath.Join(a.dir, "log")) // there is none before the first start
	return string(log)
}
