package delivery

import (
	"sync"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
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
	blocks, err := l.segments.read(l.saved, task.Segment)
	if lane == nil || err != nil || !present.fittedTo(sink, task.Segment, blocks).equal(present) {
		return answer
	}
	data, refused := lane.Prepare(answer.Data, blocks, task.Hint)
	if data != nil {
		answer.Data = data
		answer.Refused = encodeRefused(sink, &spi.Delivery{Blocks: blocks, Time: task.Segment.Time}, refused)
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
