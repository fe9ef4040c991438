package rows

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/windows"
)

// The names of the tables of [Panes], which are stored.
const (
	KeysTable    = "keys"
	ListsTable   = "rows"
	emittedTable = "shown"
)

// Panes is [windows.Panes] for a step that keeps whole rows. A pane's own table has a small header for each key, and a
// second table has the keys' lists. A window may have a third table, for what the step has emitted from it. All three
// are dropped together.
type Panes struct {
	*windows.Panes
	state     keyed.State
	keyBuffer []byte
	// Most messages are for the same pane as the one before.
	lists     keyed.Table
	listsPane windows.Span
}

// OpenPanes opens a step's panes, at the watermark of the last commit.
func OpenPanes(window *windows.Spec, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *Panes {
	p := &Panes{Panes: window.OpenPanes(KeysTable, env, state, out), state: state}
	p.OnDrop = p.dropTables
	return p
}

func (p *Panes) dropTables(pane windows.Span) {
	p.state.Drop(pane.Table(ListsTable))
	p.lists = nil
	for _, window := range p.WindowsOver(pane) {
		p.state.Drop(window.Table(emittedTable))
	}
}

// Attach tells a list where its rows are. It leaves the list's side and counts alone.
func (p *Panes) Attach(list *List, pane windows.Span, owner keyed.Key) {
	if p.lists == nil || pane != p.listsPane {
		p.lists = p.state.Table(pane.Table(ListsTable))
		p.listsPane = pane
	}
	list.Table = p.lists
	list.Owner = owner
	list.KeyBuffer = &p.keyBuffer
}

// Emitted returns the table for what has been emitted from a window, and makes it if need be. Even while it is empty,
// the table says that the window has been emitted.
func (p *Panes) Emitted(window windows.Span) keyed.Table {
	return p.state.Table(window.Table(emittedTable))
}

// HasEmitted reports whether [Panes.Emitted] has made a window's table.
func (p *Panes) HasEmitted(window windows.Span) bool {
	return p.state.Find(window.Table(emittedTable)) != nil
}
