package dataflow

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// zoneWatch notices that a step works with a time, which only the input can show. Times are read, compared and spelled
// in the job's zone. The states that the step's work goes into then belong to that zone, and an edit of the zone
// orphans them.
type zoneWatch struct {
	node *node
	// wholeRecords says that the step keeps or uses every field.
	wholeRecords bool
	fields       []zonedField
	sawTime      bool
}

type zonedField struct {
	name string
	// staysText says that the step does not take text for a time, even if it spells one.
	staysText bool
}

// newZoneWatch watches what a step reads. keys are the fields that make a reducer's key, in which text stays text.
func newZoneWatch(n *node, reads spi.Reads, keys []string) zoneWatch {
	z := zoneWatch{node: n, wholeRecords: !reads.Only}
	for _, name := range slices.Concat(reads.Required, reads.Optional) {
		if !slices.Contains(reads.Neutral, name) {
			staysText := slices.Contains(keys, name) || slices.Contains(reads.Text, name)
			z.fields = append(z.fields, zonedField{name: name, staysText: staysText})
		}
	}
	return z
}

func (z *zoneWatch) look(block *record.Block) {
	if !z.sawTime && z.findsTime(block) {
		z.sawTime = true
		z.mark()
	}
}

func (z *zoneWatch) findsTime(block *record.Block) bool {
	if z.wholeRecords && slices.ContainsFunc(block.Columns, func(c []record.Value) bool { return holdsTime(c[:block.Len]) }) {
		return true
	}
	return slices.ContainsFunc(z.fields, func(field zonedField) bool {
		column := block.Column(field.name, &z.node.scratch)
		return holdsTime(column) || !field.staysText && spellsTime(column, z.node.pipeline.env.Plan.Zone)
	})
}

// holdsTime runs on every value, so it makes a call only for the kinds that may have a time inside.
func holdsTime(column []record.Value) bool {
	const mayHold = 1<<record.KindTime | 1<<record.KindList | 1<<record.KindObject
	for i := range column {
		if mayHold>>column[i].Kind()&1 != 0 && timetext.HoldsTime(column[i]) {
			return true
		}
	}
	return false
}

func spellsTime(column []record.Value, zone *time.Location) bool {
	const shortest = len("2006-01")
	for i := range column {
		text, isText := column[i].AsText()
		// A date starts with its year, perhaps after spaces.
		if isText && len(text) >= shortest && text[0] <= '9' && column[i].Ordered(zone).Kind() == record.KindTime {
			return true
		}
	}
	return false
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
