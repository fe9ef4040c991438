package web

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
)

const testToken = "a-token-for-the-tests"

// fake is a service that records its calls. Each fails with err, and a stream is whatever write writes.
type fake struct {
	err      error
	reported []status.Status
	write    func(ctx context.Context, w io.Writer) error

	mu    sync.Mutex
	calls [][]any
}

func (f *fake) note(call ...any) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
	return f.err
}

// taken returns the calls since it was last asked.
func (f *fake) taken() (calls [][]any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls, f.calls = f.calls, nil
	return calls
}

func (f *fake) stream(ctx context.Context, w io.Writer, call ...any) error {
	if err := f.note(call...); err != nil || f.write == nil {
		return err
	}
	return f.write(ctx, w)
}

func info(name string) control.JobInfo {
	return control.JobInfo{Status: status.Status{Name: name, State: "running", Batch: 7}, Mode: "follow", RunID: "last"}
}

func (f *fake) Healthy() error                                  { return f.err }
func (f *fake) Jobs(context.Context) ([]control.JobInfo, error) { return nil, f.note("jobs") }
func (f *fake) Remove(_ context.Context, name string) error     { return f.note("remove", name) }

func (f *fake) Nodes(context.Context) ([]control.NodeInfo, error) {
	return []control.NodeInfo{{Name: "a", KeyGroups: 64}}, f.note("nodes")
}

func (f *fake) Submit(_ context.Context, s control.Submission) (control.JobInfo, error) {
	return info("new"), f.note("submit", s)
}

func (f *fake) Job(_ context.Context, name string) (control.JobInfo, error) {
	return info(name), f.note("job", name)
}

func (f *fake) Stop(_ context.Context, name string) (control.JobInfo, error) {
	return info(name), f.note("stop", name)
}

func (f *fake) Saved(_ context.Context, name string) (job.Saved, error) {
	return job.Saved{Numbered: 3}, f.note("saved", name)
}

func (f *fake) Reported() []status.Status { return f.reported }

func (*fake) Traffic() control.Traffic {
	return control.Traffic{PutBytes: map[string]int64{"output": 4}, FetchedBytes: map[string]int64{"state": 5}, SentMessages: 6}
}

func (f *fake) History(_ context.Context, name string) (status.History, error) {
	return status.History{}, f.note("history", name)
}

func (f *fake) Browse(_ context.Context, name string, browsing inspect.Browsing) (inspect.Results, error) {
	return inspect.Results{}, f.note("browse", name, browsing)
}

func (f *fake) RecentLetters(_ context.Context, name string, skip, limit int) ([]json.RawMessage, error) {
	return nil, f.note("recent", name, skip, limit)
}

func (f *fake) Replay(_ context.Context, name string) (status.Replayed, error) {
	return status.Replayed{Letters: 2, Left: 1}, f.note("replay", name)
}

func (f *fake) FollowOutput(ctx context.Context, name, run string, take func(control.Output) error) error {
	w := writerFunc(func(text []byte) { _ = take(control.Output{Position: 1, Text: text}) })
	return f.stream(ctx, w, "output", name, run)
}

// copyTo takes a run's output into w.
func copyTo(w io.Writer) func(control.Output) error {
	return func(output control.Output) error {
		_, err := w.Write(output.Text)
		return err
	}
}

func (f *fake) WriteRows(ctx context.Context, w io.Writer, name string, query inspect.Query) error {
	return f.stream(ctx, w, "rows", name, query)
}

func (f *fake) WriteLetters(ctx context.Context, w io.Writer, name string) error {
	return f.stream(ctx, w, "letters", name)
}

func (f *fake) WriteBackup(ctx context.Context, w io.Writer, name string) error {
	return f.stream(ctx, w, "backup", name)
}

func (f *fake) Upload(_ context.Context, backup io.Reader) (string, error) {
	data, err := io.ReadAll(backup)
	if err != nil {
		return "", err
	}
	return "upload-1", f.note("upload", string(data))
}

// signOutSet is a [control.SignOuts] in memory.
type signOutSet struct {
	realm string
	ended sync.Map
}

func (s *signOutSet) Realm() string { return s.realm }

func (s *signOutSet) Add(_ context.Context, session string, expiry time.Time) error {
	s.ended.Store(session, expiry)
	return nil
}

func (s *signOutSet) Has(_ context.Context, session string) (bool, error) {
	_, ended := s.ended.Load(session)
	return ended, nil
}

var silent = slog.New(slog.DiscardHandler)

// serve returns a client of the service, whose server field is the address.
func serve(t *testing.T, service control.Service) *Client {
	t.Helper()
	server := httptest.NewServer(NewSite(service, &signOutSet{}, testToken, nil, silent))
	t.Cleanup(server.Close)
	return must(NewClient(server.URL, testToken, nil))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// send makes a request with the token, unless headers, which come in pairs, replace it.
func send(c *Client, method, path, body string, headers ...string) (*http.Response, string) {
	request := must(http.NewRequest(method, c.server+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+testToken)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := must(c.http.Do(request))
	defer response.Body.Close()
	return response, string(must(io.ReadAll(response.Body)))
}
