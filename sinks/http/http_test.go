package http

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients"
	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// endpoint takes requests unless answer gives a status, and refuses a body with "bad" in it.
type endpoint struct {
	*httptest.Server
	mu       sync.Mutex
	answer   func(w http.ResponseWriter, r *http.Request, body string) int
	requests []*http.Request
	// taken has the bodies that were accepted, and keys their idempotency keys.
	taken, keys []string
}

func newEndpoint(t testing.TB, answer func(http.ResponseWriter, *http.Request, string) int) *endpoint {
	e := &endpoint{answer: answer}
	e.Server = httptest.NewServer(e)
	t.Cleanup(e.Close)
	return e
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests = append(e.requests, r)
	status := 0
	if e.answer != nil {
		status = e.answer(w, r, string(body))
	}
	switch {
	case status != 0:
		http.Error(w, fmt.Sprint("no:\n", r.URL, r.Header.Get("Authorization"), " ", r.Header.Get("X-Key")), status)
	case err != nil || strings.Contains(string(body), "bad"):
		http.Error(w, "a word is bad", http.StatusUnprocessableEntity)
	default:
		e.taken, e.keys = append(e.taken, string(body)), append(e.keys, r.Header.Get(idempotencyKey))
	}
}

func (e *endpoint) got() (taken, keys []string, requests []*http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.taken, e.keys, e.requests
}

func (e *endpoint) set(answer func(http.ResponseWriter, *http.Request, string) int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answer = answer
}

func always(status int) func(http.ResponseWriter, *http.Request, string) int {
	return func(http.ResponseWriter, *http.Request, string) int { return status }
}

func TestThePromiseHolds(t *testing.T) {
	suite.Run(t, suite.Target{Step: "http", Unfit: `{"n":0,"word":"bad"}`, New: func(t testing.TB, _ suite.Shape) suite.Destination {
		e := newEndpoint(t, nil)
		proxy := testserver.NewProxy(t, e.Listener.Addr().String())
		return suite.Destination{
			Options: map[string]any{"url": "http://" + proxy.Address()}, Faults: proxy, Marks: []string{"POST /"},
			Read: func() ([]suite.Row, error) {
				taken, keys, _ := e.got()
				for i, key := range keys {
					if first := slices.Index(keys, key); taken[first] != taken[i] {
						return nil, fmt.Errorf("the key %s came with two bodies", key)
					}
				}
				return suite.JSONRows([]byte(strings.Join(taken, "")))
			},
		}
	}})
}

// job stands in for the engine: after an error it opens another writer.
type job struct {
	testing.TB
	Sink
	plan   *spi.SinkPlan
	writer spi.Writer
	note   []byte
}

func newJob(t testing.TB, url string) *job {
	header := true
	return &job{TB: t, Sink: Sink{
		URL: url, Method: "POST", MaxRows: 1000, MaxBody: 1 << 20, MaxRefused: 4, Timeout: testserver.Patience,
		WriteOptions: spi.WriteOptions{Format: "lines", Header: &header},
	}}
}

func (j *job) restart() { j.plan, j.writer = nil, nil }

func (j *job) deliver(d spi.Delivery) (spi.Receipt, error) {
	if j.plan == nil {
		plan, err := j.PlanSink(&spi.Planner{Zone: time.UTC})
		if j.plan = &plan; err != nil {
			return spi.Receipt{}, err
		}
	}
	if j.writer == nil {
		w, err := j.plan.Open(j.Context(), &spi.SinkEnv{Instance: "one", Note: j.note, Commit: func(_ context.Context, _ uint64, note []byte) error {
			j.note = note
			return nil
		}})
		expect(j, err, nil)
		j.writer = w
		j.Cleanup(func() { _ = w.Close() })
	}
	receipt, err := j.writer.Write(j.Context(), &d)
	if err != nil {
		j.writer = nil
	}
	return receipt, err
}

// write delivers a block for each text, with a row for each of its words.
func (j *job) write(sequence uint64, texts ...string) (spi.Receipt, error) {
	d := spi.Delivery{Sequence: sequence}
	for _, text := range texts {
		block := &record.Block{}
		block.Reset([]string{"word"})
		for word := range strings.FieldsSeq(text) {
			block.Append(record.Text(word))
		}
		d.Blocks = append(d.Blocks, block)
	}
	return j.deliver(d)
}

func (j *job) mustWrite(sequence uint64, texts ...string) spi.Receipt {
	j.Helper()
	receipt, err := j.write(sequence, texts...)
	expect(j, err, nil)
	return receipt
}

