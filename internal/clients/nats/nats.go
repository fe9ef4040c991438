// Package nats holds what the NATS receiver and sink share.
package nats

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

// Timeout is how long the server has to answer.
const Timeout = 20 * time.Second

// Options say how to reach NATS.
type Options struct {
	URL       []string `weir:"url,secret" default:"nats://localhost:4222" doc:"The servers, each as nats://host:port, or tls://, ws:// or wss://."`
	User      string   `weir:"user" doc:"The user to log in as."`
	Password  string   `weir:"password,secret" doc:"The user's password."`
	Token     string   `weir:"token,secret" doc:"A token to log in with."`
	CredsFile string   `weir:"creds_file,path" doc:"A .creds file with a user's JWT and seed."`
	NKeyFile  string   `weir:"nkey_file,path" doc:"A file with the seed of a user's NKey."`
	clients.Certificates
}

// Server is checked options.
type Server struct {
	// Name lists the addresses, without secrets.
	Name    string
	Reach   spi.Reach
	options Options
}

// Plan checks the options. It never quotes a URL, which may hold a password.
func (o Options) Plan() (*Server, error) {
	var hosts []string
	problems := []error{o.Check()}
	for _, text := range o.URL {
		if !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		address, err := url.Parse(text)
		if err != nil || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, address.Scheme) || address.Hostname() == "" ||
			strings.ContainsAny(text, "?#") || strings.Contains(address.Path, "@") {
			problems = append(problems, spi.BadOption("url", "each must be an address such as nats://localhost:4222; "+
				"give a password that holds punctuation in the password option"))
			break
		}
		hosts = append(hosts, address.Host)
	}
	logins := slices.DeleteFunc([]string{o.User, o.Token, o.CredsFile, o.NKeyFile}, func(option string) bool { return option == "" })
	if len(logins) > 1 {
		problems = append(problems, errors.New("user, token, creds_file and nkey_file are ways to log in; keep one of them"))
	}
	if o.Password != "" && o.User == "" {
		problems = append(problems, spi.BadOption("password", "it needs a user"))
	}
	slices.Sort(hosts)
	s := &Server{Name: "nats://" + strings.Join(hosts, ","), Reach: o.Reach(hosts...), options: o}
	if o.CredsFile+o.NKeyFile != "" {
		s.Reach = spi.OneNode
	}
	return s, errors.Join(problems...)
}

// CheckSubject is for a Plan method.
func CheckSubject(subject string, wildcards bool) error {
	tokens := strings.Split(subject, ".")
	for i, token := range tokens {
		switch {
		case token == "" || strings.ContainsFunc(token, isBlank):
			return spi.BadOption("subject", "%q is no subject; write words with a dot between them and no space, such as logs.web", subject)
		case !wildcards && (token == "*" || token == ">"):
			return spi.BadOption("subject", "%q has a wildcard, and a message is published to one subject", subject)
		case token == ">" && i < len(tokens)-1:
			return spi.BadOption("subject", "in %q, > must come last; * stands for one word", subject)
		}
	}
	return nil
}

// CheckStream is for a Plan method.
func CheckStream(name string) error {
	if strings.ContainsAny(name, `.*>/\`) || strings.ContainsFunc(name, isBlank) {
		return spi.BadOption("stream", `%q is no stream's name, which has no space, dot, *, >, / or \`, name)
	}
	return nil
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

// CheckRetention refuses a stream that deletes messages once they are read. A place in it could not be found again.
func CheckRetention(config jetstream.StreamConfig) error {
	if config.Retention == jetstream.LimitsPolicy {
		return nil
	}
	return spi.Fatal(fmt.Errorf("stream %s has %s retention, which deletes the messages that a restart relies on; "+
		"use a stream with limits retention, and have one be the other's source", config.Name, config.Retention))
}

// Conn is a connection that does not come back by itself, unless it was asked to.
type Conn struct {
	*nats.Conn
	dialer *dialer
}

// Connect returns a [spi.Fatal] error where the credentials are at fault.
func (s *Server) Connect(ctx context.Context, more ...nats.Option) (*Conn, error) {
	options, err := s.options.access()
	if err != nil {
		return nil, err
	}
	c := &Conn{dialer: &dialer{}}
	c.dialer.ctx, c.dialer.cancel = context.WithCancel(context.Background())
	options = append(options, nats.Name("weir"), nats.NoReconnect(), nats.SetCustomDialer(c.dialer), nats.SkipHostLookup(),
		nats.Timeout(Timeout), nats.FlusherTimeout(Timeout), nats.PingInterval(Timeout),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // the default one prints
	defer c.CutOn(ctx)()
	if c.Conn, err = nats.Connect(strings.Join(s.options.URL, ","), append(options, more...)...); err == nil {
		return c, nil
	}
	c.dialer.cancel()
	if errors.Is(err, nats.ErrNoServers) && c.dialer.failure != nil {
		err = c.dialer.failure
	}
	err = fmt.Errorf("connecting to %s: %w", s.Name, err)
	if errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked) {
		return nil, spi.Fatal(fmt.Errorf("%w; check user and password, token, creds_file or nkey_file", err))
	}
	return nil, err
}

func (o Options) access() ([]nats.Option, error) {
	options := []nats.Option{nats.UserInfo(o.User, o.Password), nats.Token(o.Token)}
	if o.CredsFile != "" {
		if _, err := os.Stat(o.CredsFile); err != nil {
			return nil, spi.Fatal(fmt.Errorf("creds_file: %w", err))
		}
		options = append(options, nats.UserCredentials(o.CredsFile))
	}
	if o.NKeyFile != "" {
		option, err := nats.NkeyOptionFromSeed(o.NKeyFile)
		if err != nil {
			return nil, spi.Fatal(fmt.Errorf("nkey_file: %w", err))
		}
		options = append(options, option)
	}
	if o.Given() {
		config, err := o.Config()
		if err != nil {
			return nil, err
		}
		options = append(options, nats.Secure(config))
	}
	return options, nil
}

// CutOn breaks the connection for good if ctx ends before stop is called, which frees a call that is stuck in a write.
func (c *Conn) CutOn(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, c.dialer.cancel)
}

// Close drops what is not sent yet.
func (c *Conn) Close() error {
	c.dialer.cancel()
	c.Conn.Close()
	return nil
}

// Denied returns a [spi.Fatal] error if the server has refused the user a subject, which it says only in passing.
func (c *Conn) Denied() error {
	if err := c.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		return spi.Fatal(fmt.Errorf("%w; give the user that right", err))
	}
	return nil
}

// Explain says what was being done when a JetStream call failed, and why it had no answer if that is known.
func (c *Conn) Explain(doing string, err error) error {
	if denied := c.Denied(); denied != nil {
		return denied
	}
	if errors.Is(err, nats.ErrNoResponders) {
		return fmt.Errorf("%s: %w; JetStream is starting, or is not enabled", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// dialer makes sockets that close when its context ends.
type dialer struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	release func() bool
	failure error
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: Timeout}).DialContext(d.ctx, network, address)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure = err; err != nil {
		return nil, err
	}
	if d.release != nil {
		d.release()
	}
	d.release = context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	return conn, nil
}
