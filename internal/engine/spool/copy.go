package spool

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

// Copy implements [spi.Spool].
func (s *Spool) Copy(ctx context.Context, source string, r io.Reader) error {
	cutter, err := framing.NewCutter(s.plan.Reading, s.plan.Projection, 0, nil)
	if err != nil {
		return err
	}
	reading, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	conn, release := interruptible(reading, r)
	defer release()
	r = conn
	// A finite run comes to the end of the stream, so its records need not depend on when the sender pauses.
	if s.env.Mode == spi.Follow {
		r = &lingering{ctx: reading, source: conn, cutter: cutter, reading: s.plan.Reading}
	}
	r, leave := s.senders.admit(reading, interrupt, r, cutter)
	defer leave()

	c := &copier{spool: s, source: source, cutter: cutter}
	if err := c.copy(ctx, r); err != nil {
		return c.abandon(ctx, err)
	}
	return nil
}

// copier cuts one sender's stream into chunks of whole records, and spools them.
type copier struct {
	spool  *Spool
	source string
	cutter *framing.Cutter
	chunk  spi.Chunk
}

// copy returns nil at the end of the stream.
func (c *copier) copy(ctx context.Context, r io.Reader) error {
	for {
		err := c.keepAll(ctx, func() error { return c.cutter.Cut(r, &c.chunk) })
		ended := err == io.EOF //nolint:errorlint // readers give it bare
		// Whole lines are records even if the stream has broken, or has only gone still.
		if ended || !spi.IsFatal(err) && c.cutter.Lingers() {
			failure := c.keepAll(ctx, func() error { return c.cutter.Finish(&c.chunk) })
			if !errors.Is(failure, io.EOF) {
				err = failure
			} else if ended {
				return nil
			}
		}
		if !errors.Is(err, errStill) {
			return err
		}
	}
}

// abandon makes a dead letter of the unfinished record of a stream that has broken, and returns the error to report.
func (c *copier) abandon(ctx context.Context, err error) error {
	// One sender's bytes that fit no format cost that sender its connection, and do not end the job.
	if spi.IsFatal(err) && !errors.Is(err, errWrite) {
		err = errors.New(err.Error())
	}
	if !spi.IsFatal(err) {
		err = cmp.Or(ctx.Err(), err)
	}
	reason := "reading ended in this record: " + err.Error()
	if ctx.Err() != nil {
		reason = "the job was stopped before the end of this record came"
	}
	failure := c.keepAll(ctx, func() error {
		if !c.cutter.Pending() {
			return io.EOF
		}
		c.cutter.Abandon(&c.chunk, reason)
		return nil
	})
	if spi.IsFatal(failure) {
		return failure
	}
	return err
}

// keepAll spools each chunk that fill gives, and returns the error that it ends with.
func (c *copier) keepAll(ctx context.Context, fill func() error) error {
	for {
		c.chunk.Reset()
		if cap(c.chunk.Data) > 4*c.spool.senders.share() {
			c.chunk.Data = nil // It grew for a long record, or when there were fewer senders.
		}
		if err := fill(); err != nil {
			return err
		}
		c.chunk.Source = c.source
		if err := c.spool.Keep(ctx, &c.chunk); err != nil {
			return err
		}
	}
}
