package http

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	// finiteTries is how often in a row a finite run fails to connect before it gives up.
	finiteTries = 7
	// A server that limits our rate without saying for how long gets a pause that doubles between these.
	firstLimitPause, lastLimitPause = 5 * time.Second, 5 * time.Minute
	// statusCalmDown is Twitter's older way to say 429.
	statusCalmDown = 420
)

// follower reads a response, and remembers between connections how to ask for the next.
type follower struct {
	*HTTP
	source  string
	header  http.Header
	reading *spi.Reading

	reached    bool
	failures   int
	limitPause time.Duration
	notBefore  time.Time
	bookmark   bookmark
	// retry is the pause between connections that the events have asked for.
	retry time.Duration
}

func (f *follower) run(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
	if !wait.For(ctx, time.Until(f.notBefore)) {
		return ctx.Err()
	}
	if err := f.bookmark.open(env.Dir, f.URL+f.Body); err != nil {
		return err
	}
	defer f.bookmark.close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := &stallWatch{ctx: ctx, limit: f.Stall}
	watch.timer = time.AfterFunc(f.Stall, func() {
		cancel(fmt.Errorf("nothing came for %v; raise `stall` if the stream can be so quiet", f.Stall))
	})
	response, err := f.connect(ctx)
	watch.timer.Stop()
	finite := env.Mode != spi.Follow
	if err != nil {
		return f.failure(err, finite)
	}
	defer response.Body.Close()
	f.reached, f.limitPause, watch.Reader = true, 0, response.Body
	spool.Up()
	resumedAt := f.bookmark.id
	err = f.read(ctx, env, spool, response.Header, watch)
	if f.bookmark.id != resumedAt || f.bookmark.id == "" {
		f.failures = 0
	}
	f.notBefore = time.Now().Add(f.retry)
	switch {
	case err == nil && (finite || response.StatusCode == http.StatusNoContent && f.bookmark.id != ""):
		return nil // 204 is how a server of events says that there will be no more
	case err == nil:
		err = errors.New("the response has ended")
	case finite && f.bookmark.id == "":
		err = spi.Fatal(err) // a second try would start from the top
	}
	return f.failure(err, finite)
}

func (f *follower) failure(err error, finite bool) error {
	if f.failures++; finite && f.failures >= finiteTries {
		err = spi.Fatal(err)
	}
	return fmt.Errorf("%s: %w", f.source, err)
}

func (f *follower) connect(ctx context.Context) (*http.Response, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	request, err := f.request(ctx)
	if err != nil {
		return nil, spi.Fatal(errors.New("no request can be made of `url`"))
	}
	client := http.Client{CheckRedirect: f.redirect, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true,
	}}
	response, err := client.Do(request)
	if failed := (*url.Error)(nil); errors.As(err, &failed) {
		err = cmp.Or(context.Cause(ctx), failed.Err) // without the address, which may hold a key
		if !f.reached && errors.As(err, new(*tls.CertificateVerificationError)) {
			err = spi.Fatal(fmt.Errorf("%w; name its authority in `ca_file`", err))
		}
	}
	if err == nil && response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, f.refused(response)
	}
	return response, err
}

func (f *follower) request(ctx context.Context) (*http.Request, error) {
	method := http.MethodGet
	if f.Body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, f.URL, strings.NewReader(f.Body))
	if err != nil {
		return nil, err
	}
	header := request.Header
	header.Set("User-Agent", "weir")
	header.Set("Accept", "text/event-stream, */*")
	header.Set("Cache-Control", "no-cache")
	if strings.HasPrefix(f.Body, "{") {
		header.Set("Content-Type", "application/json")
	} else if f.Body != "" {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if f.Token != "" {
		header.Set("Authorization", "Bearer "+f.Token)
	} else if f.User != "" {
		request.SetBasicAuth(f.User, f.Password)
	}
	for name, values := range f.header {
		header[name] = values
	}
	if f.bookmark.id != "" {
		header.Set("Last-Event-ID", f.bookmark.id)
	}
	request.Host = cmp.Or(header.Get("Host"), request.Host)
	return request, nil
}

