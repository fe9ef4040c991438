package coordinator

import (
	"slices"
	"sort"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
)

// activity is what a sink is doing.
type activity uint8

const (
	idle activity = iota
	// writing is for all work while the sink has output that is not durable, and for hooks.
	writing
	// In the last two it has no such output, so the work can be given up without loss.
	endingQuietBatch
	looking
)

// sinkQueue is the coordinator's view of one sink and its outbox.
type sinkQueue struct {
	plan     *job.Sink
	activity activity
	// next is the sequence of the next segment.
	next uint64
	// segments are committed, and not yet durable at the sink. bytes is their weight.
	segments []checkpoint.OutputSegment
	bytes    int64
	// quietBatch is the end of the last batch, if that had no segment to end it and the sink has not been told.
	quietBatch int64

	// These are from the sink's last answer.
	written  uint64
	flushed  bool
	refusing int64

	// needsBefore and needsAfter say that those hooks are still to run.
	needsBefore, needsAfter bool
	// lookDue says that the sink has asked for a look. During one, watcher is to be told when other work waits.
	lookDue bool
	watcher *actor.PID
}

func newSinkQueue(plan *job.Sink, saved *checkpoint.Checkpoint, now int64) *sinkQueue {
	// A hook that an edit adds to a sink at work must not run: it may well drop the table.
	hasBegun := saved.Has(checkpoint.Prepared.Key(plan.Number)) || saved.Has(checkpoint.Durable.Key(plan.Number))
	q := &sinkQueue{
		plan:        plan,
		next:        checkpoint.Decode[uint64](saved.Get(checkpoint.NextSequence.Key(plan.Number))),
		needsBefore: plan.Before != nil && !hasBegun,
		needsAfter:  plan.After != nil,
	}
	if q.next == 0 {
		// Starting from the clock keeps a new instance's sequences above those that an earlier one has written.
		q.next = uint64(now / int64(time.Microsecond))
	}
	q.release(saved.Output(plan.Number))
	for _, segment := range q.segments {
		q.next = max(q.next, segment.Sequence+1)
	}
	return q
}

// number completes the segments of an epoch's output, and returns the changes that commit them.
func (q *sinkQueue) number(output []checkpoint.OutputSegment, batchEnd int64, endsBatch bool) []persistence.Change {
	if len(output) == 0 {
		return nil
	}
	var changes []persistence.Change
	for i := range output {
		segment := &output[i]
		segment.Sequence = q.next
		segment.Time = batchEnd
		segment.EndsBatch = endsBatch && i == len(output)-1
		q.next++
		key := checkpoint.OutputKey(q.plan.Number, segment.Sequence)
		changes = append(changes, checkpoint.SetSegment(key, segment.Name, segment))
	}
	return append(changes, checkpoint.Set(checkpoint.NextSequence.Key(q.plan.Number), q.next))
}

// release queues committed output.
func (q *sinkQueue) release(output []checkpoint.OutputSegment) {
	for _, segment := range output {
		q.segments = append(q.segments, segment)
		q.bytes += segment.Weight()
		q.quietBatch = 0
	}
}

// trim drops the output that is durable. It returns the changes that delete it, and how many rows it had.
func (q *sinkQueue) trim(durable uint64) (changes []persistence.Change, rows int64) {
	for len(q.segments) > 0 && q.segments[0].Sequence <= durable {
		segment := q.segments[0]
		q.segments = q.segments[1:]
		q.bytes -= segment.Weight()
		rows += segment.Rows
		changes = append(changes, checkpoint.Remove(checkpoint.OutputKey(q.plan.Number, segment.Sequence)))
	}
	return changes, rows
}

// unwritten returns the segments that the sink has not answered for.
func (q *sinkQueue) unwritten() []checkpoint.OutputSegment {
	return q.segments[sort.Search(len(q.segments), func(i int) bool { return q.segments[i].Sequence > q.written }):]
}

// mostSegments bounds a piece of work. The outbox is trimmed after each, so a kill repeats little. Lanes stand still
// between two pieces, so they get longer ones.
func (q *sinkQueue) mostSegments() int {
	if q.plan.NewLane != nil {
		return 256
	}
	return 16
}

// nextWork returns what the sink is to do now, if anything. isLast says that no more output will come.
func (q *sinkQueue) nextWork(isLast bool) (work delivery.Work, hasWork bool) {
	if q.activity != idle || q.needsBefore {
		return work, false
	}
	unwritten := q.unwritten()
	work.Segments = slices.Clone(unwritten[:min(len(unwritten), q.mostSegments())])
	if len(work.Segments) == len(unwritten) {
		mustFlush := len(q.segments) > 0 && (isLast || q.bytes >= outboxLimit)
		work.Flush = mustFlush && (len(unwritten) > 0 || !q.flushed)
		work.QuietBatch = q.quietBatch
	}
	hasRows := len(unwritten) > 0 || work.Flush
	switch {
	case q.lookDue && !hasRows && !isLast:
		work = delivery.Work{Look: true}
		q.lookDue = false
	case !hasRows && work.QuietBatch == 0:
		return work, false
	case work.QuietBatch != 0:
		q.quietBatch = 0
	}
	switch {
	// A look that is cut short costs the writer, and so all the rows that it has not made durable.
	case len(q.segments) > 0:
		q.activity = writing
	case work.Look:
		q.activity = looking
	default:
		q.activity = endingQuietBatch
	}
	return work, true
}

func (q *sinkQueue) progress() status.SinkProgress {
	p := status.SinkProgress{Backlog: q.bytes, Refusing: q.refusing}
	if unwritten := q.unwritten(); len(unwritten) > 0 {
		p.Unanswered = unwritten[0].Sequence
		p.Newest = unwritten[len(unwritten)-1].Sequence
	}
	return p
}
