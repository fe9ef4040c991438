package delivery

import (
	"slices"
	"sync"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// LaneTask asks a [Lane] to prepare a segment for a sink's writer.
type LaneTask struct {
	// Sink is an index into [job.Plan.Steps].
	Sink    int
	Segment checkpoint.OutputSegment
	// MarksRemovals says that the writer has a column for removed rows which was not planned.
	MarksRemovals bool
	// Hint is the writer's, from [spi.LaneWriter.Fits].
	Hint []byte
}

// Prepared answers a [LaneTask].
type Prepared struct {
	// Data is empty if the lane leaves the segment to the writer.
	Data []byte
	// Refused has a reason and a dead letter for each row that is left out.
	Refused []byte
}

// These are reused, so that a busy job leaves the garbage collector almost nothing to do.
var preparedPool = sync.Pool{New: func() any { return new(Prepared) }}

// NewPrepared returns an empty answer, whose Data may have room already.
func NewPrepared() *Prepared { return preparedPool.Get().(*Prepared) }

// Recycle ends the use of an answer.
func (p *Prepared) Recycle() {
	*p = Prepared{Data: p.Data[:0]}
	preparedPool.Put(p)
}

// Lane prepares segments on one core, for all the sinks of a job that have [spi.SinkPlan.NewLane]. It keeps nothing that
// a commit needs, and is used by one goroutine at a time.
type Lane struct {
	plan     *job.Plan
	saved    *checkpoint.Checkpoint
	segments segmentReader
	block    record.Block
	opened   map[laneKind]spi.Lane
}

type laneKind struct {
	sink          int
	marksRemovals bool
}

// NewLane returns a lane for the generation that starts from a checkpoint.
func NewLane(plan *job.Plan, saved *checkpoint.Checkpoint) *Lane {
	return &Lane{plan: plan, saved: saved, opened: map[laneKind]spi.Lane{}}
}

// Prepare leaves anything unusual to the sink: a segment that needs other columns, and any error, which the sink then
// meets for itself unless it was only this node's.
func (l *Lane) Prepare(task LaneTask) *Prepared {
	answer := NewPrepared()
	sink := l.plan.SinkAt(task.Sink)
	present := columns{marksRemovals: task.MarksRemovals}
	lane := l.open(sink, present)
	if lane == nil || l.segments.load(l.saved, task.Segment) != nil {
		return answer
	}
	// One block at a time stays in the core's cache, where all of a segment's would not.
	reader := record.NewReader(l.segments.data)
	hasRemovals := false
	blocks := func(yield func(int, *record.Block) bool) {
		for i := 0; reader.Len() > 0; i++ {
			reader.Block(&l.block)
			hasRemovals = hasRemovals || l.block.Removed
			if !yield(i, &l.block) {
				return
			}
		}
	}
	// Text is seldom over twice the size of its segment.
	answer.Data = slices.Grow(answer.Data, 2*len(l.segments.data))
	data, refused := lane.Prepare(answer.Data, blocks, task.Hint)
	isWhole := data != nil && reader.Len() == 0 && reader.Err() == nil
	if !isWhole || !present.fittedTo(sink, task.Segment, hasRemovals, &l.block).equal(present) {
		return answer
	}
	answer.Data = data
	if len(refused) > 0 {
		all, _ := l.segments.decode() // They have just been decoded with no error.
		answer.Refused = encodeRefused(sink, &spi.Delivery{Blocks: all, Time: task.Segment.Time}, refused)
	}
	return answer
}

// open returns nil if the sink has no lanes with these columns.
func (l *Lane) open(sink *job.Sink, present columns) spi.Lane {
	kind := laneKind{sink: sink.Index, marksRemovals: present.marksRemovals}
	if l.opened[kind] != nil {
		return l.opened[kind]
	}
	plan, err := present.plan(sink)
	if err == nil && plan.NewLane != nil {
		l.opened[kind] = plan.NewLane()
	}
	return l.opened[kind]
}
