package reducers

import (
	"iter"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/windows"
)

const (
	cellsTable = "cells"
	// So many entries stay in the processor's first cache between being fetched and being used.
	prefetchRun = 128
)

// paneCells is the part that tumbling and sliding aggregations share: a table of cells for each pane, in which an
// entry is marked if its change is to be emitted before, or after, its window closes.
type paneCells struct {
	*cellStore
	panes     *panes
	watermark int64
	idle      idleKeys
	former    formerCells
}

func openPaneCells(cells *cellStore, state operator.State, env *operator.ReducerEnv) paneCells {
	p := paneCells{
		cellStore: cells, panes: openPanes(state, cells.out, cellsTable, cells.window), watermark: env.Progress.Watermark,
		former: openFormerCells(cells, state, env),
	}
	p.panes.onDrop = func(windows.Span) { cells.forgetAll() }
	return p
}

// Apply implements [operator.Operator].
func (p *paneCells) Apply(_ int, messages []operator.Message) {
	var span windows.Span
	var table operator.Table
	var marking, noting bool
	for run := range slices.Chunk(messages, prefetchRun) {
		first, _ := openEnvelope(run[0].Payload)
		if likely := p.panes.state.Find(tableID(cellsTable, first.span)); likely != nil {
			likely.Prefetch(run)
		}
		for i := range run {
			e, frame := openEnvelope(run[i].Payload)
			if e.letter != nil && !p.panes.admit(e, run[i].Key, p.out) {
				continue
			}
			if table == nil || e.span != span {
				span, table = e.span, p.panes.table(e.span)
				if marking = p.window.emit != emitClosed || span.End <= p.watermark; marking {
					p.panes.noteMarks(span)
				}
				noting = p.former.wanted && (p.window.kind == windowAll || span.End <= p.watermark)
			}
			if noting && !table.IsMarked(run[i].Key) {
				p.former.note(span, table, run[i].Key)
			}
			p.absorb(table, run[i].Key, frame)
			if marking {
				table.Mark(run[i].Key)
			}
			p.idle.touch(run[i].Key)
		}
	}
}

// Floor implements [operator.Operator].
func (p *paneCells) Floor() int64 { return p.panes.floor() }

// tumbling is the operator for windows that do not overlap, so that each is one pane: tumbling ones, those inherited
// from the input, and the one window of `over: all`, whose span is empty.
type tumbling struct{ paneCells }

func openTumbling(cells *cellStore, state operator.State, env *operator.ReducerEnv) *tumbling {
	t := &tumbling{openPaneCells(cells, state, env)}
	if t.window.kind == windowAll {
		t.idle = openIdleKeys(state, t.panes.table(windows.Span{}), t.window.ttl)
	}
	return t
}

// Advance implements [operator.Operator].
func (t *tumbling) Advance(now operator.Progress) {
	t.idle.expire(now.Now, func(key operator.Key) {
		table := t.panes.table(windows.Span{})
		t.forget(table, key)
		table.Delete(key)
		t.rows.remove(key, windows.Span{})
	})
	whole := t.dueWhole(now)
	for _, span := range t.panes.takeMarked() {
		table := t.panes.table(span)
		_, isWhole := slices.BinarySearchFunc(whole, span, compareSpans)
		if !isWhole && (t.window.emit != emitClosed || span.End <= t.watermark) {
			t.emitEntries(span, table.Marked(), true)
		}
		table.Unmark()
	}
	for _, span := range whole {
		t.emitEntries(span, t.panes.table(span).All(), true)
	}
	t.flush()
	t.former.clear()
	t.watermark = now.Watermark
	t.panes.expire(now)
}

// dueWhole returns the windows of which every row is to be emitted.
func (t *tumbling) dueWhole(now operator.Progress) []windows.Span {
	switch follows := t.window.kind == windowAll || t.window.kind == windowInherited; {
	case t.window.kind == windowAll && t.window.emit == emitAll:
		return t.panes.spans
	case follows && t.window.emit == emitChanged:
		return nil
	case now.Drain || t.window.emit == emitAll:
		return t.panes.ending(t.watermark, math.MaxInt64)
	}
	return t.panes.ending(t.watermark, now.Watermark)
}

// emitEntries emits rows and, if asked to prune, deletes the entries whose rows were all taken back.
func (t *tumbling) emitEntries(span windows.Span, entries iter.Seq2[operator.Key, []byte], prune bool) {
	table, notes := t.panes.table(span), t.former.notes(span)
	for key, stored := range entries {
		c := t.decode(table, key, stored)
		if prune && notes != nil && t.former.same(notes, key, c) {
			continue
		}
		if prune || !c.empty() {
			t.emit(key, span, c)
		}
		if prune && c.empty() {
			t.forget(table, key)
			table.Delete(key)
		}
	}
}

// Rows implements [operator.Operator].
func (t *tumbling) Rows(open bool) {
	for _, span := range t.panes.spans {
		if open || t.window.emit != emitClosed || span.End <= t.watermark {
			t.emitEntries(span, t.panes.table(span).All(), false)
		}
	}
	t.flush()
}
