package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/plugin/spi"
)

// marker is a record in the first partition of the markers' topic, written in the transaction of each delivery. Its
// key is the writer's transactional id, and its value the delivery's sequence. A header holds the other fields as JSON,
// by which a later writer can tell that the topic has lost its records. They are empty if the header is missing.
type marker struct {
	sequence uint64
	// Destination is what the fields below are about. An edit may give the sink another.
	Destination string `json:"destination"`
	TopicID     []byte `json:"topic_id"`
	// Written is when the topic was last given a record. It is zero before the first, and once all have expired.
	Written time.Time `json:"written,omitzero"`
	// Retention is how long the topic then promised to keep a record, or 0 if that is unknown.
	Retention time.Duration `json:"retention,omitzero"`
}

const markerHeader = "weir"

// name is the transactional id. Every writer of one instance has the same, so each fences off the one before.
func (s settings) name(env *spi.SinkEnv) string { return "weir-" + s.job + "-" + env.Instance }

// markerRecord returns the record that holds m, or that removes the marker if m is nil.
func (w *writer) markerRecord(m *marker) (*kgo.Record, error) {
	record := &kgo.Record{Topic: w.Markers, Key: []byte(w.name(w.env))}
	if m == nil {
		return record, nil
	}
	header, err := json.Marshal(m)
	record.Value = strconv.AppendUint(nil, m.sequence, 10)
	record.Headers = []kgo.RecordHeader{{Key: markerHeader, Value: header}}
	return record, err
}

func parseMarker(record *kgo.Record) (m marker, err error) {
	if record.Value == nil {
		return m, nil
	}
	m.sequence, err = strconv.ParseUint(string(record.Value), 10, 64)
	for _, header := range record.Headers {
		if err == nil && header.Key == markerHeader {
			err = json.Unmarshal(header.Value, &m)
		}
	}
	if err != nil {
		return m, spi.Fatal(fmt.Errorf("offset %d is not a marker; only weir may write to this topic", record.Offset))
	}
	return m, nil
}

// readMarker finds the last committed marker, if there is one. Earlier writers must have been fenced.
func (w *writer) readMarker(ctx context.Context) error {
	log := kafka.Partition{Topic: w.Markers}
	layout, err := kafka.Survey(ctx, w.client, []string{w.Markers}, nil)
	if err != nil {
		return err
	}
	starts, err := kafka.Offsets(ctx, w.client, []kafka.Partition{log}, kafka.Start)
	if err != nil {
		return err
	}
	// Not the stable end: ours may lie behind another job's open transaction, which must then be waited for.
	ends, err := kafka.Offsets(ctx, w.client, []kafka.Partition{log}, kafka.End)
	if err != nil {
		return err
	}
	// Ours is most likely near the end.
	for end, span := ends[log], int64(1024); end > starts[log]; end, span = end-span, span*8 {
		want := kafka.Want{Partition: log, Seat: layout.Seats[log], Offset: max(end-span, starts[log])}
		if found, err := w.scanMarkers(ctx, want, end); found || err != nil {
			return err
		}
	}
	return nil
}

// scanMarkers reads from an offset to at least end, and keeps the last of this writer's markers.
func (w *writer) scanMarkers(ctx context.Context, want kafka.Want, end int64) (found bool, err error) {
	unpacker, name := kafka.NewUnpacker(w.client), w.name(w.env)
	for moved := time.Now(); want.Offset < end; {
		stretch := &kafka.Fetch(ctx, w.client, []kafka.Want{want}, 1<<20, 500*time.Millisecond)[0]
		if stretch.Err != nil {
			return false, stretch.Err
		}
		for ; !stretch.Done(); moved = time.Now() {
			records, damage := unpacker.Next(stretch)
			if damage != nil {
				return false, damage.Err
			}
			for _, record := range records {
				if string(record.Key) != name {
					continue
				}
				found = true
				if w.marker, err = parseMarker(record); err != nil {
					return false, err
				}
			}
		}
		if want.Offset = stretch.Offset; time.Since(moved) > kafka.Timeout {
			return false, fmt.Errorf("another writer's transaction is open at offset %d, until it ends or times out", stretch.StableEnd)
		}
	}
	return found, nil
}

// removeMarker is for the end of a batch job, which no run follows.
func (s settings) removeMarker(ctx context.Context, env *spi.SinkEnv) error {
	w, err := s.connect(env)
	if err != nil {
		return err
	}
	defer w.Close()
	return w.explain(w.transact(ctx, nil, nil))
}
