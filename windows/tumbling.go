package windows

import (
	"iter"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
)

// tumbling is the operator for the kinds in which each window is one pane: tumbling, inherited and global windows.
type tumbling struct{ paneCells }

func openTumbling(cells *cellStore, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *tumbling {
	t := &tumbling{openPaneCells(cells, env, state, out)}
	if t.spec.Kind == Global {
		t.ttl = keystate.OpenTTL(state, t.panes.Table(Span{}), t.spec.TTL)
	}
	return t
}

// Advance implements [keyed.Operator].
func (t *tumbling) Advance(now keyed.Progress) {
	t.ttl.Expire(now.Now, func(key keyed.Key) {
		t.delete(t.panes.Table(Span{}), key)
		t.Output.Retract(key, Span{})
	})
	whole := t.dueWhole(now)
	for _, window := range t.panes.takeMarked() {
		table := t.panes.Table(window)
		_, isWhole := slices.BinarySearchFunc(whole, window, compareSpans)
		if !isWhole && t.emitsChanges(window) {
			t.emit(window, table.Marked())
		}
		table.Unmark()
	}
	for _, window := range whole {
		t.emit(window, t.panes.Table(window).All())
	}
	t.endBatch(now)
}

// dueWhole returns the windows of which every row is to be emitted, changed or not.
func (t *tumbling) dueWhole(now keyed.Progress) []Span {
	switch {
	case t.spec.Kind == Global && t.spec.Emit == EmitAll:
		return t.panes.Spans()
	case !t.spec.OnGrid() && t.spec.Emit == EmitChanged:
		return nil
	case now.Drain || t.spec.Emit == EmitAll:
		return t.panes.WindowsEnding(t.panes.watermark, math.MaxInt64)
	}
	return t.panes.WindowsEnding(t.panes.watermark, now.Watermark)
}

// emit emits some entries of a window, and deletes those whose rows have all been retracted.
func (t *tumbling) emit(window Span, entries iter.Seq2[keyed.Key, []byte]) {
	table := t.panes.Table(window)
	previous := t.previous.table(window)
	for key, stored := range entries {
		cell := t.decode(table, key, stored)
		if previous != nil && t.previous.isUnchanged(previous, key, cell) {
			continue
		}
		t.Output.Emit(key, window, cell)
		if t.isEmpty(cell) {
			t.delete(table, key)
		}
	}
}

// Rows implements [keyed.Operator].
func (t *tumbling) Rows(open bool) {
	for _, window := range t.panes.Spans() {
		if !open && !t.emitsChanges(window) {
			continue
		}
		table := t.panes.Table(window)
		for key, stored := range table.All() {
			if cell := t.decode(table, key, stored); !t.isEmpty(cell) {
				t.Output.Emit(key, window, cell)
			}
		}
	}
	t.Output.Flush()
}
