package jobtest

import (
	"context"
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// output stands in for a sink. The test looks at it only while the job is at rest.
type output struct {
	standIn
	// key names the fields by which a table replaces plain records.
	key []string
	// written has the rows of the step in hand.
	written []record.Value
	// rows has what each identity holds, or null, at the place that places gives.
	rows   []record.Value
	places map[string]int
}

// PlanSink implements [spi.Sink].
func (o *output) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	var plan spi.SinkPlan
	err := o.planReal(func() (err error) {
		plan, err = o.step.Options.(spi.Sink).PlanSink(p)
		return err
	})
	for _, option := range spi.OptionsOf(o.step.Options) {
		if option.Name == "key" && plan.Table {
			o.key, _ = option.Field.Interface().([]string)
		}
	}
	o.places, o.c.outputs = map[string]int{}, append(o.c.outputs, o)
	return spi.SinkPlan{
		Destination: plan.Destination, Promise: plan.Promise, Table: plan.Table, Required: plan.Required, Through: plan.Through,
		Expires: plan.Expires,
		Open:    func(context.Context, *spi.SinkEnv) (spi.Writer, error) { return o, nil },
	}, err
}

// Write implements [spi.Writer].
func (o *output) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	for _, block := range d.Blocks {
		for i := range block.Len {
			row := block.Record(i).Clone()
			held, id := row, o.identity(block, i, row)
			if block.Removed {
				held, row = record.Null(), record.Object(append(slices.Clone(row.Fields()), record.Field{Name: "_deleted", Value: record.Bool(true)}))
			}
			o.written = append(o.written, row)
			if place, known := o.places[id]; known && id != "" {
				o.rows[place] = held
			} else {
				o.places[id], o.rows = len(o.rows), append(o.rows, held)
			}
		}
	}
	return spi.Receipt{Durable: d.Sequence}, nil
}

// identity is empty for a row that is only ever added.
func (o *output) identity(block *record.Block, i int, row record.Value) string {
	if block.IDs != nil && block.IDs[i] != "" {
		return "id " + block.IDs[i]
	}
	var key []byte
	for _, field := range o.key {
		key = appendCanonical(append(key, ' '), row.Get(field), o.c.plan.Zone)
	}
	return string(key)
}

func (o *output) table() []record.Value {
	return slices.DeleteFunc(slices.Clone(o.rows), record.Value.IsNull)
}

// Close implements [spi.Writer].
func (*output) Close() error { return nil }
