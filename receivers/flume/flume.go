// Package flume is the `flume` receiver. Only its option struct is promised to other modules.
package flume

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
)

func init() {
	spi.Register[Flume]("flume", "Takes events from Flume's avro sink, or pulls them from agents that run Spark's SparkSink.")
}

const (
	defaultMaxCall spi.Size = 64 << 20
	largestMaxCall spi.Size = 1 << 30
	// An agent makes a list of the size that is asked for before it has any event.
	largestBatch = 1_000_000
	// farewell is how long a stop waits to acknowledge what is in the spool, which the agent would send again.
	farewell = 3 * time.Second
)

// Flume is the `flume` receiver.
type Flume struct {
	Listen         string        `weir:"listen,main" doc:"The address that agents' avro sinks send to; a port alone means loopback."`
	Pull           []string      `weir:"pull" doc:"The agents to pull from, each the host:port of a SparkSink."`
	Meta           bool          `weir:"meta" doc:"Adds each event's headers as the object _headers."`
	BatchSize      int           `weir:"batch_size" default:"1000" doc:"How many events a pull asks for at once."`
	Idle           time.Duration `weir:"idle" default:"5s" doc:"How long a finite run that pulls waits for events before it takes an agent for empty."`
	MaxCall        spi.Size      `weir:"max_call" doc:"The most that one batch of events may hold; 64MiB by default, or max_record if that is more."`
	MaxConnections int           `weir:"max_connections" default:"1024" doc:"How many agents a listener serves at once; more are refused."`
	clients.Certificates
	spi.ReadOptions
}

// PlanReceiver implements [spi.Receiver].
func (f *Flume) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	var meta []string
	if f.Meta {
		meta = []string{"_headers"}
	}
	reading, readingErr := framing.PlanMessages(f.ReadOptions, p, meta...)
	plan := spi.ReceiverPlan{Reading: reading}
	var run func(context.Context, *peers.Inbox) error
	var err error
	switch {
	case f.Listen != "" && len(f.Pull) > 0:
		err = spi.BadOption("pull", "flume either listens or pulls; remove one, or join two flume steps with union")
	case f.Listen != "":
		run, err = f.planPush(&plan)
	case len(f.Pull) > 0:
		run, err = f.planPull(&plan)
	default:
		err = errors.New("flume needs an address: `listen: 41414` for an avro sink, or `pull: localhost:41414` for a SparkSink")
	}
	if readingErr != nil {
		return plan, errors.Join(err, readingErr)
	}
	maxCall, maxRecord := f.MaxCall, reading.Options.MaxRecord
	if maxCall == 0 {
		maxCall = max(defaultMaxCall, maxRecord)
	}
	if maxCall < maxRecord || maxCall > largestMaxCall {
		err = errors.Join(err, spi.BadOption("max_call", "%d bytes is not between max_record (%d bytes) and 1GiB", maxCall, maxRecord))
	}
	plan.Listen = func(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
		// Any one event fits, with its headers.
		return run(ctx, &peers.Inbox{Env: env, Spool: spool, Reading: reading, Limit: int(maxCall) + headerBytes, Meta: newHeaders()})
	}
	return plan, err
}

func (f *Flume) planPush(plan *spi.ReceiverPlan) (func(context.Context, *peers.Inbox) error, error) {
	at, err := peers.TCP("listen", f.Listen, 0)
	if f.CAFile != "" && f.CertFile == "" {
		err = errors.Join(err, spi.BadOption("ca_file", "checking agents' certificates needs TLS; give cert_file and key_file too"))
	}
	plan.Source = at.Address
	return func(ctx context.Context, inbox *peers.Inbox) error {
		s, err := newSource(inbox, f.Certificates)
		if err != nil {
			return err
		}
		return inbox.Serve(ctx, at, f.MaxConnections, func(p *peers.Peer) error { return s.serve(ctx, p) })
	}, errors.Join(err, f.Check())
}

func (f *Flume) planPull(plan *spi.ReceiverPlan) (func(context.Context, *peers.Inbox) error, error) {
	var problems error
	var agents []peers.Endpoint
	pullers := map[string]puller{}
	for _, written := range f.Pull {
		at, err := peers.TCP("pull", written, 1)
		if problems = errors.Join(problems, err); !slices.Contains(agents, at) {
			agents, pullers[at.Address] = append(agents, at), puller{size: f.BatchSize, idle: f.Idle}
		}
	}
	if f.BatchSize < 1 || f.BatchSize > largestBatch {
		problems = errors.Join(problems, spi.BadOption("batch_size", "%d is not from 1 to %d", f.BatchSize, largestBatch))
	}
	if f.Given() {
		problems = errors.Join(problems, spi.BadOption("pull", "SparkSink has no TLS; remove the certificates, or use `listen` with an avro sink"))
	}
	addresses := peers.Addresses(agents)
	plan.Source, plan.Reach = strings.Join(slices.Sorted(slices.Values(addresses)), ","), f.Reach(addresses...)
	return func(ctx context.Context, inbox *peers.Inbox) error {
		running := map[string]*puller{}
		for address, fresh := range pullers {
			fresh.inbox, running[address] = inbox, &fresh
		}
		return inbox.Dial(ctx, agents, func(p *peers.Peer) error { return running[p.Name].pull(ctx, p) })
	}, problems
}

// makeDurable returns nil when the events that a peer holds may be acknowledged.
func makeDurable(ctx context.Context, inbox *peers.Inbox, p *peers.Peer) error {
	if err := p.Keep(); err != nil || inbox.Env.Mode == spi.Once {
		return err
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewell, cancel) })()
	return inbox.Spool.Sync(lasting)
}
