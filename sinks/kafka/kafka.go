// Package kafka is the sink for a Kafka topic. Only the step's option struct is promised to other modules.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Sink]("kafka", "Writes each row as a record of a Kafka topic, in transactions.")
}

// Sink is the kafka step anywhere but at the start of a job.
type Sink struct {
	Topic string `weir:"topic,main,required" doc:"The topic, which is created if it is missing."`
	kafka.Cluster
	Key         []string `weir:"key" doc:"The fields that make a record's key and so choose its partition; by default, the row's identity."`
	Tombstones  bool     `weir:"tombstones" doc:"Writes a removed row as its key with no value, as compacted topics expect."`
	Compression string   `weir:"compression" default:"snappy" oneof:"none,gzip,snappy,lz4,zstd" doc:"How batches of records are compressed."`
	MaxMessage  spi.Size `weir:"max_message" doc:"A larger record is a dead letter; by default, the topic's max.message.bytes."`
	Markers     string   `weir:"markers" default:"weir-markers" doc:"The compacted topic in which the sink notes what it has written."`
	spi.WriteOptions
}

// settings are the checked options.
type settings struct {
	*Sink
	job     string
	zone    *time.Location
	once    bool
	layout  tables.Layout
	writing *spi.Writing
}

func (s *Sink) destination() string { return s.String() + "/" + s.Topic }

// PlanSink implements [spi.Sink].
func (s *Sink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	options := s.WriteOptions
	options.Header = new(bool)
	writing, writingErr := options.Plan(p)
	layout := tables.Layout{Naming: tables.ByFields, Key: s.Key}
	if len(s.Key) == 0 {
		layout = tables.Plan(p, nil, nil)
	}
	problems := []error{writingErr, s.Check(), kafka.CheckTopic("topic", s.Topic), kafka.CheckTopic("markers", s.Markers)}
	if encoding, err := htmlindex.Get(s.Encoding); err == nil && strings.HasPrefix(fmt.Sprint(encoding), "UTF-16") {
		problems = append(problems, spi.BadOption("encoding", "UTF-16 is for files, which can start with its mark; choose another"))
	}
	if s.Topic == s.Markers {
		problems = append(problems, spi.BadOption("topic", "%q is the topic for markers; choose another", s.Topic))
	}
	if s.Tombstones && layout.Naming == tables.Inserted {
		problems = append(problems, spi.BadOption("tombstones", "these records are never removed, and have no key; leave it out"))
	}
	if s.MaxMessage != 0 && (s.MaxMessage < smallestLimit || s.MaxMessage > largestLimit) {
		problems = append(problems, spi.BadOption("max_message", "%d bytes is not between 1KiB and 64MiB", s.MaxMessage))
	}
	if err := errors.Join(problems...); err != nil {
		return spi.SinkPlan{}, err
	}
	planned := settings{s, p.Job, p.Zone, p.Once, layout, writing}
	plan := spi.SinkPlan{
		Destination: s.destination(), Promise: spi.ExactlyOnce, Reach: s.Reach(), Required: s.Key,
		Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) { return open(ctx, planned, env) },
	}
	if p.Once {
		plan.After = planned.removeMarker
	}
	return plan, nil
}
