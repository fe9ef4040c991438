package top

import (
	"math"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// operator applies rows to their groups, and decides which windows' rankings each batch emits.
type operator struct {
	*plan
	panes  *rows.Panes
	ttl    keystate.TTL
	ranker ranker

	entries        []entry
	buffer, oldRow []byte
	run            []byte // changes for the current group's journal that are not stored yet
}

func (t *plan) newOperator(env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
	panes := rows.OpenPanes(t.window, env, state, out)
	o := &operator{plan: t, panes: panes, ranker: ranker{plan: t, panes: panes, writer: rows.NewWriter(out, t.output)}}
	if t.window.Kind == windows.Global {
		o.ttl = keystate.OpenTTL(state, panes.Table(windows.Span{}), t.window.TTL)
	}
	return o
}

// loadGroup returns a key's group in a pane, which is empty if none is stored.
func (t *plan) loadGroup(panes *rows.Panes, pane windows.Span, key keyed.Key) group {
	g := group{plan: t}
	panes.Attach(&g.List, pane, key)
	g.readHeader(panes.Get(pane, key))
	return g
}

func (o *operator) saveGroup(pane windows.Span, g *group) {
	o.storeRun(g)
	o.buffer = g.appendHeader(o.buffer[:0])
	o.panes.Table(pane).Put(g.Owner, o.buffer)
	o.panes.Mark(pane, g.Owner)
}

// Apply loads and saves a group once for all the messages to it that follow each other.
func (o *operator) Apply(_ int, messages []keyed.Message) {
	var g group
	var pane windows.Span
	loaded, changed := false, false
	for i, m := range messages {
		envelope, e := windows.OpenEnvelope(m.Payload)
		if !loaded || envelope.Span != pane || m.Key != messages[i-1].Key || envelope.Provenance != nil {
			if changed {
				o.saveGroup(pane, &g)
				changed = false
			}
			loaded = o.panes.Admit(envelope, m.Key)
			if !loaded {
				continue
			}
			o.ttl.Touch(m.Key)
			pane = envelope.Span
			g = o.loadGroup(o.panes, pane, m.Key)
		}
		if o.apply(&g, e) {
			changed = true
		}
	}
	if changed {
		o.saveGroup(pane, &g)
	}
}

// apply adds, replaces or retracts a row, and reports whether that changed the group.
func (o *operator) apply(g *group, e entry) bool {
	id, rest := codec.CutSized(e)
	adds := len(rest) > 0
	leads := adds && g.leads(e)
	if o.window.Retracts {
		o.applyToList(g, e, id, adds, leads)
	}
	if leads {
		g.log(leaderAdded, e, &o.buffer)
	}
	const leastWorthSorting = 1 << 10
	if g.loggedBytes > max(g.sortedBytes, leastWorthSorting) {
		o.entries = g.leaders(o.entries[:0])
		g.setLeaders(o.entries, &o.buffer)
	}
	return leads || o.window.Retracts
}

// applyToList takes a row's old form out of the list and the leaders, and puts the change in the list or the journal.
func (o *operator) applyToList(g *group, e entry, id []byte, adds, leads bool) {
	wasListed := o.removeFromList(g, id)
	if wasListed && g.leads(o.oldRow) {
		g.log(leaderRemoved, o.oldRow, &o.buffer)
		if !leads {
			// The group has lost a leader. The replay may bring back an earlier form of the same row.
			o.replayJournal(g)
			o.removeFromList(g, id)
		}
	}
	// A leader that is a plain record stays out of the journal. It has no ID, so a replay would list it twice.
	journaled := false
	if len(id) > 0 || !leads {
		journaled = o.addToJournal(g, e, adds && !leads)
	}
	if leads || adds && !journaled {
		g.Add(e)
	}
	if g.journal.isFull() {
		o.replayJournal(g)
	}
}

// removeFromList takes out the row that has an ID, and leaves it in o.oldRow.
func (o *operator) removeFromList(g *group, id []byte) (found bool) {
	o.oldRow, _, found = g.Remove(o.oldRow[:0], id)
	return found
}

func (o *operator) Advance(now keyed.Progress) {
	o.ttl.Expire(now.Now, o.clearGroup)
	var changes []windows.Change
	for change := range o.panes.TakeChanges() {
		changes = append(changes, change)
		for _, key := range change.Keys {
			o.tidyGroup(change.Pane, key)
		}
	}
	for _, window := range o.dueWhole(now) {
		o.ranker.emitWindow(window)
	}
	// A group that was emitted above has no difference left, so it is not emitted twice.
	for _, change := range changes {
		for _, window := range o.panes.WindowsOver(change.Pane) {
			if !o.emitsChanges(window) {
				continue
			}
			panes := o.panes.PanesOf(window)
			for _, key := range change.Keys {
				o.ranker.emitGroup(window, key, panes, false)
			}
		}
	}
	o.ranker.writer.Flush()
	o.panes.EndBatch(now)
}

// emitsChanges reports whether a change to a window is emitted at the end of its batch. An open window that a drain has
// emitted is kept up to date too, so that an edit finds in the state what was sent.
func (o *operator) emitsChanges(window windows.Span) bool {
	return o.window.Emit != windows.EmitClosed || window.End <= o.panes.Watermark() || o.panes.HasEmitted(window)
}

// clearGroup empties a group of the global window, and marks it so that its rows are retracted.
func (o *operator) clearGroup(key keyed.Key) {
	var global windows.Span
	g := o.loadGroup(o.panes, global, key)
	g.setLeaders(nil, &o.buffer)
	o.panes.Table(global).Put(key, nil)
	o.panes.Mark(global, key)
}

// tidyGroup sorts a changed group's leaders at the end of a batch, and deletes a group that has none.
func (o *operator) tidyGroup(pane windows.Span, key keyed.Key) {
	g := o.loadGroup(o.panes, pane, key)
	o.entries = g.best(o.entries[:0])
	g.setLeaders(o.entries, &o.buffer)
	g.Compact()
	if g.journal.limit == 0 {
		g.journal.limit = 2 * g.journal.changes
	}
	if len(o.entries) == 0 {
		o.panes.Table(pane).Delete(key)
		return
	}
	o.buffer = g.appendHeader(o.buffer[:0])
	o.panes.Table(pane).Put(key, o.buffer)
}

// dueWhole returns the windows of which every group is to be ranked, changed or not.
func (o *operator) dueWhole(now keyed.Progress) []windows.Span {
	switch {
	case o.window.Emit == windows.EmitChanged:
		return nil
	case o.window.Kind == windows.Global:
		return o.panes.Spans()
	case now.Drain || o.window.Emit == windows.EmitAll:
		return o.panes.WindowsEnding(o.panes.Watermark(), math.MaxInt64)
	}
	return o.panes.WindowsEnding(o.panes.Watermark(), now.Watermark)
}

func (o *operator) Rows(open bool) {
	for _, window := range o.panes.AllWindows() {
		emitted := o.panes.HasEmitted(window)
		switch {
		case emitted && !open:
			o.ranker.resendWindow(window)
		case open && (emitted || o.window.Kind != windows.Sliding || window.End > o.panes.Watermark()):
			o.ranker.listWindow(window)
		}
	}
	o.ranker.writer.Flush()
}

func (o *operator) Floor() int64 { return o.panes.Floor() }
