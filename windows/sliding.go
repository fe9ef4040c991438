package windows

import (
	"math"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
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
	for _, change := range s.takeChanges() {
		s.correct(change, wasOpen)
		s.closing.reload(change)
		if s.spec.Emit == EmitChanged && !emitsAllOpen {
			s.newSweep(&change.key).runOver(change.panes, open, noWindow)
		}
	}
	s.closing.run(wasOpen, open)
	if emitsAllOpen {
		s.newSweep(nil).run(open, noWindow)
	}
	s.endBatch(now)
}

// keyChange is a key, with the numbers of the panes in which it has changed, in order.
type keyChange struct {
	key   keyed.Key
	panes []int64
}

// takeChanges returns the marked keys, and unmarks them.
func (s *sliding) takeChanges() []keyChange {
	marked := s.panes.takeMarked()
	if len(marked) == 0 {
		return nil
	}
	var changes []keyChange
	indexes := map[string]int{}
	for _, pane := range marked {
		table := s.panes.Table(pane)
		number := s.grid.Pane(pane.Start)
		for key := range table.Marked() {
			at, known := indexes[key.Text]
			if !known {
				at = len(changes)
				changes = append(changes, keyChange{key: keystate.CloneKey(key)})
				indexes[changes[at].key.Text] = at
			}
			changes[at].panes = append(changes[at].panes, number)
		}
		table.Unmark()
	}
	return changes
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
	s.newSweep(nil).run(from, to)
	s.Output.Flush()
}
