package fold

import (
	"fmt"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// router sends a message for each record: a byte for the kind of each of the key's values, a provenance as a sized
// value, and then what the update reads. That is the term, the values of the inputs, or the record as a row.
type router struct {
	*plan
	keys             *keyed.KeyReader
	terms            *expr.Evaluator
	columns, scratch [][]record.Value
	failed           []bool
	shape, payload   []byte
}

func (f *plan) newRouter(*keyed.ReducerEnv, int) keyed.Router {
	r := &router{plan: f, keys: keyed.NewKeyReader(f.by, f.zone), scratch: make([][]record.Value, len(f.inputs))}
	if f.term != nil {
		r.terms = f.term.NewEvaluator()
	}
	return r
}

func (r *router) Route(in *record.Block, out keyed.Shuffle) {
	if r.terms != nil {
		r.routeTerms(in, out)
		return
	}
	r.shape = codec.AppendShape(r.shape[:0], in.Fields)
	r.columns = r.columns[:0]
	for i, path := range r.inputs {
		r.columns = append(r.columns, in.Column(path, &r.scratch[i]))
	}
	for row, key := range r.keys.Read(in) {
		r.startPayload(row)
		r.addProvenance(row, out)
		if r.takesRecord {
			r.payload = codec.AppendRow(r.payload, r.shape, in, row)
		} else {
			r.payload = codec.AppendValues(r.payload, r.columns, row)
		}
		out.Send(keyed.NewKey(key), r.payload)
	}
}

func (r *router) routeTerms(in *record.Block, out keyed.Shuffle) {
	r.failed = append(r.failed[:0], make([]bool, in.Len)...)
	terms := r.terms.Column(in, func(row int, err error) {
		r.failed[row] = true
		out.Reject(row, fmt.Errorf("update: %w", err))
	})
	for row, key := range r.keys.Read(in) {
		if r.failed[row] {
			continue
		}
		term := terms[row]
		r.startPayload(row)
		if number, ok := term.Number(); ok && isOrdinary(number) {
			term = number
		} else if !term.IsNull() {
			r.addProvenance(row, out)
		}
		r.payload = record.AppendValue(r.payload, term)
		out.Send(keyed.NewKey(key), r.payload)
	}
}

// startPayload writes the kinds of a row's key, and an empty provenance.
func (r *router) startPayload(row int) {
	r.payload = r.payload[:0]
	for _, column := range r.keys.Columns {
		r.payload = append(r.payload, byte(keyed.KeyKind(column[row])))
	}
	r.payload = append(r.payload, 0)
}

// addProvenance fills in the provenance that startPayload left empty.
func (r *router) addProvenance(row int, out keyed.Shuffle) {
	r.payload = codec.SealSized(out.AppendProvenance(r.payload, row), len(r.by))
}

func (*router) Flush(keyed.Shuffle) {}
