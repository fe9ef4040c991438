// Package hbase is the sink for HBase, through its REST gateway. Only the step's option struct is promised to other
// modules.
package hbase

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Sink]("hbase", "Keeps each row in an HBase table, through the REST gateway.")
}

// Sink is the hbase step.
type Sink struct {
	URL      string   `weir:"url,main,required,secret" doc:"The REST gateway's address, such as http://localhost:8080, which may hold a user and password."`
	Table    string   `weir:"table" doc:"The table, as name or namespace:name; the job's name by default."`
	Family   string   `weir:"family" doc:"The column family; by default the table's only one, or cf in a table that the sink creates."`
	Key      []string `weir:"key" doc:"The fields that make the row key, in place of the row's identity."`
	MaxCell  spi.Size `weir:"max_cell" default:"10MiB" doc:"The largest cell that HBase takes; a row with a larger one is a dead letter."`
	User     string   `weir:"user" doc:"The user, for basic authentication at a proxy such as Knox."`
	Password string   `weir:"password,secret" doc:"The user's password."`
	clients.Certificates
}

const (
	defaultFamily  = "cf"
	defaultMaxCell = 10 << 20
)

// settings are the checked options.
type settings struct {
	job           string
	zone          *time.Location
	table, family string
	destination   string
	maxCell       int
	layout        tables.Layout
}

// PlanSink implements [spi.Sink].
func (s *Sink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	planned := settings{
		job: p.Job, zone: cmp.Or(p.Zone, time.UTC), table: cmp.Or(s.Table, p.Job), family: s.Family,
		maxCell: int(cmp.Or(s.MaxCell, defaultMaxCell)), layout: tables.Plan(p, s.Key, nil),
	}
	address, err := s.address()
	if err := errors.Join(err, s.Check(), planned.check()); err != nil {
		return spi.SinkPlan{}, err
	}
	login := address.User
	address.User = nil
	planned.destination = strings.TrimSuffix(address.String()+"/"+planned.table+"/"+s.Family, "/")
	return spi.SinkPlan{
		Destination: planned.destination, Promise: spi.ExactlyOnce, Table: true, Key: planned.layout.Names(),
		Reach: s.Reach(address.Hostname()), Required: s.Key, Through: planned.layout.Through,
		Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			config, err := s.Config()
			if err != nil {
				return nil, err
			}
			w := newWriter(planned, newGateway(address.String()+"/"+planned.table, login, config), env)
			if err := w.start(ctx); err != nil {
				err = w.orGone(ctx, err)
				_ = w.Close()
				return nil, err
			}
			return w, nil
		},
	}, nil
}

// address never quotes the URL, which may hold a password.
func (s *Sink) address() (*url.URL, error) {
	text := strings.TrimRight(s.URL, "/")
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	switch {
	case err != nil || !strings.HasPrefix(text, "http://") && !strings.HasPrefix(text, "https://") ||
		address.Hostname() == "" || strings.ContainsAny(text, "?#") || strings.Contains(address.Path, "@"):
		return nil, spi.BadOption("url", "it must be the REST gateway's address, such as http://localhost:8080; "+
			"give a password that holds punctuation in the password option")
	case address.Port() == "2181":
		return nil, spi.BadOption("url", "port 2181 is ZooKeeper's; give the REST gateway, which `hbase rest start` runs on port 8080")
	case s.Given() && address.Scheme != "https":
		return nil, spi.BadOption("url", "certificates are given, so it must start with https://")
	}
	if user := cmp.Or(s.User, address.User.Username()); user != "" {
		password, _ := address.User.Password()
		address.User = url.UserPassword(user, cmp.Or(s.Password, password))
	} else if s.Password != "" {
		return nil, spi.BadOption("password", "it needs a user")
	}
	return address, nil
}

func (s settings) check() error {
	var problems []error
	if !regexp.MustCompile(`^([\pL\pN_]+:)?[\pL\pN_][\pL\pN_.-]*$`).MatchString(s.table) {
		problems = append(problems, spi.BadOption("table",
			"HBase takes no table named %q; use letters, digits, _, - and ., after a namespace and a colon if there is one", s.table))
	}
	if s.family != "" && !regexp.MustCompile(`^[^.:/\\\pC][^:/\\\pC]*$`).MatchString(s.family) {
		problems = append(problems, spi.BadOption("family", "HBase takes no family named %q; it has no colon or slash, and no dot first", s.family))
	}
	return errors.Join(problems...)
}
