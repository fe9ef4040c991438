package dataflow

import (
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// zoneWatch notices that a step works with a time, which only the input can show. Times are read, compared and spelled
// in the job's zone. The states that the step's work goes into then belong to that zone, and an edit of the zone
// orphans them.
//
// A column seldom mixes kinds, so in each epoch the first value of a field stands for the others.
type zoneWatch struct {
	node  *node
	reads plugin.Reads
	// keys are the fields that make a reducer's key, in which text stays text.
	keys []string

	epoch *epoch.Epoch
	// pending has the fields that have had no value in this epoch.
	pending []string
	sawTime bool
}

func (z *zoneWatch) look(block *record.Block) {
	if z.sawTime {
		return
	}
	if current := z.node.pipeline.epoch; z.epoch == nil || z.epoch.Number != current.Number {
		z.epoch = current
		isNeutral := func(field string) bool { return slices.Contains(z.reads.Neutral, field) }
		z.pending = slices.DeleteFunc(slices.Concat(z.reads.Required, z.reads.Optional), isNeutral)
		z.sawTime = !z.reads.Only && timetext.HoldsTime(block.Record(0))
	}
	z.pending = slices.DeleteFunc(z.pending, func(field string) bool {
		column := block.Column(field, &z.node.scratch)
		first := slices.IndexFunc(column, func(v record.Value) bool { return !v.IsNull() })
		if first >= 0 && !z.sawTime {
			z.sawTime = z.isTime(field, column[first])
		}
		return first >= 0
	})
	if z.sawTime {
		z.mark()
	}
}

func (z *zoneWatch) isTime(field string, v record.Value) bool {
	staysText := slices.Contains(z.keys, field) || slices.Contains(z.reads.Text, field)
	return timetext.HoldsTime(v) || !staysText && v.Ordered(z.node.pipeline.env.Plan.Zone).Kind() == record.KindTime
}

// mark stores the zone with the step's own state, if it has any, and with the states that its work goes into.
func (z *zoneWatch) mark() {
	reducers := z.node.Step.Shapes
	if z.node.Edge != nil {
		reducers = append(slices.Clip(reducers), z.node.Edge.Reducer)
	}
	p := z.node.pipeline
	for _, r := range reducers {
		p.recorder.Change(checkpoint.SetBytes(checkpoint.Zone.Key(r.Number), []byte(p.env.Plan.Zone.String())))
	}
}