func expect[T any](t testing.TB, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %q, want %q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func expectError(t testing.TB, err error, fatal bool, part string) {
	t.Helper()
	if err == nil || spi.IsFatal(err) != fatal || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "s3cret") {
		t.Fatalf("got error %v, want one with %q and no secret that is fatal: %t", err, part, fatal)
	}
}

func (e *endpoint) expectWords(t testing.TB, want string) {
	t.Helper()
	taken, _, _ := e.got()
	expect(t, strings.Fields(strings.Join(taken, "")), strings.Fields(want))
}

func TestEachBodyIsWholeInItsFormat(t *testing.T) {
	for _, c := range []struct {
		format string
		array  bool
		rows   int
		kind   string
		bodies []string
	}{
		{"json", false, 2, "application/x-ndjson", []string{"{\"word\":\"a\"}\n{\"word\":\"b\"}\n", "{\"word\":\"c\"}\n"}},
		{"json", false, 1, "application/json", []string{"{\"word\":\"a\"}\n", "{\"word\":\"b\"}\n", "{\"word\":\"c\"}\n"}},
		{"json", true, 2, "application/json", []string{`[{"word":"a"},{"word":"b"}]`, `[{"word":"c"}]`}},
		{"csv", false, 2, "text/csv; charset=utf-8", []string{"word\na\nb\n", "word\nc\n"}},
	} {
		e := newEndpoint(t, nil)
		j := newJob(t, e.URL)
		j.Format, j.Array, j.MaxRows = c.format, c.array, c.rows
		j.mustWrite(1, "a", "b c")
		taken, _, requests := e.got()
		expect(t, taken, c.bodies)
		expect(t, requests[0].Header.Get("Content-Type"), c.kind)
	}
}

func TestOnlyBadRowsAreRefusedAndARepeatHasTheSameKeys(t *testing.T) {
	e := newEndpoint(t, func(_ http.ResponseWriter, _ *http.Request, body string) int {
		if len(body) > 8 {
			return http.StatusRequestEntityTooLarge
		}
		return 0
	})
	j := newJob(t, e.URL)
	j.MaxBody = 16
	for range 2 {
		j.restart()
		receipt := j.mustWrite(7, "bad a b", "c muchtoolong d e")
		expect(t, len(receipt.Refused), 2)
		first, second := receipt.Refused[0], receipt.Refused[1]
		expect(t, []int{int(receipt.Durable), first.Block, first.Row, second.Block, second.Row}, []int{7, 0, 0, 1, 1})
		expectError(t, first.Reason, false, "a word is bad")
		expectError(t, second.Reason, false, "413")
	}
	e.expectWords(t, "a b c d e a b c d e")
	_, keys, _ := e.got()
	expect(t, keys[:len(keys)/2], keys[len(keys)/2:])
	expect(t, len(slices.Compact(slices.Sorted(slices.Values(keys)))), len(keys)/2)
}

func TestABusyServiceGetsEachRowOnce(t *testing.T) {
	statuses := []int{429, 0, 500, 408, 0, 503, 409, 0}
	e := newEndpoint(t, func(http.ResponseWriter, *http.Request, string) (status int) {
		status, statuses = statuses[0], statuses[1:]
		return status
	})
	j := newJob(t, e.URL)
	j.MaxRows = 1
	for range 5 {
		_, err := j.write(1, "a b c")
		expectError(t, err, false, "answers")
	}
	j.mustWrite(1, "a b c")
	e.expectWords(t, "a b c")
}

func TestRetryAfterIsWaitedFor(t *testing.T) {
	e := newEndpoint(t, func(w http.ResponseWriter, _ *http.Request, _ string) int {
		w.Header().Set("Retry-After", "1")
		return http.StatusTooManyRequests
	})
	j, began := newJob(t, e.URL), time.Now()
	_, err := j.write(1, "a")
	expectError(t, err, false, "429")
	e.set(nil)
	j.mustWrite(1, "a")
	expect(t, time.Since(began) >= time.Second, true)
	expect(t, clients.RetryAfter(time.Now().Add(48*time.Hour).UTC().Format(http.TimeFormat)), time.Hour)
}

func TestAWrongAddressOrKeyIsFatalAtFirstAndAnOutageLater(t *testing.T) {
	for _, status := range []int{400, 401, 403, 404, 405, 413, 415} {
		e := newEndpoint(t, always(status))
		j := newJob(t, e.URL+"/hook/s3cret-path?key=s3cret")
		j.Token, j.Headers = "s3cret-token", spi.Pairs{{Left: "X-Key", Right: "Key s3cret-header"}}
		_, err := j.write(1, "a b c d e")
		expectError(t, err, true, "accepted no request")
		expect(t, strings.Contains(j.plan.Destination+err.Error(), "s3cret") || strings.Contains(err.Error(), "\n"), false)

		e.set(nil)
		j.restart()
		j.mustWrite(1, "a b c d e")
		e.set(always(status))
		j.restart()
		_, err = j.write(2, "f g h i j k")
		expectError(t, err, false, fmt.Sprint(status))

		// An edit starts the doubt afresh.
		j.Token = "s3cret-other"
		j.restart()
		_, err = j.write(2, "f g h i j k")
		expectError(t, err, true, "accepted no request")
	}
}

