package dataflow

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/record"
)

// shuffle is the [keyed.Shuffle] of an edge to a reducer. The reducer's router turns rows into keyed messages, and the
// shuffle puts each in the batch for the operator that owns its key.
type shuffle struct {
	edge   *edge
	router keyed.Router
	zone   zoneWatch
	// slots is how many the reducer has or, for removals, had when it got the rows.
	slots int
	// operatorOf has the operator of each key group, and groups the groups of each operator.
	operatorOf [keyed.KeyGroups]uint8
	groups     []state.Groups
	// merger is nil unless the edge takes part in the node's [Partials]. pooling says that it is gathering for those.
	merger  *partialMerger
	pooling bool
}

func newShuffle(e *edge) *shuffle {
	env, r := e.pipeline.env, e.Reducer
	memory := env.Memory / 8 / int64(env.LocalCores*len(env.Plan.Reducers))
	s := &shuffle{
		edge:   e,
		router: r.NewRouter(&keyed.ReducerEnv{Slots: r.Slots, Memory: memory}, e.Input),
		zone:   newZoneWatch(e.node, r.Keeps(e.Input), r.Keys[e.Input]),
		slots:  len(r.Slots),
		groups: env.GroupsOf(r),
	}
	if env.Partials != nil && r.NewMerger != nil && e.From.Reducer == nil {
		s.merger = &partialMerger{merger: r.NewMerger(&keyed.ReducerEnv{Slots: r.Slots})}
	}
	for operator, groups := range s.groups {
		for group := range groups.All() {
			s.operatorOf[group] = uint8(operator)
		}
	}
	// A reducer's rows come again when the zone changes, and replace those that the state has.
	s.zone.wholeRecords = s.zone.wholeRecords && !e.Identified
	return s
}

func (s *shuffle) route(block *record.Block) {
	s.zone.look(block)
	s.router.Route(block, s)
}

// flush sends what the router has combined.
func (s *shuffle) flush() {
	s.pooling = s.merger != nil
	s.router.Flush(s)
	s.pooling = false
	if s.merger == nil {
		return
	}
	e := s.edge
	partials := e.pipeline.env.Partials
	for operator := range e.operators {
		if !partials.IsRemote(e.Reducer, operator) {
			continue
		}
		pool := partials.add(poolID{edge: e.Edge, operator: operator, epoch: e.pipeline.epoch.Number}, e.batch(operator))
		e.batches[operator] = nil
		s.merger.merge(pool, s.Send)
		for _, batch := range pool {
			batch.Recycle()
		}
	}
}

func (s *shuffle) withSlots(slots int) (restore func()) {
	s.slots = slots
	return func() { s.slots = len(s.edge.Reducer.Slots) }
}

// Send implements [keyed.Shuffle].
func (s *shuffle) Send(key keyed.Key, payload []byte) {
	e := s.edge
	owner := int(s.operatorOf[key.Group()])
	batch := e.batch(owner)
	batch.Data = appendMessage(batch.Data, key, payload)
	if len(batch.Data) >= batchBytes && !e.ordered && !s.pooling {
		e.post(owner, e.pipeline.chunk.Receiver)
	}
}

func appendMessage(dst []byte, key keyed.Key, payload []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, key.Hash)
	dst = record.AppendBytes(dst, key.Text)
	return record.AppendBytes(dst, payload)
}

func readMessage(r *record.Reader) keyed.Message {
	hash := binary.LittleEndian.Uint32(r.Next(4))
	return keyed.Message{Key: keyed.Key{Text: r.Text(), Hash: hash}, Payload: r.Bytes()}
}

// Reject implements [keyed.Shuffle]. A removal that is refused needs no dead letter, since the row that it removes was
// refused too.
func (s *shuffle) Reject(row int, reason error) {
	if e := s.edge; !e.current.Removed {
		e.pipeline.recorder.DeadLetter(e.To(), reason, e.pipeline.deadLetter(&e.current, row))
	}
}

// Filter implements [keyed.Shuffle].
func (s *shuffle) Filter(int) { s.edge.pipeline.recorder.Count(s.edge.To()).Filtered++ }

// Expiry implements [keyed.Shuffle].
func (s *shuffle) Expiry() int64 { return s.edge.pipeline.epoch.Expiry[s.edge.Reducer.Index] }

// Order implements [keyed.Shuffle].
func (s *shuffle) Order() keyed.Order {
	p := s.edge.pipeline
	return keyed.Order{Major: p.env.Generation<<40 | p.epoch.Number, Minor: p.chunk.Number<<32 + s.edge.routed}
}

// AppendProvenance implements [keyed.Shuffle].
func (s *shuffle) AppendProvenance(dst []byte, row int) []byte {
	return s.AppendProvenances(dst, []int32{int32(row)})
}

// AppendProvenances implements [keyed.BlockShuffle].
func (s *shuffle) AppendProvenances(dst []byte, rows []int32) []byte {
	return appendProvenance(dst, s.edge.pipeline, &s.edge.current, rows)
}

// Owner implements [keyed.BlockShuffle].
func (s *shuffle) Owner(group uint8) uint8 { return s.groups[s.operatorOf[group]].First() }

// EventTimes implements [keyed.EventTimer].
func (s *shuffle) EventTimes() []int64 { return s.edge.eventTimes }

// Slots implements [keyed.PartialRemoval].
func (s *shuffle) Slots() int { return s.slots }
