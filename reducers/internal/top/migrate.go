package top

import (
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// Migrate implements [keyed.Migrator]. Format 1 ordered ISO 8601 text by its letters, so groups whose leaders have
// such text are sorted again. The next batch emits what that changes.
func (o *operator) Migrate() {
	for _, pane := range o.panes.Spans() {
		var keys []keyed.Key
		for key := range o.panes.Table(pane).All() {
			g := o.loadGroup(o.panes, pane, key)
			if o.mayHaveTimeText(&g) {
				keys = append(keys, keystate.CloneKey(key))
			}
		}
		for _, key := range keys {
			g := o.loadGroup(o.panes, pane, key)
			o.sortAgain(&g)
			o.saveGroup(pane, &g)
		}
	}
}

func (o *operator) mayHaveTimeText(g *group) bool {
	o.entries = g.leaders(o.entries[:0])
	// If the leaders have any text, the rows behind them may have times as text.
	hasOtherRows := o.window.Retracts && len(g.boundary) > 0
	isSuspect := func(v record.Value) bool {
		orderedAs := v.Ordered(o.zone).Kind()
		return v.Kind() == record.KindText &&
			(orderedAs == record.KindTime || orderedAs == record.KindText && hasOtherRows)
	}
	return slices.ContainsFunc(o.entries, func(e entry) bool {
		_, sortValues, _ := e.parts()
		return slices.ContainsFunc(codec.ReadValues(nil, sortValues), isSuspect)
	})
}

func (o *operator) sortAgain(g *group) {
	if o.window.Retracts {
		// With no leaders, the group searches its list of all rows.
		o.replayJournal(g)
		g.boundary = nil
		g.setLeaders(nil, &o.buffer)
		o.entries = g.best(o.entries[:0])
	} else {
		o.entries = g.leaders(o.entries[:0])
		g.boundary = nil
		o.entries = g.trim(o.entries, g.n)
	}
	g.setLeaders(o.entries, &o.buffer)
}
