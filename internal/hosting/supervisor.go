package hosting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const defaultTimeout = 30 * time.Second

// Conn leads to one running copy of a plugin.
type Conn interface {
	// Call sends a request and returns the reply, which is valid until the next call. It returns when ctx ends. After
	// an error the Conn is only closed.
	Call(ctx context.Context, request []byte) (reply []byte, err error)
	// Close ends the copy. It is called once, possibly during Call.
	Close()
}

// Dial starts a copy of a plugin.
type Dial func(log *slog.Logger) (Conn, error)

// exchange makes one call, and returns a reader of a good reply.
func exchange(ctx context.Context, conn Conn, request []byte, timeout time.Duration) (record.Reader, error) {
	limited := ctx
	if timeout > 0 {
		var cancel func()
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	reply, err := conn.Call(limited, request)
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		err = &protocol.Crash{Cause: fmt.Sprintf("it did not answer within %v", timeout), Hung: true}
	case err != nil:
	case len(reply) == 0:
		err = errGarbled
	case reply[0] == protocol.ReplyDone:
		return record.NewReader(reply[1:]), nil
	case reply[0] == protocol.ReplyError:
		err = errors.New(string(reply[1:]))
	case reply[0] == protocol.ReplyFatal:
		err = spi.Fatal(errors.New(string(reply[1:])))
	case reply[0] == protocol.ReplyCrash:
		err = &protocol.Crash{Cause: string(reply[1:])}
	default:
		err = errGarbled
	}
	return record.Reader{}, err
}

// supervisor keeps one copy of a plugin running for one actor, and finds the records that crash it.
type supervisor struct {
	step *hosted
	ctx  context.Context
	log  *slog.Logger
	// outages is nil for a receiver or sink, whose errors the engine shows and outlasts itself.
	outages spi.Outages
	timeout time.Duration
	conn    Conn
	hangUp  func()
	// size is how many records a call may have. It follows the plugin's pace, so that a slow one is not taken to hang.
	size    int
	warned  time.Time
	request []byte
	effects []effect
}

func (h *hosted) supervise(ctx context.Context, log *slog.Logger, outages spi.Outages) *supervisor {
	const firstSize = 64
	s := &supervisor{step: h, ctx: ctx, log: cmp.Or(log, slog.Default()), timeout: defaultTimeout, size: firstSize}
	s.outages = outages
	if outages != nil {
		outages.Trouble(nil) // so that the step has a health before its first outage
	}
	if h.timeout != nil {
		s.timeout = *h.timeout
	}
	return s
}

// start returns no [protocol.Crash], since no record is to blame.
func (s *supervisor) start() error {
	if s.conn != nil {
		return nil
	}
	conn, err := s.step.dial(s.log)
	if err == nil {
		closeOnce := sync.OnceFunc(conn.Close)
		release := context.AfterFunc(s.ctx, closeOnce)
		s.conn, s.hangUp = conn, func() {
			release()
			closeOnce()
		}
		timeout := s.timeout
		if timeout > 0 {
			timeout = max(timeout, defaultTimeout)
		}
		if _, err = exchange(s.ctx, conn, s.step.request(protocol.AskOpen), timeout); err == nil {
			return nil
		}
	}
	s.stop()
	return fmt.Errorf("cannot start the plugin: %w", blameless(err))
}

func blameless(err error) error {
	if crash, ok := errors.AsType[*protocol.Crash](err); ok {
		return errors.New(crash.Cause)
	}
	return err
}

func (s *supervisor) stop() {
	if s.conn != nil {
		s.hangUp()
		s.conn = nil
	}
}

// Close ends the plugin without waiting for the context to.
func (s *supervisor) Close() error {
	s.stop()
	return nil
}

// call sends s.request.
func (s *supervisor) call() (record.Reader, error) {
	if err := s.start(); err != nil {
		return record.Reader{}, err
	}
	return exchange(s.ctx, s.conn, s.request, s.timeout)
}

// callForEffects sends s.request, and leaves the reply in s.effects.
func (s *supervisor) callForEffects(kinds string, records, subjects int) error {
	r, err := s.call()
	if err == nil {
		s.effects, err = readEffects(s.effects[:0], &r, kinds, records, subjects)
	}
	return err
}

// each takes n records through the plugin. try makes one call for some of them, from the first up to an end that it
// may bring forward, and acts on the reply only if it is good.
//
// After a crash the plugin starts afresh, and calls shrink until one record has crashed it twice by itself. That one
// is blamed, provided that the plugin can answer a call with no records. Any other failure is an outage.
func (s *supervisor) each(n int, try func(from, to int) (end int, err error), blame func(index int, reason error)) error {
	if s.outages != nil {
		defer s.outages.Block()()
	}
	w := walk{supervisor: s, n: n, try: try, blame: blame, struck: -1}
	for w.from < n {
		if err := spi.Outlast(s.ctx, s.outages, w.advance); err != nil {
			return err
		}
	}
	return nil
}

// walk is how far [supervisor.each] has come.
type walk struct {
	*supervisor
	n     int
	try   func(from, to int) (end int, err error)
	blame func(index int, reason error)
	// from is the first record that is left. Those up to suspectsEnd were in a call that crashed, and struck has crashed
	// one by itself.
	from, suspectsEnd, struck int
	// hung says that a hang is shown as an outage, which the plugin's next answer ends.
	hung bool
}

// advance gets at least one record through the plugin, or blames it.
func (w *walk) advance() error {
	const narrowing = 16
	for {
		started := time.Now()
		end, err := w.try(w.from, min(w.n, w.from+w.size))
		if err == nil {
			w.pace(end, time.Since(started))
			w.passTo(end)
			return nil
		}
		w.stop()
		crash, crashed := errors.AsType[*protocol.Crash](err)
		// A sink that hangs is more likely to be waiting for its destination than to be choking on a row.
		if !crashed || crash.Hung && w.step.Kind == spi.KindSink {
			w.size = max(1, w.size/narrowing)
			return err
		}
		w.report(crash)
		switch {
		case end-w.from > 1:
			w.size, w.suspectsEnd = max(1, (end-w.from)/narrowing), end
		case w.struck != w.from:
			w.size, w.struck = 1, w.from
		default:
			if _, err := w.try(w.from, w.from); err != nil {
				w.stop()
				w.struck = -1 // the record has two more chances once the plugin works
				return fmt.Errorf("the plugin fails even with no records: %w", blameless(err))
			}
			w.blame(w.from, crash)
			w.suspectsEnd = 0
			w.passTo(end)
			return nil
		}
	}
}

// pace fits the size of calls to how long one took.
func (w *walk) pace(end int, took time.Duration) {
	const largestSize = 1 << 22
	if w.timeout > 0 && took > w.timeout/2 {
		w.size = max(1, w.size/2)
	} else if end >= w.suspectsEnd && end-w.from == w.size && (w.timeout == 0 || took < w.timeout/16) {
		w.size = min(8*w.size, largestSize)
	}
}

func (w *walk) passTo(end int) {
	w.from = end
	if w.hung {
		w.hung = false
		w.outages.Trouble(nil)
	}
}

func (w *walk) report(crash *protocol.Crash) {
	if crash.Hung && w.outages != nil {
		w.hung = true
		w.outages.Trouble(crash)
	}
	if time.Since(w.warned) > 10*time.Second {
		w.warned = time.Now()
		w.log.Warn("starting the plugin again", "cause", crash.Cause)
	}
}
