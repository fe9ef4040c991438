package reducers

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/windows"
)

// joinOver is the operator for `over`. It emits all of a window when that closes, and differences from then on.
// The window of `over: all` is closed from the start.
type joinOver struct{ *joinStore }

func (o joinOver) Apply(side int, messages []operator.Message) {
	var pane windows.Span
	unseen := false
	var m joinMessage
	for _, message := range messages {
		m.read(message.Payload)
		if !o.panes.admit(m.envelope, message.Key, o.out) {
			continue
		}
		if m.span != pane {
			pane, unseen = m.span, o.window.kind != windowSliding && !o.shown(m.span)
		}
		o.change(side, message.Key, &m, unseen)
	}
}

func (o joinOver) closed(window windows.Span) bool {
	return o.window.kind == windowAll || window.End <= o.panes.watermark
}

// shown reports whether a window has been emitted, because it closed or by a drain.
func (o joinOver) shown(window windows.Span) bool {
	return o.closed(window) || o.panes.state.Find(tableID(rowsShownTable, window)) != nil
}

func (o joinOver) Advance(now operator.Progress) {
	dueUpTo := now.Watermark
	if now.Drain {
		dueUpTo = math.MaxInt64
	}
	changes := o.takeChanges()
	o.eachShownWindow(changes, func(key operator.Key, window windows.Span) {
		cells := o.gather(key, o.panes.panesOf(window))
		if o.output.Removes {
			o.withdraw(key, window, cells)
		}
		if o.closed(window) || window.End > dueUpTo {
			o.emitChanges(key, window, cells)
		}
	})
	if o.window.kind != windowAll {
		for _, window := range o.panes.windowsEnding(o.panes.watermark, dueUpTo) {
			if o.emitWhole(window); window.End > now.Watermark {
				o.panes.state.Table(tableID(rowsShownTable, window))
			}
		}
	}
	o.settle(changes, now, nil)
}

// eachShownWindow calls visit once for each changed key in each window that holds its change and has been emitted.
func (o joinOver) eachShownWindow(changes []joinChanges, visit func(key operator.Key, window windows.Span)) {
	type keyWindow struct {
		key    string
		window windows.Span
	}
	done := map[keyWindow]bool{}
	for _, change := range changes {
		for _, window := range o.panes.windowsOver(change.pane) {
			if !o.shown(window) {
				continue
			}
			for _, key := range change.keys {
				if o.window.kind == windowSliding {
					if done[keyWindow{key.Text, window}] {
						continue
					}
					done[keyWindow{key.Text, window}] = true
				}
				visit(key, window)
			}
		}
	}
}

// gather returns a key's cells in some panes, valid until the next call.
func (o joinOver) gather(key operator.Key, panes []windows.Span) []joinCell {
	cells, found := slices.Grow(o.cells[:0], len(panes))[:len(panes)], 0
	for _, pane := range panes {
		if o.load(&cells[found], pane, key) {
			found++
		}
	}
	o.cells = cells
	return cells[:found]
}

// alone reports whether a side's rows are all emitted as unmatched, given the other's rows of some ages.
func (o joinOver) alone(cells []joinCell, side int, others joinAge) bool {
	return o.outer[side] && (joinRows{cells, 1 - side, others}.most() == 0 || joinFlags(cells)&joinHasNull != 0)
}

// oneByOne reports whether some of a side's rows may be emitted as unmatched while others are not.
func (o joinOver) oneByOne(cells []joinCell, side int) bool {
	return o.outer[side] && joinFlags(cells)&joinMixed != 0
}

// agesAffected returns the ages of a side's rows whose being unmatched may have changed: those given, which have changed
// themselves, and the kept ones too if the other side has.
func agesAffected(cells []joinCell, side int, changed joinAge) joinAge {
	if (joinRows{cells, 1 - side, joinFresh | joinGone}).most() > 0 {
		return changed | joinKept
	}
	return changed
}

