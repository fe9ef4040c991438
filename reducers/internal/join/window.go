package join

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/windows"
)

// windowJoin is the operator for `over`. It emits all of a window when the window closes, and differences from then on.
// The global window counts as closed from the start.
type windowJoin struct {
	*store
	cells []cell
}

func openWindowJoin(s *store, env *keyed.ReducerEnv) *windowJoin {
	// A lowered watermark opens windows again that have been emitted already.
	if s.window.Kind != windows.Global && env.Lowered > env.Progress.Watermark {
		for _, window := range s.panes.WindowsEnding(env.Progress.Watermark, env.Lowered) {
			s.panes.Emitted(window)
		}
	}
	return &windowJoin{store: s}
}

func (o *windowJoin) Apply(side int, messages []keyed.Message) {
	var m message
	var pane windows.Span
	unemitted := false
	for _, sent := range messages {
		m.read(sent.Payload)
		if !o.panes.Admit(m.Envelope, sent.Key) {
			continue
		}
		if m.Span != pane {
			pane = m.Span
			unemitted = o.window.Kind != windows.Sliding && !o.isEmitted(pane)
		}
		o.apply(side, sent.Key, &m, unemitted)
	}
}

func (o *windowJoin) isClosed(window windows.Span) bool {
	return o.window.Kind == windows.Global || window.End <= o.panes.Watermark()
}

// isEmitted reports whether a window has been emitted, because it closed or by a drain.
func (o *windowJoin) isEmitted(window windows.Span) bool {
	return o.isClosed(window) || o.panes.HasEmitted(window)
}

func (o *windowJoin) Advance(now keyed.Progress) {
	dueUpTo := now.Watermark
	if now.Drain {
		dueUpTo = math.MaxInt64
	}
	changes := slices.Collect(o.panes.TakeChanges())
	o.eachEmittedWindow(changes, func(key keyed.Key, window windows.Span, panes []windows.Span) {
		cells := o.gather(key, panes)
		if o.output.Removes {
			o.retractChanges(key, window, cells)
		}
		// A window that is due is emitted whole below.
		if o.isClosed(window) || window.End > dueUpTo {
			o.emitChanges(key, window, cells)
		}
	})
	if o.window.Kind != windows.Global {
		for _, window := range o.panes.WindowsEnding(o.panes.Watermark(), dueUpTo) {
			o.emitWindow(window, live, live)
			if window.End > now.Watermark {
				o.panes.Emitted(window)
			}
		}
	}
	o.endBatch(changes, now, nil)
}

// eachEmittedWindow calls visit once for each changed key in each window that holds its change and has been emitted.
func (o *windowJoin) eachEmittedWindow(
	changes []windows.Change, visit func(key keyed.Key, window windows.Span, panes []windows.Span),
) {
	type keyWindow struct {
		key    string
		window windows.Span
	}
	visited := map[keyWindow]bool{} // a sliding window may have several changed panes
	for _, change := range changes {
		for _, window := range o.panes.WindowsOver(change.Pane) {
			if !o.isEmitted(window) {
				continue
			}
			panes := o.panes.PanesOf(window)
			for _, key := range change.Keys {
				if o.window.Kind == windows.Sliding {
					if visited[keyWindow{key.Text, window}] {
						continue
					}
					visited[keyWindow{key.Text, window}] = true
				}
				visit(key, window, panes)
			}
		}
	}
}

// gather returns a key's cells in some panes, valid until the next call.
func (o *windowJoin) gather(key keyed.Key, panes []windows.Span) []cell {
	o.cells = slices.Grow(o.cells[:0], len(panes))[:len(panes)]
	found := 0
	for _, pane := range panes {
		if o.load(&o.cells[found], pane, key) {
			found++
		}
	}
	return o.cells[:found]
}

// allUnmatched reports whether a side is outer and none of its rows has a partner among the other side's of some ages.
func (o *windowJoin) allUnmatched(cells []cell, side int, partners age) bool {
	return o.outer[side] && (selection{cells, 1 - side, partners}.atMost() == 0 || flagsOf(cells)&flagNull != 0)
}

// isMixedOuter reports whether a side is outer and may have both matched and unmatched rows.
func (o *windowJoin) isMixedOuter(cells []cell, side int) bool {
	return o.outer[side] && flagsOf(cells)&flagMixed != 0
}

