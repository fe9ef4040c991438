package web

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/engine/job"
)

// What errors of a [Client] may wrap, beside those of the service.
var (
	// ErrNoAnswer means that the node could not be reached, or that its answer was cut off.
	ErrNoAnswer = errors.New("no answer")
	// ErrUnavailable means that the node answered, but its cluster cannot do the work just now.
	ErrUnavailable = errors.New("unavailable")
	// ErrToken means that the node refused the token.
	ErrToken = errors.New("wrong token")
)

// clientError is of a kind, which its text need not mention.
type clientError struct {
	kind error
	text string
}

func (e *clientError) Error() string { return e.text }
func (e *clientError) Unwrap() error { return e.kind }

func (c *Client) notANode(answer string) error {
	return fmt.Errorf("%s does not look like a node's API: it answered with %s; use the address that the node logs as `listening`", c.server, answer)
}

func (c *Client) unanswered(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		return unread
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted (%w); check the host's name, and name the certificate's authority with --tls-ca", c.server, untrusted.Err)
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return &clientError{ErrNoAnswer, fmt.Sprintf("no node answers at %s (%v); start one with `weir node`, or give its address with --server", c.server, dial.Err)}
	}
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s does not use TLS; write http%s", c.server, strings.TrimPrefix(c.server, "https"))
	case errors.As(err, new(tls.RecordHeaderError)), strings.Contains(err.Error(), "malformed HTTP"):
		return c.notANode("another protocol than HTTP")
	}
	return &clientError{ErrNoAnswer, fmt.Sprintf("%s gave no answer: %v", c.server, err)}
}

func (c *Client) refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4*maxSubmission)) // what is cut off will not decode
	var problem huma.ErrorModel
	ours := response.Header.Get("Content-Type") == problemType && json.Unmarshal(body, &problem) == nil
	status := response.StatusCode
	switch {
	case !ours && status == http.StatusBadRequest && bytes.Contains(body, []byte("HTTPS")):
		return fmt.Errorf("%s uses TLS; write https%s", c.server, strings.TrimPrefix(c.server, "http"))
	case !ours && status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return &clientError{ErrUnavailable, fmt.Sprintf("a proxy at %s answered %s", c.server, response.Status)}
	case !ours:
		return c.notANode(response.Status)
	case status == http.StatusUnauthorized:
		return &clientError{ErrToken, fmt.Sprintf("the node at %s refused the token", c.server)}
	case status == http.StatusServiceUnavailable:
		return &clientError{ErrUnavailable, "that cannot be done now: " + problem.Detail}
	case status == http.StatusUnprocessableEntity && len(problem.Errors) > 0:
		var problems job.Problems
		for _, detail := range problem.Errors {
			if detail != nil {
				problems = append(problems, job.Problem{File: detail.Location, Cause: detail.Message})
			}
		}
		return problems
	}
	return &clientError{statuses[status], problem.Detail}
}
