package http

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/credentials"
	"github.com/weir/weir/receivers/internal/peers"
	"github.com/weir/weir/record"
)

const (
	mostConnections = 1024
	mostHeaderBytes = 32 << 10
	headerTimeout   = 10 * time.Second
	// smallBody is what each connection may hold without asking, so that large slow requests hold up no small one.
	smallBody = 32 << 10
	// largeBodies is how many of the largest size may be held at once.
	largeBodies = 4
	// slowestBody is the least rate in bytes a second, beyond `stall`, at which a body must come.
	slowestBody = 16 << 10
	// stopGrace is how long a stop waits for the answers to requests that were taken.
	stopGrace = 3 * time.Second
)

// listener serves senders.
type listener struct {
	*HTTP
	address string
	reading *spi.Reading
}

func (l *listener) run(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
	if env.Mode != spi.Follow {
		env.Log.Info("a finite run does not listen; it reads only what was received before", "address", l.address)
		return nil
	}
	connections, err := l.open(ctx, peers.Seats(mostConnections, env.Log))
	if err != nil {
		return err
	}
	env.Log.Info("listening", "address", connections.Addr().String())
	spool.Up()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	in := &intake{listener: l, ctx: ctx, fail: fail, spool: spool, memory: semaphore.NewWeighted(largeBodies * int64(l.MaxBody))}
	in.packs.New = func() any {
		return &pack{Packer: framing.NewPacker(l.reading, env.Projection), screen: credentials.Screen{Web: true}}
	}
	server := &http.Server{
		Handler: in, ReadHeaderTimeout: headerTimeout, ReadTimeout: l.Stall, IdleTimeout: l.Stall, MaxHeaderBytes: mostHeaderBytes,
		ErrorLog: slog.NewLogLogger(env.Log.Handler(), slog.LevelDebug),
	}
	go func() { fail(server.Serve(connections)) }()
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close()
	}
	_ = connections.Close() // in case Serve had not begun
	in.serving.Lock()
	defer in.serving.Unlock()
	return context.Cause(ctx)
}

func (l *listener) open(ctx context.Context, seats int) (net.Listener, error) {
	config, err := l.Config()
	if err != nil {
		return nil, err
	}
	connections, err := new(net.ListenConfig).Listen(ctx, "tcp", l.address)
	if err != nil {
		return nil, err
	}
	connections = netutil.LimitListener(connections, seats)
	if l.CertFile == "" {
		return connections, nil
	}
	if l.CAFile != "" {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	return tls.NewListener(connections, config), nil
}

// intake puts requests into the spool.
type intake struct {
	*listener
	ctx   context.Context
	fail  context.CancelCauseFunc
	spool spi.Spool
	// serving is read-locked by each request that may still write to the spool.
	serving sync.RWMutex
	memory  *semaphore.Weighted
	packs   sync.Pool
}

// pack is the memory for one request.
type pack struct {
	*framing.Packer
	chunk  spi.Chunk
	screen credentials.Screen
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	why    string
}

var stopping = &refusal{http.StatusServiceUnavailable, "the job is stopping; send the request again"}

func (in *intake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in.serving.RLock()
	defer in.serving.RUnlock()
	no := in.screen(w.Header(), r)
	if no == nil {
		no = in.take(w, r)
	}
	if no == nil {
		return
	}
	if no == stopping {
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, no.why, no.status)
}

// screen judges a request by its head.
func (in *intake) screen(answer http.Header, r *http.Request) *refusal {
	switch {
	case in.ctx.Err() != nil:
		return stopping
	// Browsers send it with every POST and PUT. No page is served here, so even a matching one is a rebound name.
	case len(r.Header["Origin"]) > 0:
		return &refusal{http.StatusForbidden, "web pages may not post here; send the request with no Origin header"}
	case r.Method != http.MethodPost && r.Method != http.MethodPut:
		answer.Set("Allow", "POST, PUT")
		return &refusal{http.StatusMethodNotAllowed, "send records with POST or PUT"}
	case !in.authorized(answer, r):
		return &refusal{http.StatusUnauthorized, "the Authorization header is missing or wrong"}
	case strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "multipart/"):
		return &refusal{http.StatusUnsupportedMediaType, "send the records as the body itself, as with curl --data-binary @FILE"}
	case r.ContentLength > int64(in.MaxBody):
		return in.tooLarge()
	}
	return nil
}

func (in *intake) tooLarge() *refusal {
	limit := humanize.IBytes(uint64(in.MaxBody))
	return &refusal{http.StatusRequestEntityTooLarge, "the body is larger than " + limit + "; send it in parts, or raise `max_body`"}
}