// retractChanges retracts the pairs and the unmatched rows that a key no longer has in a window.
func (o *windowJoin) retractChanges(key keyed.Key, window windows.Span, cells []cell) {
	o.retractLostPairs(key, window, cells, cells)
	for side := range o.outer {
		switch {
		case o.isMixedOuter(cells, side):
			o.retractUnmatchedOfMixed(key, window, cells, side)
		case o.allUnmatched(cells, side, previous):
			ages := previous
			if o.allUnmatched(cells, side, live) {
				ages = removed
			}
			selection{cells, side, ages}.each(func(r row) { o.retract(key, window, unmatched(side, r)) })
		}
	}
}

// retractUnmatchedOfMixed retracts each row that was unmatched, and is now gone or has a partner.
func (o *windowJoin) retractUnmatchedOfMixed(key keyed.Key, window windows.Span, cells []cell, side int) {
	hadPartner := o.partnerTest(selection{cells, 1 - side, previous})
	hasPartner := o.partnerTest(selection{cells, 1 - side, live})
	// Kept rows are affected only if the other side has changed.
	ages := old
	if (selection{cells, 1 - side, added | old}).atMost() > 0 {
		ages = previous
	}
	selection{cells, side, ages}.each(func(r row) {
		now, stays := r.current()
		if !hadPartner(r) && (!stays || hasPartner(now)) {
			o.retract(key, window, unmatched(side, r))
		}
	})
}

// emitChanges emits the pairs and the unmatched rows that a key has gained in a window.
func (o *windowJoin) emitChanges(key keyed.Key, window windows.Span, cells []cell) {
	o.emitAddedPairs(key, window, cells, cells)
	for side := range o.outer {
		switch {
		case o.isMixedOuter(cells, side):
			o.emitUnmatched(key, window, selection{cells, side, added}, live)
			o.emitNewlyUnmatched(key, window, cells, side)
		case o.allUnmatched(cells, side, previous):
			o.emitUnmatched(key, window, selection{cells, side, added}, live)
		default:
			o.emitUnmatched(key, window, selection{cells, side, live}, live)
		}
	}
}

// emitNewlyUnmatched emits the kept rows of mixed cells that have lost their last partner.
func (o *windowJoin) emitNewlyUnmatched(key keyed.Key, window windows.Span, cells []cell, side int) {
	if (selection{cells, 1 - side, old}).atMost() == 0 {
		return
	}
	hadPartner := o.partnerTest(selection{cells, 1 - side, previous})
	hasPartner := o.partnerTest(selection{cells, 1 - side, live})
	selection{cells, side, kept}.each(func(r row) {
		if hadPartner(r) && !hasPartner(r) {
			o.put(key, window, unmatched(side, r))
		}
	})
}

// emitUnmatched emits the selected rows of an outer side that have no partner among the other side's of some ages.
func (o *windowJoin) emitUnmatched(key keyed.Key, window windows.Span, sel selection, partners age) {
	switch {
	case o.allUnmatched(sel.cells, sel.side, partners):
		sel.each(func(r row) { o.put(key, window, unmatched(sel.side, r)) })
	case o.isMixedOuter(sel.cells, sel.side):
		hasPartner := o.partnerTest(selection{sel.cells, 1 - sel.side, partners})
		sel.each(func(r row) {
			if !hasPartner(r) {
				o.put(key, window, unmatched(sel.side, r))
			}
		})
	}
}

// emitWindow emits all that a window's rows of some ages give. A row is unmatched if no row of the ages partners
// matches.
func (o *windowJoin) emitWindow(window windows.Span, ages, partners age) {
	o.panes.EachKey(window, func(key keyed.Key, panes []windows.Span) {
		cells := o.gather(key, panes)
		lefts, rights := selection{cells, left, ages}, selection{cells, right, ages}
		o.cross(lefts, rights, func(p pair) { o.put(key, window, p) })
		o.emitUnmatched(key, window, lefts, partners)
		o.emitUnmatched(key, window, rights, partners)
	})
}

func (o *windowJoin) Rows(open bool) {
	for _, window := range o.panes.AllWindows() {
		if open {
			o.emitWindow(window, live, live)
		} else if o.isEmitted(window) {
			// Added rows are left out. The batch's end knows only of the previous rows, and could not retract their
			// pairs.
			o.emitWindow(window, kept, previous)
		}
	}
	o.rows.Flush()
}

func (o *windowJoin) Floor() int64 { return o.panes.Floor() }
