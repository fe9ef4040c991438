package web

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/server/control"
)

func TestCallsArriveAsTheyWereMade(t *testing.T) {
	service, ctx := &fake{}, t.Context()
	c := serve(t, service)
	submission := control.Submission{Source: "a: é\n", File: "x/job.yaml", Dir: "/x", Variables: map[string]string{"A": ""}, Mode: "once", Reset: []string{"all"}, Restore: "r"}
	backup := strings.Repeat("\x00\xff", maxSubmission)
	query := inspect.Query{Step: "count 2", Keys: []string{"a,b", "", "c&d=e;f"}}
	for _, name := range []string{"words", "naïve 100% #1?", "a/stop", ".."} {
		got := []any{
			must(c.Submit(ctx, submission)), must(c.Upload(ctx, strings.NewReader(backup))), must(c.Nodes(ctx)), must(c.Jobs(ctx)),
			must(c.Job(ctx, name)), must(c.Stop(ctx, name)), must(c.Saved(ctx, name)), c.Remove(ctx, name),
			c.WriteRows(ctx, io.Discard, name, query), c.FollowOutput(ctx, name, "r&1", copyTo(io.Discard)),
			c.WriteLetters(ctx, io.Discard, name), c.WriteBackup(ctx, io.Discard, name),
		}
		want := []any{
			info("new"), "upload-1", []control.NodeInfo{{Name: "a", KeyGroups: 64}}, []control.JobInfo{},
			info(name), info(name), job.Saved{Numbered: 3}, nil, nil, nil, nil, nil,
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
		wantCalls := [][]any{
			{"submit", submission}, {"upload", backup}, {"nodes"}, {"jobs"}, {"job", name}, {"stop", name}, {"saved", name}, {"remove", name},
			{"rows", name, query}, {"output", name, "r&1"}, {"letters", name}, {"backup", name},
		}
		if calls := service.taken(); !reflect.DeepEqual(calls, wantCalls) {
			t.Errorf("got %.80v\nwant %.80v", calls, wantCalls)
		}
	}
}

func TestEmptyFirstKeyIsAKey(t *testing.T) {
	service := &fake{}
	c := serve(t, service)
	for _, keys := range [][]string{nil, {""}, {"", "b"}} {
		query := inspect.Query{Keys: keys}
		err := c.WriteRows(t.Context(), io.Discard, "words", query)
		if calls := service.taken(); err != nil || !reflect.DeepEqual(calls, [][]any{{"rows", "words", query}}) {
			t.Errorf("%q: got %q, %v", keys, calls, err)
		}
	}
}

func TestErrorsKeepTheirKind(t *testing.T) {
	for given, want := range map[error]error{
		control.ErrNotFound: control.ErrNotFound, control.ErrConflict: control.ErrConflict, control.ErrBadRequest: control.ErrBadRequest, io.ErrClosedPipe: ErrUnavailable,
	} {
		if _, err := serve(t, &fake{err: given}).Job(t.Context(), "words"); !errors.Is(err, want) || !strings.Contains(err.Error(), given.Error()) {
			t.Errorf("%v came back as %v", given, err)
		}
	}
}

func TestBadJobReadsAsItDoesOnTheNode(t *testing.T) {
	problems := job.Problems{{File: "j.yaml", Line: 12, Cause: "late: <b>"}, {File: "j.yaml", Line: 3, Cause: "early"}, {File: "j.yaml", Cause: "whole"}}
	_, err := serve(t, &fake{err: problems}).Submit(t.Context(), control.Submission{Source: "a"})
	if !errors.As(err, new(job.Problems)) || err.Error() != problems.Error() {
		t.Errorf("got %v", err)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestStreamsArriveAtOnceAndACutIsAnError(t *testing.T) {
	for _, end := range []error{nil, errors.New("a piece is lost")} {
		arrived := make(chan string, 1)
		c := serve(t, &fake{write: func(_ context.Context, w io.Writer) error {
			if _, err := io.WriteString(w, "row\n"); err != nil || <-arrived != "row\n" {
				t.Errorf("the row did not arrive: %v", err)
			}
			return end
		}})
		ctx, w := t.Context(), writerFunc(func(p []byte) { arrived <- string(p) })
		for _, err := range []error{c.WriteRows(ctx, w, "a", inspect.Query{}), c.WriteLetters(ctx, w, "a"), c.WriteBackup(ctx, w, "a"), c.FollowOutput(ctx, "a", "r", copyTo(w))} {
			if (err != nil) != (end != nil) || errors.Is(err, ErrNoAnswer) != (end != nil) {
				t.Errorf("a stream that ended with %v gave %v", end, err)
			}
		}
	}
}

func TestClosingTheServerCutsItsStreams(t *testing.T) {
	listener, ended := must(net.Listen("tcp", "127.0.0.1:0")), make(chan struct{})
	server := Serve(listener, API(&fake{write: func(ctx context.Context, w io.Writer) error {
		defer close(ended)
		_, _ = io.WriteString(w, "row\n")
		<-ctx.Done()
		return ctx.Err()
	}}, testToken, silent), nil, silent)
	c := must(NewClient(listener.Addr().String(), testToken, nil))
	if err := c.FollowOutput(t.Context(), "a", "r", copyTo(writerFunc(func([]byte) { _ = server.Close() }))); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("got %v", err)
	}
	<-ended
	if _, err := c.Jobs(t.Context()); !errors.Is(err, ErrNoAnswer) || !strings.Contains(err.Error(), "no node answers") {
		t.Errorf("got %v", err)
	}
}

func TestMistakesInReachingANodeAreNamed(t *testing.T) {
	plain := serve(t, &fake{}).server
	other := httptest.NewTLSServer(http.RedirectHandler(plain+"/api/jobs", http.StatusTemporaryRedirect))
	defer other.Close()
	roots := x509.NewCertPool()
	roots.AddCert(other.Certificate())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer Serve(listener, API(&fake{}, testToken, silent), &other.TLS.Certificates[0], silent).Close()
	secure := listener.Addr().String()

	for _, test := range []struct {
		server, token string
		roots         *x509.CertPool
		want          string
	}{
		{"https://" + secure + "/", testToken, roots, ""},
		{secure, testToken, roots, ""},
		{"https://" + secure, "another", roots, "refused the token"},
		{"https://" + secure, testToken, x509.NewCertPool(), "--tls-ca"},
		{"http://" + secure, testToken, nil, "write https://" + secure},
		{strings.Replace(plain, "http", "https", 1), testToken, roots, "write " + plain},
		{other.URL, testToken, roots, "does not look like a node's API"},
	} {
		_, err := must(NewClient(test.server, test.token, test.roots)).Jobs(t.Context())
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.server, err, test.want)
		}
	}
}

func TestBadAddressIsRefusedUnquoted(t *testing.T) {
	for _, server := range []string{"nats://me:hunter2@host:4222", "http://me:hunter2@host", "http://host?token=hunter2", "http://me:hunter2", "http://"} {
		if _, err := NewClient(server, testToken, nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", server, err)
		}
	}
}
