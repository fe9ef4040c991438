package reducers

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
)

// joinRouter sends an envelope, an ID behind its length, a time, the cell's flags, the key's spelling if that makes the cell
// mixed, and then the whole row unless it is a removal.
type joinRouter struct {
	*joinPlan
	side                   int
	keys                   *operator.KeyReader
	envelopes              rowEnvelopes
	busy                   [1 << 12]joinVote
	shape, payload, shared []byte
}

// joinVote finds the most frequent of the keys that share it, by Boyer and Moore's majority vote.
type joinVote struct {
	hash uint32
	lead int64
}

// crowded reports whether a key is frequent enough that it may reach max_rows. A letter that says where a record was
// read is too costly to send with every row, so only such keys get one.
func (r *joinRouter) crowded(key operator.Key) bool {
	const mostRouters = 64
	vote := &r.busy[key.Hash%uint32(len(r.busy))]
	if vote.hash != key.Hash {
		if vote.lead > 0 {
			vote.lead--
			return r.maxRows < mostRouters
		}
		vote.hash = key.Hash
	}
	vote.lead++
	return vote.lead > r.maxRows/mostRouters
}

func (r *joinRouter) Route(in *record.Block, out operator.Shuffle) {
	if !r.near {
		r.envelopes.read(in)
	}
	r.shape = appendShape(r.shape[:0], in.Fields)
	for row, text := range r.keys.Read(in) {
		shared, hasNull := record.MatchKey(text, len(r.by[r.side]), &r.shared)
		// A row that can match nothing is kept only by a side whose unmatched rows are emitted.
		if hasNull && !r.outer[r.side] || r.envelopes.finder.inGap(row) {
			out.Filter(row)
			continue
		}
		key := operator.NewKey(shared)
		var t int64
		if r.window.kind != windowAll {
			t = in.Times[row]
		}
		var id string
		if in.IDs != nil {
			id = in.IDs[row]
		}
		withLetter := id == "" && !hasNull && r.crowded(key) || r.near && t <= out.Horizon()
		r.payload = binary.AppendVarint(record.AppendBytes(r.envelopes.of(row, out, withLetter).append(r.payload[:0]), id), t)
		switch {
		case hasNull:
			r.payload = append(r.payload, joinHasNull)
		case shared != text:
			r.payload = record.AppendBytes(append(r.payload, joinMixed), text)
		default:
			r.payload = append(r.payload, 0)
		}
		if !in.Removed {
			r.payload = appendWholeRow(r.payload, r.shape, in, row)
		}
		out.Send(key, r.payload)
	}
}

func (*joinRouter) Flush(operator.Shuffle) {}
