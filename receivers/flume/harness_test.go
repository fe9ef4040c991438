package flume

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/testing/conformance/flumeagent"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// job is a running job that writes what flume receives.
type job struct {
	*suite.Running
	t       *testing.T
	address string
	output  suite.Output

	mu  sync.Mutex
	log strings.Builder
}

func (j *job) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.Write(line)
}

func start(t *testing.T, mode spi.Mode, options string) *job {
	j := &job{t: t}
	config := actors.Config{Mode: mode, Stdout: &j.output, Log: slog.New(slog.NewTextHandler(j, nil))}
	j.Running = suite.Start(t, t.TempDir(), "batch: 10ms\nsteps:\n  - flume: {"+options+"}\n  - json_lines\n", config)
	return j
}

// listen starts a job that agents can push to.
func listen(t *testing.T, options string) *job {
	j := start(t, spi.Follow, "listen: 0, "+options)
	_, rest, _ := strings.Cut(j.awaitLog("address=127.0.0.1:"), "address=")
	j.address = strings.Fields(rest)[0]
	return j
}

// awaitLog returns the log once it has the text.
func (j *job) awaitLog(text string) (log string) {
	j.t.Helper()
	j.Await(func() string {
		j.mu.Lock()
		defer j.mu.Unlock()
		log = j.log.String()
		return suite.Unless(strings.Contains(log, text), fmt.Sprintf("%q is not in the log:\n%s", text, log))
	})
	return log
}

// awaitRows waits for just these rows, in any order.
func (j *job) awaitRows(want ...string) {
	j.t.Helper()
	j.Await(func() string {
		return suite.Unless(len(j.output.Rows()) >= len(want), fmt.Sprintf("%d of %d rows came", len(j.output.Rows()), len(want)))
	})
	j.wantRows(want...)
}

func (j *job) wantRows(want ...string) {
	j.t.Helper()
	if got := slices.Sorted(slices.Values(j.output.Rows())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		j.t.Fatalf("got %d rows, want %d:\n%.600s\n%.600s", len(got), len(want), strings.Join(got, " "), strings.Join(want, " "))
	}
}

func (j *job) push(events []flumeagent.Event) {
	j.t.Helper()
	sink := flumeagent.AvroSink{Address: j.address}
	defer sink.Close()
	must(j.t, sink.Append(j.t.Context(), events))
}

func (j *job) dial() net.Conn {
	conn, err := net.Dial("tcp", j.address)
	must(j.t, err)
	j.t.Cleanup(func() { _ = conn.Close() })
	must(j.t, conn.SetDeadline(time.Now().Add(testserver.Patience)))
	return conn
}

func asRows(lines ...string) (rows []string) {
	for _, line := range lines {
		rows = append(rows, fmt.Sprintf(`{"line":%q}`, line))
	}
	return rows
}

func numbered(n int, padding string) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprint(i, padding))
	}
	return lines
}

// selfSigned writes a certificate and its key into one file.
func selfSigned(t *testing.T) (path string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	path = filepath.Join(t.TempDir(), "pair.pem")
	must(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
	return path
}
