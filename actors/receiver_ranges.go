package actors

import (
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
//
// It belongs to the read that is under way.
type ranges struct {
	g        *generation
	receiver epoch.ReceiverID
	load     mapperLoad
	ahead    int
	// everyNode says that all nodes see the input. localCores are those of this node.
	everyNode  bool
	localCores []int

	started uint64
	// restsUntil has, for each node that has failed, the number of the next range that it may get.
	restsUntil map[string]uint64
	// taken is the range that the read has taken, if it has.
	taken *startedRange
}

// newRanges returns nil if the receiver has no ranges, or no second core could read them.
func newRanges(g *generation, plan *job.Receiver, id epoch.ReceiverID, load mapperLoad, credit int) *ranges {
	r := &ranges{g: g, receiver: id, load: load, everyNode: plan.Node == spi.AnyNode, restsUntil: map[string]uint64{}}
	for core := range g.layout.Cores {
		if g.isLocal(message.RangeReaderAt(core)) {
			r.localCores = append(r.localCores, core)
		}
	}
	cores := len(r.localCores)
	r.ahead = 2 * cores
	if r.everyNode && 0 < cores && cores < g.layout.Cores {
		cores = g.layout.Cores
		// An answer from another node takes as long as credit does.
		r.ahead = credit / spi.ChunkBytes
	}
	if plan.ReadRange == nil || cores < 2 {
		return nil
	}
	return r
}

// Ahead implements [spi.RangeReaders].
func (r *ranges) Ahead() int { return r.ahead }

// Start implements [spi.RangeReaders].
func (r *ranges) Start(request []byte) spi.Range {
	s := &startedRange{ranges: r, id: message.RangeID{Receiver: r.receiver, Number: r.started}, mapper: r.load.take()}
	r.started++
	s.reader = message.RangeReaderAt(s.mapper)
	canRead := r.everyNode && s.id.Number >= r.restsUntil[r.g.Placement.nodeOf(s.reader)]
	if !canRead && !r.g.isLocal(s.reader) {
		s.reader = message.RangeReaderAt(r.localCores[s.id.Number%uint64(len(r.localCores))])
	}
	s.await = r.g.request(r.g.ctx, s.reader, message.ReadRange{ID: s.id, Request: request})
	return s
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
	// await is nil once it has given the answer.
	await  func() (any, error)
	answer message.RangeRead
}

// Wait implements [spi.Range].
func (s *startedRange) Wait() []byte {
	if s.await == nil {
		return s.answer.Result
	}
	answer, _ := s.await() // It fails only when the generation ends, and then there is no result.
	s.await = nil
	s.answer, _ = answer.(message.RangeRead)
	if r := s.ranges; s.answer.Result == nil {
		r.restsUntil[r.g.Placement.nodeOf(s.reader)] = r.started + failedNodeRest
	}
	return s.answer.Result
}

// Take implements [spi.Range].
func (s *startedRange) Take(chunk *spi.Chunk) {
	s.ranges.taken = s
	chunk.Data = chunk.Data[:0]
	if s.isLocal() {
		s.ranges.g.fillFromRange(s.id, chunk)
	}
}

// Discard implements [spi.Range].
func (s *startedRange) Discard() {
	s.ranges.load.release(s.mapper)
	if s.Wait() != nil {
		s.ranges.g.send(s.reader, message.DropRange{ID: s.id})
	}
}

func (s *startedRange) isLocal() bool { return s.ranges.g.isLocal(s.reader) }
