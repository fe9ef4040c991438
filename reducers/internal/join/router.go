package join

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/windows"
)

// router sends each row to the operator of its [record.MatchKey], as a [message].
type router struct {
	*plan
	side                     int
	keys                     *keyed.KeyReader
	assigner                 windows.Assigner // an interval join gives it no blocks, and so sends no pane
	votes                    [1 << 12]vote    // by key hash
	shape, payload, matchKey []byte
}

// vote finds the most frequent of the keys that share it, by Boyer and Moore's majority vote.
type vote struct {
	hash uint32
	lead int64
}

func (j *plan) newRouter(_ *keyed.ReducerEnv, side int) keyed.Router {
	return &router{plan: j, side: side, keys: keyed.NewKeyReader(j.by[side], j.zone), assigner: j.window.NewAssigner()}
}

// isHot counts a record, and reports whether its key is so frequent that it may reach max_rows. A provenance, which says
// where a record was read, is too costly to send with every record, so only hot keys get one.
func (r *router) isHot(key keyed.Key) bool {
	const mostRouters = 64
	v := &r.votes[key.Hash%uint32(len(r.votes))]
	if v.hash != key.Hash {
		if v.lead > 0 {
			v.lead--
			return r.maxRows < mostRouters
		}
		v.hash = key.Hash
	}
	v.lead++
	return v.lead > r.maxRows/mostRouters
}

func (r *router) Route(in *record.Block, out keyed.Shuffle) {
	if !r.isInterval {
		r.assigner.Reset()
		r.assigner.Assign(in)
	}
	r.shape = codec.AppendShape(r.shape[:0], in.Fields)
	for i, spelling := range r.keys.Read(in) {
		matchKey, hasNull := record.MatchKey(spelling, len(r.by[r.side]), &r.matchKey)
		// A row that can match nothing is kept only by a side whose unmatched rows are emitted.
		if hasNull && !r.outer[r.side] || r.assigner.InGap(i) {
			out.Filter(i)
			continue
		}
		key := keyed.NewKey(matchKey)
		var t int64
		if r.window.Kind != windows.Global {
			t = in.Times[i]
		}
		var id string
		if in.IDs != nil {
			id = in.IDs[i]
		}
		mayBeTooMany := id == "" && !hasNull && r.isHot(key)
		mayRefuse := mayBeTooMany || r.isInterval && t <= out.Expiry()
		payload := r.assigner.Envelope(i, out, mayRefuse).Append(r.payload[:0])
		payload = record.AppendBytes(payload, id)
		payload = binary.AppendVarint(payload, t)
		switch {
		case hasNull:
			payload = append(payload, flagNull)
		case matchKey != spelling:
			payload = record.AppendBytes(append(payload, flagMixed), spelling)
		default:
			payload = append(payload, 0)
		}
		if !in.Removed {
			payload = codec.AppendRow(payload, r.shape, in, i)
		}
		r.payload = payload
		out.Send(key, payload)
	}
}

func (*router) Flush(keyed.Shuffle) {}

// message is what a router sends: an envelope, the row's ID as a sized value, its time, the flags that it gives its
// cell, its key's spelling if that makes the cell mixed, and then the row, unless it is a retraction.
type message struct {
	windows.Envelope
	flags int64
	row   row
}

func (m *message) read(payload []byte) {
	m.Envelope, payload = windows.OpenEnvelope(payload)
	r := record.NewReader(payload)
	m.row = row{id: r.Bytes(), time: r.Varint()}
	m.flags = int64(r.Byte())
	if m.flags&flagMixed != 0 {
		m.row.spelling = r.Bytes()
	}
	m.row.data = r.Rest()
}
