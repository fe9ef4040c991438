package kafka

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/rowkey"
)

const (
	// transactionTimeout is how long a dead writer's transaction can hold up the topic's readers.
	transactionTimeout = 40 * time.Second
	// batchOverhead is more than a batch of one record adds to its key and value.
	batchOverhead = 128
)

// writer writes each delivery in one transaction. It is of no use after an error, when the client may still hold its
// records.
type writer struct {
	settings
	env    *spi.SinkEnv
	client *kgo.Client
	// limit is the size of the largest batch, which the client asks for.
	limit atomic.Int32
	// marker is the last that was committed.
	marker marker
	// retention is the topic's, as it was when the writer opened.
	retention retention
	lastLook  look

	encoder spi.Encoder
	speller rowkey.Speller
	row     record.Block
	// text holds the keys and values of records.
	text    []byte
	records []kgo.Record
}

func (s settings) connect(env *spi.SinkEnv) (w *writer, err error) {
	w = &writer{settings: s, env: env, encoder: s.writing.NewEncoder(), speller: rowkey.Speller{Layout: s.layout, Zone: s.zone}}
	w.limit.Store(usualLimit)
	codec := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[s.Compression]
	w.client, err = s.Connect(
		kgo.TransactionalID(s.name(env)), kgo.TransactionTimeout(transactionTimeout),
		kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytesFn(w.limitOf),
		kgo.RecordPartitioner(partitioner{s.Markers}),
		// A delivery is small enough to be held whole.
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(1<<30),
	)
	return w, err
}

// limitOf returns the size of a topic's largest batch. A marker must fit however small the other records have to be.
func (w *writer) limitOf(topic string) int32 {
	if topic == w.Markers {
		return usualLimit
	}
	return w.limit.Load()
}

// partitioner places keys as the Java client does, and keeps markers in one partition however many their topic has.
type partitioner struct{ markers string }

// ForTopic implements [kgo.Partitioner].
func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == p.markers {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(topic)
}

func open(ctx context.Context, planned settings, env *spi.SinkEnv) (spi.Writer, error) {
	w, err := planned.connect(env)
	if err != nil {
		return nil, err
	}
	if err := w.takeOver(ctx); err != nil {
		w.client.Close()
		return nil, planned.Explain(err)
	}
	return w, nil
}

// takeOver fences earlier writers, which settles any transaction of theirs, and then finds how far they came.
func (w *writer) takeOver(ctx context.Context) error {
	if err := kafka.CheckVersion(ctx, w.client, kafka.Writing); err != nil {
		return err
	}
	if err := persist(ctx, w.prepareMarkers); err != nil {
		return err
	}
	if err := persist(ctx, w.fence); err != nil {
		return fmt.Errorf("starting transactions as %s: %w", w.name(w.env), err)
	}
	if err := persist(ctx, w.readMarker); err != nil {
		return fmt.Errorf("reading topic %s: %w", w.Markers, err)
	}
	// A batch job removes its marker when all is written.
	if written := w.marker.sequence; written < w.env.Durable && (!w.once || written != 0) {
		return persist(ctx, w.judgeLostMarker)
	}
	// The look comes first, so that a job which stops for a deleted topic does not create it again.
	if err := persist(ctx, w.lookForLoss); err != nil {
		return err
	}
	known := w.marker.Destination == w.destination()
	if err := persist(ctx, w.prepareTopic); err != nil {
		return err
	}
	if known || w.marker.sequence == 0 {
		return nil
	}
	// The job may stay idle for long, and the next writer must know the topic too.
	return w.transact(ctx, nil, &w.marker)
}

func (w *writer) fence(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kafka.Timeout)
	defer cancel()
	_, _, err := w.client.ProducerID(ctx)
	return err
}

// persist repeats a request for as long as the brokers say that they are not ready for it, which they do for a moment
// after a topic is created or a leader changes. Other errors, and ones that last, must reach the job's status.
func persist(ctx context.Context, request func(context.Context) error) error {
	const pause = 50 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := request(ctx)
		if err != nil && !kerr.IsRetriable(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pause)), backoff.WithMaxElapsedTime(kafka.Timeout))
	return err
}

