package actors

import (
	"encoding/binary"
	"slices"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// edge is a leaf of a pipeline: it packs rows into parcels for the actors of a stage. For a reducer it implements
// [plugin.Shuffle].
type edge struct {
	*job.Edge
	p      *pipeline
	node   *node
	router plugin.Router // nil for a sink
	memo   *memo         // nil unless the edge remembers some rows
	// before is how a reducer's rows went down the edge until this generation.
	before sentBy

	targets []Address
	// parcels has one for each operator of a reducer; for a sink, one for each kind of rows.
	parcels []*parcel
	// whole says that what comes of a chunk must travel as one parcel, to be put in order.
	whole bool
	held  int // credit in parcels that have gone since the chunk began
	// flushing says that what is sent belongs to no chunk.
	flushing bool

	zone zoneWatch

	current  frame
	rows     uint64 // routed since the chunk began
	slots    int
	arrivals []int64
	// eventTimes are those that arrivals have replaced in the current frame.
	eventTimes []int64
	ids        []string
	idBytes    []byte
}

// parcelBytes is the size at which a parcel goes without waiting for more.
const parcelBytes = 256 << 10

func newEdge(n *node, memory *state.State) *edge {
	g := n.p.g
	e := &edge{Edge: n.Edge, p: n.p, node: n, targets: g.targets(n.Edge)}
	if e.Sink != nil {
		e.parcels, e.whole = make([]*parcel, formerRows+1), e.From.Reducer == nil
	} else {
		e.parcels, e.whole = make([]*parcel, len(e.targets)), e.From.Reducer == nil && e.Reducer.InOrder
		share := g.job.config.Memory / 8 / int64(g.job.config.Cores*len(g.plan.Reducers))
		e.router = e.Reducer.NewRouter(&plugin.ReducerEnv{Slots: e.Reducer.Slots, Memory: share}, e.Input)
		e.slots = len(e.Reducer.Slots)
		e.zone = zoneWatch{node: n, reads: e.Reducer.Keeps(e.Input), keys: e.Reducer.Keys[e.Input]}
		// A reducer's rows come again when the zone changes, and replace those that the state has.
		e.zone.reads.Only = e.zone.reads.Only || e.Identified
	}
	if e.hasMemo() {
		e.memo = openMemo(e, memory)
	}
	return e
}

// hasMemo reports whether the edge remembers all rows, or those of open windows, which the state soon runs ahead of.
func (e *edge) hasMemo() bool {
	return e.Remembers || e.Identified && e.Sink != nil && e.From.Reducer.Output.Windowed && !e.p.g.plan.Once
}

func (e *edge) open() bool { return e.node.onRoute() }

func (e *edge) take(in *frame) {
	if !e.open() {
		return
	}
	if e.memo != nil && e.memo.inHand {
		in = e.memo.note(in)
	} else if e.Sink != nil && e.p.replaying == failedRow {
		return // the edit that lets it pass has sent it
	}
	if in.Len > 0 {
		e.send(in)
	}
}

// send gives a frame the times and identities that the stage goes by, and packs it.
func (e *edge) send(in *frame) {
	if e.p.muted {
		return
	}
	e.current = *in
	b := &e.current.Block
	perBatch := e.Reducer != nil && e.Reducer.Clock == plugin.ArrivalTime && e.EventTime
	if perBatch {
		e.eventTimes = b.Times
	}
	if perBatch || b.Times == nil && b.IDs == nil && (e.Sink != nil || e.Reducer.Clock != plugin.NoTime) {
		if len(e.arrivals) < b.Len || e.arrivals[0] != e.p.epoch.Arrival {
			e.arrivals = slices.Repeat([]int64{e.p.epoch.Arrival}, b.Len)
		}
		b.Times, b.Starts = e.arrivals[:b.Len], nil
	}
	if e.Sink != nil && e.Sink.IgnoresIDs {
		b.IDs = nil
	}
	if e.Tag != "" && b.IDs != nil {
		e.ids, e.idBytes = e.ids[:0], e.idBytes[:0]
		for _, id := range b.IDs {
			start := len(e.idBytes)
			e.idBytes = append(append(e.idBytes, id...), e.Tag...)
			e.ids = append(e.ids, record.View(e.idBytes[start:]))
		}
		b.IDs = e.ids
	}
	e.p.tally.count(e.To()).In += int64(b.Len)
	if e.router != nil {
		e.zone.look(b)
		e.router.Route(b, e)
		e.rows += uint64(b.Len)
		return
	}
	kind := putRows
	if in.former {
		kind = formerRows
	} else if b.Removed {
		kind = removedRows
	}
	p := e.parcel(kind)
	p.Rows += b.Len
	if p.Data = record.AppendBlock(p.Data, b); len(p.Data) >= parcelBytes && !e.whole {
		e.post(kind, noReceiver)
	}
}

func (e *edge) parcel(i int) *parcel {
	if e.parcels[i] == nil {
		e.parcels[i] = parcelPool.Get().(*parcel)
	}
	return e.parcels[i]
}

// post sends a parcel, and returns its cost.
func (e *edge) post(i int, receiver feeder) int {
	p, to := e.parcel(i), e.targets[0]
	p.Epoch, p.Receiver, p.Number, p.Input = e.p.epoch, receiver, e.p.chunk, i
	if e.router != nil {
		p.Input, to = e.Input, e.targets[i]
	}
	held := cost(p.Data)
	e.parcels[i] = nil
	e.p.g.send(to, p)
	return held
}

// dispatch sends what a chunk gave, and returns the credit that it holds.
func (e *edge) dispatch(receiver feeder) int {
	held := e.held
	for i, p := range e.parcels[:len(e.targets)] {
		if p != nil || e.whole {
			held += e.post(i, receiver)
		}
	}
	e.held = 0
	return held
}

func (e *edge) endEpoch() {
	if e.router != nil {
		e.flushing = true
		e.router.Flush(e)
		e.flushing = false
	}
	for i, p := range e.parcels {
		if p != nil {
			e.post(i, noReceiver)
		}
	}
	for _, to := range e.targets {
		e.p.g.send(to, barrier{e.p.epoch})
	}
}

// Send implements [plugin.Shuffle].
func (e *edge) Send(key plugin.Key, payload []byte) {
	owner := ownerOf(key.Group(), len(e.parcels))
	p := e.parcel(owner)
	p.Data = record.AppendBytes(record.AppendBytes(binary.LittleEndian.AppendUint32(p.Data, key.Hash), key.Text), payload)
	switch {
	case len(p.Data) < parcelBytes || e.whole:
	case e.flushing || e.From.Reducer != nil:
		e.post(owner, noReceiver)
	default:
		e.held += e.post(owner, e.p.feeder)
	}
}

// readMessage reads what Send wrote.
func readMessage(r *record.Reader) plugin.Message {
	hash := binary.LittleEndian.Uint32(r.Next(4))
	return plugin.Message{Key: plugin.Key{Text: r.Text(), Hash: hash}, Payload: r.Bytes()}
}

// Reject implements [plugin.Shuffle]. A row that is refused on its way out was refused on its way in, and has its letter.
func (e *edge) Reject(row int, reason error) {
	if !e.current.Removed {
		e.p.tally.dead(e.To(), reason, e.p.letter(&e.current, row))
	}
}

// Filter implements [plugin.Shuffle].
func (e *edge) Filter(int) { e.p.tally.count(e.To()).Filtered++ }

// EventTimes implements [plugin.EventTimer].
func (e *edge) EventTimes() []int64 { return e.eventTimes }

// Horizon implements [plugin.Shuffle].
func (e *edge) Horizon() int64 { return e.p.epoch.Horizons[e.Reducer.Index] }

// AppendLetter implements [plugin.Shuffle].
func (e *edge) AppendLetter(dst []byte, row int) []byte {
	return e.AppendLetters(dst, []int32{int32(row)})
}

// Owner implements [plugin.BlockShuffle].
func (e *edge) Owner(group uint8) uint8 {
	return uint8(groupsOf(ownerOf(group, len(e.parcels)), len(e.parcels)).From)
}

// Order implements [plugin.Shuffle].
func (e *edge) Order() plugin.Order {
	return plugin.Order{Major: e.p.g.identity.Generation<<40 | e.p.epoch.Number, Minor: e.p.chunk<<32 + e.rows}
}

// Slots implements [plugin.PartialRemoval].
func (e *edge) Slots() int { return e.slots }
