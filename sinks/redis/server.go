package redis

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/weir/weir/plugin/spi"
)

const callTimeout = 30 * time.Second

var silenceLibrary = sync.OnceFunc(logging.Disable)

// server is one connection, which in a cluster goes to the node that has the sink's slot.
type server struct {
	options goredis.Options
	client  *goredis.Client
	// answered says that a script has run, so the credentials and rights were good once.
	answered bool
}

func (s *Sink) connect() (*server, error) {
	options, err := s.clientOptions()
	if err != nil {
		return nil, spi.Fatal(err)
	}
	if s.Given() {
		if options.TLSConfig, err = s.Config(); err != nil {
			return nil, err
		}
	}
	silenceLibrary()
	options.MaxRetries, options.DialerRetries, options.PoolSize = -1, 1, 1
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.ReadTimeout, options.WriteTimeout = cmp.Or(options.ReadTimeout, callTimeout), cmp.Or(options.WriteTimeout, callTimeout)
	options.WriteBufferSize = 128 << 10
	if options.TLSConfig != nil {
		options.TLSConfig.ServerName = "" // taken from each address that is dialled
	}
	connected := &server{options: *options}
	connected.turnTo(options.Addr)
	return connected, nil
}

func (s *server) turnTo(address string) {
	if s.client != nil {
		_ = s.client.Close()
	}
	s.options.Addr = address
	options := s.options
	s.client = goredis.NewClient(&options)
}

func (s *server) Close() error { return s.client.Close() }

// closeWith closes the client if ctx ends, since the library only looks at a context between calls.
func (s *server) closeWith(ctx context.Context) (stop func() bool) {
	client := s.client
	return context.AfterFunc(ctx, func() { _ = client.Close() })
}

func (s *server) do(ctx context.Context, command ...any) *goredis.Cmd {
	defer s.closeWith(ctx)()
	return s.client.Do(ctx, command...)
}

// evaluate runs an EVAL command that gives a list of texts.
func (s *server) evaluate(ctx context.Context, command []any) ([]string, error) {
	answer, err := s.do(ctx, command...).StringSlice()
	if address, moved := goredis.IsMovedError(err); moved {
		if strings.HasPrefix(address, ":") { // a node that does not know its own name means the same host
			address = s.options.Addr[:strings.LastIndexByte(s.options.Addr, ':')] + address
		}
		s.turnTo(address)
		answer, err = s.do(ctx, command...).StringSlice()
	}
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	s.answered = true
	return answer, nil
}

func (s *server) explain(ctx context.Context, cause error) error {
	cause = cmp.Or(ctx.Err(), cause)
	err := fmt.Errorf("writing to Redis at %s: %w", s.options.Addr, cause)
	says := func(text string) bool { return strings.Contains(cause.Error(), text) }
	switch {
	case says("CROSSSLOT"):
		return spi.Fatal(fmt.Errorf("%w; in Redis Cluster all rows must be in one slot, so use hash, or a prefix with a tag such as \"{counts}:\"", err))
	case says("DB index is out of range") || says("SELECT is not allowed"):
		return spi.Fatal(fmt.Errorf("%w; give another database number in url", err))
	case goredis.IsOOMError(cause) || says("OOM command"):
		return fmt.Errorf("%w; nothing is lost, and writing goes on once Redis has room", err)
	case s.answered:
		return err
	case goredis.IsAuthError(cause) || says("without any password configured"):
		return spi.Fatal(fmt.Errorf("%w; check user and password", err))
	case goredis.IsPermissionError(cause) || says("user executing the script") || says("ACL failure"):
		return spi.Fatal(fmt.Errorf("%w; the user needs EVAL and transactions, and to read and write the rows' keys and weir:*", err))
	}
	return err
}

// warnOfEviction says nothing to a user who may not ask.
func (s *server) warnOfEviction(ctx context.Context, log *slog.Logger, rowsExpire bool) {
	info, err := s.do(ctx, "info", "memory").Text()
	if err != nil || strings.Contains(info, "\nmaxmemory:0\r") {
		return
	}
	if strings.Contains(info, "maxmemory_policy:allkeys-") || rowsExpire && strings.Contains(info, "maxmemory_policy:volatile-") {
		log.Warn("Redis may evict rows when it is full; set its maxmemory-policy to noeviction", "server", s.options.Addr)
	}
}
