// Package zeromq is the `zeromq` receiver. Only its option struct is promised to other modules.
//
// It speaks ZMTP 3.0 itself. The pure Go client allocates whatever size a frame claims, and greets the peers of a
// bound socket one at a time, so with it one bad sender could stop the job.
package zeromq

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/peers"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[ZeroMQ]("zeromq", "Reads from ZeroMQ publishers or pushers, as a SUB or PULL socket.")
}

const (
	// messageBytes is how much the parts of one message may hold beyond max_record.
	messageBytes = 48 << 20
	// topicBytes is as much of a message's start as is looked at for its topic.
	topicBytes = 4 << 10
)

// ZeroMQ is the `zeromq` receiver.
type ZeroMQ struct {
	Connect        []string `weir:"connect,main" doc:"The senders to connect to, each tcp://host:port or ipc://path."`
	Bind           string   `weir:"bind" doc:"The endpoint that senders connect to; a port alone means loopback, and tcp://*:5556 every interface."`
	Socket         string   `weir:"socket" default:"sub" oneof:"sub,pull" doc:"Our socket type: sub for senders that are PUB, pull for those that are PUSH."`
	Topics         []string `weir:"topics" doc:"The prefixes that a sub socket subscribes to; all messages by default."`
	StripTopic     bool     `weir:"strip_topic" doc:"Takes the topic, and one space after it, off the start of a message of one part."`
	Envelope       *int     `weir:"envelope" doc:"How many leading parts of a multipart message hold no records; 1 for sub and 0 for pull by default."`
	Meta           bool     `weir:"meta" doc:"Adds _topic: the first part of the envelope, or else the longest of the topics that the message starts with."`
	MaxConnections int      `weir:"max_connections" default:"1024" doc:"How many senders a bound socket serves at once; more are refused."`
	spi.ReadOptions
}

// PlanReceiver implements [spi.Receiver].
func (z *ZeroMQ) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	var meta []string
	if z.Meta {
		meta = []string{"_topic"}
	}
	reading, readingErr := framing.PlanMessages(z.ReadOptions, p, meta...)
	s, socketErr := z.planSocket()
	endpoints, endpointErr := z.planEndpoints()
	addresses := peers.Addresses(endpoints)
	plan := spi.ReceiverPlan{Reading: reading, Source: strings.Join(slices.Sorted(slices.Values(addresses)), ",")}
	if z.Bind == "" && !slices.ContainsFunc(endpoints, func(e peers.Endpoint) bool { return e.Network != "tcp" }) {
		plan.Reach = clients.Certificates{}.Reach(addresses...)
	}
	plan.Listen = func(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
		return z.run(ctx, &peers.Inbox{
			Env: env, Spool: spool, Reading: reading, Limit: int(reading.Options.MaxRecord) + messageBytes, Meta: topicOf, Grace: stopGrace,
		}, endpoints, s)
	}
	return plan, errors.Join(endpointErr, socketErr, readingErr)
}

func (z *ZeroMQ) run(ctx context.Context, inbox *peers.Inbox, endpoints []peers.Endpoint, s *socket) error {
	if z.Bind != "" {
		return inbox.Serve(ctx, endpoints[0], z.MaxConnections, s.receive)
	}
	return inbox.Dial(ctx, endpoints, s.receive)
}

func (z *ZeroMQ) planSocket() (s *socket, problems error) {
	s = &socket{kind: "SUB", senders: []string{"PUB", "XPUB"}, envelope: 1, strip: z.StripTopic, meta: z.Meta}
	s.dials, s.leaving = z.Bind == "", defaultLeaving
	if z.Socket == "pull" {
		s.kind, s.senders, s.envelope = "PULL", []string{"PUSH"}, 0
		if len(z.Topics) > 0 {
			problems = spi.BadOption("topics", "a pull socket gets every message; remove topics, or use `socket: sub`")
		}
	} else if s.topics = slices.Clone(z.Topics); len(s.topics) == 0 {
		s.topics = []string{""}
	}
	slices.SortStableFunc(s.topics, func(a, b string) int { return len(b) - len(a) })
	if len(s.topics) > 0 && len(s.topics[0]) >= topicBytes {
		problems = spi.BadOption("topics", "a topic has %d bytes; the most is %d", len(s.topics[0]), topicBytes-1)
	}
	if z.StripTopic && len(z.Topics) == 0 {
		problems = spi.BadOption("strip_topic", "only `topics` tell where a message's topic ends; list them")
	}
	if z.Envelope != nil {
		s.envelope = *z.Envelope
	}
	return s, problems
}

func (z *ZeroMQ) planEndpoints() (endpoints []peers.Endpoint, problems error) {
	switch {
	case z.Bind != "" && len(z.Connect) > 0:
		return nil, spi.BadOption("bind", "zeromq either connects or binds; remove one, or join two zeromq steps with union")
	case z.Bind != "":
		at, err := endpoint("bind", strings.Replace(z.Bind, "tcp://*:", "tcp://0.0.0.0:", 1), 0)
		return []peers.Endpoint{at}, err
	case len(z.Connect) == 0:
		return nil, errors.New("zeromq needs an endpoint: `connect: tcp://localhost:5556` or `bind: 5556`")
	}
	for _, written := range z.Connect {
		at, err := endpoint("connect", written, 1)
		// A second connection to a publisher would get each message twice.
		if problems = errors.Join(problems, err); !slices.Contains(endpoints, at) {
			endpoints = append(endpoints, at)
		}
	}
	return endpoints, problems
}

func endpoint(option, written string, lowestPort uint64) (peers.Endpoint, error) {
	switch transport, path, has := strings.Cut(written, "://"); {
	case has && transport == "ipc" && (strings.HasPrefix(path, "/") || strings.HasPrefix(path, "@")):
		return peers.Endpoint{Network: "unix", Address: path}, nil
	case has && transport != "tcp", strings.Contains(written, "*"):
		return peers.Endpoint{}, spi.BadOption(option, "%q is not tcp://host:port, or ipc:// and an absolute path", written)
	}
	return peers.TCP(option, written, lowestPort)
}

func topicOf(notes [][]byte) record.Value {
	if len(notes) == 0 {
		return record.Null()
	}
	return record.Text(record.View(notes[0]))
}
