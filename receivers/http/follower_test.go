package http

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weir/weir/internal/clients"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/plugin/spi"
)

// streamed is a server that writes what is sent to its newest response.
func streamed(contentType, prefix, suffix string) suite.Target {
	return suite.Target{Row: "http with url", Kind: suite.Connection, New: func(t testing.TB) suite.Source {
		var up atomic.Bool
		var newest atomic.Pointer[io.PipeWriter]
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !up.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			out, in := io.Pipe()
			context.AfterFunc(r.Context(), func() { _ = out.Close() })
			newest.Store(in)
			w.Header().Set("Content-Type", contentType)
			for buffer := make([]byte, 1<<20); http.NewResponseController(w).Flush() == nil; {
				n, err := out.Read(buffer)
				if _, _ = w.Write(buffer[:n]); err != nil {
					return
				}
			}
		}))
		t.Cleanup(server.Close)
		var text []byte
		return suite.Source{
			Step: "http", Options: fmt.Sprintf("url: %q", server.URL),
			Start: func() { up.Store(true) },
			Stop:  func() { up.Store(false); server.CloseClientConnections() },
			End:   func() { _ = newest.Load().Close() },
			Send: func(_ context.Context, messages [][]byte) int {
				text = text[:0]
				for _, message := range messages {
					text = append(append(append(text, prefix...), message...), suffix...)
				}
				if in := newest.Load(); in != nil {
					if _, err := in.Write(text); err == nil {
						return len(messages)
					}
				}
				return 0
			},
		}
	}}
}

var lines, events = streamed("text/plain", "", "\r\n"), streamed("text/event-stream", "data: ", "\n\n")

func TestStreamOfLinesConforms(t *testing.T)  { suite.Run(t, lines) }
func TestStreamOfEventsConforms(t *testing.T) { suite.Run(t, events) }
func BenchmarkStreamOfLines(b *testing.B)     { suite.Benchmark(b, lines) }
func BenchmarkStreamOfEvents(b *testing.B)    { suite.Benchmark(b, events) }

// script answers requests in turn, and later ones with silence.
type script struct {
	*httptest.Server
	mu       sync.Mutex
	requests []*http.Request
	times    []time.Time
}

