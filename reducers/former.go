package reducers

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

const formerTable = "former"

// formerCells notes what an entry was before a batch first changed it, so that a row which comes out the same is not
// emitted again. Of a sliding window's pane that is its frames, and otherwise a fingerprint of its results.
//
// Notes last until the batch ends. A restart drops them too, since the engine may then send rows as they stand.
type formerCells struct {
	wanted bool
	cells  *cellStore
	state  operator.State
	tables map[windows.Span]operator.Table
	buffer []byte
}

func openFormerCells(cells *cellStore, state operator.State, env *operator.ReducerEnv) formerCells {
	if running := env.Context != nil; running {
		for _, id := range state.Tables(formerTable) {
			state.Drop(id)
		}
	}
	// Every record changes a count.
	counts := slices.ContainsFunc(cells.measures, func(m measure) bool { return m.countsRows })
	return formerCells{wanted: env.SkipUnchanged && !counts, cells: cells, state: state, tables: map[windows.Span]operator.Table{}}
}

func (f *formerCells) note(pane windows.Span, table operator.Table, key operator.Key) {
	note, found := table.Get(key)
	if f.cells.window.kind != windowSliding {
		if !found {
			return
		}
		fingerprint := f.fingerprint(f.cells.decode(table, key, note))
		f.buffer = binary.LittleEndian.AppendUint64(f.buffer[:0], fingerprint)
		note = f.buffer
	}
	notes := f.tables[pane]
	if notes == nil {
		notes = f.state.Table(tableID(formerTable, pane))
		f.tables[pane] = notes
	}
	notes.Put(key, note)
}

// notes returns nil if a pane has none.
func (f *formerCells) notes(pane windows.Span) operator.Table { return f.tables[pane] }

// same reports whether a cell gives the row that was noted for its key.
func (f *formerCells) same(notes operator.Table, key operator.Key, c *cell) bool {
	note, noted := notes.Get(key)
	return noted && binary.LittleEndian.Uint64(note) == f.fingerprint(c)
}

// frames returns what a key had in a sliding window's pane, which may be nothing.
func (f *formerCells) frames(pane windows.Span, key operator.Key) (frames []byte, noted bool) {
	if notes := f.tables[pane]; notes != nil {
		return notes.Get(key)
	}
	return nil, false
}

func (f *formerCells) fingerprint(c *cell) uint64 {
	f.buffer = f.buffer[:0]
	for _, kind := range c.kinds {
		f.buffer = append(f.buffer, byte(kind))
	}
	for _, accumulator := range c.bySlot {
		f.buffer = record.AppendValue(f.buffer, accumulator.Result())
	}
	return xxh3.Hash(f.buffer)
}

func (f *formerCells) clear() {
	for pane := range f.tables {
		f.state.Drop(tableID(formerTable, pane))
	}
	clear(f.tables)
}
