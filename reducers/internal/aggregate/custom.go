package aggregate

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/udaf"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// PlanCustom is [udaf.Plan].
func PlanCustom(p *spi.Planner, g Grouping, function udaf.Function, of, as string) (keyed.ReducerPlan, error) {
	shared := &aggregation{
		by:            g.By,
		measures:      []measure{{call: function.Call}},
		results:       []result{{name: cmp.Or(as, of)}},
		spreadsRecord: of == "" && as == "",
	}
	if of != "" {
		shared.measures[0].argument = expr.Field(of)
	}
	plan, err := shared.plan(p, g.Window, nil)
	if of == "" {
		plan.Reads[0] = function.Reads
		plan.Reads[0].Required = slices.Concat(g.By, function.Reads.Required)
	}
	// The user's function may fail on two partial results, and only an operator can make a dead letter of one.
	plan.NewMerger = nil
	plan.NewRouter = func(env *keyed.ReducerEnv, _ int) keyed.Router {
		return newCombiner(shared.with(function.New(nil)), env)
	}
	plan.NewOperator = func(env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
		o := &customOperator{call: function.Call, keyFields: len(g.By), out: out}
		o.Operator = shared.with(function.New(o.refuse)).newOperator(env, state, out)
		return o
	}
	return plan, err
}

// with returns a copy of a custom aggregation that uses an instance, which only one goroutine may.
func (a *aggregation) with(instance udaf.Instance) *aggregation {
	own := *a
	own.measures = slices.Clone(a.measures)
	own.measures[0].Aggregate = instance.Aggregate
	own.measures[0].columns = instance.Columns
	return &own
}

// customOperator traces a failure of the user's function back to the message that caused it.
type customOperator struct {
	keyed.Operator
	call      string
	keyFields int
	out       keyed.Emitter
	// messages are those being applied. Each search starts at the last one that failed.
	messages []keyed.Message
}

// Apply implements [keyed.Operator].
func (o *customOperator) Apply(input int, messages []keyed.Message) {
	o.messages = messages
	o.Operator.Apply(input, messages)
	o.messages = nil
}

// refuse is a [udaf.Refuse]. A partial result that has just arrived becomes a dead letter itself, since its records are
// gone. One that is saved already would be refused again and again, so it fails the job.
func (o *customOperator) refuse(state []byte, v record.Value, reason error) {
	// The state of a new partial result is the very end of its message's memory.
	at := slices.IndexFunc(o.messages, func(m keyed.Message) bool {
		return bytes.HasSuffix(m.Payload, state) && &m.Payload[len(m.Payload)-1] == &state[len(state)-1]
	})
	if at < 0 {
		panic(spi.Fatal(fmt.Errorf("%s: on its saved results: %w", o.call, reason)))
	}
	o.messages = o.messages[at:]
	key := codec.KeyAsText(o.messages[0].Key, o.keyFields)
	partial := record.Object([]record.Field{{Name: "key", Value: record.List(key)}, {Name: "value", Value: v}})
	o.out.(keyed.BlockEmitter).RejectValue(partial, reason)
}
