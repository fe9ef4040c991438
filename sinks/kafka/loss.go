package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/plugin/spi"
)

// look is what a writer saw of its topic.
type look struct {
	// ends has the end of each partition, unless the topic held no record.
	ends map[kafka.Partition]int64
	// marker was the writer's at that time.
	marker marker
}

// retention is what a topic's configuration says of the records that it keeps.
type retention struct {
	// age is how long a record is sure to be kept. It is 0 if the configuration is hidden or compaction alone decides.
	age time.Duration
	// bySize says that a record may go sooner, when later ones push it out.
	bySize bool
}

func retentionOf(config map[string]string) retention {
	millis, err := strconv.ParseInt(config["retention.ms"], 10, 64)
	if err != nil || !strings.Contains(config[cleanupPolicy], "delete") {
		return retention{}
	}
	kept := retention{age: math.MaxInt64, bySize: config["retention.bytes"] != "-1"}
	if millis >= 0 && millis < kept.age.Milliseconds() {
		kept.age = time.Duration(millis) * time.Millisecond
	}
	if config["retention.bytes"] == "0" {
		kept.age = 0
	}
	return kept
}

// keeps reports whether the last records that a marker tells of are too young to have expired, under the retention of
// their time and that of today. It leaves a tenth for the difference between our clock and the broker's.
func (r retention) keeps(m marker) bool {
	age := min(r.age, m.Retention)
	return age > 0 && time.Since(m.Written) < age-age/10
}

// Look implements [spi.Looker].
func (w *writer) Look(ctx context.Context) error {
	if err := persist(ctx, w.lookForLoss); err != nil {
		return fmt.Errorf("kafka at %s: %w", w.Cluster, err)
	}
	return nil
}

// lookForLoss returns a [spi.Lost] error if the topic that the marker tells of was deleted, made anew or emptied.
func (w *writer) lookForLoss(ctx context.Context) error {
	before := w.lastLook
	if w.marker.Destination != w.destination() {
		return nil
	}
	layout, err := kafka.Survey(ctx, w.client, []string{w.Topic}, nil)
	if err != nil {
		return err
	}
	if what := w.replacement(layout); what != "" {
		return w.confirmReplacement(ctx, what)
	}
	now := look{marker: w.marker}
	if w.marker.Written.IsZero() {
		w.lastLook = now
		return nil
	}
	partitions := layout.Partitions(w.Topic)
	if len(partitions) == 0 {
		return fmt.Errorf("topic %s: %w", w.Topic, errNotYet)
	}
	starts, ends, err := w.bounds(ctx, partitions)
	if err != nil {
		return err
	}
	switch {
	case reached(nil, ends): // the only sign of a new topic where topics have no ids
		err = w.lost(madeAnew)
	case reached(starts, ends):
		err = w.judgeEmpty(ctx)
	case before.ends != nil && reached(starts, before.ends):
		now.ends = ends
		err = w.judgeRefilled(ctx, before.marker)
	default:
		now.ends = ends
	}
	if err == nil {
		w.lastLook = now
	}
	return err
}

// bounds asks for the starts first, so that they cannot have passed the ends.
func (w *writer) bounds(ctx context.Context, partitions []kafka.Partition) (starts, ends map[kafka.Partition]int64, err error) {
	if starts, err = kafka.Offsets(ctx, w.client, partitions, kafka.Start); err != nil {
		return nil, nil, err
	}
	ends, err = kafka.Offsets(ctx, w.client, partitions, kafka.End)
	return starts, ends, err
}

// reached reports whether no partition's offset is below its end. An offset that is left out is 0.
func reached(offsets, ends map[kafka.Partition]int64) bool {
	for p, end := range ends {
		if offsets[p] < end {
			return false
		}
	}
	return true
}

// What can happen to a topic.
const (
	deleted  = "has been deleted"
	madeAnew = "has been deleted and created again"
	emptied  = "has been emptied"
)

func (w *writer) lost(what string) error {
	return spi.Lost.Wrap(fmt.Errorf("topic %s %s", w.Topic, what))
}

// replacement says what has become of the marker's topic, or nothing if the layout still has it.
func (w *writer) replacement(layout kafka.Layout) string {
	var known kafka.TopicID
	copy(known[:], w.marker.TopicID)
	switch {
	case len(layout.Missing) > 0:
		return deleted
	case known.Differs(layout.Seats[kafka.Partition{Topic: w.Topic}].TopicID):
		return madeAnew
	}
	return ""
}

// confirmReplacement asks every broker, since one that is behind may deny a topic or tell of an earlier one.
func (w *writer) confirmReplacement(ctx context.Context, what string) error {
	for _, broker := range w.client.DiscoveredBrokers() {
		layout, err := kafka.Survey(ctx, broker, []string{w.Topic}, nil)
		if err != nil {
			return err
		}
		if w.replacement(layout) == "" {
			return fmt.Errorf("the brokers disagree on whether topic %s %s: %w", w.Topic, what, errNotYet)
		}
	}
	if w.marker.sequence == 0 {
		return fmt.Errorf("topic %s %s", w.Topic, what) // it held nothing of ours, and the next writer starts afresh
	}
	return w.lost(what)
}

// judgeEmpty tells a topic that was emptied from one whose records have expired.
func (w *writer) judgeEmpty(ctx context.Context) error {
	config, err := w.describe(ctx, w.Topic)
	if err != nil {
		return err
	}
	if retentionOf(config).keeps(w.marker) {
		return w.lost(emptied)
	}
	// The marker forgets the records, or a longer retention would one day make them seem too young.
	expired := w.marker
	expired.Written = time.Time{}
	if err := w.transact(ctx, nil, &expired); err != nil {
		return fmt.Errorf("writing to topic %s: %v", w.Markers, err) //nolint:errorlint // the transaction cannot be tried again
	}
	w.marker = expired
	return nil
}

// judgeRefilled is for a topic that has lost all that it held at the last look, and has been written to since.
func (w *writer) judgeRefilled(ctx context.Context, then marker) error {
	config, err := w.describe(ctx, w.Topic)
	if err != nil {
		return err
	}
	if kept := retentionOf(config); kept.keeps(then) && !kept.bySize {
		return w.lost(emptied)
	}
	return nil
}

// judgeLostMarker returns the loss that a marker shows which is behind the job. The topic may still hold earlier rows.
func (w *writer) judgeLostMarker(ctx context.Context) error {
	layout, err := kafka.Survey(ctx, w.client, []string{w.Topic}, nil)
	if err != nil {
		return err
	}
	starts, ends, err := w.bounds(ctx, layout.Partitions(w.Topic))
	if err != nil {
		return err
	}
	if reached(starts, ends) {
		return spi.Lost.Wrap(fmt.Errorf("topic %s has lost this sink's last marker, and %s holds no records", w.Markers, w.Topic))
	}
	return spi.Reverted.Wrap(fmt.Errorf("topic %s has lost this sink's last marker, so %s may have lost records too", w.Markers, w.Topic))
}
