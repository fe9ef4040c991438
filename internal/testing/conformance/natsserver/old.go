package natsserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testing/testserver"
)

// NewOld is [New] for a server before 2.15, which runs as a process of its own. Of the options, it obeys only the port,
// the store's folder and MaxPayload.
func NewOld(t testing.TB, change ...func(*server.Options)) *Server {
	program := testserver.Address(t, "WEIR_TEST_OLD_NATS")
	s := New(t, change...)
	s.program = program
	return s
}

// RunOld is [Run] for such a server.
func RunOld(t testing.TB, change ...func(*server.Options)) *Server {
	s := NewOld(t, change...)
	s.Start()
	s.Connect()
	return s
}

func (s *Server) startProgram() {
	portsFolder := s.t.TempDir()
	config := fmt.Sprintf("listen: %q\nports_file_dir: %q\njetstream {store_dir: %q}\n", s.Address, portsFolder, s.options.StoreDir)
	if s.options.MaxPayload > 0 {
		config += fmt.Sprintln("max_payload:", s.options.MaxPayload)
	}
	path := filepath.Join(s.options.StoreDir, "server.conf")
	s.Must(os.WriteFile(path, []byte(config), 0o600))
	process := exec.Command(s.program, "-c", path)
	s.Must(process.Start())
	s.process = process
	// It writes its ports file once it has recovered its streams and listens.
	testserver.Wait(s.t, "NATS to start", func() bool {
		files, _ := filepath.Glob(filepath.Join(portsFolder, "*.ports"))
		return len(files) > 0
	})
}

func (s *Server) stopProgram() {
	_ = s.process.Process.Signal(os.Interrupt)
	_ = s.process.Wait()
	s.process = nil
}

// Restart stops the server and starts it again, with a new client.
func (s *Server) Restart() {
	s.Stop()
	s.Start()
	s.Connect()
}

// ShiftCreation makes an old server misstate when a stream was created, by editing the stream between two restarts.
// meanwhile runs after the first, whose time the server will give.
func (s *Server) ShiftCreation(name string, meanwhile func()) {
	s.t.Helper()
	info := func() *jetstream.StreamInfo {
		stream, err := s.JS.Stream(s.t.Context(), name)
		s.Must(err)
		return stream.CachedInfo()
	}
	before := info()
	s.Restart()
	meanwhile()
	before.Config.Description += "edited"
	_, err := s.JS.UpdateStream(s.t.Context(), before.Config)
	s.Must(err)
	s.Restart()
	if info().Created.Equal(before.Created) {
		s.t.Fatalf("NATS %s keeps a stream's creation time, so the test needs an older one", s.Conn.ConnectedServerVersion())
	}
}
