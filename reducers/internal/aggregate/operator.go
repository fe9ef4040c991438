package aggregate

import (
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

func (a *aggregation) newOperator(env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
	cells := windows.Aggregation{
		Scratch:       newScratchCell(a, env.Slots),
		NewCell:       func() windows.Cell { return newCell(a, env.Slots) },
		Output:        &output{KeyWriter: rows.NewKeyWriter(out, a.fields(), a.window), plan: a, slots: env.Slots},
		AlwaysChanges: slices.ContainsFunc(a.measures, func(m measure) bool { return m.countsRows }),
	}
	arrivesOnGrid := a.window.OnGrid() && !a.window.EventTime && !a.window.Input.Identified
	if !a.countsEmptyWindows || !arrivesOnGrid || !state.Owns(noKey) {
		return a.window.NewOperator(cells, env, state, out)
	}
	watcher := &windowWatcher{Output: cells.Output}
	cells.Output = watcher
	return &zeroCounter{
		Operator:  a.window.NewOperator(cells, env, state, out),
		window:    a.window,
		output:    watcher,
		zero:      cells.NewCell(),
		watermark: env.Progress.Now,
	}
}

// output is the [windows.Output] of an aggregation.
type output struct {
	*rows.KeyWriter
	plan   *aggregation
	slots  []int
	values []record.Value
	kinds  []record.Kind
}

// Emit implements [windows.Output].
func (o *output) Emit(key keyed.Key, window windows.Span, merged windows.Cell) {
	c := merged.(*cell)
	if c.Empty() {
		o.Retract(key, window)
		return
	}
	o.values = o.values[:0]
	for _, r := range o.plan.results {
		o.values = append(o.values, c.bySlot[o.slots[r.measure]].Result())
	}
	if o.plan.spreadsRecord {
		o.spreadRecord()
	}
	o.kinds = c.appendKeyKinds(o.kinds[:0])
	o.Put(key, o.kinds, window, o.values)
}

// spreadRecord replaces the one result by its fields, and starts a new block if they differ from the last row's.
func (o *output) spreadRecord() {
	by, window := o.plan.by, o.plan.window
	fields := o.values[0].Fields()
	names := slices.Clone(by)
	o.values = o.values[:0]
	for _, field := range fields {
		isBound := window.Kind != windows.Global && windows.IsField(field.Name)
		if !isBound && !slices.Contains(by, field.Name) {
			names = append(names, field.Name)
			o.values = append(o.values, field.Value)
		}
	}
	names = window.Fields(names)
	if !slices.Equal(names, o.Fields()) {
		o.SetFields(names)
	}
}
