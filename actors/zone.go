package actors

import (
	"slices"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// zoneWatch notices that a step works with a time, which only the input can show. Times are read, compared and spelled
// in the job's zone, so the states that its work goes into then belong to that zone, and an edit of it orphans them.
//
// A column seldom mixes kinds, so in each epoch the first value of a field stands for the others.
type zoneWatch struct {
	node  *node
	reads plugin.Reads
	// keys are the fields that make a reducer's key, in which text stays text.
	keys []string

	epoch   *Epoch
	pending []string // the fields that have had no value in this epoch
	seen    bool
}

func (z *zoneWatch) look(block *record.Block) {
	if z.seen {
		return
	}
	if epoch := z.node.p.epoch; z.epoch == nil || z.epoch.Number != epoch.Number {
		z.epoch = epoch
		z.pending = slices.DeleteFunc(slices.Concat(z.reads.Required, z.reads.Optional), func(field string) bool {
			return slices.Contains(z.reads.Neutral, field)
		})
		z.seen = !z.reads.Only && holdsTime(block.Record(0))
	}
	z.pending = slices.DeleteFunc(z.pending, func(field string) bool {
		column := block.Column(field, &z.node.scratch)
		at := slices.IndexFunc(column, func(v record.Value) bool { return !v.IsNull() })
		z.seen = z.seen || at >= 0 && z.isTime(field, column[at])
		return at >= 0
	})
	if z.seen {
		z.mark()
	}
}

func (z *zoneWatch) isTime(field string, v record.Value) bool {
	staysText := slices.Contains(z.keys, field) || slices.Contains(z.reads.Text, field)
	return holdsTime(v) || !staysText && v.Ordered(z.node.p.g.plan.Zone).Kind() == record.KindTime
}

// mark notes the zone for the step's own state, if it has any, and for those that its work goes into.
func (z *zoneWatch) mark() {
	reducers := z.node.Step.Shapes
	if z.node.Edge != nil {
		reducers = append(slices.Clip(reducers), z.node.Edge.Reducer)
	}
	p := z.node.p
	for _, r := range reducers {
		p.tally.change(set(stepKey(r.Number, underZone), []byte(p.g.plan.Zone.String())))
	}
}

func holdsTime(v record.Value) bool {
	return v.Kind() == record.KindTime || slices.ContainsFunc(v.Items(), holdsTime) ||
		slices.ContainsFunc(v.Fields(), func(field record.Field) bool { return holdsTime(field.Value) })
}