// redirect keeps our secrets from any server but the one that they are for.
func (f *follower) redirect(next *http.Request, earlier []*http.Request) error {
	const most = 10
	next.Header.Del("Referer")
	if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		if next.Method != http.MethodGet {
			return http.ErrUseLastResponse
		}
		next.Header.Del("Authorization")
		for name := range f.header {
			next.Header.Del(name)
		}
	}
	if len(earlier) >= most {
		return errors.New("it redirects without end")
	}
	return nil
}

// refused judges an answer that is not a stream. Its body is not shown, since servers quote keys there.
func (f *follower) refused(response *http.Response) error {
	status := response.StatusCode
	err := fmt.Errorf("the server answers %d %s", status, http.StatusText(status))
	pause := clients.RetryAfter(response.Header.Get("Retry-After"))
	if pause <= 0 && (status == http.StatusTooManyRequests || status == statusCalmDown) {
		f.limitPause = min(max(2*f.limitPause, firstLimitPause), lastLimitPause)
		pause = f.limitPause
	}
	switch {
	case pause > 0:
		f.notBefore = time.Now().Add(pause)
		return fmt.Errorf("%w; the next try is in %v", err, pause.Round(time.Second))
	case f.reached || status >= 500 || slices.Contains([]int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly}, status):
		return err
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return spi.Fatal(fmt.Errorf("%w; check `token`, `user` and `password`, or `headers`", err))
	}
	return spi.Fatal(fmt.Errorf("%w; check `url`", err))
}

// read spools a response's records until it ends.
func (f *follower) read(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool, header http.Header, body io.Reader) error {
	packer, chunk := framing.NewPacker(f.reading, env.Projection), spi.Chunk{Source: f.source}
	events := eventReader{limit: int(f.reading.Options.MaxRecord), id: f.bookmark.id, lastID: f.bookmark.id, retry: f.retry}
	flush := func() error {
		if err := spool.Keep(ctx, &chunk); err != nil {
			return err
		}
		chunk.Reset()
		chunk.Source = f.source
		return f.bookmark.set(events.lastID)
	}
	var meta []record.Value
	if f.Meta {
		meta = []record.Value{record.Null(), record.Null()}
	}
	var err error
	if kind, _, _ := mime.ParseMediaType(header.Get("Content-Type")); kind != "text/event-stream" {
		if format := f.reading.Options.Format; (format == "lines" || format == "access_log") && !strings.Contains(strings.ToLower(f.Encoding), "utf-16") {
			body = &withoutKeepAlives{Reader: body}
		}
		err = packer.AddStream(&chunk, body, flush, meta...)
		return cmp.Or(flush(), err)
	}
	number := int64(0)
	err = events.read(body, flush, func(e event) {
		if number++; e.tooLong {
			reason := "the event is longer than `max_record`; raise that to read it"
			chunk.Refused = append(chunk.Refused, spi.Refused{Line: number, Bytes: slices.Clone(e.data[:min(len(e.data), 1<<10)]), Reason: reason})
			return
		}
		if f.Meta {
			if meta[0], meta[1] = validText(cmp.Or(e.name, "message")), record.Null(); events.lastID != "" {
				meta[1] = validText(events.lastID)
			}
		}
		packer.Add(&chunk, number, e.data, meta...)
	})
	f.retry = events.retry
	return err
}

// stallWatch ends a connection on which a read waits too long. The time that the job keeps us waiting does not count.
type stallWatch struct {
	io.Reader
	ctx   context.Context
	timer *time.Timer
	limit time.Duration
}

func (w *stallWatch) Read(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	n, err := w.Reader.Read(p)
	if w.timer.Stop(); err != nil && w.ctx.Err() != nil {
		err = context.Cause(w.ctx)
	}
	return n, err
}

// withoutKeepAlives leaves out empty lines, for the formats in which they would be records.
type withoutKeepAlives struct {
	io.Reader
	inLine bool
}

func (r *withoutKeepAlives) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	kept := 0
	for line := range bytes.Lines(p[:n]) {
		if r.inLine || len(bytes.TrimLeft(line, "\r\n")) > 0 {
			r.inLine = line[len(line)-1] != '\n'
			kept += copy(p[kept:], line)
		}
	}
	return kept, err
}
