package flume

import (
	"bytes"
	"compress/zlib"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients"
	plans "github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/testing/conformance/flumeagent"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

func firstCall(bodies ...string) []byte { return flumeagent.Call(true, flumeagent.Events(bodies...)) }

func deflated(data []byte) []byte {
	var out bytes.Buffer
	w, _ := zlib.NewWriterLevel(&out, zlib.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Flush()
	return out.Bytes()
}

// wantDropped sends bytes, and wants the connection closed with no answer.
func wantDropped(t *testing.T, conn net.Conn, sent []byte) {
	t.Helper()
	_, _ = conn.Write(sent) // it may be closed before the end
	if answer, err := io.ReadAll(conn); len(answer) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %q, %v; want the connection closed", answer, err)
	}
}

func TestValuesMayLieAcrossBuffers(t *testing.T) {
	j := listen(t, "meta: true")
	events := []flumeagent.Event{{Headers: map[string]string{"host": "a", "accessToken": "secret"}, Body: []byte(strings.Repeat("x", 200) + "\nsecond\n")}, {}}
	conn := j.dial()
	_, err := conn.Write(flumeagent.Frame(7, flumeagent.Call(true, events), 1))
	must(t, err)
	if serial, answer, err := flumeagent.ReadFrame(conn); serial != 7 || !bytes.Equal(answer, make([]byte, 7)) {
		t.Fatalf("the answer to %d is %q, %v", serial, answer, err)
	}
	j.awaitRows(`{"line":"`+strings.Repeat("x", 200)+`","_headers":{"host":"a"}}`, `{"line":"second","_headers":{"host":"a"}}`, `{"line":"","_headers":{}}`)
}

// Flume's sink sends batches, but its client library can send one event, as its Log4j appender does.
func TestAnEventMayComeAlone(t *testing.T) {
	j := listen(t, "meta: true")
	call := appendText(append(flumeagent.Handshake(), 0), "append")
	call = append(appendText(appendText(binary.AppendVarint(call, 1), "host"), "web1"), 0)
	conn := j.dial()
	_, err := conn.Write(framed(1, appendText(call, "alone")))
	must(t, err)
	if _, answer, err := flumeagent.ReadFrame(conn); err != nil || string(answer) != handshakeAgreed+answerOK {
		t.Fatalf("got %q, %v", answer, err)
	}
	j.awaitRows(`{"line":"alone","_headers":{"host":"web1"}}`)
}

func TestBrokenCallCostsOnlyItsSenderAndKeepsNothing(t *testing.T) {
	call := firstCall("lost", "too")
	huge := slices.Repeat([]string{strings.Repeat("0", 1000)}, 3000)
	for name, c := range map[string]struct {
		sent   []byte
		logged string
	}{
		"HTTP":           {[]byte("POST / HTTP/1.1\r\n\r\n"), "this is not Avro RPC"},
		"TLS":            {[]byte("\x16\x03\x01\x00\x80"), "give this step cert_file"},
		"huge buffer":    {[]byte("\x00\x00\x00\x01\x00\x00\x00\x01\xff\xff\xff\xff"), "more than any call may have"},
		"short frame":    {framed(1, call[:len(call)-2]), "ends in the middle"},
		"long frame":     {framed(1, append(slices.Clone(call), 0)), "goes on after"},
		"negative size":  {framed(1, bytes.Replace(call, []byte("\x06too"), []byte("\x05too"), 1)), "claims -3 bytes"},
		"endless count":  {framed(1, binary.AppendVarint(firstCall()[:len(firstCall())-1], 1<<62)), "ends in the middle"},
		"other call":     {framed(1, bytes.Replace(call, []byte("\x16append"), []byte("\x16delete"), 1)), "deleteBatch"},
		"oversized call": {framed(1, firstCall(huge...)), "raise `max_call`"},
		"deflate bomb":   {deflated(framed(1, firstCall(huge...))), "raise `max_call`"},
		"bad deflate":    {[]byte("\x78\x9c\xff\xff\xff\xff"), "corrupt input"},
	} {
		t.Run(name, func(t *testing.T) {
			j := listen(t, "max_record: 1KiB, max_call: 1MiB")
			other := flumeagent.AvroSink{Address: j.address}
			defer other.Close()
			must(t, other.Append(t.Context(), flumeagent.Events("before")))
			wantDropped(t, j.dial(), c.sent)
			j.awaitLog(c.logged)
			must(t, other.Append(t.Context(), flumeagent.Events("after")))
			j.awaitRows(asRows("before", "after")...)
		})
	}
}

func TestOversizedEventIsAcknowledgedAsADeadLetter(t *testing.T) {
	j := listen(t, "meta: true, max_record: 1KiB, max_call: 1KiB")
	events := flumeagent.Events("a", "beyond even the call "+strings.Repeat("x", 3<<20), "heavy headers", "b")
	events[2].Headers = map[string]string{"h": strings.Repeat("x", 2<<20)}
	j.push(events)
	j.awaitRows(`{"line":"a","_headers":{}}`, `{"line":"b","_headers":{}}`)
	j.Await(func() string {
		letters := j.Letters()
		return suite.Unless(strings.Count(letters, "\n") == 2 && len(letters) < 10<<10 && strings.Contains(letters, "beyond even the call") &&
			strings.Contains(letters, "raise `max_record`") && strings.Contains(letters, "heavy headers"), "the letters are "+letters)
	})
}

func TestAuthorityMakesAgentsShowACertificate(t *testing.T) {
	pair := selfSigned(t)
	j := listen(t, fmt.Sprintf("cert_file: %q, key_file: %[1]q, ca_file: %[1]q", pair))
	config, err := clients.Certificates{CAFile: pair, CertFile: pair, KeyFile: pair}.Config()
	must(t, err)
	config.ServerName = "127.0.0.1"
	wantDropped(t, j.dial(), framed(1, firstCall("plain")))
	j.awaitLog("ssl = true")
	wantDropped(t, tls.Client(j.dial(), &tls.Config{RootCAs: config.RootCAs, ServerName: config.ServerName}), framed(1, firstCall("stranger")))
	_, err = tls.Client(j.dial(), config).Write(framed(1, firstCall("known")))
	must(t, err)
	j.awaitRows(asRows("known")...)
}

// deflatedConn is a client's end of a deflated connection.
type deflatedConn struct {
	net.Conn
	in  io.Reader
	out *zlib.Writer
}

func (c *deflatedConn) Write(b []byte) (int, error) {
	n, err := c.out.Write(b)
	return n, errors.Join(err, c.out.Flush())
}

func (c *deflatedConn) Read(b []byte) (n int, err error) {
	if c.in == nil { // the server sends its header with its first answer
		if c.in, err = zlib.NewReader(c.Conn); err != nil {
			return 0, err
		}
	}
	return c.in.Read(b)
}

func TestDeflateMayBeInsideTLSOrAroundIt(t *testing.T) {
	pair := selfSigned(t)
	j := listen(t, fmt.Sprintf("cert_file: %q, key_file: %[1]q", pair))
	config, err := clients.Certificates{CAFile: pair}.Config()
	must(t, err)
	config.ServerName = "127.0.0.1"
	deflate := func(conn net.Conn) net.Conn { return &deflatedConn{Conn: conn, out: zlib.NewWriter(conn)} }
	for name, conn := range map[string]net.Conn{
		"inside": deflate(tls.Client(j.dial(), config)), "around": tls.Client(deflate(j.dial()), config),
	} {
		_, err := conn.Write(framed(1, firstCall(name)))
		must(t, err)
		_, answer, err := flumeagent.ReadFrame(conn)
		if err != nil || string(answer) != handshakeAgreed+answerOK {
			t.Fatalf("%s: got %q, %v", name, answer, err)
		}
	}
	j.awaitRows(asRows("inside", "around")...)
}

func TestConnectionsBeyondTheLimitAreRefused(t *testing.T) {
	j := listen(t, "max_connections: 1")
	j.dial()
	// The reset may come before the dial returns.
	if conn, err := net.Dial("tcp", j.address); err == nil {
		defer conn.Close()
		must(t, conn.SetDeadline(time.Now().Add(testserver.Patience)))
		wantDropped(t, conn, framed(1, firstCall("a")))
	}
	j.awaitLog("raise max_connections")
}

func TestBadOptionsAreExplained(t *testing.T) {
	for options, want := range map[string]string{
		"":                                      "flume needs an address",
		"listen: 1, pull: 2":                    "either listens or pulls",
		"listen: somewhere":                     "not host:port",
		"pull: [localhost:1, other]":            `"other" is not host:port`,
		"pull: 1, batch_size: 2000000":          "not from 1 to",
		"pull: 1, ca_file: a":                   "SparkSink has no TLS",
		"listen: 1, ca_file: a":                 "give cert_file and key_file too",
		"listen: 1, cert_file: a":               "go together",
		"listen: 1, max_call: 1MiB":             "not between max_record",
		"listen: 1, max_call: 1MiB, format: no": "format",
	} {
		spec, err := jobfile.Parse("job.yaml", []byte("steps:\n  - flume: {"+options+"}\n  - json_lines\n"), t.TempDir(), spi.Default, os.LookupEnv)
		if err == nil {
			_, err = plans.NewPlan(spec, spi.Default, false)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{%s} gives %v, want %q", options, err, want)
		}
	}
}
