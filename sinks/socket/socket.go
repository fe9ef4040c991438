// Package socket is the sink that writes rows to a TCP server. Only the step's option struct is promised to other
// modules.
package socket

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

func init() { spi.Register[Sink]("socket", "Writes every row to a TCP server.") }

// Sink is the socket step.
type Sink struct {
	Connect string        `weir:"connect,main,required" doc:"The server to write to, as host:port."`
	Hold    time.Duration `weir:"hold" default:"1s" doc:"How long rows are kept after they have arrived, to be sent again if the connection breaks."`
	Timeout time.Duration `weir:"timeout" default:"1m" doc:"How long the server may take no bytes before the connection is given up."`
	spi.WriteOptions
}

// PlanSink implements [spi.Sink].
func (s *Sink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	address, addressErr := clients.TCPAddress("connect", s.Connect, 1)
	writing, formatErr := s.Plan(p)
	return spi.SinkPlan{
		Destination: address,
		Promise:     spi.AtLeastOnce, IgnoresIDs: true, Reach: clients.Certificates{}.Reach(address),
		Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			w := &writer{Sink: s, address: address, writing: writing, durable: env.Durable}
			if err := w.connect(ctx); err != nil {
				return nil, err
			}
			return w, nil
		},
	}, errors.Join(addressErr, formatErr)
}

// writer has no word from the server that it has read anything. What TCP does tell is that bytes have reached the
// server's machine, and that a server has closed without reading them, which resets the connection. So a delivery is
// durable once it has arrived and no reset has followed for a while, or the server has closed after reading it.
type writer struct {
	*Sink
	address string
	writing *spi.Writing

	// link is nil after a flush, until there are more rows.
	link    *link
	encoder spi.Encoder
	buffer  []byte
	held    []heldDelivery
	durable uint64
}

type heldDelivery struct {
	sequence uint64
	// end is how many bytes had been written by the end of it.
	end int64
	// arrived is when it was first seen to have reached the server's machine.
	arrived time.Time
}

func (w *writer) connect(ctx context.Context) (err error) {
	w.link, err = dial(ctx, w.address, w.Timeout)
	// Each connection is a stream of its own, with its own header.
	w.encoder = w.writing.NewEncoder()
	return err
}

func (w *writer) Write(ctx context.Context, d *spi.Delivery) (receipt spi.Receipt, err error) {
	if len(d.Blocks) > 0 {
		receipt.Refused, err = w.send(ctx, d)
	}
	switch {
	case err != nil || w.link == nil:
	case d.Flush:
		err = w.flush(ctx)
	default:
		err = w.release()
	}
	if receipt.Durable = w.durable; err != nil {
		err = fmt.Errorf("writing to %s: %w", w.address, err)
	}
	return receipt, err
}

func (w *writer) send(ctx context.Context, d *spi.Delivery) (refused []spi.RefusedRow, err error) {
	if w.link == nil {
		if err := w.connect(ctx); err != nil {
			return nil, err
		}
	}
	w.buffer = w.buffer[:0]
	for i, block := range d.Blocks {
		w.buffer = w.encoder.Append(w.buffer, block, func(row int, reason error) {
			refused = append(refused, spi.RefusedRow{Block: i, Row: row, Reason: reason})
		})
	}
	err = w.link.write(ctx, w.buffer)
	w.held = append(w.held, heldDelivery{sequence: d.Sequence, end: w.link.written})
	return refused, err
}

// release makes durable what has been held for long enough.
func (w *writer) release() error {
	arrived, err := w.link.arrived()
	if err != nil {
		return err
	}
	now := time.Now()
	for i := len(w.held) - 1; i >= 0 && w.held[i].arrived.IsZero(); i-- {
		if w.held[i].end <= arrived {
			w.held[i].arrived = now
		}
	}
	for len(w.held) > 0 && !w.held[0].arrived.IsZero() && now.Sub(w.held[0].arrived) >= w.Hold {
		w.durable, w.held = w.held[0].sequence, w.held[1:]
	}
	return nil
}

// flush ends the stream, and waits for the server to close in turn or for the hold to run out.
func (w *writer) flush(ctx context.Context) error {
	const pause = 2 * time.Millisecond
	if err := w.link.finish(); err != nil {
		return err
	}
	for len(w.held) > 0 {
		closed := w.link.closedInTurn()
		if err := w.release(); err != nil {
			return err
		}
		if last := len(w.held) - 1; closed && last >= 0 && !w.held[last].arrived.IsZero() {
			w.durable, w.held = w.held[last].sequence, nil
		}
		if !wait.For(ctx, pause) {
			return ctx.Err()
		}
	}
	return w.Close()
}

func (w *writer) Close() error {
	if w.link == nil {
		return nil
	}
	defer func() { w.link = nil }()
	return w.link.conn.Close()
}
