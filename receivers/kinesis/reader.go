package kinesis

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
)

const (
	// originSplit cannot be a shard's id.
	originSplit = "@start"
	// idleSave is how far a quiet shard's Through moves before it is saved again.
	idleSave = 10 * time.Minute
)

// origin says which stream the positions are of, and where the job began in it.
type origin struct {
	Stream  string    `json:"stream"`
	Created time.Time `json:"created"`
	// From is the time of the first record to read, in every shard. It is zero for the oldest.
	From time.Time `json:"from,omitzero"`
}

// reader reads the pages that a follower for each open shard brings it.
type reader struct {
	service
	env    *spi.ReceiverEnv
	stream summary
	// described is when we learned the service's time.
	described time.Time
	origin    origin

	life      context.Context
	stop      context.CancelFunc
	followers sync.WaitGroup
	pages     chan page
	slots     chan struct{}
	// ranges is nil unless other nodes can fetch pages.
	ranges spi.RangeReaders

	// Only the reader's own methods touch what follows.
	unpacker  unpacker
	positions map[string]position
	// started has the shards that got a follower, active counts those still going, and behind has those with more to read.
	started, behind map[string]bool
	active          int
	inHand          *page
	// news is for the next chunk.
	news spi.Chunk
}

func open(ctx context.Context, planned settings, env *spi.ReceiverEnv) (spi.Reader, error) {
	s, err := connect(ctx, planned)
	if err != nil {
		return nil, err
	}
	r := &reader{
		service: s, env: env, unpacker: newUnpacker(planned, env.Projection),
		pages: make(chan page), slots: make(chan struct{}, pagesAtOnce),
		positions: map[string]position{}, started: map[string]bool{}, behind: map[string]bool{},
	}
	if env.Ranges != nil && env.Ranges.Nodes() > 1 {
		r.ranges = env.Ranges
		r.slots = make(chan struct{}, pagesAtOnce*env.Ranges.Nodes())
	}
	r.life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.begin(ctx); err != nil {
		_ = r.Close()
		return nil, s.explain(err, true, env.Mode)
	}
	return r, nil
}

func (r *reader) begin(ctx context.Context) (err error) {
	if r.stream, err = r.describe(ctx); err != nil {
		return err
	}
	r.described = time.Now()
	for split, data := range r.env.Positions {
		var at position
		if split == originSplit {
			err = json.Unmarshal(data, &r.origin)
		} else if err = json.Unmarshal(data, &at); err == nil {
			r.positions[split] = at
		}
		if err != nil {
			return spi.Fatal(fmt.Errorf("the saved position %q is of another version of weir; use that one, or `--reset` this step", split))
		}
	}
	if err := r.settleOrigin(); err != nil {
		return err
	}
	return r.startShards(ctx, "")
}

// settleOrigin begins afresh unless the positions are of this very stream, whether it goes by its name or its ARN.
func (r *reader) settleOrigin() error {
	fresh := origin{Stream: r.shortName(), Created: r.stream.created, From: r.startTime}
	switch {
	case r.origin.Stream == fresh.Stream && r.origin.Created.Equal(fresh.Created):
		return nil
	case r.origin.Stream == fresh.Stream:
		fresh.From = time.Time{}
		if err := r.lose("it was deleted and created again, and whatever was unread in the old one is lost"); err != nil {
			return err
		}
	case r.Start == clients.Latest:
		// The service's own LATEST cannot be saved, so a restart before the first record would move it.
		fresh.From = r.stream.now
	case r.startTime.After(r.stream.before):
		return spi.Fatal(fmt.Errorf("start: %s is still to come; give a time that has passed, or latest", r.Start))
	}
	for shard := range r.positions {
		r.forget(shard)
	}
	r.origin = fresh
	r.save(originSplit, fresh)
	return nil
}

// now is the service's time.
func (r *reader) now() time.Time { return r.stream.now.Add(time.Since(r.described)) }

func (r *reader) lose(what string) error {
	if r.OnLoss != "skip" {
		return spi.Fatal(fmt.Errorf("%s; to go on with what the stream holds now, set `on_loss: skip`", what))
	}
	r.env.Log.Warn("records may be lost, and reading goes on", "cause", what)
	return nil
}

