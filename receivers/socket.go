package receivers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/receivers/internal/peers"
)

func init() {
	plugin.Register[Socket]("socket", "Reads from a TCP server, or from clients that connect to it.")
}

const (
	// serverPatience is how long a finite run tries a server that is not there.
	serverPatience = 3 * time.Second
	retryPause     = 100 * time.Millisecond
	// finiteStall is how long a finite run waits for a silent server, as it does for anything that is down.
	finiteStall = 5 * time.Minute
)

// Socket is the `socket` receiver.
type Socket struct {
	Connect        string         `weir:"connect,main" doc:"The server to read from, as host:port."`
	Listen         string         `weir:"listen" doc:"The address to take connections on; a port alone means loopback."`
	MaxConnections int            `weir:"max_connections" default:"1024" doc:"How many senders a listener serves at once; more are refused."`
	Linger         *time.Duration `weir:"linger" default:"5s" doc:"How long a sender must be still before its last record of multiline is taken as whole."`
	Stall          time.Duration  `weir:"stall" doc:"How long the server of connect may send nothing before it counts as down; by default 5m in a finite run, and otherwise for ever."`
	plugin.ReadOptions
}

// PlanReceiver implements [plugin.Receiver].
func (s *Socket) PlanReceiver(p *plugin.Planner) (plugin.ReceiverPlan, error) {
	var plan plugin.ReceiverPlan
	var addressErr, readingErr error
	switch {
	case s.Connect != "" && s.Listen != "":
		addressErr = plugin.BadOption("listen", "a socket either connects or listens; remove one, or join two sockets with union")
	case s.Listen != "" && s.Stall != 0:
		addressErr = plugin.BadOption("stall", "it is for a socket that connects; a listener's senders may be silent")
	case s.Connect != "":
		plan.Source, addressErr = clients.TCPAddress("connect", s.Connect, 1)
		plan.Listen = client{plan.Source, serverPatience, s.Stall}.run
	case s.Listen != "":
		plan.Source, addressErr = clients.TCPAddress("listen", s.Listen, 0)
		plan.Listen = func(ctx context.Context, env *plugin.ReceiverEnv, spool plugin.Spool) error {
			return s.server(plan.Source, spool).Run(ctx, env, spool)
		}
	default:
		addressErr = errors.New("socket needs an address: `connect: localhost:9999` or `listen: 9999`")
	}
	plan.Reading, readingErr = planStream(p, s.ReadOptions, s.Linger)
	return plan, errors.Join(addressErr, readingErr)
}

// client reads from one server.
type client struct {
	address  string
	patience time.Duration
	// stall is 0 if the mode decides.
	stall time.Duration
}

func (c client) run(ctx context.Context, env *plugin.ReceiverEnv, spool plugin.Spool) error {
	conn, err := c.dial(ctx, env.Mode)
	if err == nil {
		defer conn.Close()
		spool.Up()
		err = spool.Copy(ctx, c.address, c.watch(conn, env.Mode))
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil && env.Mode == plugin.Follow:
		return fmt.Errorf("%s closed the connection", c.address)
	case err != nil && env.Mode != plugin.Follow:
		return plugin.Fatal(err)
	}
	return err
}

func (c client) watch(conn net.Conn, mode plugin.Mode) net.Conn {
	if mode == plugin.Follow && c.stall == 0 {
		return conn
	}
	return &watchedConn{Conn: conn, stall: cmp.Or(c.stall, finiteStall)}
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

func (c client) dial(ctx context.Context, mode plugin.Mode) (net.Conn, error) {
	server := peers.Endpoint{Network: "tcp", Address: c.address}
	limit := backoff.WithMaxElapsedTime(c.patience)
	if mode == plugin.Follow {
		limit = backoff.WithMaxTries(1)
	}
	conn, err := backoff.Retry(ctx, func() (net.Conn, error) { return server.Connect(ctx) },
		backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)), limit)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s; start the server, or use `listen` to be one: %w", c.address, err)
	}
	return conn, nil
}

// server reads from everyone who connects.
func (s *Socket) server(address string, spool plugin.Spool) peers.Server {
	return peers.Server{
		At: peers.Endpoint{Network: "tcp", Address: address}, Most: s.MaxConnections,
		Handle: func(ctx context.Context, conn net.Conn, name string) error { return spool.Copy(ctx, name, conn) },
	}
}
