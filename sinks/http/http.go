// Package http is the sink that sends rows to a web service. Only the step's option struct is promised to other
// modules.
package http

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

func init() { spi.Register[Sink]("http", "Sends every row to a web service, many in each request.") }

const idempotencyKey = "Idempotency-Key"

// Sink is the http step.
type Sink struct {
	URL        string        `weir:"url,main,required,secret" doc:"Where to send rows, such as https://example.com/events."`
	Method     string        `weir:"method" default:"POST" oneof:"POST,PUT,PATCH" doc:"The method of each request."`
	Headers    spi.Pairs     `weir:"headers,secret" doc:"Headers for each request, as a mapping of names to values."`
	Token      string        `weir:"token,secret" doc:"A bearer token."`
	User       string        `weir:"user" doc:"The name for basic authentication."`
	Password   string        `weir:"password,secret" doc:"The password of user."`
	Array      bool          `weir:"array" doc:"Whether a json body is one array, in place of an object on each line."`
	MaxRows    int           `weir:"max_rows" default:"1000" doc:"The most rows in a request."`
	MaxBody    spi.Size      `weir:"max_body" default:"1MiB" doc:"The largest body of a request that has several rows."`
	MaxRefused int           `weir:"max_refused" default:"100" doc:"When the service refuses more rows than this with none accepted in between, it is taken to be at fault, and they are kept."`
	Timeout    time.Duration `weir:"timeout" default:"30s" doc:"How long a request may take before it is sent again."`
	clients.Certificates
	spi.WriteOptions
}

// PlanSink implements [spi.Sink].
func (s *Sink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	writing, formatErr := s.Plan(p)
	address, err := url.Parse(s.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		// The parser's own error would quote a secret.
		return spi.SinkPlan{}, errors.Join(formatErr, spi.BadOption("url", "it must be an address such as https://example.com/events"))
	}
	if err := errors.Join(formatErr, s.Check(), s.checkOptions(address)); err != nil {
		return spi.SinkPlan{}, err
	}
	work := &progress{}
	return spi.SinkPlan{
		Destination: destination(address),
		Promise:     spi.AtLeastOnce, Reach: s.Reach(address.Hostname()),
		Open: func(_ context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			service, err := s.newService(address)
			if err != nil {
				return nil, err
			}
			return newWriter(s, writing, service, work, env), nil
		},
	}, nil
}

// destination hides the path, which is all that guards many a webhook, and leaves out the query, where keys change.
func destination(address *url.URL) string {
	if strings.Trim(address.Path, "/") == "" {
		return origin(address)
	}
	hash := sha256.Sum256([]byte(address.EscapedPath()))
	return fmt.Sprintf("%s/(path %x)", origin(address), hash[:4])
}

func origin(address *url.URL) string { return address.Scheme + "://" + address.Host }

func (s *Sink) checkOptions(address *url.URL) error {
	var problems []error
	refuse := func(wrong bool, option, format string, args ...any) {
		if wrong {
			problems = append(problems, spi.BadOption(option, format, args...))
		}
	}
	hasUser := s.User != "" || address.User != nil
	refuse(s.User != "" && address.User != nil, "user", "url names a user too; keep one of them")
	refuse(s.Password != "" && !hasUser, "password", "it needs a user")
	refuse(s.Token != "" && hasUser, "token", "there is a user too; keep one of them")
	refuse(!httpguts.ValidHeaderFieldValue(strings.TrimSpace(s.Token)), "token", "it holds a line break or a control character")
	refuse(s.Given() && address.Scheme == "http", "url", "certificates are given, so it must start with https://")
	refuse(s.Array && (s.Format != "json" || s.Encoding != ""), "array", "it is for the json format, with no `encoding`")
	for i, header := range s.Headers {
		is := func(name string) bool { return strings.EqualFold(header.Left, name) }
		valid := httpguts.ValidHeaderFieldName(header.Left) && httpguts.ValidHeaderFieldValue(header.Right)
		refuse(!valid, "headers", "number %d has a name or value that HTTP does not allow; write them as {X-Api-Key: $KEY}", i+1)
		refuse(is(idempotencyKey) || is("Content-Length") || is("Transfer-Encoding"), "headers", "the sink sets %s itself", header.Left)
		refuse(is("Authorization") && (hasUser || s.Token != ""), "headers", "Authorization is also given by user or token; keep one of them")
	}
	return errors.Join(problems...)
}

func (s *Sink) contentType() string {
	charset := "; charset=" + cmp.Or(s.Encoding, "utf-8")
	switch {
	case s.Format == "csv" || s.Format == "excel":
		return "text/csv" + charset
	case s.Format == "tsv":
		return "text/tab-separated-values" + charset
	case s.Format != "json":
		return "text/plain" + charset
	case s.Encoding == "":
		charset = ""
	}
	if s.Array || s.MaxRows == 1 {
		return "application/json" + charset
	}
	return "application/x-ndjson" + charset
}
