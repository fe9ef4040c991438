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
func (s *shuffle) flush() { s.router.Flush(s) }

func (s *shuffle) withSlots(slots int) (restore func()) {
	s.slots = slots
	return func() { s.slots = len(s.edge.Reducer.Slots) }
}

// Send implements [keyed.Shuffle].
func (s *shuffle) Send(key keyed.Key, payload []byte) {
	e := s.edge
	owner := int(s.operatorOf[key.Group()])
	batch := e.batch(owner)
	data := binary.LittleEndian.AppendUint32(batch.Data, key.Hash)
	data = record.AppendBytes(data, key.Text)
	batch.Data = record.AppendBytes(data, payload)
	if len(batch.Data) >= batchBytes && !e.ordered {
		e.post(owner, e.pipeline.chunk.Receiver)
	}
}

// readMessage reads what [shuffle.Send] wrote.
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
