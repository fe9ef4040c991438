// Package tcpclient copies what a TCP server sends to a spool.
package tcpclient

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
)

const (
	// ServerPatience is how long a finite run tries a server that is not there.
	ServerPatience = 3 * time.Second
	retryPause     = 100 * time.Millisecond
	// finiteStall is how long a finite run waits for a silent server, as it does for anything that is down.
	finiteStall = 5 * time.Minute
)

// Client reads from one server.
type Client struct {
	Address string
	// Patience is how long a finite run tries to connect.
	Patience time.Duration
	// Stall is how long the server may be silent. If it is 0, the mode decides.
	Stall time.Duration
}

// Run connects, and copies until the server closes the connection or ctx ends.
func (c Client) Run(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
	conn, err := c.dial(ctx, env.Mode)
	if err == nil {
		defer conn.Close()
		spool.Up()
		err = spool.Copy(ctx, c.Address, c.watch(conn, env.Mode))
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil && env.Mode == spi.Follow:
		return fmt.Errorf("%s closed the connection", c.Address)
	case err != nil && env.Mode != spi.Follow:
		return spi.Fatal(err)
	}
	return err
}

func (c Client) watch(conn net.Conn, mode spi.Mode) net.Conn {
	if mode == spi.Follow && c.Stall == 0 {
		return conn
	}
	return &watchedConn{Conn: conn, stall: cmp.Or(c.Stall, finiteStall)}
}

// watchedConn breaks once its reads have waited too long for a byte. The time that the job keeps us waiting does not
// count. It uses no deadline, since the spool sets its own.
type watchedConn struct {
	net.Conn
	stall, waited time.Duration
}

func (c *watchedConn) Read(p []byte) (int, error) {
	began := time.Now()
	timer := time.AfterFunc(c.stall-c.waited, func() { _ = c.Close() })
	n, err := c.Conn.Read(p)
	if !timer.Stop() {
		return n, fmt.Errorf("%s has sent nothing for %v; raise `stall` if it can be so quiet", c.RemoteAddr(), c.stall)
	}
	c.waited += time.Since(began)
	if n > 0 {
		c.waited = 0
	}
	return n, err
}

func (c Client) dial(ctx context.Context, mode spi.Mode) (net.Conn, error) {
	server := peers.Endpoint{Network: "tcp", Address: c.Address}
	limit := backoff.WithMaxElapsedTime(c.Patience)
	if mode == spi.Follow {
		limit = backoff.WithMaxTries(1)
	}
	conn, err := backoff.Retry(ctx, func() (net.Conn, error) { return server.Connect(ctx) },
		backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)), limit)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s; start the server, or use `listen` to be one: %w", c.Address, err)
	}
	return conn, nil
}
