// Package elasticsearch is the sink for Elasticsearch, from 2.1 on, and OpenSearch. Only the step's option struct is
// promised to other modules.
package elasticsearch

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Sink]("elasticsearch", "Keeps one document for each row in an Elasticsearch or OpenSearch index.")
}

// Sink is the elasticsearch step.
type Sink struct {
	URL      string   `weir:"url,main,required,secret" doc:"The server's HTTP address, such as http://localhost:9200, which may hold a user and password."`
	Index    string   `weir:"index" doc:"The index, which may hold a layout such as calls-%Y.%m.%d; the job's name in lower case by default."`
	Type     string   `weir:"type" doc:"The mapping type for servers before Elasticsearch 7, which later ones are not sent."`
	Key      []string `weir:"key" doc:"The fields that name a document, in place of the row's identity."`
	User     string   `weir:"user" doc:"The user, for basic authentication."`
	Password string   `weir:"password,secret" doc:"The user's password."`
	APIKey   string   `weir:"api_key,secret" doc:"An API key, encoded or as id:key."`
	clients.Certificates
}

// settings are the checked options.
type settings struct {
	job    string
	zone   *time.Location
	index  indexName
	layout tables.Layout
}

// PlanSink implements [spi.Sink].
func (s *Sink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	address, urlErr := parseAddress(s.URL)
	index, indexErr := planIndex(s.Index, p)
	if err := errors.Join(urlErr, indexErr, s.checkAccess(address)); err != nil {
		return spi.SinkPlan{}, err
	}
	public := *address
	public.User = nil
	planned := settings{job: p.Job, zone: p.Zone, index: index, layout: tables.Plan(p, s.Key, index.section(p.Zone))}
	connect := func(ctx context.Context, log *slog.Logger) (*server, error) {
		server, err := s.connect(ctx, &public, address.User, log)
		if err != nil {
			return nil, err
		}
		name := planned.index // a copy, since filling it in changes it
		if err := server.refuseDataStream(ctx, name.at(time.Now().UnixNano(), planned.zone)); err != nil {
			server.connections.CloseIdleConnections()
			return nil, err
		}
		return server, nil
	}
	return spi.SinkPlan{
		Reach:       s.Reach(address.Hostname()),
		Destination: public.String() + "/" + index.text,
		Promise:     spi.ExactlyOnce,
		Table:       true,
		Key:         planned.layout.Names(),
		Required:    s.Key,
		Through:     planned.layout.Through,
		Verify: func(ctx context.Context) error {
			server, err := connect(ctx, slog.New(slog.DiscardHandler))
			if err == nil {
				server.connections.CloseIdleConnections()
			}
			return err
		},
		Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			ledger, err := openLedger(env)
			if err != nil {
				return nil, err
			}
			server, err := connect(ctx, env.Log)
			// Credentials that have worked before may be in the middle of a change.
			if statusOf(err) == http.StatusUnauthorized && len(env.Note) == 0 {
				return nil, spi.Fatal(err)
			} else if err != nil {
				return nil, err
			}
			w := newWriter(planned, env.Instance, server, ledger)
			if err := w.watch.check(ctx); err != nil {
				return nil, errors.Join(err, w.Close())
			}
			return w, nil
		},
	}, nil
}

// parseAddress never quotes text, which may hold a password.
func parseAddress(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" ||
		strings.ContainsAny(text, "?#") || strings.Contains(address.Path, "@") {
		return nil, spi.BadOption("url", "it must be one address such as http://localhost:9200 or https://user:password@host; "+
			"give a password that holds punctuation in the password option")
	}
	address.Path, address.RawPath = strings.TrimRight(address.Path, "/"), ""
	return address, nil
}

func (s *Sink) checkAccess(address *url.URL) error {
	problems := []error{s.Check()}
	userInURL := address != nil && address.User != nil
	if userInURL && s.User != "" {
		problems = append(problems, spi.BadOption("user", "url names a user too; keep one of them"))
	}
	if s.Password != "" && s.User == "" && !userInURL {
		problems = append(problems, spi.BadOption("password", "it needs a user"))
	}
	if s.APIKey != "" && (userInURL || s.User != "") {
		problems = append(problems, spi.BadOption("api_key", "there is a user too; keep one of them"))
	}
	if address != nil && address.Scheme == "http" && s.Given() {
		problems = append(problems, spi.BadOption("url", "certificates are given, so it must start with https://"))
	}
	return errors.Join(problems...)
}