// Write implements [spi.Writer].
func (w *writer) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	isNew := len(d.Blocks) > 0 && d.Sequence > w.marker.sequence
	if isNew || d.Flush {
		if err := w.Look(ctx); err != nil {
			return spi.Receipt{}, err
		}
	}
	if !isNew {
		return spi.Receipt{Durable: d.Sequence}, nil
	}
	if err := w.env.Refuse(ctx, w.encode(d)); err != nil {
		return spi.Receipt{}, err
	}
	next := w.marker
	next.sequence = d.Sequence
	if len(w.records) > 0 {
		next.Written = time.Now()
		next.Retention = w.retention.age
	}
	if err := w.transact(ctx, w.records, &next); err != nil {
		return spi.Receipt{}, w.explain(err)
	}
	w.marker = next
	return spi.Receipt{Durable: d.Sequence}, nil
}

// encode makes the records of a delivery, and returns the rows that cannot be one.
func (w *writer) encode(d *spi.Delivery) (refused []spi.RefusedRow) {
	w.text, w.records = w.text[:0], w.records[:0]
	var reason error
	reject := func(_ int, err error) { reason = err }
	largest := int(w.limit.Load()) - batchOverhead - len(w.name(w.env)) - len(w.Topic)
	for i, block := range d.Blocks {
		w.speller.Turn(d, i)
		keyed := w.layout.Naming == tables.ByFields || w.layout.Naming == tables.ByID && block.IDs != nil
		for row := range block.Len {
			start := len(w.text)
			if reason = nil; keyed {
				w.text = w.speller.Append(w.text, row)
			}
			keyEnd := len(w.text)
			if !block.Removed || !w.Tombstones {
				w.row.Take(block, []int32{int32(row)})
				w.text = w.encoder.Append(w.text, &w.row, reject)
			}
			if size := len(w.text) - start; reason == nil && size > largest {
				reason = fmt.Errorf("the record has %d bytes, and topic %s takes %d; raise its max.message.bytes, or `max_message`", size, w.Topic, largest)
			}
			if reason != nil {
				w.text, refused = w.text[:start], append(refused, spi.RefusedRow{Block: i, Row: row, Reason: reason})
				continue
			}
			w.add(keyed, w.text[start:keyEnd], w.text[keyEnd:])
		}
	}
	return refused
}

// add keeps an empty key or value apart from a null one, which is what no line at all becomes.
func (w *writer) add(keyed bool, key, line []byte) {
	r := kgo.Record{Topic: w.Topic}
	if keyed {
		if r.Key = key; key == nil {
			r.Key = []byte{}
		}
	}
	if len(line) > 0 {
		r.Value = bytes.TrimSuffix(line, []byte("\n"))
	}
	w.records = append(w.records, r)
}

// transact commits the records together with a marker, or with the marker's removal if that is nil.
func (w *writer) transact(ctx context.Context, records []kgo.Record, m *marker) error {
	noted, err := w.markerRecord(m)
	if err != nil {
		return err
	}
	// The time allowed lets a link of 1 Mbit/s through.
	ctx, cancel := context.WithTimeout(ctx, kafka.Timeout+time.Duration(len(w.text))*8*time.Microsecond)
	defer cancel()
	if _, _, err := w.client.ProducerID(ctx); err != nil {
		return err
	}
	if err := w.client.BeginTransaction(); err != nil {
		return err
	}
	var failure atomic.Pointer[error]
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.CompareAndSwap(nil, new(err))
		}
	}
	for i := range records {
		w.client.Produce(ctx, &records[i], done)
	}
	w.client.Produce(ctx, noted, done)
	if err := w.client.Flush(ctx); err != nil {
		return fmt.Errorf("the brokers do not take the records: %w", err)
	}
	if first := failure.Load(); first != nil {
		return *first
	}
	return w.client.EndTransaction(ctx, kgo.TryCommit)
}

// explain leaves most errors to be retried, being fenced too: a transaction that timed out looks the same, and a writer
// that is really stale only finds on opening again that its deliveries are written.
func (w *writer) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case kafka.Is(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		err = fmt.Errorf("%w; if this lasts, set `max_message` to the topic's max.message.bytes", err)
	case kafka.IsDenied(err) && w.marker.sequence == 0:
		return w.Explain(fmt.Errorf("writing to topics %s and %s: %w", w.Topic, w.Markers, err))
	}
	return fmt.Errorf("kafka at %s: writing to topic %s: %w", w.Cluster, w.Topic, err)
}

// Close implements [spi.Writer]. The next writer aborts a transaction that is left open.
func (w *writer) Close() error {
	w.client.Close()
	return nil
}
