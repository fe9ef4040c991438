// Package nats is the sink for NATS and JetStream. Only the step's option struct is promised to other modules.
package nats

import (
	"context"
	"errors"
	"fmt"

	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Sink]("nats", "Publishes each row as a message to NATS, or exactly once to a JetStream stream.")
}

// Sink is the nats step.
type Sink struct {
	Subject string `weir:"subject,main,required" doc:"The subject to publish to."`
	Stream  string `weir:"stream" doc:"The JetStream stream that stores the subject, which is created if it is missing; without it, nothing is acknowledged."`
	client.Options
	spi.WriteOptions
}

// PlanSink implements [spi.Sink].
func (s *Sink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	server, serverErr := s.Options.Plan()
	writing, err := s.WriteOptions.Plan(p)
	if err := errors.Join(serverErr, err, client.CheckSubject(s.Subject, false), client.CheckStream(s.Stream)); err != nil {
		return spi.SinkPlan{}, err
	}
	plan := spi.SinkPlan{Destination: server.Name + "/" + s.Subject, Promise: spi.AtLeastOnce, Reach: server.Reach}
	if s.Stream != "" {
		plan.Destination, plan.Promise = plan.Destination+" in stream "+s.Stream, spi.ExactlyOnce
	}
	plan.Open = func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
		conn, err := server.Connect(ctx)
		if err != nil {
			return nil, err
		}
		plain := &plainWriter{conn: conn, subject: s.Subject, encoder: newEncoder(writing, s.WriteOptions, int(conn.MaxPayload()))}
		if s.Stream == "" {
			return plain, nil
		}
		w := &streamWriter{plainWriter: plain, env: env}
		if err := w.start(ctx, s.Stream); err != nil {
			_ = conn.Close()
			return nil, err
		}
		return w, nil
	}
	return plan, nil
}

// plainWriter calls a delivery durable once the server has read it.
type plainWriter struct {
	conn    *client.Conn
	subject string
	encoder *encoder
}

func (w *plainWriter) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	defer w.conn.CutOn(ctx)()
	messages, refused := w.encoder.encode(d)
	for _, m := range messages {
		if err := w.conn.Publish(w.subject, m.body); err != nil {
			return spi.Receipt{}, fmt.Errorf("publishing to %s: %w", w.subject, err)
		}
	}
	if len(messages) > 0 {
		if err := w.conn.FlushTimeout(client.Timeout); err != nil {
			return spi.Receipt{}, fmt.Errorf("publishing to %s: %w", w.subject, err)
		}
	}
	return spi.Receipt{Durable: d.Sequence, Refused: refused}, w.conn.Denied()
}

// Look implements [spi.Looker].
func (w *plainWriter) Look(ctx context.Context) error {
	defer w.conn.CutOn(ctx)()
	if err := w.conn.FlushTimeout(client.Timeout); err != nil {
		return fmt.Errorf("checking the connection for %s: %w", w.subject, err)
	}
	return nil
}

func (w *plainWriter) Close() error { return w.conn.Close() }
