package natsserver

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testserver"
)

// anyPort has the server choose. A port that was only seen to be free may be another test's by the time it has started.
const anyPort = "127.0.0.1:-1"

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
	s.Address = anyPort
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
	// It listens only once it has recovered its streams.
	testserver.Wait(s.t, "NATS to start", func() bool {
		s.Address = listenerIn(portsFolder)
		return s.Address != ""
	})
}

// listenerIn returns the address in a server's ports file, or "" until that has been written.
func listenerIn(folder string) string {
	files, _ := filepath.Glob(filepath.Join(folder, "*.ports"))
	if len(files) == 0 {
		return ""
	}
	data, err := os.ReadFile(files[0])
	var ports server.Ports
	if err != nil || json.Unmarshal(data, &ports) != nil || len(ports.Nats) == 0 {
		return ""
	}
	return strings.TrimPrefix(ports.Nats[0], "nats://")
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
