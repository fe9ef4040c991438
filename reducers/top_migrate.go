package reducers

import (
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
)

// Migrate implements [operator.Migrator]. Format 1 ordered ISO 8601 text by its letters, so groups that lead with such
// text are sorted again. The next batch shows what that changes.
func (o *topOperator) Migrate() {
	for _, pane := range o.panes.spans {
		var keys []operator.Key
		for key := range o.panes.table(pane).All() {
			if g := o.group(pane, key); o.hasTimeText(&g) {
				keys = append(keys, cloneKey(key))
			}
		}
		for _, key := range keys {
			g := o.group(pane, key)
			o.sortAgain(&g)
			o.save(pane, &g)
		}
	}
}

func (o *topOperator) hasTimeText(g *topGroup) bool {
	o.entries = g.leaders(o.entries[:0])
	// Rows behind the leaders may have such text where those have other text.
	searchable := o.window.retracts && len(g.boundary) > 0
	return slices.ContainsFunc(o.entries, func(entry topEntry) bool {
		_, sortValues, _ := entry.parts()
		return slices.ContainsFunc(readRowValues(o.values[:0], sortValues), func(v record.Value) bool {
			kind := v.Ordered(o.zone).Kind()
			return v.Kind() == record.KindText && (kind == record.KindTime || kind == record.KindText && searchable)
		})
	})
}

func (o *topOperator) sortAgain(g *topGroup) {
	if o.window.retracts {
		// With no leaders, the group searches its list of all rows.
		o.play(g)
		g.boundary = nil
		g.store(nil, &o.buffer)
		o.entries = g.best(o.entries[:0])
	} else {
		o.entries = g.leaders(o.entries[:0])
		g.boundary = nil
		o.entries = g.cut(o.entries, g.n)
	}
	g.store(o.entries, &o.buffer)
}
