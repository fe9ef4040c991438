package reducers

import (
	"encoding/binary"
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// topRouter sends an envelope and then an entry, or for a removal only the entry's ID.
type topRouter struct {
	*topPlan
	keys             *operator.KeyReader
	envelopes        rowEnvelopes
	columns, scratch [][]record.Value
	shape, payload   []byte
	// bars has some of the groups, by hash. It is empty where rows can be taken back, or keep a group from going idle.
	bars []topBar
}

// topBar spares a router from sending the rows of a group and pane that cannot be among the first. Once n rows have
// beaten the bar, the worst of them is the new one. Both hold encoded sort values.
type topBar struct {
	key        []byte
	pane       windows.Span
	bar, worst []byte
	beaten     int
}

func (t *topPlan) newRouter(keys *operator.KeyReader) *topRouter {
	r := &topRouter{
		topPlan: t, keys: keys, envelopes: rowEnvelopes{finder: paneFinder{window: t.window}},
		columns: make([][]record.Value, len(t.sortBy)), scratch: make([][]record.Value, len(t.sortBy)),
	}
	if !t.window.retracts && t.window.ttl == 0 {
		r.bars = make([]topBar, 1<<10)
	}
	return r
}

func (r *topRouter) Route(in *record.Block, out operator.Shuffle) {
	r.envelopes.read(in)
	r.shape = appendShape(r.shape[:0], in.Fields)
	for i, name := range r.sortBy {
		r.columns[i] = in.Column(name, &r.scratch[i])
	}
	for row, text := range r.keys.Read(in) {
		if r.envelopes.finder.inGap(row) {
			out.Filter(row)
			continue
		}
		key, e := operator.NewKey(text), r.envelopes.of(row, out, false)
		if r.bars != nil && e.letter == nil && !r.clears(key, e.span, row) {
			continue
		}
		payload := e.append(r.payload[:0])
		start := len(payload)
		if payload = append(payload, 0); in.IDs != nil {
			payload = sealSized(r.appendID(payload, in.IDs[row], text), start)
		}
		if !in.Removed {
			start = len(payload)
			payload = sealSized(appendRowValues(append(payload, 0), r.columns, row), start)
			payload = appendWholeRow(payload, r.shape, in, row)
		}
		r.payload = payload
		out.Send(key, payload)
	}
}

// clears reports whether a row is no worse than its bar, and takes it as sent if so.
func (r *topRouter) clears(key operator.Key, pane windows.Span, row int) bool {
	b := &r.bars[(uint64(key.Hash)+mix(uint64(pane.Start), 0, 0))%uint64(len(r.bars))]
	if b.pane != pane || string(b.key) != key.Text {
		*b = topBar{key: append(b.key[:0], key.Text...), pane: pane, bar: b.bar[:0], worst: b.worst}
	}
	if len(b.bar) > 0 {
		if order := r.compareRow(row, b.bar); order >= 0 {
			return order == 0
		}
	}
	if b.beaten == 0 || r.compareRow(row, b.worst) > 0 {
		b.worst = appendRowValues(b.worst[:0], r.columns, row)
	}
	if b.beaten++; b.beaten == r.n {
		b.bar, b.worst, b.beaten = b.worst, b.bar, 0
	}
	return true
}

func (r *topRouter) compareRow(row int, sortValues []byte) int {
	other := record.NewReader(sortValues)
	for i, descending := range r.descending {
		if order := r.order(r.columns[i][row], other.Value(), descending); order != 0 {
			return order
		}
	}
	return 0
}

// appendID rearranges an input's ID so that it sorts by key and then by window. It adds the row's group, so that a row
// which moves to another is removed from one and added to the other, whichever operators hold them.
func (r *topRouter) appendID(dst []byte, id, group string) []byte {
	keyEnd := len(id)
	if r.window.input.Windowed && len(id) > spanBytes {
		keyEnd -= spanBytes
	}
	dst = append(append(append(dst, id[1:keyEnd]...), 0), id[keyEnd:]...)
	slices.Reverse(dst[len(dst)-(len(id)-keyEnd):])
	return binary.BigEndian.AppendUint32(append(append(dst, id[0]), group...), uint32(len(group)))
}

func (*topRouter) Flush(operator.Shuffle) {}
