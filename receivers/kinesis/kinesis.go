// Package kinesis is the receiver for Amazon Kinesis data streams. Only the step's option struct is promised to other
// modules.
package kinesis

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Receiver]("kinesis", "Reads every shard of an Amazon Kinesis data stream.")
}

// Receiver is the kinesis step.
type Receiver struct {
	Stream string `weir:"stream,main,required" doc:"The stream's name or ARN."`
	clients.AWS
	Start  string        `weir:"start" default:"earliest" doc:"Where a new job starts: earliest, latest, or a time."`
	OnLoss string        `weir:"on_loss" default:"stop" oneof:"stop,skip" doc:"What to do when records may have expired before they were read."`
	Poll   time.Duration `weir:"poll" default:"1s" doc:"How long to wait before asking again for a shard that has nothing more."`
	Meta   bool          `weir:"meta" doc:"Adds _topic (the stream), _partition (the shard), _offset, _key and _time to each record."`
	spi.ReadOptions
}

// settings are the checked options.
type settings struct {
	*Receiver
	account clients.AWS
	// One of name and arn is set.
	name, arn *string
	startTime time.Time
	reading   *spi.Reading
}

// PlanReceiver implements [spi.Receiver].
func (r *Receiver) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	var meta []string
	if r.Meta {
		meta = []string{"_topic", "_partition", "_offset", "_key", "_time"}
	}
	reading, readingErr := framing.PlanMessages(r.ReadOptions, p, meta...)
	startTime, startErr := clients.ParseStart(r.Start, p.Zone)
	planned := settings{Receiver: r, account: r.AWS, startTime: startTime, reading: reading}
	if err := errors.Join(readingErr, startErr, r.Check(), planned.nameStream()); err != nil {
		return spi.ReceiverPlan{}, err
	}
	return spi.ReceiverPlan{
		Source: r.Stream, Reading: reading, Reach: r.Reach(),
		ReadRange: (&rangeReader{settings: planned}).read, RangesWait: true,
		Open: func(ctx context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
			return open(ctx, planned, env)
		},
	}, nil
}

func (s *settings) nameStream() error {
	if regexp.MustCompile(`^[\w.-]{1,128}$`).MatchString(s.Stream) {
		s.name = &s.Stream
		return nil
	}
	parsed, err := arn.Parse(s.Stream)
	if err != nil || parsed.Service != "kinesis" {
		return spi.BadOption("stream", "%q is neither a stream's ARN nor a name of up to 128 letters, digits, dots, dashes and underscores", s.Stream)
	}
	if s.Region != "" && s.Region != parsed.Region {
		return spi.BadOption("region", "the stream's ARN is in %s; leave this out", parsed.Region)
	}
	s.arn, s.account.Region = &s.Stream, parsed.Region
	return nil
}

func (s *settings) shortName() string { return s.Stream[strings.LastIndexByte(s.Stream, '/')+1:] }
