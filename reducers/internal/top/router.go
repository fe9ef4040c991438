package top

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/windows"
)

// router sends an envelope and then an [entry] for each row that may be among the first.
type router struct {
	*plan
	keys             *keyed.KeyReader
	assigner         windows.Assigner
	columns, scratch [][]record.Value // the sort values
	shape, payload   []byte
	// thresholds is a cache, by the hash of group and pane. It is nil if every row must be sent: with retractions any
	// row may come to be among the first, and with a ttl any row keeps its group alive.
	thresholds []threshold
}

// threshold spares a router from sending the rows of a group and pane that cannot be among the first. Once n rows have
// beaten the limit, the worst of them becomes the new limit.
type threshold struct {
	key          []byte
	pane         windows.Span
	limit, worst []byte // encoded sort values; limit is empty until n rows have been sent
	beaten       int
}

func (t *plan) newRouter(*keyed.ReducerEnv, int) keyed.Router {
	r := &router{
		plan:     t,
		keys:     keyed.NewKeyReader(t.by, t.zone),
		assigner: t.window.NewAssigner(),
		columns:  make([][]record.Value, len(t.sortBy)),
		scratch:  make([][]record.Value, len(t.sortBy)),
	}
	if !t.window.Retracts && t.window.TTL == 0 {
		r.thresholds = make([]threshold, 1<<10)
	}
	return r
}

func (r *router) Route(in *record.Block, out keyed.Shuffle) {
	r.assigner.Reset()
	r.assigner.Assign(in)
	r.shape = codec.AppendShape(r.shape[:0], in.Fields)
	for i, name := range r.sortBy {
		r.columns[i] = in.Column(name, &r.scratch[i])
	}
	for row, text := range r.keys.Read(in) {
		if r.assigner.InGap(row) {
			out.Filter(row)
			continue
		}
		key := keyed.NewKey(text)
		e := r.assigner.Envelope(row, out, false)
		if r.thresholds != nil && e.Provenance == nil && !r.admit(key, e.Span, row) {
			continue
		}
		payload := e.Append(r.payload[:0])
		start := len(payload)
		payload = append(payload, 0)
		if in.IDs != nil {
			payload = r.appendID(payload, in.IDs[row], text)
			payload = codec.SealSized(payload, start)
		}
		if !in.Removed {
			start = len(payload)
			payload = codec.AppendValues(append(payload, 0), r.columns, row)
			payload = codec.SealSized(payload, start)
			payload = codec.AppendRow(payload, r.shape, in, row)
		}
		r.payload = payload
		out.Send(key, payload)
	}
}

// admit reports whether a row is no worse than its threshold, and if so counts it as sent.
func (r *router) admit(key keyed.Key, pane windows.Span, row int) bool {
	// Panes start at round times, so their low bits are alike until they are mixed.
	high, low := bits.Mul64(uint64(pane.Start)^0x9e3779b97f4a7c15, 0xd1b54a32d192ed03)
	t := &r.thresholds[(uint64(key.Hash)+(high^low))%uint64(len(r.thresholds))]
	if t.pane != pane || string(t.key) != key.Text {
		*t = threshold{key: append(t.key[:0], key.Text...), pane: pane, limit: t.limit[:0], worst: t.worst}
	}
	if len(t.limit) > 0 {
		if order := r.compareRow(row, t.limit); order >= 0 {
			return order == 0
		}
	}
	if t.beaten == 0 || r.compareRow(row, t.worst) > 0 {
		t.worst = codec.AppendValues(t.worst[:0], r.columns, row)
	}
	t.beaten++
	if t.beaten == r.n {
		t.limit, t.worst = t.worst, t.limit
		t.beaten = 0
	}
	return true
}

func (r *router) compareRow(row int, sortValues []byte) int {
	other := record.NewReader(sortValues)
	for i, descending := range r.descending {
		if order := r.compareValue(r.columns[i][row], other.Value(), descending); order != 0 {
			return order
		}
	}
	return 0
}

// appendID rearranges an input's ID so that it sorts by key and then by window. It adds the row's group, so that a row
// which moves to another group is retracted from one and added to the other, whichever operators hold them.
func (r *router) appendID(dst []byte, id, group string) []byte {
	keyEnd := len(id)
	if r.window.Input.Windowed && len(id) > windows.SpanBytes {
		keyEnd -= windows.SpanBytes
	}
	keyGroup := id[0]
	key, window := id[1:keyEnd], id[keyEnd:]
	dst = append(dst, key...)
	dst = append(dst, 0)
	dst = append(dst, window...)
	slices.Reverse(dst[len(dst)-len(window):]) // to big-endian, with the end first
	dst = append(dst, keyGroup)
	dst = append(dst, group...)
	return binary.BigEndian.AppendUint32(dst, uint32(len(group)))
}

func (*router) Flush(keyed.Shuffle) {}
