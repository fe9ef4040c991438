// Package elasticsearch is the sink for Elasticsearch, from 2.1 on, and OpenSearch. Only the step's option struct is
// promised to other modules.
package elasticsearch

import (
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/plugin"
)

func init() {
	plugin.Register[Sink]("elasticsearch", "Keeps one document for each row in an Elasticsearch or OpenSearch index.")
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
	CAFile   string   `weir:"ca_file,path" doc:"A PEM file of the authorities to trust, in place of the system's."`
	CertFile string   `weir:"cert_file,path" doc:"A PEM file with the client's certificate."`
	KeyFile  string   `weir:"key_file,path" doc:"A PEM file with the private key of cert_file."`
}

// windowRule says what happens when rows of different windows may have one key.
type windowRule uint8

const (
	// windowsApart is for rows of no window, and for ids that tell windows apart.
	windowsApart windowRule = iota
	// newestPerKey keeps, for each key, the row of the newest window that had one.
	newestPerKey
	// newestOnly keeps only the rows of each index's newest window.
	newestOnly
)

// settings are the checked options.
type settings struct {
	job   string
	zone  *time.Location
	index indexName
	key   []string
	rule  windowRule
}

// PlanSink implements [plugin.Sink].
func (s *Sink) PlanSink(p *plugin.Planner) (plugin.SinkPlan, error) {
	address, urlErr := parseAddress(s.URL)
	index, indexErr := planIndex(s.Index, p)
	if err := errors.Join(urlErr, indexErr, s.checkAccess(address)); err != nil {
		return plugin.SinkPlan{}, err
	}
	public := *address
	public.User = nil
	planned := settings{job: p.Job, zone: p.Zone, index: index, key: s.Key, rule: ruleFor(s.Key, p.Input)}
	reach := plugin.EveryNode
	if host := address.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() || s.CAFile+s.CertFile != "" {
		reach = plugin.OneNode
	}
	return plugin.SinkPlan{
		Reach:       reach,
		Destination: public.String() + "/" + index.text,
		Promise:     plugin.ExactlyOnce,
		Table:       true,
		Required:    s.Key,
		Open: func(ctx context.Context, env *plugin.SinkEnv) (plugin.Writer, error) {
			ledger, err := openLedger(env)
			if err != nil {
				return nil, err
			}
			server, err := s.connect(ctx, &public, address.User, env.Log)
			if err != nil {
				return nil, err
			}
			return newWriter(planned, env.Instance, server, ledger), nil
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
		return nil, plugin.BadOption("url", "it must be one address such as http://localhost:9200 or https://user:password@host; "+
			"give a password that holds punctuation in the password option")
	}
	address.Path, address.RawPath = strings.TrimRight(address.Path, "/"), ""
	return address, nil
}

func (s *Sink) checkAccess(address *url.URL) error {
	var problems []error
	userInURL := address != nil && address.User != nil
	if userInURL && s.User != "" {
		problems = append(problems, plugin.BadOption("user", "url names a user too; keep one of them"))
	}
	if s.Password != "" && s.User == "" && !userInURL {
		problems = append(problems, plugin.BadOption("password", "it needs a user"))
	}
	if s.APIKey != "" && (userInURL || s.User != "") {
		problems = append(problems, plugin.BadOption("api_key", "there is a user too; keep one of them"))
	}
	if (s.CertFile == "") != (s.KeyFile == "") {
		problems = append(problems, plugin.BadOption("cert_file", "cert_file and key_file go together"))
	}
	if address != nil && address.Scheme == "http" && s.CAFile+s.CertFile != "" {
		problems = append(problems, plugin.BadOption("url", "certificates are given, so it must start with https://"))
	}
	return errors.Join(problems...)
}

func ruleFor(key []string, input plugin.Stream) windowRule {
	switch {
	case len(key) == 0 || !input.Windowed || slices.Contains(key, "window_end") || slices.Contains(key, "window_start"):
		return windowsApart
	case slices.ContainsFunc(key, func(field string) bool { return field != "rank" && !slices.Contains(input.By, field) }):
		return newestPerKey
	default:
		return newestOnly
	}
}
