package sqldb

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/wait"
)

var errHung = errors.New("the server has stopped answering, on a new connection too")

// watchedConn tells a slow statement from a server that hangs, which no deadline can: while a statement gives nothing,
// it opens another connection now and then. Any answer to that, even a refusal, shows that the server is alive.
type watchedConn struct {
	Conn
	database *Database
	// peer is the server's address. That another of the dsn's hosts answers says nothing about this one.
	peer string
	// heard says that a row has come since the last look.
	heard atomic.Bool
}

func (c *watchedConn) Exec(ctx context.Context, statement string, values ...Cell) error {
	return c.watch(ctx, func(ctx context.Context) error { return c.Conn.Exec(ctx, statement, values...) })
}

func (c *watchedConn) Query(ctx context.Context, statement string, values []Cell, rows Rows) error {
	take := rows.Row
	rows.Row = func(cells []Cell) error {
		if !c.heard.Load() {
			c.heard.Store(true)
		}
		return take(cells)
	}
	return c.watch(ctx, func(ctx context.Context) error { return c.Conn.Query(ctx, statement, values, rows) })
}

func (c *watchedConn) watch(ctx context.Context, run func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	prober := time.AfterFunc(c.database.probeAfter, func() {
		for !c.hangs(ctx) {
			if !wait.For(ctx, c.database.probeAfter) {
				return
			}
		}
		cancel(errHung)
	})
	defer prober.Stop()
	err := run(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errHung) {
		return errHung
	}
	return err
}

func (c *watchedConn) hangs(ctx context.Context) bool {
	if c.heard.Swap(false) {
		return false
	}
	probe, _, err := c.database.dial(ctx, c.peer)
	if err == nil {
		_ = probe.Close() // it has done its work
	}
	return errors.Is(err, context.DeadlineExceeded) && !c.heard.Load()
}
