package actors

import (
	"context"
	"slices"
	"sync"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// failedNodeRest is for how many ranges a node is passed over once it has failed to read one. It may lack the input for
// good, or a file may only have been renamed.
const failedNodeRest = 1024

// ranges implements [spi.RangeReaders] for one receiver's actor. Each range is meant for the least busy mapper, and is
// read on that mapper's core. If that core's node cannot see the input, the range is read on the receiver's node, and
// sent like any other chunk.
type ranges struct {
	g        *generation
	receiver epoch.ReceiverID
	load     mapperLoad
	ahead    int
	// nodes is 1 unless all nodes see the input. localCores are those of this node.
	nodes      int
	localCores []int

	// taken is the range that the read which is under way has taken, if it has.
	taken *startedRange

	mu      sync.Mutex
	started uint64
	// restsUntil has, for each node that has failed, the number of the next range that it may get.
	restsUntil map[string]uint64
}

// newRanges returns nil if the receiver has no ranges, or no second core could read them.
func newRanges(g *generation, plan *job.Receiver, id epoch.ReceiverID, load mapperLoad, credit int) *ranges {
	r := &ranges{g: g, receiver: id, load: load, nodes: 1, restsUntil: map[string]uint64{}}
	for core := range g.layout.Cores {
		if g.isLocal(message.RangeReaderAt(core)) {
			r.localCores = append(r.localCores, core)
		}
	}
	if plan.ReadRange == nil || len(r.localCores) == 0 {
		return nil
	}
	if slices.Contains(g.Placement.SeenByAll, plan.Index) {
		r.nodes = len(slices.Compact(slices.Sorted(slices.Values(g.Placement.Slots))))
	}
	switch {
	case r.nodes > 1:
		// An answer from another node takes as long as credit does.
		r.ahead = credit / spi.ChunkBytes
	case len(r.localCores) > 1:
		r.ahead = 2 * len(r.localCores)
	default:
		return nil
	}
	return r
}

// Ahead implements [spi.RangeReaders].
func (r *ranges) Ahead() int { return r.ahead }

// Nodes implements [spi.RangeReaders].
func (r *ranges) Nodes() int { return r.nodes }

// Start implements [spi.RangeReaders].
func (r *ranges) Start(request []byte) spi.Range {
	s := r.assign()
	await := r.g.request(r.g.ctx, s.reader, message.ReadRange{ID: s.id, Request: request})
	go func() {
		defer close(s.answered)
		answer, _ := await() // It fails only when the generation ends, and then there is no result.
		s.answer, _ = answer.(message.RangeRead)
		if s.answer.Result == nil {
			r.rest(s.reader)
		}
	}()
	return s
}

// assign numbers a new range, and chooses its mapper and its reader.
func (r *ranges) assign() *startedRange {
	r.mu.Lock()
	defer r.mu.Unlock()
	number := r.started
	r.started++
	s := &startedRange{ranges: r, id: message.RangeID{Receiver: r.receiver, Number: number}, answered: make(chan struct{})}
	// Idle cores take turns, so that all nodes share in a steady flow too.
	s.mapper = r.load.take(int(number % uint64(len(r.load))))
	s.reader = message.RangeReaderAt(s.mapper)
	canRead := r.nodes > 1 && number >= r.restsUntil[r.g.Placement.nodeOf(s.reader)]
	if !canRead && !s.isLocal() {
		s.reader = message.RangeReaderAt(r.localCores[number%uint64(len(r.localCores))])
	}
	return s
}

func (r *ranges) rest(failed message.Address) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restsUntil[r.g.Placement.nodeOf(failed)] = r.started + failedNodeRest
}

// endRead returns the range that the read has taken, if any.
func (r *ranges) endRead() *startedRange {
	if r == nil {
		return nil
	}
	taken := r.taken
	r.taken = nil
	return taken
}

// startedRange implements [spi.Range]. It counts in its mapper's load from the start.
type startedRange struct {
	ranges *ranges
	id     message.RangeID
	mapper int
	reader message.Address
	// answered is closed once answer is set.
	answered chan struct{}
	answer   message.RangeRead
}

// Wait implements [spi.Range].
func (s *startedRange) Wait(ctx context.Context) []byte {
	select {
	case <-s.answered:
		return s.answer.Result
	case <-ctx.Done():
		return nil
	}
}

// Take implements [spi.Range].
func (s *startedRange) Take(chunk *spi.Chunk) {
	s.ranges.taken = s
	if s.isLocal() {
		s.ranges.g.fillFromRange(s.id, chunk)
	}
}

// Discard implements [spi.Range].
func (s *startedRange) Discard() {
	go func() {
		<-s.answered
		s.ranges.load.release(s.mapper)
		if s.answer.Result != nil {
			s.ranges.g.send(s.reader, message.DropRange{ID: s.id})
		}
	}()
}

func (s *startedRange) isLocal() bool { return s.ranges.g.isLocal(s.reader) }
