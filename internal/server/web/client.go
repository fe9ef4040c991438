package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
)

const (
	connectTimeout = 10 * time.Second
	// lookupTimeout is for calls that only read one value. The others take as long as the job does.
	lookupTimeout = time.Minute
)

// Client calls a node's API. Its methods are named as those of [control.Service], with the same errors and this
// package's too.
type Client struct {
	server, token string
	http          *http.Client
}

// NewClient returns a client for the node at server, which is a URL or HOST:PORT. With nil roots it trusts the
// system's certificate authorities.
func NewClient(server, token string, roots *x509.CertPool) (*Client, error) {
	if !strings.Contains(server, "://") {
		scheme := "http://"
		if roots != nil {
			scheme = "https://"
		}
		server = scheme + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		// The address is not shown, as it may hold a password.
		return nil, errors.New("a node's address is written http://HOST:PORT or https://HOST:PORT, with no password or query")
	}
	return &Client{strings.TrimRight(u.String(), "/"), token, &http.Client{
		// The token goes to this address alone: through no proxy, and after no redirect.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:     (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: connectTimeout,
			DisableKeepAlives: true, ExpectContinueTimeout: time.Second,
		},
	}}, nil
}

// Submit starts a job or updates it.
func (c *Client) Submit(ctx context.Context, s control.Submission) (control.JobInfo, error) {
	body, err := json.Marshal(s)
	if err != nil {
		return control.JobInfo{}, err
	}
	return call[control.JobInfo](ctx, c, request{http.MethodPost, "/api/jobs", jsonType, bytes.NewReader(body)})
}

// Upload stores a backup, and returns what to put in [control.Submission.Restore].
func (c *Client) Upload(ctx context.Context, backup io.Reader) (string, error) {
	answer, err := call[uploaded](ctx, c, request{http.MethodPost, "/api/backups", binaryType, io.NopCloser(backup)})
	return answer.ID, err
}

// Nodes lists the live nodes.
func (c *Client) Nodes(ctx context.Context) ([]control.NodeInfo, error) {
	return lookUp[[]control.NodeInfo](ctx, c, "/api/nodes")
}

// Jobs lists the jobs.
func (c *Client) Jobs(ctx context.Context) ([]control.JobInfo, error) {
	return lookUp[[]control.JobInfo](ctx, c, "/api/jobs")
}

// Job returns a job's status.
func (c *Client) Job(ctx context.Context, name string) (control.JobInfo, error) {
	return lookUp[control.JobInfo](ctx, c, jobPath(name))
}

// Saved lists the steps that own a job's state.
func (c *Client) Saved(ctx context.Context, name string) (job.Saved, error) {
	return lookUp[job.Saved](ctx, c, jobPath(name)+"/saved")
}

// Stop returns when the job has ended.
func (c *Client) Stop(ctx context.Context, name string) (control.JobInfo, error) {
	return call[control.JobInfo](ctx, c, request{method: http.MethodPost, path: jobPath(name) + "/stop"})
}

// Remove stops a job and deletes it with its state.
func (c *Client) Remove(ctx context.Context, name string) error {
	return c.do(ctx, io.Discard, request{method: http.MethodDelete, path: jobPath(name)})
}

// WriteRows writes a job's current results.
func (c *Client) WriteRows(ctx context.Context, w io.Writer, name string, query inspect.Query) error {
	return c.download(ctx, w, name, "/state?"+url.Values{"step": {query.Step}, "key": query.Keys}.Encode())
}

// WriteLetters writes a job's dead letters.
func (c *Client) WriteLetters(ctx context.Context, w io.Writer, name string) error {
	return c.download(ctx, w, name, "/dead")
}

// WriteBackup writes a backup of a job's last commit.
func (c *Client) WriteBackup(ctx context.Context, w io.Writer, name string) error {
	return c.download(ctx, w, name, "/backup")
}

// Replay feeds a job's dead letters in again, and returns when that is committed.
func (c *Client) Replay(ctx context.Context, name string) (status.Replayed, error) {
	return call[status.Replayed](ctx, c, request{method: http.MethodPost, path: jobPath(name) + "/dead/replay"})
}

// DashboardAddress returns an address that lets one browser into the dashboard.
func (c *Client) DashboardAddress(ctx context.Context) (string, error) {
	answer, err := call[invitation](ctx, c, request{method: http.MethodPost, path: codesPath})
	return withCode(c.server, answer.Code), err
}

// jobPath escapes dots too, so that no name is taken for a step up the path.
func jobPath(name string) string {
	return "/api/jobs/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

type request struct {
	method, path, contentType string
	body                      io.Reader
}

func (c *Client) download(ctx context.Context, w io.Writer, name, what string) error {
	return c.do(ctx, w, request{method: http.MethodGet, path: jobPath(name) + what})
}

func lookUp[T any](ctx context.Context, c *Client, path string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return call[T](ctx, c, request{method: http.MethodGet, path: path})
}

func call[T any](ctx context.Context, c *Client, r request) (value T, err error) {
	var body bytes.Buffer
	if err = c.do(ctx, &body, r); err == nil && json.Unmarshal(body.Bytes(), &value) != nil {
		err = c.notANode("something other than the API's JSON")
	}
	return value, err
}

// do copies a successful answer to w.
func (c *Client) do(ctx context.Context, w io.Writer, r request) error {
	return c.read(ctx, r, func(answer io.Reader) error {
		_, err := io.Copy(w, answer)
		return err
	})
}

// read hands a successful answer to use.
func (c *Client) read(ctx context.Context, r request, use func(answer io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, r.method, c.server+r.path, r.body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if r.body != nil {
		request.Header.Set("Content-Type", r.contentType)
		// A refusal then comes before the body, and is not lost in a broken pipe.
		request.Header.Set("Expect", "100-continue")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return c.unanswered(err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode/100 != 2:
		return c.refusal(response)
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return c.notANode("a web page")
	}
	return use(answerReader{response.Body, c.server})
}

// answerReader tells an answer's errors from those of where it is copied to.
type answerReader struct {
	body   io.Reader
	server string
}

func (a answerReader) Read(p []byte) (int, error) {
	n, err := a.body.Read(p)
	if err != nil && err != io.EOF {
		err = &clientError{ErrNoAnswer, fmt.Sprintf("the answer from %s was cut off, so it is incomplete (%v); the node's log may say why", a.server, err)}
	}
	return n, err
}
