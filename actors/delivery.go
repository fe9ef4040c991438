package actors

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// Past these, reading pauses.
const (
	outboxLimit  = 1 << 30 // for each sink
	lettersLimit = 4 << 30
)

// sinkQueue is the coordinator's view of one sink's outbox.
type sinkQueue struct {
	plan   *job.Sink
	next   uint64        // the sequence of the next piece
	pieces []outboxPiece // committed, and not yet durable at the sink
	bytes  int64
	// written is the last sequence that the sink has been given.
	written uint64
	// refusing counts the rows that it has refused of those that are not durable yet.
	refusing int64
	// quietBatch is the end of the last batch, if it had no piece of its own to end it and the sink has not been told.
	quietBatch    int64
	busy, flushed bool
	// onlyQuiet says that the work in its hands is a quiet batch alone, or a look.
	onlyQuiet bool
	// lookDue says that it has asked for a look, and mayHurry that it is in one which other work may cut short.
	lookDue, mayHurry bool
	// before and after say that those hooks are still to run.
	before, after bool
}

func newSinkQueue(plan *job.Sink, view *persistence.View, now int64) *sinkQueue {
	q := &sinkQueue{plan: plan, next: readJSON[uint64](view.Get(stepKey(plan.Number, underNext)))}
	if q.next == 0 {
		q.next = uint64(now / int64(time.Microsecond))
	}
	// A hook that an edit adds to a sink at work must not run: it may well drop the table.
	begun := hasFlag(view, plan, underBefore) || hasFlag(view, plan, underDurable)
	q.before, q.after = plan.Before != nil && !begun, plan.After != nil
	for _, entry := range view.Under(stepKey(plan.Number, underOut)) {
		piece := readJSON[outboxPiece](entry)
		piece.Piece = entry.Piece
		q.pieces, q.bytes, q.next = append(q.pieces, piece), q.bytes+piece.weight(), max(q.next, piece.Sequence+1)
	}
	return q
}

// weight counts a small piece for more than its bytes, which bounds their number.
func (p outboxPiece) weight() int64 { return max(p.Bytes, 4<<10) }

// add numbers an epoch's output. It returns the changes that commit it, and a function to call once they are committed.
func (q *sinkQueue) add(output []outboxPiece, e *endedEpoch, batchTime int64) (changes []persistence.Change, release func()) {
	for i := range output {
		piece := &output[i]
		piece.Sequence, piece.Time = q.next, batchTime
		piece.EndsBatch = i == len(output)-1 && (e.endsBatch || e.Number == 0)
		q.next++
		changes = append(changes, setJSON(outKey(q.plan.Number, piece.Sequence), piece.Piece, piece))
	}
	if len(output) > 0 {
		changes = append(changes, setJSON(stepKey(q.plan.Number, underNext), "", q.next))
	}
	return changes, func() {
		for _, piece := range output {
			q.pieces, q.bytes, q.quietBatch = append(q.pieces, piece), q.bytes+piece.weight(), 0
		}
		// The end of a run is no batch of its own, unless it is the only one.
		if len(output) == 0 && e.endsBatch && (!e.last || e.Number == 1 && e.drain) {
			q.quietBatch = batchTime
		}
	}
}

func (c *coordinator) answered(m delivered) {
	q := c.queue(m.Outcome.Sink)
	q.onlyQuiet, q.mayHurry = false, false
	q.busy, q.written, q.flushed, q.after = false, m.Written, m.Flushed, q.after && m.Hook != afterHook
	if m.Hook == beforeHook {
		q.busy = true
		c.commitLater(func() { q.busy, q.before = false, false }, flag(q.plan, underBefore))
	}
}

// following returns the pieces after a sequence.
func (q *sinkQueue) following(sequence uint64) []outboxPiece {
	return q.pieces[sort.Search(len(q.pieces), func(i int) bool { return q.pieces[i].Sequence > sequence }):]
}

// take returns the sink's next work, if it has any. ending says that no more output will come.
func (q *sinkQueue) take(ending bool) (deliver, bool) {
	// The outbox is trimmed between handfuls, so a kill repeats little.
	const handful = 16
	waiting := q.following(q.written)
	d := deliver{Pieces: slices.Clone(waiting[:min(len(waiting), handful)])}
	if len(d.Pieces) == len(waiting) {
		d.QuietBatch = q.quietBatch
		d.Flush = len(q.pieces) > 0 && (ending || q.bytes >= outboxLimit) && (len(waiting) > 0 || !q.flushed)
	}
	if q.lookDue && len(waiting) == 0 && !d.Flush && !ending {
		d = deliver{Look: true}
	}
	if q.busy || q.before || len(d.Pieces) == 0 && d.QuietBatch == 0 && !d.Flush && !d.Look {
		return d, false
	}
	q.busy, q.quietBatch = true, q.quietBatch-d.QuietBatch
	q.onlyQuiet = len(q.pieces) == 0
	// A look that is cut short costs the writer, and so all the rows that it has not made durable.
	q.mayHurry = d.Look && len(q.pieces) == 0
	q.lookDue = q.lookDue && !d.Look
	return d, true
}