func TestRowsThatWereRefusedAlongWithAllOthersAreSentAgain(t *testing.T) {
	e := newEndpoint(t, nil)
	j := newJob(t, e.URL)
	j.mustWrite(1, "a")
	work := j.writer.(*writer).progress
	e.set(always(http.StatusBadRequest))
	_, err := j.write(2, "b c d e f g h")
	expectError(t, err, false, "max_refused")
	e.set(nil)
	work.notBefore = time.Time{}
	expect(t, len(j.mustWrite(2, "b c d e f g h").Refused), 0)
	e.expectWords(t, "a b c d e f g h")
}

func TestAFirstRowIsADeadLetterOnlyOnceAnotherIsAccepted(t *testing.T) {
	j := newJob(t, newEndpoint(t, nil).URL)
	receipt := j.mustWrite(1, "bad")
	expect(t, []int{len(receipt.Refused), int(receipt.Durable)}, []int{1, 0})
	_, err := j.deliver(spi.Delivery{Sequence: 1, Flush: true})
	expectError(t, err, true, "a word is bad")
	j.restart()
	j.mustWrite(1, "bad")
	expect(t, j.mustWrite(2, "good").Durable, 2)
	j.restart()
	expect(t, j.mustWrite(3, "bad").Durable, 3)
}

func TestNothingFollowsARedirect(t *testing.T) {
	elsewhere := newEndpoint(t, nil)
	for _, status := range []int{301, 302, 307, 308} {
		e := newEndpoint(t, func(w http.ResponseWriter, _ *http.Request, _ string) int {
			w.Header().Set("Location", elsewhere.URL+"/?key=s3cret")
			return status
		})
		_, err := newJob(t, e.URL).write(1, "a")
		expectError(t, err, true, elsewhere.URL)
	}
	_, _, requests := elsewhere.got()
	expect(t, len(requests), 0)
}

func TestCredentialsAndHeadersAreSentOverTLS(t *testing.T) {
	e := &endpoint{}
	e.Server = httptest.NewUnstartedServer(e)
	e.Config.ErrorLog = log.New(io.Discard, "", 0)
	e.StartTLS()
	defer e.Close()
	j := newJob(t, strings.Replace(e.URL, "//", "//me:s3cret@", 1))
	j.Method, j.Headers = "PUT", spi.Pairs{{Left: "content-type", Right: "text/x-words"}}
	_, err := j.write(1, "a")
	expectError(t, err, false, "ca_file")
	j.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	expect(t, os.WriteFile(j.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: e.Certificate().Raw}), 0o600), nil)
	j.mustWrite(1, "a")
	_, _, requests := e.got()
	sent := requests[0]
	expect(t, []string{sent.Method, sent.Header.Get("Authorization"), sent.Header.Get("Content-Type")}, []string{"PUT", "Basic bWU6czNjcmV0", "text/x-words"})
}

func TestASilentServiceTimesOut(t *testing.T) {
	j := newJob(t, newEndpoint(t, func(_ http.ResponseWriter, r *http.Request, _ string) int {
		<-r.Context().Done()
		return 0
	}).URL)
	j.Timeout = 20 * time.Millisecond
	_, err := j.write(1, "a")
	expectError(t, err, false, "timeout of 20ms")
}

func TestBadOptionsAreNamed(t *testing.T) {
	const local = "http://localhost"
	for want, s := range map[string]Sink{
		"url: it must be an address": {URL: "http://me:s3cret%@localhost"},
		"needs a user":               {URL: local, Password: "s3cret"},
		"token: there is a user":     {URL: local, User: "me", Token: "s3cret"},
		"token: it holds":            {URL: local, Token: "s3cret\r\nX: y"},
		"headers: number 1":          {URL: local, Headers: spi.Pairs{{Left: "X-Key", Right: "s3cret\r\nX: y"}}},
		"itself":                     {URL: local, Headers: spi.Pairs{{Left: "idempotency-key", Right: "x"}}},
		"array:":                     {URL: local, Array: true, WriteOptions: spi.WriteOptions{Format: "lines"}},
		"https://":                   {URL: local, Certificates: clients.Certificates{CAFile: "ca.pem"}},
	} {
		_, err := s.PlanSink(&spi.Planner{Zone: time.UTC})
		expectError(t, err, false, want)
	}
}
