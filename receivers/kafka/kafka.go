// Package kafka is the receiver for Kafka topics. Only the step's option struct is promised to other modules.
package kafka

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Register[Receiver]("kafka", "Reads the committed records of Kafka topics.")
}

// Receiver is the kafka step at the start of a job.
type Receiver struct {
	Topics  []string `weir:"topics,main" doc:"The topics to read."`
	Pattern string   `weir:"pattern,raw" doc:"A regular expression for the whole names of more topics to read, those made later too."`
	kafka.Cluster
	Group    string        `weir:"group" doc:"A consumer group to which committed offsets are reported, so that lag tools see them."`
	Start    string        `weir:"start" default:"earliest" doc:"Where a new job starts: earliest, latest, group for the group's offsets, or a time."`
	OnLoss   string        `weir:"on_loss" default:"stop" oneof:"stop,skip" doc:"What to do when records were deleted before they were read."`
	Discover time.Duration `weir:"discover" default:"5s" doc:"How often to look for new partitions and topics."`
	Meta     bool          `weir:"meta" doc:"Adds _topic, _partition, _offset, _key, _time and _headers to each record."`
	spi.ReadOptions
}

const fromGroup = "group"

// settings are the checked options.
type settings struct {
	*Receiver
	selection selection
	startTime time.Time
	reading   *spi.Reading
	scout     *scout
}

// PlanReceiver implements [spi.Receiver].
func (r *Receiver) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	var meta []string
	if r.Meta {
		meta = metaFields
	}
	reading, readingErr := framing.PlanMessages(r.ReadOptions, p, meta...)
	chosen, selectionErr := newSelection(r.Topics, r.Pattern)
	startTime, startErr := clients.ParseStart(r.Start, p.Zone, fromGroup)
	problems := []error{readingErr, selectionErr, startErr, r.Check()}
	if r.Start == fromGroup && r.Group == "" {
		problems = append(problems, spi.BadOption("start", "to start at a group's offsets, name it in `group`"))
	}
	if r.Discover < 10*time.Millisecond {
		problems = append(problems, spi.BadOption("discover", "%s is too short; the least is 10ms", r.Discover))
	}
	if err := errors.Join(problems...); err != nil {
		return spi.ReceiverPlan{}, err
	}
	planned := settings{r, chosen, startTime, reading, new(scout)}
	return spi.ReceiverPlan{
		Source: r.String() + "/" + chosen.String(), Reading: reading, Reach: r.Reach(), Spreads: true,
		Open: func(ctx context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
			return open(ctx, planned, env)
		},
	}, nil
}

// selection says which topics are read.
type selection struct {
	topics  []string // sorted
	pattern *regexp.Regexp
	source  string // of pattern
}

func newSelection(topics []string, pattern string) (selection, error) {
	s := selection{topics: slices.Compact(slices.Sorted(slices.Values(topics))), source: pattern}
	if len(topics) == 0 && pattern == "" {
		return s, spi.BadOption("topics", "name the topics to read, or give a `pattern` for them")
	}
	for _, topic := range s.topics {
		if strings.ContainsAny(topic, `*+?|[(^\`) {
			return s, spi.BadOption("topics", "%q is not a topic's name; give a regular expression in `pattern`", topic)
		}
		if err := kafka.CheckTopic("topics", topic); err != nil {
			return s, err
		}
	}
	if pattern == "" {
		return s, nil
	}
	_, err := regexp.Compile(pattern)
	if err == nil {
		s.pattern, err = regexp.Compile("^(?:" + pattern + ")$")
	}
	if err != nil {
		return s, spi.BadOption("pattern", "%w", err)
	}
	return s, nil
}

func (s selection) has(topic string) bool {
	_, listed := slices.BinarySearch(s.topics, topic)
	return listed || s.pattern != nil && topic != kafka.MarkerTopic && s.pattern.MatchString(topic)
}

func (s selection) String() string {
	if s.pattern == nil {
		return strings.Join(s.topics, ",")
	}
	return strings.Join(append(slices.Clone(s.topics), "~"+s.source), ",")
}
