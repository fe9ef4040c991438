package plugintest

import (
	"math"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/record"
)

// reducer is a running reducer, with what it has stored.
type reducer struct {
	router   keyed.Router
	operator keyed.Operator
	state    *state.State
	storage  *state.MemoryStorage
}

func (r *Rig) openKeyed(plan keyed.ReducerPlan, env *keyed.ReducerEnv) (*reducer, error) {
	k := &reducer{storage: state.NewMemoryStorage()}
	if r.keyed != nil {
		k.storage = r.keyed.storage
	}
	var err error
	k.state, err = state.Open(state.Config{Reader: k.storage, Writer: k.storage})
	if err != nil {
		return nil, err
	}
	k.state.SetNow(r.now)
	for slot := range plan.Parts {
		env.Slots = append(env.Slots, slot)
	}
	k.router = plan.NewRouter(env, 0)
	k.operator = plan.NewOperator(env, k.state, emitter{r})
	return k, nil
}

func (r *Rig) progress() keyed.Progress {
	return keyed.Progress{Now: r.now, Watermark: r.now, Expiry: math.MinInt64}
}

func (r *Rig) endBatch() {
	if k := r.keyed; k != nil {
		k.state.SetNow(r.now)
		k.router.Flush(input{Rig: r})
		if settler, ok := k.operator.(keyed.Settler); ok {
			settler.Settle()
		}
		k.operator.Advance(r.progress())
		k.state.Commit()
	}
}

// input is the engine as a mapper or router sees it while it handles a block.
type input struct {
	*Rig
	block *record.Block
}

func (in input) Emit(block *record.Block, _ []int32) { in.take(block) }
func (in input) Reject(row int, reason error) {
	emitter{in.Rig}.RejectValue(in.block.Record(row), reason)
}
func (input) Filter(int)         {}
func (input) Expiry() int64      { return math.MinInt64 }
func (input) Order() keyed.Order { return keyed.Order{} }
func (input) Owner(uint8) uint8  { return 0 }

func (in input) Send(key keyed.Key, payload []byte) {
	in.keyed.operator.Apply(0, []keyed.Message{{Key: key, Payload: payload}})
}

func (in input) AppendProvenance(dst []byte, row int) []byte {
	return record.AppendValue(dst, in.block.Record(row))
}

func (in input) AppendProvenances(dst []byte, rows []int32) []byte {
	for _, row := range rows {
		dst = in.AppendProvenance(dst, int(row))
	}
	return dst
}

// emitter is the engine as an operator sees it.
type emitter struct{ *Rig }

func (e emitter) Emit(block *record.Block)               { e.take(block) }
func (emitter) Forget(string, int64)                     {}
func (emitter) Filtered(int)                             {}
func (e emitter) Reject(provenance []byte, reason error) { e.RejectAmong(provenance, 0, reason) }

func (e emitter) RejectAmong(provenance []byte, index int, reason error) {
	r := record.NewReader(provenance)
	for range index {
		r.Value()
	}
	e.RejectValue(r.Value(), reason)
}

func (e emitter) RejectValue(v record.Value, reason error) {
	e.letters = append(e.letters, Letter{asJSON(v), reason.Error()})
}
