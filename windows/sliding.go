package windows

import (
	"iter"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// noWindow is a number past every window's, with room to add a window's size.
const noWindow = math.MaxInt64 / 2

// sliding is the operator for windows that overlap. A record goes into one pane, whatever the window's length, and only
// the panes are stored. A [sweep] puts windows together from them.
//
// One sweep lasts from batch to batch, and emits the windows as they close. Corrections for late records, and the rows
// of open windows, each take a short sweep of their own.
type sliding struct {
	paneCells
	grid Grid
	// closing stands at the last window that closed. After a restart it is empty, and loads its panes when it next
	// moves.
	closing *sweep
}

func openSliding(cells *cellStore, env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) *sliding {
	s := &sliding{paneCells: openPaneCells(cells, env, state, out), grid: cells.spec.grid}
	s.closing = s.newSweep(nil)
	s.closing.id = closingCopy
	// An operator with no context is only asked for its rows, and must leave the running operator's tables alone.
	if env.Context != nil {
		closingCopy.dropTables(state)
	}
	return s
}

// firstOpen returns the first window that a watermark leaves open.
func (s *sliding) firstOpen(watermark int64) int64 {
	switch watermark {
	case math.MaxInt64:
		return noWindow
	case math.MinInt64:
		return -noWindow
	}
	return s.grid.FirstOpen(watermark)
}

// Advance implements [keyed.Operator].
func (s *sliding) Advance(now keyed.Progress) {
	wasOpen := s.firstOpen(s.panes.watermark)
	open := s.firstOpen(now.Watermark)
	emitsAllOpen := now.Drain || s.spec.Emit == EmitAll
	for change := range s.takeChanges() {
		s.correct(change, wasOpen)
		s.closing.reload(change)
		if s.spec.Emit == EmitChanged && !emitsAllOpen {
			s.newSweep(&change.key).runOver(change.panes, open, noWindow)
		}
	}
	s.closing.run(wasOpen, open)
	if emitsAllOpen {
		s.newSweep(nil).runOnce(open, noWindow)
	}
	s.endBatch(now)
}

// keyChange is a key, with the numbers of some panes in which it has changed, in order. No window holds both one of
// those panes and another pane in which the key has changed.
type keyChange struct {
	key   keyed.Key
	panes []int64
}

// markedPane is a pane whose table has marks.
type markedPane struct {
	number int64
	table  keyed.Table
}

// takeChanges loops over the marked keys, and unmarks them. A change is valid until the next, and the loop must run to
// its end. It gathers no keys, since a batch may change more than fit in memory.
func (s *sliding) takeChanges() iter.Seq[keyChange] {
	return func(yield func(keyChange) bool) {
		var marked []markedPane
		for _, pane := range s.panes.takeMarked() {
			marked = append(marked, markedPane{s.grid.Pane(pane.Start), s.panes.find(pane)})
		}
		var numbers []int64
		for i, pane := range marked {
			for key := range pane.table.Marked() {
				if s.followsChange(key, pane.number, marked[:i]) {
					continue
				}
				numbers = s.appendChanged(append(numbers[:0], pane.number), key, marked[i+1:])
				if !yield(keyChange{key, numbers}) {
					return
				}
			}
		}
		for _, pane := range marked {
			pane.table.Unmark()
		}
	}
}

// shareWindow reports whether any window holds both of two panes.
func (s *sliding) shareWindow(earlier, later int64) bool {
	return s.grid.First(later) <= s.grid.Last(earlier)
}

// followsChange reports whether a key is marked in any of the earlier panes that share a window with a pane.
func (s *sliding) followsChange(key keyed.Key, pane int64, earlier []markedPane) bool {
	for _, other := range slices.Backward(earlier) {
		if !s.shareWindow(other.number, pane) {
			break
		}
		if other.table.IsMarked(key) {
			return true
		}
	}
	return false
}

// appendChanged appends each later pane in which a key is marked, as long as it shares a window with the last number.
func (s *sliding) appendChanged(numbers []int64, key keyed.Key, later []markedPane) []int64 {
	for _, pane := range later {
		if !s.shareWindow(numbers[len(numbers)-1], pane.number) {
			break
		}
		if pane.table.IsMarked(key) {
			numbers = append(numbers, pane.number)
		}
	}
	return numbers
}

// correct emits a key's row in each closed window in which it has changed. open is the first window that is not closed.
func (s *sliding) correct(change keyChange, open int64) {
	if s.grid.First(change.panes[0]) >= open {
		return
	}
	present := s.newSweep(&change.key)
	if s.knowsPrevious(change) {
		// A first sweep over the panes as they were shows which rows have come out the same.
		before := map[Span]uint64{}
		past := s.newSweep(&change.key)
		past.usesPrevious = true
		past.output = emitFunc(func(_ keyed.Key, window Span, cell Cell) {
			before[window] = s.previous.fingerprint(cell)
		})
		past.runOver(change.panes, -noWindow, open)
		present.output = emitFunc(func(key keyed.Key, window Span, cell Cell) {
			if was, hadRow := before[window]; !hadRow || was != s.previous.fingerprint(cell) {
				s.Output.Emit(key, window, cell)
			}
		})
	}
	present.runOver(change.panes, -noWindow, open)
}

// knowsPrevious reports whether the key's previous frames were saved for each closed pane in which it has changed.
func (s *sliding) knowsPrevious(change keyChange) bool {
	for _, number := range change.panes {
		pane := s.grid.PaneSpan(number)
		if _, saved := s.previous.frames(pane, change.key); !saved && pane.End <= s.panes.watermark {
			return false
		}
	}
	return true
}

// Rows implements [keyed.Operator].
func (s *sliding) Rows(open bool) {
	from := int64(-noWindow)
	to := s.firstOpen(s.panes.watermark)
	if !s.spec.EventTime {
		from = to // in arrival time, closed windows have already lost panes
	}
	if open || s.spec.Emit != EmitClosed {
		to = noWindow
	}
	s.newSweep(nil).runOnce(from, to)
	s.Output.Flush()
}
