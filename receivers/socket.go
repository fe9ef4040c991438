package receivers

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
	"github.com/weir/weir/receivers/internal/tcpclient"
)

func init() {
	spi.Register[Socket]("socket", "Reads from a TCP server, or from clients that connect to it.")
}

// Socket is the `socket` receiver.
type Socket struct {
	Connect        string         `weir:"connect,main" doc:"The server to read from, as host:port."`
	Listen         string         `weir:"listen" doc:"The address to take connections on; a port alone means loopback."`
	MaxConnections int            `weir:"max_connections" default:"1024" doc:"How many senders a listener serves at once; more are refused."`
	Linger         *time.Duration `weir:"linger" default:"5s" doc:"How long a sender must be still before its last record of multiline is taken as whole."`
	Stall          time.Duration  `weir:"stall" doc:"How long the server of connect may send nothing before it counts as down; by default 5m in a finite run, and otherwise for ever."`
	spi.ReadOptions
}

// PlanReceiver implements [spi.Receiver].
func (s *Socket) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	var plan spi.ReceiverPlan
	var addressErr, readingErr error
	switch {
	case s.Connect != "" && s.Listen != "":
		addressErr = spi.BadOption("listen", "a socket either connects or listens; remove one, or join two sockets with union")
	case s.Listen != "" && s.Stall != 0:
		addressErr = spi.BadOption("stall", "it is for a socket that connects; a listener's senders may be silent")
	case s.Connect != "":
		plan.Source, addressErr = clients.TCPAddress("connect", s.Connect, 1)
		plan.Listen = tcpclient.Client{Address: plan.Source, Patience: tcpclient.ServerPatience, Stall: s.Stall}.Run
	case s.Listen != "":
		plan.Source, addressErr = clients.TCPAddress("listen", s.Listen, 0)
		plan.Listen = func(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
			return s.server(plan.Source, spool).Run(ctx, env, spool)
		}
	default:
		addressErr = errors.New("socket needs an address: `connect: localhost:9999` or `listen: 9999`")
	}
	plan.Reading, readingErr = planStream(p, s.ReadOptions, s.Linger)
	return plan, errors.Join(addressErr, readingErr)
}

// server reads from everyone who connects.
func (s *Socket) server(address string, spool spi.Spool) peers.Server {
	return peers.Server{
		At: peers.Endpoint{Network: "tcp", Address: address}, Most: s.MaxConnections,
		Handle: func(ctx context.Context, conn net.Conn, name string) error { return spool.Copy(ctx, name, conn) },
	}
}
