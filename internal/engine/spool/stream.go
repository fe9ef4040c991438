package spool

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

// errStill ends a read from a sender that has left whole lines waiting for long enough.
var errStill = errors.New("the sender is still")

type deadlineReader interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// interruptible returns a reader that stops blocking when ctx ends.
func interruptible(ctx context.Context, r io.Reader) (_ deadlineReader, release func() bool) {
	conn, ok := r.(deadlineReader)
	if !ok || conn.SetReadDeadline(time.Time{}) != nil {
		piped := pipeFrom(r)
		return piped, context.AfterFunc(ctx, func() { _ = piped.Close() })
	}
	return conn, context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })
}

// pipedReader gives deadlines to a reader that has none.
type pipedReader struct {
	net.Conn
	// err is what ended the reader. It is set before the pipe ends.
	err error
}

func pipeFrom(r io.Reader) *pipedReader {
	out, in := net.Pipe()
	piped := &pipedReader{Conn: out}
	go func() {
		// The wrapper hides any WriteTo, which would use a small buffer.
		_, piped.err = io.CopyBuffer(in, struct{ io.Reader }{r}, make([]byte, spi.ChunkBytes))
		_ = in.Close()
	}()
	return piped
}

func (p *pipedReader) Read(data []byte) (int, error) {
	n, err := p.Conn.Read(data)
	if errors.Is(err, io.EOF) && p.err != nil {
		return n, p.err
	}
	return n, err
}

// lingering reads for a cutter, and gives [errStill] once that has lingered on whole lines for as long as it may.
type lingering struct {
	ctx     context.Context
	source  deadlineReader
	cutter  *framing.Cutter
	reading *spi.Reading
	// deadline is zero unless the cutter lingers.
	deadline time.Time
}

func (l *lingering) Read(p []byte) (int, error) {
	switch lingers := l.cutter.Lingers(); {
	case !lingers && l.deadline.IsZero():
		return l.source.Read(p)
	case !lingers:
		l.deadline = time.Time{}
	case l.deadline.IsZero() || l.reading.Options.Multiline != "":
		// Each further line of a record renews the wait. Further lines that end with CR do not, or none would come out.
		l.deadline = time.Now().Add(l.reading.Linger)
	}
	_ = l.source.SetReadDeadline(l.deadline) // It fails only for a closed connection, which the read reports.
	if err := l.ctx.Err(); err != nil {      // The new deadline may have undone the interruption.
		return 0, err
	}
	n, err := l.source.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) && l.ctx.Err() == nil {
		return n, errStill
	}
	return n, err
}
