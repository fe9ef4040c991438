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

// supervisor keeps one copy of a plugin running for one actor, and finds the records that crash it.
type supervisor struct {
	step *hosted
	ctx  context.Context
	log  *slog.Logger
	// outages is nil for a receiver or sink, whose errors the engine shows and retries itself.
	outages spi.Outages
	timeout time.Duration
	conn    Conn
	hangUp  func()
	// size is how many records a call may have. It follows the plugin's pace, so that a slow plugin does not time out.
	size int
	// warned is when a restart was last logged.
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

// start starts and opens the plugin, unless it is running. The error is never a [protocol.Crash], since no record is
// to blame.
func (s *supervisor) start() error {
	if s.conn != nil {
		return nil
	}
	if err := s.dialAndOpen(); err != nil {
		s.stop()
		return fmt.Errorf("cannot start the plugin: %w", blameless(err))
	}
	return nil
}

func (s *supervisor) dialAndOpen() error {
	conn, err := s.step.dial(s.log)
	if err != nil {
		return err
	}
	closeOnce := sync.OnceFunc(conn.Close)
	release := context.AfterFunc(s.ctx, closeOnce)
	s.conn = conn
	s.hangUp = func() {
		release()
		closeOnce()
	}
	timeout := s.timeout
	if timeout > 0 {
		timeout = max(timeout, defaultTimeout)
	}
	_, err = exchange(s.ctx, conn, s.step.request(protocol.AskOpen), timeout)
	return err
}

// blameless turns a crash into a plain error, which counts as an outage and makes no dead letter.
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

// Close ends the plugin without waiting for the context to end.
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
func (s *supervisor) callForEffects(allowed effectKinds, records, subjects int) error {
	r, err := s.call()
	if err == nil {
		s.effects, err = readEffects(s.effects[:0], &r, allowed, records, subjects)
	}
	return err
}
