// Package natsserver runs real NATS servers for a test, most inside its process.
package natsserver

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testing/testserver"
)

// Server has JetStream, and keeps its port and its streams over a restart.
type Server struct {
	// Address is its host and port.
	Address string
	// Conn and JS are a client of the test's own, once [Server.Connect] has been called.
	Conn *nats.Conn
	JS   jetstream.JetStream

	t       testing.TB
	options server.Options
	running *server.Server
	// program is set for a server that runs as a process.
	program string
	process *exec.Cmd
}

// New returns a server that is not started yet. change may set its options.
func New(t testing.TB, change ...func(*server.Options)) *Server {
	s := &Server{t: t, options: server.Options{
		Host: "127.0.0.1", Port: testserver.FreePort(t), JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
	}}
	for _, apply := range change {
		apply(&s.options)
	}
	s.Address = fmt.Sprint("127.0.0.1:", s.options.Port)
	t.Cleanup(s.Stop)
	return s
}

// Run returns a started server with a client.
func Run(t testing.TB, change ...func(*server.Options)) *Server {
	s := New(t, change...)
	s.Start()
	s.Connect()
	return s
}

// RunCluster returns one of three servers, once they can keep a stream together.
func RunCluster(t testing.TB) *Server {
	var ports []int
	var routes []string
	for range 3 {
		ports = append(ports, testserver.FreePort(t))
		routes = append(routes, fmt.Sprint("nats://127.0.0.1:", ports[len(ports)-1]))
	}
	var s *Server
	for _, port := range ports {
		s = Run(t, func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("n", port), server.RoutesFromStr(strings.Join(routes, ","))
			o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port}
		})
	}
	testserver.Wait(t, "the cluster to form", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := s.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "probe", Replicas: 3})
		return err == nil
	})
	return s
}

// Start returns once clients can connect.
func (s *Server) Start() {
	if s.program != "" {
		s.startProgram()
		return
	}
	var err error
	s.running, err = server.NewServer(s.options.Clone())
	s.Must(err)
	s.running.Start()
	if !s.running.ReadyForConnections(testserver.Patience) {
		s.t.Fatal("NATS did not start")
	}
}

// Stop closes every connection.
func (s *Server) Stop() {
	if s.Conn != nil {
		s.Conn.Close()
	}
	if s.process != nil {
		s.stopProgram()
	}
	if s.running != nil {
		s.running.Shutdown()
		s.running.WaitForShutdown()
	}
}

// Connect sets Conn and JS.
func (s *Server) Connect() {
	var err error
	s.Conn, err = nats.Connect(s.Address, nats.NoReconnect(), nats.Timeout(testserver.Patience))
	s.Must(err)
	s.JS, err = jetstream.New(s.Conn, jetstream.WithDefaultTimeout(testserver.Patience))
	s.Must(err)
}

// Subscribed reports whether anyone listens to a subject.
func (s *Server) Subscribed(subject string) bool {
	return s.running.GlobalAccount().SubscriptionInterest(subject)
}

// Create makes a stream.
func (s *Server) Create(config jetstream.StreamConfig) jetstream.Stream {
	s.t.Helper()
	stream, err := s.JS.CreateStream(s.t.Context(), config)
	s.Must(err)
	return stream
}

// Store publishes messages to a subject of a stream, and returns once they are stored.
func (s *Server) Store(subject string, messages ...[]byte) {
	s.t.Helper()
	last := len(messages) - 1
	for _, body := range messages[:last] {
		s.Must(s.Conn.Publish(subject, body))
	}
	_, err := s.JS.Publish(context.Background(), subject, messages[last])
	s.Must(err)
}

// Must fails the test on an error.
func (s *Server) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