func (c *coordinator) queue(sink int) *sinkQueue {
	return c.queues[slices.IndexFunc(c.queues, func(q *sinkQueue) bool { return q.plan.Index == sink })]
}

// trim commits that a sink needs some of its output no more.
func (c *coordinator) trim(outcome sinkOutcome) {
	q, changes := c.queue(outcome.Sink), c.absorb(outcome.Letters)
	q.refusing = outcome.Refusing
	if len(q.pieces) > 0 && q.pieces[0].Sequence <= outcome.Durable {
		// It goes first, since the sink's own changes may hold a later sequence.
		changes = slices.Insert(changes, 0, setJSON(stepKey(q.plan.Number, underDurable), "", outcome.Durable))
	}
	var written Counts
	if outcome.Letters.Counts != nil {
		written.Out = -outcome.Letters.Counts[outcome.Sink].Dead
	}
	for ; len(q.pieces) > 0 && q.pieces[0].Sequence <= outcome.Durable; q.pieces = q.pieces[1:] {
		written.Out += q.pieces[0].Rows
		changes, q.bytes = append(changes, remove(outKey(q.plan.Number, q.pieces[0].Sequence))), q.bytes-q.pieces[0].weight()
	}
	c.progress.Balance[q.plan.Handle] = c.progress.Balance[q.plan.Handle].plus(written)
	if len(changes) > 0 {
		c.commitLater(func() {}, changes...)
	}
}

// ending reports whether the last epoch is committed.
func (c *coordinator) ending() bool { return c.open == nil && len(c.uncommitted) == 0 }

// deliver gives idle sinks their next work, pauses or resumes reading, and sees whether the job is done.
func (c *coordinator) deliver() {
	defer c.holdReceivers()
	for _, q := range c.queues {
		if q.before && (!c.ending() || len(q.pieces) > 0) {
			c.call(q, beforeHook)
		}
	}
	// A batch job gives no output until every field that it names has turned up.
	holding := c.plan.Once && (!c.ending() || !c.progress.Finished) && c.fields.waiting()
	if holding || c.failure != nil {
		c.finished = c.ending()
		return
	}
	idle, reason := true, ""
	for _, q := range c.queues {
		if work, ok := q.take(c.ending()); ok {
			c.send(Address{RoleSink, q.plan.Index, 0}, work)
		}
		if q.mayHurry && (len(q.pieces) > 0 || c.ending()) {
			q.mayHurry = false
			c.send(Address{RoleClerk, q.plan.Index, 0}, hurryLook{})
		}
		if q.after && c.drained && len(q.pieces) == 0 && c.sent == nil && c.pending == nil {
			c.call(q, afterHook)
		}
		// A stop does not wait for a look or a quiet batch, since the server may hang.
		isOnlyLooking := q.onlyQuiet && len(q.pieces) == 0 && !c.drained
		idle = idle && (!q.busy || isOnlyLooking)
		if q.bytes >= outboxLimit {
			reason = fmt.Sprintf("sink %s is %s behind", q.plan.Handle, humanize.IBytes(outboxLimit))
		}
		if c.ending() && !q.busy && len(q.pieces) > 0 {
			c.failure = plugin.Fatal(fmt.Errorf("%s: the sink did not make its output durable when asked to", q.plan.Handle))
		}
	}
	if c.letters.Bytes >= lettersLimit {
		reason = fmt.Sprintf("dead letters have reached %s; save them with `weir dead`, and start again with `--reset %s`",
			humanize.IBytes(lettersLimit), ResetLetters)
		if c.finite {
			c.failure = plugin.Fatal(errors.New(reason))
		}
	}
	c.paused = reason
	c.finished = c.ending() && idle && c.sent == nil && c.pending == nil && c.unacknowledged == 0
}

func (c *coordinator) call(q *sinkQueue, h hook) {
	if !q.busy {
		q.busy = true
		c.send(Address{RoleSink, q.plan.Index, 0}, deliver{Hook: h})
	}
}

func (c *coordinator) holdReceivers() {
	if hold := c.stayHeld || c.paused != "" || slices.ContainsFunc(c.queues, func(q *sinkQueue) bool { return q.before }); hold != c.held {
		c.held = hold
		c.sendReceivers(pause{hold})
	}
}
