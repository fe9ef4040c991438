package actors

import (
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/plugin/spi"
)

// receiver reads chunks while it has credit, and deals them to the mappers. Credit is in bytes. A chunk takes some, the
// shuffle batches that are made from it take that over, and it comes back when they have been applied. Reducers
// have a [creditLine] each for what they send on.
//
// It takes [message.Tick], [message.Pause], [message.Mapped], [message.Credit] and [message.PositionsCommitted], and
// its own [readResult] and [senderWaits].
type receiver struct {
	g      *generation
	plan   *job.Receiver
	id     epoch.ReceiverID
	source *source
	status *receiverStatus
	// spool is nil unless the receiver listens, or has done so on this node.
	spool     *spool.Spool
	positions positions

	// open is nil before the first tick and after the last. The fields after it are about that epoch.
	open        *epoch.Epoch
	chunks      uint64
	bytes       int
	caughtUp    bool
	askedForCut bool

	lastRead readOutcome
	reading  bool
	paused   bool
	credit   int
	load     mapperLoad
	// heldSince is the start of the back-pressure that is not in the status yet.
	heldSince time.Time
}

// senderWaits says that a sender waits for what is spooled to be committed.
type senderWaits struct{}

func newReceiver(g *generation, plan *job.Receiver, id epoch.ReceiverID) *receiver {
	a := &receiver{
		g:         g,
		plan:      plan,
		id:        id,
		status:    newReceiverStatus(g, plan),
		spool:     g.host.spools.Of(plan),
		positions: newPositions(plan, g.saved),
		load:      make(mapperLoad, g.layout.Cores),
	}
	a.source = newSource(g, plan, id, a.spool, a.status.trouble)
	// This keeps every core busy, and lets a barrier get through in milliseconds.
	a.credit = (4*g.layout.Cores + 2) * spi.ChunkBytes
	if g.link != nil {
		// Credit comes back from another node only after tens of milliseconds, when the cores on the way are busy.
		a.credit = max(a.credit, min(48*g.layout.Cores*spi.ChunkBytes, int(g.host.config.Memory/4)))
	}
	// A node's shares divide its credit, but one that has all the input must still reach every core.
	a.credit = max(a.credit/g.localShares(plan), (g.layout.Cores+2)*spi.ChunkBytes)
	isSpread := plan.Spreads && g.Placement.Shares[plan.Index] != nil
	for core, node := range g.Placement.Slots {
		// Each node reads for itself, and passes chunks on only when it has more than it can handle.
		if isSpread && node != g.host.node {
			a.load[core].Store(4)
		}
	}
	a.source.ranges = newRanges(g, plan, id, a.load, a.credit)
	return a
}

// Receive implements [actor.Actor].
func (a *receiver) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *actor.Started:
		if a.spool != nil {
			a.spool.OnSync(func() { a.g.send(message.ReceiverAt(a.id), senderWaits{}) })
		}
	case *actor.Stopping:
		return
	case *actor.Stopped:
		a.source.close()
		a.status.noteRead(0, 0, 0)
		return
	case message.Tick:
		a.endEpoch(m)
	case message.Pause:
		a.paused = m.Paused
	case message.Mapped:
		a.credit += m.Credit
		a.load.release(m.Mapper)
	case message.Credit:
		a.credit += m.Bytes
	case message.PositionsCommitted:
		a.acknowledge()
	case readResult:
		a.take(m)
	}
	a.proceed()
}

// proceed does whatever the last message has made possible.
func (a *receiver) proceed() {
	if a.spool != nil && a.positions.haveMoved() && a.spool.AwaitsCommit() {
		a.askForCut()
	}
	isFree := !a.reading && a.lastRead != inputEnded
	isHeld := a.paused || a.credit <= 0
	if isFree && !isHeld && a.open != nil {
		a.reading = true
		a.source.startRead(a.lastRead, a.positions.current)
	}
	a.noteHeld(isFree && isHeld)
}

