package nats

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	client "github.com/weir/weir/internal/clients/nats"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/credentials"
	"github.com/weir/weir/record"
)

const (
	// fillFor is how long a read waits for a full chunk while the stream has more.
	fillFor = 20 * time.Millisecond
	// lookEvery is how often a quiet stream is asked how far it has come.
	lookEvery = time.Second
	// abandonedAfter is when the server deletes the consumer of a job that was killed.
	abandonedAfter = 5 * time.Minute
	pullMessages   = 16384
	pullBytes      = 4 << 20
)

// streamReader reads through a consumer that is its own and takes no acknowledgements: the position in the job's commit
// is the only record of progress. After any fault the engine opens a new reader there.
type streamReader struct {
	*source
	env       *spi.ReceiverEnv
	conn      *client.Conn
	stream    jetstream.Stream
	consumer  jetstream.Consumer
	consuming jetstream.ConsumeContext
	// end is the last sequence that a finite run reads.
	end uint64
	// given is the position of the last chunk, and looked is when the stream was last asked.
	given  position
	looked time.Time
	// wake says that the batch has begun, is full or is all there is, or that there is a failure.
	wake chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	packer  *framing.Packer
	screen  credentials.Screen
	batch   spi.Chunk
	at      position
	failure error
	// delivered counts the consumer's messages, and unread is how many it had left after the last.
	delivered, unread uint64
	// gaps has the runs of sequences that the batch has passed over, each as its first and the one after its last.
	gaps [][2]uint64
}

func (s *source) open(ctx context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
	r := &streamReader{source: s, env: env, end: math.MaxUint64, wake: make(chan struct{}, 1), packer: framing.NewPacker(s.reading, env.Projection)}
	r.room.L = &r.mu
	var err error
	r.conn, err = s.server.Connect(ctx, nats.ClosedHandler(func(c *nats.Conn) { r.fail(cmp.Or(c.LastError(), nats.ErrConnectionClosed)) }))
	if err != nil {
		return nil, err
	}
	if err := r.start(ctx); err != nil {
		err = r.explain(err)
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

func (r *streamReader) explain(err error) error {
	if spi.IsFatal(err) {
		return err
	}
	return r.conn.Explain("reading stream "+r.Stream+" at "+r.server.Name, err)
}

func (r *streamReader) start(ctx context.Context) error {
	js, err := jetstream.New(r.conn.Conn, jetstream.WithDefaultTimeout(client.Timeout))
	if err != nil {
		return err
	}
	if r.stream, err = js.Stream(ctx, r.Stream); err != nil {
		return err
	}
	info := r.stream.CachedInfo()
	if err := cmp.Or(client.CheckRetention(info.Config), r.checkSubject(info.Config), r.settleStart(info)); err != nil {
		return err
	}
	if r.env.Mode != spi.Follow {
		r.end = info.State.LastSeq
	}
	config := jetstream.ConsumerConfig{
		FilterSubject: r.Subject, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: abandonedAfter,
	}
	if limit := info.Config.ConsumerLimits.InactiveThreshold; limit > 0 {
		config.InactiveThreshold = min(limit, abandonedAfter)
	}
	if r.at.Next > 0 {
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.at.Next
	} else if !r.since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &r.since
	}
	if r.consumer, err = r.stream.CreateConsumer(ctx, config); err != nil {
		return err
	}
	r.unread = r.consumer.CachedInfo().NumPending
	r.consuming, err = r.consumer.Consume(r.take,
		jetstream.PullMaxMessagesWithBytesLimit(pullMessages, max(pullBytes, 2*int(r.conn.MaxPayload()))),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { r.fail(err) }))
	return err
}

func (r *streamReader) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = cmp.Or(r.failure, err)
	r.room.Signal()
	signal(r.wake)
}

