package kafka

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const (
	noLimit = math.MaxInt64
	// retryPause comes before a survey that a failure has asked for, and so spaces all retries.
	retryPause = 500 * time.Millisecond
)

// begin finds the share's partitions, and where this run starts and stops in each.
func (r *reader) begin(ctx context.Context) error {
	if err := kafka.CheckVersion(ctx, r.surveyor.Load(), kafka.Reading); err != nil {
		return err
	}
	layout, err := r.survey(ctx)
	if err != nil {
		return err
	}
	if r.finite() && len(layout.Seats)+len(layout.Missing) == 0 {
		r.env.Log.Warn("no topic matches the pattern", "pattern", r.Pattern)
	}
	if err := r.settleOrigin(ctx, layout); err != nil {
		return err
	}
	if err := r.adopt(layout); err != nil {
		return err
	}
	if err := r.follow(layout); err != nil || !r.finite() {
		return err
	}
	limits, err := kafka.Offsets(ctx, r.client, namesOf(r.partitions), kafka.StableEnd)
	for _, p := range r.partitions {
		p.limit = limits[p.Partition]
	}
	return err
}

func namesOf(partitions []*partition) []kafka.Partition {
	names := make([]kafka.Partition, len(partitions))
	for i, p := range partitions {
		names[i] = p.Partition
	}
	return names
}

func (r *reader) survey(ctx context.Context) (kafka.Layout, error) {
	if r.selection.pattern == nil {
		return kafka.Survey(ctx, r.surveyor.Load(), r.selection.topics, nil)
	}
	layout, err := kafka.Survey(ctx, r.surveyor.Load(), nil, r.selection.has)
	layout.Missing = slices.DeleteFunc(slices.Clone(r.selection.topics), func(topic string) bool {
		_, found := layout.Seats[kafka.Partition{Topic: topic}]
		return found
	})
	return layout, err
}

// watch surveys the cluster at intervals, and soon after any failure.
func (r *reader) watch() {
	for {
		select {
		case <-r.life.Done():
			return
		case <-time.After(r.Discover):
		case <-r.resurvey:
			wait.For(r.life, retryPause)
		}
		layout, err := r.survey(r.life)
		r.post(func() error { return r.surveyed(layout, err) })
	}
}

func (r *reader) surveyed(layout kafka.Layout, err error) error {
	for _, p := range r.partitions {
		p.held = false
	}
	if err != nil {
		r.surveyErr = err
		nudge(r.resurvey)
		return nil
	}
	if !r.finite() {
		if err := r.adopt(layout); err != nil {
			return err
		}
	}
	return r.follow(layout)
}

// adopt adds the share's partitions that are new to this reader.
func (r *reader) adopt(layout kafka.Layout) (err error) {
	for name, seat := range layout.Seats {
		if r.known[name] != nil || !r.env.Share.Has(name.Topic, int(name.Number)) {
			continue
		}
		p := &partition{Partition: name, name: name.String(), end: unknown, limit: noLimit, checked: unknown}
		if saved, found := r.env.Positions[p.name]; !found {
			p.at, _ = r.origins.startOf(name, seat.TopicID)
			p.saved.offset = math.MinInt64
		} else if p.at, err = decodePosition(p.name, saved); err != nil {
			return err
		} else {
			p.saved = p.at
		}
		r.known[name], r.partitions = p, append(r.partitions, p)
		// A client learns from its own surveys where the brokers are.
		r.surveyor.Store(r.client)
	}
	return nil
}

// follow notes who leads each partition now, and which are no more. Those keep their positions, since a broker that is
// behind may deny a topic that exists.
func (r *reader) follow(layout kafka.Layout) error {
	for _, p := range r.partitions {
		seat, found := layout.Seats[p.Partition]
		p.gone = !found
		// A broker that is behind may still tell of the deleted topic. Believing it would read the new one twice.
		outdated := seat.TopicID == p.formerID && p.formerID != kafka.TopicID{}
		if found && !outdated {
			p.seat = seat
		}
		r.touch(p)
	}
	r.surveyErr, r.due = nil, true
	if len(layout.Missing) == 0 {
		return nil
	}
	missing := fmt.Errorf("there is no topic %s", strings.Join(slices.Sorted(slices.Values(layout.Missing)), " or "))
	if r.finite() {
		return spi.Fatal(fmt.Errorf("%w; create it, or correct `topics`", missing))
	}
	r.surveyErr = fmt.Errorf("%w yet", missing)
	nudge(r.resurvey)
	return nil
}