func (a *receiver) noteHeld(isHeld bool) {
	if !a.heldSince.IsZero() {
		share := time.Since(a.heldSince).Seconds() / float64(len(a.g.layout.Receivers(a.plan)))
		a.status.noteHeld(share)
	}
	a.heldSince = time.Time{}
	if isHeld {
		a.heldSince = time.Now()
	}
}

func (a *receiver) askForCut() {
	if !a.askedForCut && a.open != nil {
		a.askedForCut = true
		a.g.send(message.Coordinator, message.Cut{Epoch: a.open.Number})
	}
}

func (a *receiver) take(result readResult) {
	if spi.IsFatal(result.err) {
		panic(fmt.Errorf("%s: %w", a.plan.Handle, result.err))
	}
	outcome := outcomeOf(result.err)
	if outcome == readFailed || a.lastRead == readFailed {
		a.noteHealth(outcome, result.err)
	}
	a.reading = false
	a.lastRead = outcome
	a.source.endRead(outcome)
	a.positions.afterRead(outcome)
	if outcome.foundNothing() {
		a.caughtUp = true
		a.status.noteRead(0, a.status.unread, 0)
	}
	if outcome == inputEnded {
		a.g.send(message.Coordinator, message.InputEnded{Receiver: a.id})
	}
	// A chunk that comes after the last tick is dropped with its positions, so the next start reads it again.
	if outcome != gotChunk || a.open == nil || !a.deal(result.chunk, result.taken) {
		message.RecycleInput(result.chunk)
	}
}

func (a *receiver) noteHealth(outcome readOutcome, err error) {
	if outcome != readFailed {
		err = nil
	}
	a.status.trouble(err)
}

// deal notes a chunk's positions and, if it has records, sends it to the least busy mapper, or to the one for which its
// range was read.
func (a *receiver) deal(chunk *spi.Chunk, taken *startedRange) (sent bool) {
	dealt := message.Chunk{Epoch: a.open, ID: epoch.ChunkID{Receiver: a.id, Number: a.chunks}, Input: chunk}
	bytes, cost := len(chunk.Data), dataflow.ChunkCost(chunk)
	if taken != nil && !taken.isLocal() {
		dealt.Range = &taken.id
		bytes, cost = taken.answer.Bytes, taken.answer.Cost
	}
	a.positions.move(chunk)
	a.status.noteRead(bytes, a.positions.unreadInAll(), chunk.Unread)
	if taken == nil && len(chunk.Data) == 0 && len(chunk.Refused) == 0 && chunk.Filtered == 0 {
		return false
	}
	a.credit -= cost
	a.bytes += cost
	// A spool is trimmed only by commits, so it needs them before it fills, however long the batch.
	if a.spool != nil && a.bytes > spool.Limit/4 {
		a.askForCut()
	}
	var mapper int
	if taken != nil {
		mapper = taken.mapper
	} else {
		mapper = a.load.take(0)
	}
	a.chunks++
	a.g.send(message.MapperAt(mapper), dealt)
	return true
}

func (a *receiver) endEpoch(tick message.Tick) {
	for _, mapper := range a.g.layout.Mappers() {
		a.g.send(mapper, message.Barrier{Epoch: tick.Ending})
	}
	canRead := !a.paused && a.lastRead != readFailed
	a.g.report(message.ReceiverAt(a.id), tick.Ending, epoch.Report{
		Changes:   a.positions.endEpoch(),
		CaughtUp:  a.caughtUp && !a.paused,
		Reachable: a.g.host.status.IsUp(a.plan.Step),
		Parts:     a.positions.caughtUpParts(a.caughtUp, canRead),
	})
	a.open = tick.Next
	a.chunks = 0
	a.bytes = 0
	a.caughtUp = a.lastRead.foundNothing()
	a.askedForCut = false
}

// acknowledge tells the source, or the senders who wait at the spool, that their input is safe.
func (a *receiver) acknowledge() {
	committed := a.positions.takeCommitted()
	if a.spool != nil {
		fault.Must(a.spool.Committed(committed))
	} else {
		a.source.acknowledge(committed)
	}
	a.g.send(message.Coordinator, message.Acknowledged{})
}
