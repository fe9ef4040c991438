package receivers_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	suite "github.com/weir/weir/internal/testing/conformance/receivers"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

var folder = suite.Target{Row: "files", Kind: suite.Stored, New: func(t testing.TB) suite.Source {
	away, dir := filepath.Join(t.TempDir(), "away"), filepath.Join(t.TempDir(), "in")
	check(t, os.Mkdir(away, 0o700))
	sends := 0
	return suite.Source{
		Step: "files", Options: fmt.Sprintf("path: %q", dir),
		Start: func() { check(t, os.Rename(away, dir)) },
		Stop:  func() { check(t, os.Rename(dir, away)) },
		Send: func(_ context.Context, messages [][]byte) int {
			sends++
			file, err := os.OpenFile(filepath.Join(dir, fmt.Sprint(sends/8, ".log")), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			check(t, err)
			_, err = file.Write(suite.AppendLines(nil, messages))
			check(t, err)
			check(t, file.Close())
			return len(messages)
		},
	}
}}

// stream is the sending end of the newest connection.
type stream struct {
	current atomic.Pointer[io.WriteCloser]
	buffer  []byte
}

func (s *stream) use(w io.WriteCloser) {
	if old := s.current.Swap(&w); old != nil {
		_ = (*old).Close()
	}
}

func (s *stream) close() {
	if old := s.current.Swap(nil); old != nil {
		_ = (*old).Close()
	}
}

func (s *stream) send(ctx context.Context, messages [][]byte) int {
	w := s.current.Load()
	if w == nil {
		return 0
	}
	defer context.AfterFunc(ctx, func() { _ = (*w).Close() })()
	s.buffer = suite.AppendLines(s.buffer[:0], messages)
	if _, err := (*w).Write(s.buffer); err != nil {
		s.current.CompareAndSwap(w, nil)
		_ = (*w).Close()
		return 0
	}
	return len(messages)
}

var socketServer = suite.Target{Row: "socket", Kind: suite.Connection, New: func(t testing.TB) suite.Source {
	address, free := suite.Occupy(t)
	free()
	var s stream
	stop := func() {}
	t.Cleanup(func() { stop() })
	return suite.Source{
		Step: "socket", Options: fmt.Sprintf("connect: %q", address), Send: s.send, End: s.close, Stop: func() { stop() },
		Start: func() {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				t.Fatal(err)
			}
			stop = func() { _ = listener.Close(); s.close() }
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					s.use(conn)
				}
			}()
		},
	}
}}

var socketClient = suite.Target{Row: "socket", Kind: suite.Listener, New: func(t testing.TB) suite.Source {
	address, free := suite.Occupy(t)
	var s stream
	t.Cleanup(s.close)
	return suite.Source{
		Step: "socket", Options: fmt.Sprintf("listen: %q", address), Start: free,
		Send: func(ctx context.Context, messages [][]byte) int {
			if s.current.Load() == nil {
				if conn, err := net.Dial("tcp", address); err == nil {
					s.use(conn)
				}
			}
			return s.send(ctx, messages)
		},
	}
}}

var pipe = suite.Target{Row: "stdin", Kind: suite.Connection, New: func(t testing.TB) suite.Source {
	var s stream
	t.Cleanup(s.close)
	return suite.Source{Step: "stdin", Send: s.send, End: s.close, Stdin: func() io.Reader {
		out, in, err := os.Pipe()
		check(t, err)
		t.Cleanup(func() { _ = out.Close() })
		s.use(in)
		return out
	}}
}}

func TestFilesConform(t *testing.T)             { suite.Run(t, folder) }
func TestConnectingSocketConforms(t *testing.T) { suite.Run(t, socketServer) }
func TestListeningSocketConforms(t *testing.T)  { suite.Run(t, socketClient) }
func TestStdinConforms(t *testing.T)            { suite.Run(t, pipe) }

func BenchmarkConnectingSocket(b *testing.B) { suite.Benchmark(b, socketServer) }
func BenchmarkListeningSocket(b *testing.B)  { suite.Benchmark(b, socketClient) }
func BenchmarkStdin(b *testing.B)            { suite.Benchmark(b, pipe) }