func (o joinOver) withdraw(key operator.Key, window windows.Span, cells []joinCell) {
	o.withdrawPairs(key, window, cells, cells)
	for side := range o.outer {
		if o.oneByOne(cells, side) {
			o.withdrawOneByOne(key, window, cells, side)
			continue
		}
		if !o.alone(cells, side, joinFormer) {
			continue
		}
		ages := joinFormer
		if o.alone(cells, side, joinLive) {
			ages = joinRemoved
		}
		joinRows{cells, side, ages}.each(func(row joinRow) { o.remove(key, window, joinAlone(side, row)) })
	}
}

func (o joinOver) withdrawOneByOne(key operator.Key, window windows.Span, cells []joinCell, side int) {
	hadPartner, hasPartner := o.partnerTest(joinRows{cells, 1 - side, joinFormer}), o.partnerTest(joinRows{cells, 1 - side, joinLive})
	joinRows{cells, side, agesAffected(cells, side, joinGone)}.each(func(row joinRow) {
		if now, stays := row.current(); !hadPartner(row) && (!stays || hasPartner(now)) {
			o.remove(key, window, joinAlone(side, row))
		}
	})
}

func (o joinOver) emitChanges(key operator.Key, window windows.Span, cells []joinCell) {
	o.emitFreshPairs(key, window, cells, cells)
	for side := range o.outer {
		switch {
		case o.oneByOne(cells, side):
			o.emitAlone(key, window, joinRows{cells, side, joinFresh}, joinLive)
			o.emitDeserted(key, window, cells, side)
		case o.alone(cells, side, joinFormer):
			o.emitAlone(key, window, joinRows{cells, side, joinFresh}, joinLive)
		default:
			o.emitAlone(key, window, joinRows{cells, side, joinLive}, joinLive)
		}
	}
}

// emitDeserted emits the kept rows of mixed cells that have lost their last partner.
func (o joinOver) emitDeserted(key operator.Key, window windows.Span, cells []joinCell, side int) {
	if (joinRows{cells, 1 - side, joinGone}).most() == 0 {
		return
	}
	hadPartner, hasPartner := o.partnerTest(joinRows{cells, 1 - side, joinFormer}), o.partnerTest(joinRows{cells, 1 - side, joinLive})
	joinRows{cells, side, joinKept}.each(func(row joinRow) {
		if hadPartner(row) && !hasPartner(row) {
			o.put(key, window, joinAlone(side, row))
		}
	})
}

// emitAlone emits rows if the other side's rows of some ages leave them unmatched.
func (o joinOver) emitAlone(key operator.Key, window windows.Span, rows joinRows, others joinAge) {
	if o.alone(rows.cells, rows.side, others) {
		rows.each(func(row joinRow) { o.put(key, window, joinAlone(rows.side, row)) })
	} else if o.oneByOne(rows.cells, rows.side) {
		hasPartner := o.partnerTest(joinRows{rows.cells, 1 - rows.side, others})
		rows.each(func(row joinRow) {
			if !hasPartner(row) {
				o.put(key, window, joinAlone(rows.side, row))
			}
		})
	}
}

func (o joinOver) emitWhole(window windows.Span) { o.emitAges(window, joinLive, joinLive) }

// emitAges emits what a window's rows of some ages give. Those that match none of partners are unmatched.
func (o joinOver) emitAges(window windows.Span, ages, partners joinAge) {
	o.panes.eachKey(window, func(key operator.Key, panes []windows.Span) {
		cells := o.gather(key, panes)
		left, right := joinRows{cells, joinLeft, ages}, joinRows{cells, joinRight, ages}
		o.cross(left, right, func(pair joinPair) { o.put(key, window, pair) })
		o.emitAlone(key, window, left, partners)
		o.emitAlone(key, window, right, partners)
	})
}

func (o joinOver) Rows(open bool) {
	for _, window := range o.panes.allWindows() {
		if open {
			o.emitWhole(window)
		} else if o.shown(window) {
			// The batch's end emits the difference from what was shown, so it could not take back a fresh row's results.
			o.emitAges(window, joinKept, joinFormer)
		}
	}
	o.rows.flush()
}

func (o joinOver) Floor() int64 { return o.panes.floor() }
