// Package nats is the receiver for NATS and JetStream. Only the step's option struct is promised to other modules.
package nats

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/internal/clients"
	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/credentials"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[Receiver]("nats", "Receives the messages of a NATS subject, or reads them exactly once from a JetStream stream.")
}

// Receiver is the nats step.
type Receiver struct {
	Subject string   `weir:"subject,main" doc:"The subject, which may have wildcards; with stream, all of the stream's by default."`
	Stream  string   `weir:"stream" doc:"The JetStream stream to read; without it, only what is published while the job runs is received."`
	Start   string   `weir:"start" doc:"Where a new job starts in a stream: earliest (the default), latest, or a time."`
	OnLoss  string   `weir:"on_loss" oneof:"stop,skip" doc:"What to do when a stream has dropped messages that were not read: stop (the default) or skip."`
	Queue   string   `weir:"queue" doc:"A queue group, whose members share the messages; not with stream."`
	Buffer  spi.Size `weir:"buffer" default:"64MiB" doc:"Without stream, how much may wait in memory before messages are dropped."`
	Meta    bool     `weir:"meta" doc:"Adds _topic (the subject) and _headers, and from a stream _offset (the sequence) and _time."`
	client.Options
	spi.ReadOptions
}

// source is the checked options.
type source struct {
	*Receiver
	server  *client.Server
	reading *spi.Reading
	// since is Start, if that is a time.
	since time.Time
}

// PlanReceiver implements [spi.Receiver].
func (r *Receiver) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	var meta []string
	if r.Meta {
		if meta = []string{"_topic", "_headers"}; r.Stream != "" {
			meta = append(meta, "_offset", "_time")
		}
	}
	s := &source{Receiver: r}
	var serverErr, readingErr error
	s.server, serverErr = r.Options.Plan()
	s.reading, readingErr = framing.PlanMessages(r.ReadOptions, p, meta...)
	if err := errors.Join(serverErr, readingErr, s.check(p.Zone)); err != nil {
		return spi.ReceiverPlan{}, err
	}
	plan := spi.ReceiverPlan{Source: s.server.Name + "/" + r.Subject, Reading: s.reading, Reach: s.server.Reach}
	if r.Stream == "" {
		plan.Listen = s.listen
		return plan, nil
	}
	plan.Source += " in stream " + r.Stream
	plan.Open = s.open
	return plan, nil
}

func (s *source) check(zone *time.Location) error {
	problems := []error{client.CheckStream(s.Stream)}
	bad := func(option, format string, args ...any) {
		problems = append(problems, spi.BadOption(option, format, args...))
	}
	if s.Subject != "" {
		problems = append(problems, client.CheckSubject(s.Subject, true))
	} else if s.Stream == "" {
		bad("subject", "give a subject, a stream or both")
	}
	if s.Stream == "" && s.Start != "" {
		bad("start", "only a stream keeps earlier messages, so it needs stream")
	} else if s.Start != "" {
		var err error
		s.since, err = clients.ParseStart(s.Start, zone)
		problems = append(problems, err)
	}
	if s.Stream == "" && s.OnLoss != "" {
		bad("on_loss", "it needs stream; without one, dropped messages are counted in a dead letter")
	}
	if s.Stream != "" && s.Queue != "" {
		bad("queue", "a job reads all of a stream; leave out queue or stream")
	} else if strings.ContainsAny(s.Queue, " \t\r\n") {
		bad("queue", "%q has white space, which a group's name cannot", s.Queue)
	}
	return errors.Join(problems...)
}

// headersOf joins the values of a repeated header with commas.
func headersOf(header nats.Header, screen *credentials.Screen) record.Value {
	if len(header) == 0 {
		return record.Object(nil)
	}
	fields := make([]record.Field, 0, len(header))
	for _, name := range slices.Sorted(maps.Keys(header)) {
		fields = screen.Append(fields, validText(name), record.Text(validText(strings.Join(header[name], ", "))))
	}
	return record.Object(record.Unique(fields))
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// signal wakes whoever waits on a channel of capacity one, and never blocks.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