func (r *reader) save(split string, value any) {
	data, _ := json.Marshal(value) // neither type can fail
	r.news.Positions = append(r.news.Positions, spi.Position{Split: split, Value: data})
}

func (r *reader) move(shard string, to position) {
	r.positions[shard] = to
	r.save(shard, to)
}

func (r *reader) forget(shard string) {
	delete(r.positions, shard)
	r.news.Positions = append(r.news.Positions, spi.Position{Split: shard})
}

// Read implements [spi.Reader].
func (r *reader) Read(ctx context.Context, chunk *spi.Chunk) error {
	for len(r.news.Positions)+len(r.news.Parts) == 0 {
		if r.inHand == nil {
			select {
			case p := <-r.pages:
				r.inHand = &p
			default:
			}
		}
		switch {
		case r.inHand != nil:
			if err := r.readPage(ctx, chunk); err != nil {
				return r.explain(err, false, r.env.Mode)
			}
		case r.active == 0:
			return io.EOF
		case len(r.behind) == 0:
			return spi.ErrCaughtUp
		default: // records are on their way
			if r.Wait(ctx); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	chunk.Positions, chunk.Parts, r.news = r.news.Positions, r.news.Parts, spi.Chunk{}
	return nil
}

// Wait implements [spi.Reader].
func (r *reader) Wait(ctx context.Context) {
	if r.inHand == nil {
		select {
		case p := <-r.pages:
			r.inHand = &p
		case <-ctx.Done():
		}
	}
}

// readPage takes records from the page in hand or, once it has none left, what it says of its shard. A shard so ends
// in a chunk after its last records.
func (r *reader) readPage(ctx context.Context, chunk *spi.Chunk) error {
	p := r.inHand
	if p.err != nil {
		return fmt.Errorf("%s: %w", p.shard, p.err)
	}
	if after := p.expiredAfter; !after.IsZero() {
		p.expiredAfter = time.Time{}
		if err := r.lose(fmt.Sprintf("%s was read up to %s, and any records of the %s after that have expired",
			p.shard, after.UTC().Format(time.RFC3339), r.now().Add(-r.stream.retention).Sub(after).Round(time.Second))); err != nil {
			return err
		}
	}
	if len(p.records) > 0 {
		r.fill(chunk, p)
		r.setBehind(p.shard, p.behind || len(p.records) > 0)
		return nil
	}

	r.inHand = nil
	<-r.slots
	at := r.positions[p.shard]
	if p.ended || p.through.Sub(at.Through).Abs() > idleSave {
		r.move(p.shard, position{at.Sequence, p.through, p.ended})
	}
	if p.last {
		r.active--
	}
	if !p.ended {
		r.setBehind(p.shard, p.behind)
		return nil
	}
	delete(r.behind, p.shard)
	r.news.Parts = append(r.news.Parts, spi.Part{Name: p.shard, Gone: true})
	return r.startShards(ctx, p.shard)
}

func (r *reader) setBehind(shard string, behind bool) {
	if r.behind[shard] == behind {
		return
	}
	part := spi.Part{Name: shard}
	if delete(r.behind, shard); behind {
		r.behind[shard], part.Unread = true, 1
	}
	r.news.Parts = append(r.news.Parts, part)
}

func (r *reader) fill(chunk *spi.Chunk, p *page) {
	chunk.Source, chunk.Part = p.shard, p.shard
	var last *types.Record
	if p.unpacked != nil {
		p.unpacked.Take(chunk)
		p.unpacked = nil
		last, p.records = &p.records[0], nil
	}
	for len(p.records) > 0 && !chunk.Full() {
		last, p.records = &p.records[0], p.records[1:]
		r.unpacker.add(chunk, p.shard, p.hashKeys, last)
	}
	r.move(p.shard, position{Sequence: sdk.ToString(last.SequenceNumber), Through: arrival(*last)})
}

// Close implements [spi.Reader].
func (r *reader) Close() error {
	r.stop()
	r.followers.Wait()
	if r.inHand != nil {
		r.inHand.discard()
	}
	return nil
}