func (in *intake) authorized(answer http.Header, r *http.Request) bool {
	challenge, ok := "", true
	if in.Token != "" {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		challenge, ok = "Bearer", strings.EqualFold(scheme, "Bearer") && sameSecret(token, in.Token)
	} else if in.User != "" {
		user, password, _ := r.BasicAuth()
		challenge, ok = `Basic realm="weir"`, sameSecret(user+":"+password, in.User+":"+in.Password)
	}
	if !ok {
		answer.Set("WWW-Authenticate", challenge)
	}
	return ok
}

func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// take returns nil once all of a request's records are durable.
func (in *intake) take(w http.ResponseWriter, r *http.Request) *refusal {
	body := &pacedBody{intake: in, Reader: r.Body, control: http.NewResponseController(w), size: r.ContentLength, allowed: in.Stall}
	defer body.release()
	interrupt := context.AfterFunc(in.ctx, func() { _ = body.control.SetReadDeadline(time.Now()) })
	defer interrupt()
	switch coding := strings.ToLower(r.Header.Get("Content-Encoding")); coding {
	case "", "identity":
	case "gzip", "x-gzip":
		unpacked, err := gzip.NewReader(http.MaxBytesReader(w, r.Body, int64(in.MaxBody)))
		if err != nil {
			return in.unreadable(err)
		}
		body.Reader, body.size = unpacked, -1
	default:
		w.Header().Set("Accept-Encoding", "gzip")
		return &refusal{http.StatusUnsupportedMediaType, fmt.Sprintf("Content-Encoding %.40q is not understood; use gzip or none", coding)}
	}

	p := in.packs.Get().(*pack)
	defer func() {
		if cap(p.chunk.Data) <= 4*spi.ChunkBytes {
			in.packs.Put(p)
		}
	}()
	p.chunk.Reset()
	p.chunk.Source = r.RemoteAddr
	limited := http.MaxBytesReader(w, io.NopCloser(body), int64(in.MaxBody))
	if err := p.AddStream(&p.chunk, limited, nil, in.meta(r, &p.screen)...); err != nil {
		return in.unreadable(err)
	}
	err := in.spool.Keep(in.ctx, &p.chunk)
	if err == nil {
		err = in.spool.Sync(in.ctx)
	}
	if err != nil {
		in.fail(err)
		return stopping
	}
	return nil
}

func (in *intake) unreadable(err error) *refusal {
	switch {
	case in.ctx.Err() != nil:
		return stopping
	case errors.As(err, new(*http.MaxBytesError)):
		return in.tooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &refusal{http.StatusRequestTimeout, "the body came too slowly, and none of it was kept"}
	}
	return &refusal{http.StatusBadRequest, "none of the body was kept: " + err.Error()}
}

func (in *intake) meta(r *http.Request, screen *credentials.Screen) []record.Value {
	if !in.Meta {
		return nil
	}
	var headers []record.Field
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		value := strings.Join(r.Header[name], ", ")
		// A sender may repeat the listener's own secret under any name.
		if value == "" || value != in.Token && value != in.Password {
			headers = screen.Append(headers, strings.ToLower(name), validText(value))
		}
	}
	return []record.Value{validText(r.URL.Path), record.Object(headers)}
}

func validText(text string) record.Value { return record.Text(strings.ToValidUTF8(text, "\uFFFD")) }

// pacedBody waits for memory once it turns out large, and holds its sender to a pace. Only the sender's time counts.
type pacedBody struct {
	io.Reader
	*intake
	control *http.ResponseController
	// size is negative if it is not known.
	size, read, reserved int64
	allowed              time.Duration
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.reserved == 0 && b.read >= smallBody {
		needed := cmp.Or(max(b.size, 0), int64(b.MaxBody))
		if err := b.memory.Acquire(b.ctx, needed); err != nil {
			return 0, err
		}
		b.reserved = needed
	} else if b.reserved == 0 {
		p = p[:min(len(p), smallBody)]
	}
	began := time.Now()
	if err := cmp.Or(b.control.SetReadDeadline(began.Add(b.allowed)), b.ctx.Err()); err != nil {
		return 0, err
	}
	n, err := b.Reader.Read(p)
	b.read += int64(n)
	b.allowed = min(b.Stall, b.allowed-time.Since(began)+time.Duration(n)*time.Second/slowestBody)
	return n, err
}

func (b *pacedBody) release() { b.memory.Release(b.reserved) }
