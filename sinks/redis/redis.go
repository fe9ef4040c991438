// Package redis is the sink for Redis. Only the step's option struct is promised to other modules.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Sink]("redis", "Keeps each row in Redis, as a field of one hash or as a key of its own.")
}

// Sink is the redis step.
type Sink struct {
	URL      string        `weir:"url,main,secret" default:"redis://localhost:6379" doc:"The server, as redis://user:password@host:port/db, rediss:// for TLS, or unix:///path."`
	Hash     string        `weir:"hash" doc:"The hash that gets a field for each row; the job's name unless prefix is given."`
	Prefix   string        `weir:"prefix" doc:"Gives each row a key of its own, which starts with this."`
	TTL      time.Duration `weir:"ttl" doc:"How long a row's key lives after it was last written; it needs prefix."`
	Key      []string      `weir:"key" doc:"The fields that name a row, in place of its identity."`
	MayEmpty bool          `weir:"may_empty" doc:"Says that others may empty or delete the hash, as they would a queue, so that this is no loss."`
	User     string        `weir:"user" doc:"The user, in place of one in url."`
	Password string        `weir:"password,secret" doc:"The password, in place of one in url."`
	clients.Certificates
}

// settings are the checked options.
type settings struct {
	job  string
	once bool
	zone *time.Location
	// One of hash and prefix is set.
	hash, prefix string
	ttl          time.Duration
	layout       tables.Layout
	// fieldsVary says that the input decides which fields a row has.
	fieldsVary bool
	mayEmpty   bool
}

// PlanSink implements [spi.Sink].
func (s *Sink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	planned := settings{
		job: p.Job, once: p.Once, zone: cmp.Or(p.Zone, time.UTC), hash: s.Hash, prefix: s.Prefix, ttl: s.TTL,
		layout: tables.Plan(p, s.Key, nil), fieldsVary: p.Input.Fields == nil, mayEmpty: s.MayEmpty,
	}
	if s.Prefix == "" {
		planned.hash = cmp.Or(s.Hash, p.Job)
	}
	options, err := s.clientOptions()
	if err := errors.Join(err, s.Check(), planned.check()); err != nil {
		return spi.SinkPlan{}, err
	}
	plan := spi.SinkPlan{
		Destination: fmt.Sprintf("redis://%s/%d %s", options.Addr, options.DB, planned.place()),
		Promise:     spi.ExactlyOnce, Table: true, Key: planned.layout.Names(), Expires: s.TTL > 0, Shows: s.TTL.String(),
		Reach: s.Reach(options.Addr), Required: s.Key, Through: planned.layout.Through,
		Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			server, err := s.connect()
			if err != nil {
				return nil, err
			}
			w := newWriter(planned, server, env)
			if err := w.claim(ctx); err != nil {
				_ = server.Close()
				return nil, err
			}
			return w, nil
		},
	}
	if options.Network == "unix" {
		plan.Reach = spi.OneNode
	}
	if p.Once {
		plan.After = func(ctx context.Context, env *spi.SinkEnv) error {
			server, err := s.connect()
			if err != nil {
				return err
			}
			defer server.Close()
			return newWriter(planned, server, env).run(ctx, "release")
		}
	}
	return plan, nil
}

// clientOptions never quotes the URL, which may hold a password.
func (s *Sink) clientOptions() (*goredis.Options, error) {
	text := s.URL
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	options, err := goredis.ParseURL(text)
	if err != nil || strings.Contains(text, "#") {
		return nil, spi.BadOption("url", "it must be one address such as redis://localhost:6379/0 or rediss://user:password@host; "+
			"give a password that holds punctuation in the password option")
	}
	if s.Given() && options.TLSConfig == nil {
		return nil, spi.BadOption("url", "certificates are given, so it must start with rediss://")
	}
	options.Username, options.Password = cmp.Or(s.User, options.Username), cmp.Or(s.Password, options.Password)
	return options, nil
}

func (s settings) check() error {
	switch {
	case s.hash != "" && s.prefix != "":
		return spi.BadOption("prefix", "hash is given too; rows go into one hash, or each into a key of its own")
	case s.ttl > 0 && s.prefix == "":
		return spi.BadOption("ttl", "only keys expire, so it needs prefix in place of hash")
	case s.ttl > 0 && s.ttl < time.Millisecond:
		return spi.BadOption("ttl", "%s is too short; the least is 1ms", s.ttl)
	case s.prefix != "" && strings.HasPrefix(s.markersKey(), s.prefix):
		return spi.BadOption("prefix", "%q would take in the sink's own key %q; choose another", s.prefix, s.markersKey())
	}
	return nil
}

func (s settings) place() string {
	if s.prefix != "" {
		return fmt.Sprintf("prefix %q", s.prefix)
	}
	return fmt.Sprintf("hash %q", s.hash)
}

// markersKey is in the same slot of a cluster as the rows.
func (s settings) markersKey() string {
	kind, name := "hash", s.hash
	if s.prefix != "" {
		kind, name = "prefix", s.prefix
	}
	if _, rest, _ := strings.Cut(name, "{"); strings.IndexByte(rest, '}') > 0 {
		return "weir:tagged-" + kind + ":" + name
	}
	return "weir:" + kind + ":{" + name + "}"
}
