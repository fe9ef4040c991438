package http

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/receivers" // files, for the benchmarks
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// posted sends large batches as four requests at once, as a busy shipper does.
var posted = suite.Target{Row: "http with listen", Kind: suite.Listener, New: func(t testing.TB) suite.Source {
	address, free := suite.Occupy(t)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4}}
	t.Cleanup(client.CloseIdleConnections)
	bodies := sync.Pool{New: func() any { return new([]byte) }}
	post := func(ctx context.Context, messages [][]byte) bool {
		body := bodies.Get().(*[]byte)
		*body = suite.AppendLines((*body)[:0], messages)
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address, bytes.NewReader(*body))
		response, err := client.Do(request)
		taken := err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		if taken { // otherwise the client may still be reading it
			bodies.Put(body)
		}
		return taken
	}
	return suite.Source{Step: "http", Options: fmt.Sprintf("listen: %q", address), Start: free, Send: func(ctx context.Context, messages [][]byte) (taken int) {
		var answers []chan int
		for part := range slices.Chunk(messages, max(1000, len(messages)/4)) {
			answer := make(chan int, 1)
			answers = append(answers, answer)
			go func() {
				if post(ctx, part) {
					answer <- len(part)
				}
				close(answer)
			}()
		}
		failed := false
		for _, answer := range answers {
			n, ok := <-answer
			if failed = failed || !ok; !failed {
				taken += n
			}
		}
		return taken
	}}
}}

func TestListenerConforms(t *testing.T) { suite.Run(t, posted) }
func BenchmarkListener(b *testing.B)    { suite.Benchmark(b, posted) }

// running is a job that starts with `http`.
type running struct {
	*suite.Running
	t      *testing.T
	output *suite.Output
}

func jobText(options string) string {
	return "batch: 10ms\nsteps: [{http: {" + options + "}}, json_lines]"
}

func start(t *testing.T, dir string, mode spi.Mode, output *suite.Output, options string) running {
	return running{suite.Start(t, dir, jobText(options), actors.Config{Mode: mode, Stdout: output}), t, output}
}

// expect waits for exactly these rows, written with ' for ".
func (r running) expect(want ...string) {
	r.t.Helper()
	r.Await(func() string {
		return suite.Unless(len(r.output.Rows()) >= len(want), fmt.Sprint("only ", r.output.Rows()))
	})
	got := slices.Sorted(slices.Values(r.output.Rows()))
	if text := strings.ReplaceAll(strings.Join(got, " "), `"`, "'"); text != strings.Join(want, " ") {
		r.t.Errorf("got %.500s, want %.500s", text, strings.Join(want, " "))
	}
}

func listen(t *testing.T, options string) (running, string) {
	address, free := suite.Occupy(t)
	free()
	r := start(t, t.TempDir(), spi.Follow, new(suite.Output), fmt.Sprintf("listen: %q, %s", address, options))
	r.Await(func() string {
		conn, err := net.Dial("tcp", address)
		return suite.Unless(err == nil && conn.Close() == nil, "nobody listens")
	})
	return r, address
}

// send writes a request as it is, and returns the connection. head has its header lines, each after a comma.
func send(t *testing.T, address, line, head, body string) *net.TCPConn {
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if !strings.Contains(head, "Content-Length") && !strings.Contains(head, "chunked") {
		head += fmt.Sprint(",Content-Length: ", len(body))
	}
	_, err = io.WriteString(conn, line+" HTTP/1.1\r\nHost: here"+strings.ReplaceAll(head, ",", "\r\n")+"\r\n\r\n"+body)
	must(t, err)
	return conn.(*net.TCPConn)
}

func status(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	return response.StatusCode
}

func zipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func TestRefusedRequestLeavesNothing(t *testing.T) {
	r, address := listen(t, "token: sesame, max_body: 1KiB")
	const token, gzipped = ",Authorization: Bearer sesame", ",Content-Encoding: gzip"
	long, whole := strings.Repeat("no\n", 400), zipped("no\nno\n")
	for _, c := range []struct {
		want             int
		line, head, body string
	}{
		{401, "POST /", "", "no"},
		{401, "POST /", token + "x", "no"},
		{403, "POST /", token + ",Origin: https://example.com", "no"},
		{403, "POST /", token + ",Origin: http://here", "no"},
		{405, "GET /", token, "no"},
		{413, "POST /", token, long},
		{413, "POST /", token + ",Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(long), long)},
		{413, "POST /", token + gzipped, zipped(long)},
		{400, "POST /", token + gzipped, whole[:len(whole)-2]},
		{400, "POST /", token + gzipped, "no"},
		{415, "POST /", token + ",Content-Encoding: br", "no"},
		{415, "POST /", token + ",Content-Type: multipart/form-data", "no"},
		{200, "POST /", token, ""},
		{200, "POST /", token + gzipped, zipped("a\nb")},
		{200, "PUT /any", token, "c"},
	} {
		if got := status(t, send(t, address, c.line, c.head, c.body)); got != c.want {
			t.Errorf("%s%s: got %d, want %d", c.line, c.head, got, c.want)
		}
	}
	cut := send(t, address, "POST /", token+",Content-Length: 100", "no\nno\n")
	if must(t, cut.CloseWrite()); status(t, cut) != 400 {
		t.Error("a body that broke off was not refused")
	}
	r.Stop()
	must(t, r.End())
	r.expect("{'line':'a'}", "{'line':'b'}", "{'line':'c'}")
}

func TestSilentSenderIsCutOff(t *testing.T) {
	_, address := listen(t, "stall: 200ms")
	if got := status(t, send(t, address, "POST /", ",Content-Length: 100", "no\n")); got != 408 {
		t.Errorf("got %d", got)
	}
}

func TestLargeBodiesWaitTheirTurnAndSmallOnesDoNot(t *testing.T) {
	r, address := listen(t, "max_body: 64KiB, format: json")
	var unfinished []net.Conn
	for range 2 * largeBodies {
		unfinished = append(unfinished, send(t, address, "POST /", ",Content-Length: 65536", strings.Repeat(" ", 65536-7)))
	}
	if got := status(t, send(t, address, "POST /", "", `{"a":0}`)); got != 200 {
		t.Fatalf("got %d", got)
	}
	for _, conn := range unfinished {
		_, _ = io.WriteString(conn, `{"a":1}`)
	}
	for _, conn := range unfinished {
		if got := status(t, conn); got != 200 {
			t.Fatalf("got %d", got)
		}
	}
	r.expect(append([]string{"{'a':0}"}, slices.Repeat([]string{"{'a':1}"}, 2*largeBodies)...)...)
}

func TestMetaHasNoSecretsAndADeadLetterNamesItsLine(t *testing.T) {
	r, address := listen(t, "user: a, password: b, meta: true, format: json")
	conn := send(t, address, "POST /in?key=secret", ",Authorization: Basic YTpi,Cookie: secret,X-Api-Key: secret,X-Own: b,X-App: shop", "[{\"a\":1},\n7]")
	if got := status(t, conn); got != 200 {
		t.Fatalf("got %d", got)
	}
	r.expect("{'a':1,'_path':'/in','_headers':{'content-length':'12','x-app':'shop'}}")
	if letters := r.Letters(); !strings.Contains(letters, conn.LocalAddr().String()+`:2"`) {
		t.Errorf("got %s", letters)
	}
}

// certificates writes the certificate and key of a test server to files.
func certificates(t *testing.T, server *httptest.Server) (cert, key string) {
	pair, dir := server.TLS.Certificates[0], t.TempDir()
	private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	cert, key = filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	must(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return cert, key
}

func TestListenerSpeaksTLSAndCanDemandACertificate(t *testing.T) {
	model := httptest.NewTLSServer(nil)
	defer model.Close()
	cert, key := certificates(t, model)
	options := fmt.Sprintf("cert_file: %q, key_file: %q", cert, key)
	r, address := listen(t, options)
	response, err := model.Client().Post("https://"+address, "", strings.NewReader("a"))
	must(t, err)
	defer response.Body.Close()
	r.expect("{'line':'a'}")
	_, address = listen(t, options+fmt.Sprintf(", ca_file: %q", cert))
	if _, err := model.Client().Post("https://"+address, "", strings.NewReader("a")); err == nil {
		t.Error("a sender with no certificate was served")
	}
}

func TestOptionsAreChecked(t *testing.T) {
	for options, want := range map[string]string{
		"listen: 8080":                          "127.0.0.1:8080",
		"url: 'https://a:secret@h/s?k=secret'":  "https://h/s",
		"meta: true":                            "needs an address",
		"listen: 1, url: 'http://h'":            "either listens or follows",
		"listen: 'http://h/stream'":             "as `url`",
		"url: 'h/secret'":                       "not an address",
		"listen: 1, headers: {a: b}":            "this receiver listens",
		"listen: 1, password: secret":           "needs a user",
		"listen: 1, ca_file: x":                 "only over TLS",
		"url: 'http://h', headers: 'a: secret'": "HTTP does not allow",
	} {
		spec, err := jobfile.Parse("job.yaml", []byte(jobText(options)), ".", spi.Default, os.LookupEnv)
		must(t, err)
		plan, err := job.NewPlan(spec, spi.Default, false)
		got := fmt.Sprint(err)
		if err == nil {
			got = plan.Receivers[0].Source
		}
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %q, want %q", options, got, want)
		}
	}
}
