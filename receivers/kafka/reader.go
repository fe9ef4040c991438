package kafka

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/clients/kafka"
	"github.com/weir/weir/plugin/spi"
)

// reader reads the partitions of one share. Only Read changes its state: requests run beside it, and come back as
// events. Each broker has one fetch at a time, in flight or being read, which bounds memory and keeps a broker that is
// down from holding up the others.
type reader struct {
	settings
	env    *spi.ReceiverEnv
	client *kgo.Client
	// surveyor is the client for looking at the cluster: the scout's until the share has a partition, and then its own.
	surveyor atomic.Pointer[kgo.Client]
	reporter *reporter
	origins  origins
	filler   filler

	partitions []*partition
	known      map[kafka.Partition]*partition
	// fetching counts, for each broker, the partitions of its last fetch that are not read to their end.
	fetching map[int32]int
	ready    []fetched
	// fetches counts them all, so that partitions can take turns.
	fetches int64
	// due says that there may be a request to make.
	due bool

	// notes and changed are for the next chunk.
	notes   []spi.Position
	changed []*partition

	// surveyErr is what is wrong with the cluster or the topics, and trouble what the job's status shows.
	surveyErr, trouble error

	life     context.Context
	stop     context.CancelFunc
	tasks    sync.WaitGroup
	events   chan event
	waited   event
	resurvey chan struct{}
}

// event is the outcome of a request, to be applied by Read.
type event func() error

// partition is one of the share's.
type partition struct {
	kafka.Partition
	name string
	seat kafka.Seat
	at   position
	// formerID is that of the deleted topic whose name this one has taken, if we saw that happen.
	formerID kafka.TopicID
	// end is where its committed records ended when we last heard, or unknown. limit is where this run stops.
	end, limit int64
	// served is the number of the last fetch that had records for it.
	served int64

	// checked is the last leader epoch under which the log was seen to hold what we have read.
	checked int32
	// strayed says that the broker does not have our offset.
	strayed bool
	// busy says that it is in a request or a stretch, held that it failed and waits for the next survey, and gone that
	// its topic was deleted.
	busy, held, gone bool
	failures         int
	err              error

	// saved and told are what the last chunks said of it.
	saved  position
	told   spi.Part
	queued bool
}

func (p *partition) unread() int64 {
	switch {
	case p.gone:
		return 0
	case p.end == unknown || p.at.offset == oldest:
		return 1
	case p.limit != noLimit:
		return max(p.limit-p.at.offset, 0)
	}
	return max(p.end-p.at.offset, 0)
}

func open(ctx context.Context, planned settings, env *spi.ReceiverEnv) (spi.Reader, error) {
	client, err := planned.Connect()
	if err != nil {
		return nil, err
	}
	scouting, err := planned.scout.acquire(planned.Cluster)
	if err != nil {
		client.Close()
		return nil, err
	}
	r := &reader{
		settings: planned, env: env, client: client,
		filler: newFiller(planned, client, env.Projection),
		known:  map[kafka.Partition]*partition{}, fetching: map[int32]int{},
		events: make(chan event), resurvey: make(chan struct{}, 1),
	}
	r.surveyor.Store(scouting)
	if env.Share.Count <= 1 {
		r.surveyor.Store(client) // It is going to have all partitions.
	}
	if err := r.begin(ctx); err != nil {
		r.disconnect()
		return nil, planned.Explain(err)
	}
	r.life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.tasks.Go(r.watch)
	r.startReporter()
	return r, nil
}

func (r *reader) finite() bool { return r.env.Mode != spi.Follow }

// Read implements [spi.Reader].
func (r *reader) Read(ctx context.Context, chunk *spi.Chunk) error {
	for {
		if err := r.advance(); err != nil {
			return err
		}
		if len(r.ready) > 0 {
			if err := r.readStretch(chunk); err != nil {
				return err
			}
		}
		if r.tell(chunk); len(chunk.Positions)+len(chunk.Parts) > 0 {
			return nil
		}
		if len(r.ready) > 0 || r.due {
			continue
		}
		behind := slices.ContainsFunc(r.partitions, func(p *partition) bool { return p.unread() > 0 })
		if !behind && r.finite() {
			return io.EOF
		}
		if !behind || r.trouble != nil {
			return spi.ErrCaughtUp
		}
		// The records exist, and are on their way.
		if r.Wait(ctx); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// advance applies the events that have come, and makes the requests that are due.
func (r *reader) advance() error {
	for next := r.waited; ; next = nil {
		if r.waited = nil; next == nil {
			select {
			case next = <-r.events:
			default:
			}
		}
		if next == nil {
			break
		}
		if err := next(); err != nil {
			return err
		}
		r.due = true
	}
	if !r.due {
		return nil
	}
	r.due = false
	r.showTrouble()
	return r.request()
}

// Wait implements [spi.Reader].
func (r *reader) Wait(ctx context.Context) {
	if r.waited == nil {
		select {
		case r.waited = <-r.events:
		case <-ctx.Done():
		}
	}
}

func (r *reader) post(e event) {
	select {
	case r.events <- e:
	case <-r.life.Done():
	}
}

// touch has the next chunk say what has changed about a partition.
func (r *reader) touch(p *partition) {
	if !p.queued {
		p.queued, r.changed = true, append(r.changed, p)
	}
}

func (r *reader) tell(chunk *spi.Chunk) {
	chunk.Positions, r.notes = r.notes, nil
	for _, p := range r.changed {
		if p.queued = false; p.at != p.saved {
			p.saved, chunk.Positions = p.at, append(chunk.Positions, spi.Position{Split: p.name, Value: p.at.encode()})
		}
		if part := (spi.Part{Name: p.name, Unread: p.unread(), Gone: p.gone}); part != p.told {
			p.told, chunk.Parts = part, append(chunk.Parts, part)
		}
	}
	r.changed = r.changed[:0]
}

// fail holds a partition back until the next survey, which may find it a new leader.
func (r *reader) fail(p *partition, err error) {
	p.held, p.failures, p.err = true, p.failures+1, err
	nudge(r.resurvey)
}

// showTrouble passes over a partition's first failure, which every change of leader brings.
func (r *reader) showTrouble() {
	trouble := r.surveyErr
	if i := slices.IndexFunc(r.partitions, func(p *partition) bool { return p.failures > 1 && !p.gone }); trouble == nil && i >= 0 {
		trouble = fmt.Errorf("partition %s cannot be read: %w", r.partitions[i].name, r.partitions[i].err)
	}
	if trouble != nil {
		trouble = fmt.Errorf("kafka at %s: %w", r.Cluster, trouble)
	}
	if fmt.Sprint(trouble) != fmt.Sprint(r.trouble) {
		r.env.Trouble(trouble)
	}
	r.trouble = trouble
}

// Close implements [spi.Reader].
func (r *reader) Close() error {
	r.stop()
	r.tasks.Wait()
	r.disconnect()
	return nil
}

func (r *reader) disconnect() {
	r.client.Close()
	r.scout.release()
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