func newScript(t *testing.T, answers ...http.HandlerFunc) *script {
	s := new(script)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		s.mu.Lock()
		n := len(s.requests)
		s.requests, s.times = append(s.requests, r), append(s.times, time.Now())
		s.mu.Unlock()
		if n < len(answers) {
			answers[n](w, r)
		} else {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *script) request(n int) (*http.Request, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[n], s.times[n]
}

func (s *script) follow(t *testing.T, mode spi.Mode, options string) running {
	return start(t, t.TempDir(), mode, new(suite.Output), fmt.Sprintf("url: '%s/s?key=secret', %s", s.URL, options))
}

func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func eventAnswer(body string) http.HandlerFunc {
	return answer(200, body, "Content-Type", "text/event-stream; charset=utf-8")
}

func thenSilence(first http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		first(w, r)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

func TestEventsResumeAfterTheLastWholeOneEvenAcrossAKill(t *testing.T) {
	s := newScript(t,
		eventAnswer("retry: 300\nid: long-1\ndata: a\n\nid: 2\ndata: cut off\n"),
		thenSilence(eventAnswer("id: 2\nevent: edit\ndata: b\n\nid: 3\ndata: far too long\n\n")),
		eventAnswer("data: c\n\n"), answer(204, ""))
	dir, output, options := t.TempDir(), new(suite.Output), fmt.Sprintf("url: %q, meta: true, max_record: 8", s.URL)
	r := start(t, dir, spi.Follow, output, options)
	r.Await(func() string { return suite.Unless(r.Status().DeadLetters == 1, "the long event is no dead letter") })
	r.Kill()
	r = start(t, dir, spi.Follow, output, options)
	must(t, r.End())
	r.expect("{'line':'a','_event':'message','_id':'long-1'}", "{'line':'b','_event':'edit','_id':'2'}", "{'line':'c','_event':'message','_id':'3'}")
	for n, want := range []string{"", "long-1", "3", "3"} {
		if request, _ := s.request(n); request.Header.Get("Last-Event-ID") != want {
			t.Errorf("request %d resumes after %q, want %q", n, request.Header.Get("Last-Event-ID"), want)
		}
	}
	if s.times[1].Sub(s.times[0]) < 300*time.Millisecond {
		t.Error("the events' retry was not obeyed")
	}
}

func TestStalledStreamIsOpenedAgainAndKeepAlivesAreNoRecords(t *testing.T) {
	s := newScript(t, thenSilence(answer(200, "\r\na\r\n\r\n\nhalf")), thenSilence(answer(200, "b\n")))
	r := s.follow(t, spi.Follow, "stall: 500ms")
	r.expect("{'line':'a'}", "{'line':'b'}")
	if letters := r.Letters(); !strings.Contains(letters, "half") || !strings.Contains(letters, "nothing came for 500ms") {
		t.Errorf("got %s", letters)
	}
}

func TestRateLimitIsObeyedAndALaterRefusalIsAnOutage(t *testing.T) {
	s := newScript(t, answer(429, "", "Retry-After", "1"), answer(200, "a\n"), answer(401, ""), thenSilence(answer(200, "b\n")))
	s.follow(t, spi.Follow, "").expect("{'line':'a'}", "{'line':'b'}")
	_, first := s.request(0)
	if _, second := s.request(1); second.Sub(first) < time.Second {
		t.Errorf("tried again after %v", second.Sub(first))
	}
}

func TestPausesDoubleWhereTheServerNamesNone(t *testing.T) {
	var f follower
	for _, want := range []string{"5s", "10s", "20s"} {
		if err := f.refused(&http.Response{StatusCode: 429}); spi.IsFatal(err) || !strings.HasSuffix(err.Error(), " "+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if got := clients.RetryAfter(time.Now().Add(10 * time.Minute).UTC().Format(http.TimeFormat)); got.Round(5*time.Minute) != 10*time.Minute {
		t.Errorf("got %v", got)
	}
}

func TestFirstRefusalOrABrokenFiniteReadFailsTheJobAndShowsNoSecret(t *testing.T) {
	for want, reply := range map[string]http.HandlerFunc{
		"check `token`": answer(401, "secret"), "check `url`": answer(404, ""), "unexpected EOF": answer(200, "a\n", "Content-Length", "9"),
	} {
		err := newScript(t, reply).follow(t, spi.Once, "token: secret").End()
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "secret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSecretsGoOnlyToTheirOwnServer(t *testing.T) {
	other := newScript(t, answer(200, zipped("a,b\n1,2\n"), "Content-Encoding", "gzip"))
	s := newScript(t, answer(302, "", "Location", other.URL))
	r := s.follow(t, spi.Once, "format: csv, token: secret, headers: {X-Key: secret}, body: track=weir")
	must(t, r.End())
	r.expect("{'a':'1','b':'2'}")
	if first, _ := s.request(0); first.Header.Get("Authorization") != "Bearer secret" || first.Header.Get("X-Key") != "secret" || first.PostFormValue("track") != "weir" {
		t.Errorf("got %v", first)
	}
	if second, _ := other.request(0); strings.Contains(fmt.Sprint(second.Header), "secret") {
		t.Errorf("got %v", second.Header)
	}
}

func TestServerIsTrustedOnlyByItsAuthority(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprintln(w, user, password)
	}))
	defer server.Close()
	options := fmt.Sprintf("url: %q, user: a, password: b", server.URL)
	if err := start(t, t.TempDir(), spi.Follow, new(suite.Output), options).End(); !strings.Contains(fmt.Sprint(err), "ca_file") {
		t.Errorf("got %v", err)
	}
	cert, _ := certificates(t, server)
	start(t, t.TempDir(), spi.Once, new(suite.Output), fmt.Sprintf("%s, ca_file: %q", options, cert)).expect("{'line':'a b'}")
}

func readEvents(r io.Reader) (got []string) {
	reader := eventReader{limit: 8}
	_ = reader.read(r, func() error { return nil }, func(e event) {
		got = append(got, fmt.Sprintf("%s/%s/%.8s/%t", reader.lastID, e.name, e.data, e.tooLong))
	})
	return got
}

const eventSample = "\uFEFFdata:a\r\ndata\rdata:  b\n\n: hi\n\nid: 1\r\r\nevent: e\nother: x\ndata: 12345678\n\nid: \x00\ndata: 123456789\n\nid\ndata: c\r\n\r\ndata: d\n"

func TestEventStreamIsReadAsItsStandardSays(t *testing.T) {
	if got, want := readEvents(strings.NewReader(eventSample)), []string{"//a\n\n b/false", "1/e/12345678/false", "1//12345678/true", "//c/false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzEventStream(f *testing.F) {
	f.Add(eventSample)
	f.Fuzz(func(t *testing.T, text string) {
		if whole, pieces := readEvents(strings.NewReader(text)), readEvents(iotest.OneByteReader(strings.NewReader(text))); !slices.Equal(whole, pieces) {
			t.Fatalf("%q whole, and %q byte by byte", whole, pieces)
		}
	})
}