// take adds a message to the batch, and waits while that is full.
func (r *streamReader) take(m jetstream.Msg) {
	meta, err := m.Metadata()
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.batch.Full() && r.failure == nil {
		r.room.Wait()
	}
	if r.delivered++; err == nil && meta.Sequence.Consumer != r.delivered {
		err = errors.New("a message went missing on its way, and is asked for again")
	}
	if r.failure = cmp.Or(r.failure, err); r.failure != nil {
		signal(r.wake)
		return
	}
	sequence, began := meta.Sequence.Stream, len(r.batch.Data) == 0
	switch {
	case sequence > r.end:
		r.passTo(r.end+1, meta.Timestamp)
	case sequence >= r.at.Next:
		r.passTo(sequence, meta.Timestamp)
		r.advance(sequence+1, meta.Timestamp)
		if r.Meta {
			r.packer.Add(&r.batch, int64(sequence), m.Data(), record.Text(validText(m.Subject())),
				headersOf(m.Headers(), &r.screen),
				record.Int(int64(sequence)), record.Time(meta.Timestamp.UnixNano()))
		} else {
			r.packer.Add(&r.batch, int64(sequence), m.Data())
		}
	}
	if r.unread = meta.NumPending; began || !r.awaitsMore() {
		signal(r.wake)
	}
}

// passTo moves on over sequences that hold nothing for us.
func (r *streamReader) passTo(next uint64, stored time.Time) {
	if r.at.Next > 0 && next > r.at.Next {
		r.gaps = append(r.gaps, [2]uint64{r.at.Next, next})
	}
	r.advance(next, stored)
}

// advance moves the position forward. All messages before next were stored by the given time.
func (r *streamReader) advance(next uint64, stored time.Time) {
	if next <= r.at.Next {
		return
	}
	r.at.Next = next
	if stored.Unix() > 0 { // A stream that never had a message has no time.
		r.at.Stored = max(r.at.Stored, stored.UnixNano())
	}
}

func (r *streamReader) awaitsMore() bool {
	return r.unread > 0 && r.at.Next <= r.end && r.failure == nil && !r.batch.Full()
}

func (r *streamReader) Read(ctx context.Context, chunk *spi.Chunk) error {
	if r.given.Next > r.end {
		return io.EOF
	}
	for {
		r.fill(ctx)
		at, gaps, behind, err := r.collect(chunk)
		if err == nil && len(gaps) > 0 {
			err = r.checkGaps(ctx, at, gaps)
		}
		switch {
		case err != nil:
			return r.explain(err)
		case at != r.given && at.Next > 0:
			r.given, r.looked, chunk.Source = at, time.Now(), r.Stream
			chunk.Positions = []spi.Position{{Split: split, Value: at.encode()}}
			return nil
		case time.Since(r.looked) >= lookEvery || !behind && r.env.Mode != spi.Follow:
			if err := r.look(ctx); err != nil {
				return r.explain(err)
			}
		case !behind:
			return spi.ErrCaughtUp
		case ctx.Err() != nil:
			return ctx.Err()
		}
	}
}

// fill gives messages that are on their way a moment to arrive.
func (r *streamReader) fill(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, fillFor)
	defer cancel()
	for ctx.Err() == nil {
		r.mu.Lock()
		more := r.awaitsMore()
		r.mu.Unlock()
		if !more {
			return
		}
		r.Wait(ctx)
	}
}

// collect swaps the batch for an empty chunk.
func (r *streamReader) collect(chunk *spi.Chunk) (at position, gaps [][2]uint64, behind bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*chunk, r.batch = r.batch, spi.Chunk{Data: chunk.Data[:0], Dialect: make([]byte, 0, len(r.batch.Dialect))}
	gaps, r.gaps = r.gaps, nil
	r.room.Signal()
	return r.at, gaps, r.unread > 0, r.failure
}

func (r *streamReader) Wait(ctx context.Context) {
	select {
	case <-r.wake:
	case <-ctx.Done():
	case <-time.After(lookEvery):
	}
}

func (r *streamReader) Close() error {
	r.fail(nats.ErrConnectionClosed)
	if r.consumer != nil {
		// If this fails, the consumer expires.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		defer r.conn.CutOn(ctx)()
		if r.consuming != nil {
			r.consuming.Stop()
		}
		_ = r.stream.DeleteConsumer(ctx, r.consumer.CachedInfo().Name)
	}
	return r.conn.Close()
}
