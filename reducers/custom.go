package reducers

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Custom is an aggregate that runs a user's code.
type Custom struct {
	operator.Aggregate
	// Columns may be nil.
	Columns Columns
}

// Columns adds up a block at a time for one router, in place of an accumulator for each key. Nothing is taken back.
type Columns interface {
	// Accept takes a block's values, which stay valid until Add has returned.
	Accept(values []record.Value, reject func(row int, reason error))
	// Add adds each of them to the key whose number it has, below keys, unless that is negative.
	Add(numbers []int32, keys int, reject func(row int, reason error))
	// Take moves what a key holds into an accumulator, which is valid until the next call.
	Take(number int) operator.Accumulator
}

// Refuse is told of a state that an accumulator could not merge, and has left out. v is the partial result in it.
type Refuse func(state []byte, v record.Value, reason error)

// PlanCustom plans a step like `sum` around an aggregate that is not built in, for package weir. call names its saved
// state. With no Of, it takes whole records of which it looks at reads, and its result is a record too. Each router and
// operator has an aggregate of its own.
func PlanCustom(p *spi.Planner, m Measure, call string, reads spi.Reads, newAggregate func(Refuse) Custom) (operator.ReducerPlan, error) {
	shared := &aggregation{
		by: m.By, wholeRecord: m.Of == "" && m.As == "", measures: []measure{{call: call}}, results: []result{{name: cmp.Or(m.As, m.Of)}},
	}
	if m.Of != "" {
		shared.measures[0].argument = expr.Field(m.Of)
	}
	plan, err := shared.plan(p, m.Window, nil)
	if m.Of == "" {
		plan.Reads[0], plan.Reads[0].Required = reads, slices.Concat(m.By, reads.Required)
	}
	own := func(refuse Refuse) *aggregation {
		a, custom := *shared, newAggregate(refuse)
		a.measures = slices.Clone(a.measures)
		a.measures[0].Aggregate, a.measures[0].columns = custom.Aggregate, custom.Columns
		return &a
	}
	plan.NewRouter = func(env *operator.ReducerEnv, _ int) operator.Router { return newCombiner(own(nil), env) }
	plan.NewOperator = func(env *operator.ReducerEnv, state operator.State, out operator.Emitter) operator.Operator {
		o := &customOperator{call: call, out: out, by: m.By}
		o.Operator = own(o.refuse).newOperator(env, state, out)
		return o
	}
	return plan, err
}

type customOperator struct {
	operator.Operator
	call string
	out  operator.Emitter
	by   []string
	// messages are those that are being applied, from the last that had a fault.
	messages []operator.Message
}

func (o *customOperator) Apply(input int, messages []operator.Message) {
	o.messages = messages
	o.Operator.Apply(input, messages)
	o.messages = nil
}

// refuse makes a dead letter of a partial result that has just come, since the records in it are gone. One that is saved
// already would be refused again and again, so that fails the job.
func (o *customOperator) refuse(state []byte, v record.Value, reason error) {
	at := slices.IndexFunc(o.messages, func(m operator.Message) bool {
		return bytes.HasSuffix(m.Payload, state) && &m.Payload[len(m.Payload)-1] == &state[len(state)-1]
	})
	if at < 0 {
		panic(spi.Fatal(fmt.Errorf("%s: on its saved results: %w", o.call, reason)))
	}
	o.messages = o.messages[at:]
	key := record.KeyValues(nil, o.messages[0].Key.Text, slices.Repeat([]record.Kind{record.KindText}, len(o.by)))
	partial := record.Object([]record.Field{{Name: "key", Value: record.List(key)}, {Name: "value", Value: v}})
	o.out.(operator.BlockEmitter).RejectValue(partial, reason)
}
