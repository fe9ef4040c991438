package windows

import (
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
)

// paneCells is the part that the tumbling and sliding operators share: a table of cells for each pane.
//
// An entry is marked when it changes, unless its window is still open and will be emitted whole when it closes.
type paneCells struct {
	*cellStore
	panes    *Panes
	previous previousCells
	ttl      keystate.TTL
}

func openPaneCells(cells *cellStore, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) paneCells {
	panes := cells.spec.OpenPanes(cellsTable, env, state, out)
	panes.OnDrop = func(Span) { cells.uncacheAll() }
	return paneCells{cellStore: cells, panes: panes, previous: openPreviousCells(cells, env, state)}
}

// Apply implements [keyed.Operator].
func (p *paneCells) Apply(_ int, messages []keyed.Message) {
	// These are worked out again only when the pane differs from the last message's.
	var pane Span
	var table keyed.Table
	var marks, savesPrevious bool
	for run := range slices.Chunk(messages, keystate.PrefetchRun) {
		first, _ := OpenEnvelope(run[0].Payload)
		if likely := p.panes.find(first.Span); likely != nil {
			likely.Prefetch(run)
		}
		for i := range run {
			m := &run[i]
			e, frame := OpenEnvelope(m.Payload)
			if e.Provenance != nil && !p.panes.Admit(e, m.Key) {
				continue
			}
			if table == nil || e.Span != pane {
				pane = e.Span
				table = p.panes.Table(pane)
				marks = p.emitsChanges(pane)
				if marks {
					p.panes.noteMarks(pane)
				}
				savesPrevious = p.previous.enabled && (p.spec.Kind == Global || pane.End <= p.panes.watermark)
			}
			if savesPrevious && !table.IsMarked(m.Key) {
				p.previous.save(pane, table, m.Key)
			}
			p.add(table, m.Key, frame)
			if marks {
				table.Mark(m.Key)
			}
			p.ttl.Touch(m.Key)
		}
	}
}

// emitsChanges reports whether a change to a pane is emitted at the end of its batch.
func (p *paneCells) emitsChanges(pane Span) bool {
	return p.spec.Emit != EmitClosed || pane.End <= p.panes.watermark
}

// endBatch is the last part of Advance.
func (p *paneCells) endBatch(now keyed.Progress) {
	p.Output.Flush()
	p.previous.clear()
	p.panes.EndBatch(now)
}

// Floor implements [keyed.Operator].
func (p *paneCells) Floor() int64 { return p.panes.Floor() }
