package windows

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/keyed"
)

const previousTable = "former"

// previousCells remembers what each entry was before this batch first changed it, so that a row which comes out the
// same is not emitted again. For a sliding window it saves the entry's frames, because a row is made from many panes.
// Otherwise a fingerprint of the row is enough.
//
// What is saved lasts until the batch ends. A restart drops it too, since the engine may then send rows as they stand.
type previousCells struct {
	enabled bool
	cells   *cellStore
	state   keyed.State
	tables  map[Span]keyed.Table // by pane
	buffer  []byte
}

func openPreviousCells(cells *cellStore, env *keyed.ReducerEnv, state keyed.State) previousCells {
	// An operator with no context is only asked for its rows, and must change nothing.
	if env.Context != nil {
		for _, id := range state.Tables(previousTable) {
			state.Drop(id)
		}
	}
	return previousCells{
		enabled: env.SkipUnchanged && !cells.AlwaysChanges,
		cells:   cells,
		state:   state,
	}
}

// save remembers a key's entry in a pane's table, which is about to change.
func (p *previousCells) save(pane Span, table keyed.Table, key keyed.Key) {
	value, found := table.Get(key)
	if p.cells.spec.Kind != Sliding {
		if !found {
			return
		}
		fingerprint := p.fingerprint(p.cells.decode(table, key, value))
		p.buffer = binary.LittleEndian.AppendUint64(p.buffer[:0], fingerprint)
		value = p.buffer
	}
	saved := p.tables[pane]
	if saved == nil {
		saved = p.state.Table(pane.Table(previousTable))
		if p.tables == nil {
			p.tables = map[Span]keyed.Table{}
		}
		p.tables[pane] = saved
	}
	saved.Put(key, value)
}

// table returns what has been saved for a pane, or nil.
func (p *previousCells) table(pane Span) keyed.Table { return p.tables[pane] }

// isUnchanged reports whether a cell gives the row whose fingerprint was saved for its key.
func (p *previousCells) isUnchanged(saved keyed.Table, key keyed.Key, cell Cell) bool {
	fingerprint, found := saved.Get(key)
	return found && binary.LittleEndian.Uint64(fingerprint) == p.fingerprint(cell)
}

// frames returns what a key had in a sliding window's pane, which may be nothing.
func (p *previousCells) frames(pane Span, key keyed.Key) (frames []byte, found bool) {
	if saved := p.tables[pane]; saved != nil {
		return saved.Get(key)
	}
	return nil, false
}

func (p *previousCells) fingerprint(cell Cell) uint64 {
	p.buffer = cell.AppendResults(p.buffer[:0])
	return xxh3.Hash(p.buffer)
}

func (p *previousCells) clear() {
	for pane := range p.tables {
		p.state.Drop(pane.Table(previousTable))
	}
	p.tables = nil // Clearing a map costs its greatest size.
}
