package reducers

import (
	"math"
	"strings"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/windows"
)

// sliding is the operator for windows that overlap. A record goes into one pane, whatever the window's length, and
// windows are put together from panes by a sweep. Only the panes are stored.
type sliding struct {
	paneCells
	grid windows.Grid
	// closing stands at the last window that closed. It is empty after a restart, and then loads that window's panes.
	closing *sweep
}

func openSliding(cells *cellStore, state operator.State, env *operator.ReducerEnv) *sliding {
	s := &sliding{paneCells: openPaneCells(cells, state, env), grid: cells.window.grid}
	s.closing = s.newSweep(nil)
	s.panes.reach = func(span windows.Span) windows.Span {
		pane := s.grid.Pane(span.Start)
		return windows.Span{Start: s.grid.WindowSpan(s.grid.First(pane)).Start, End: s.grid.WindowSpan(s.grid.Last(pane)).End}
	}
	return s
}

// noWindow is past every window, with room to add a window's size.
const noWindow = math.MaxInt64 / 2

// firstOpen is the first window that a watermark leaves open.
func (s *sliding) firstOpen(watermark int64) int64 {
	switch watermark {
	case math.MaxInt64:
		return noWindow
	case math.MinInt64:
		return -noWindow
	}
	return s.grid.FirstOpen(watermark)
}

// Advance implements [operator.Operator].
func (s *sliding) Advance(now operator.Progress) {
	wasOpen, open := s.firstOpen(s.watermark), s.firstOpen(now.Watermark)
	allOpen := now.Drain || s.window.emit == emitAll
	for _, change := range s.takeChanges() {
		s.correct(change, wasOpen)
		s.closing.reload(change)
		if s.window.emit == emitChanged && !allOpen {
			s.newSweep(&change.key).runOver(change.panes, open, noWindow)
		}
	}
	s.closing.run(wasOpen, open)
	if allOpen {
		s.newSweep(nil).run(open, noWindow)
	}
	s.flush()
	s.former.clear()
	s.watermark = now.Watermark
	s.panes.expire(now)
}

// paneChange is a key with the panes in which it is marked, in order.
type paneChange struct {
	key   operator.Key
	panes []int64
}

func (s *sliding) takeChanges() []paneChange {
	var changes []paneChange
	var places map[string]int
	for _, span := range s.panes.takeMarked() {
		if places == nil {
			places = map[string]int{}
		}
		table, pane := s.panes.table(span), s.grid.Pane(span.Start)
		for key := range table.Marked() {
			at, known := places[key.Text]
			if !known {
				key.Text, at = strings.Clone(key.Text), len(changes)
				places[key.Text], changes = at, append(changes, paneChange{key: key})
			}
			changes[at].panes = append(changes[at].panes, pane)
		}
		table.Unmark()
	}
	return changes
}

// correct emits a key's row in the closed windows, which are those before open, in which it has changed.
func (s *sliding) correct(change paneChange, open int64) {
	if s.grid.First(change.panes[0]) >= open {
		return
	}
	present := s.newSweep(&change.key)
	if s.allNoted(change) {
		before := map[windows.Span]uint64{}
		past := s.newSweep(&change.key)
		past.inPast = true
		past.give = func(_ operator.Key, window windows.Span, c *cell) { before[window] = s.former.fingerprint(c) }
		past.runOver(change.panes, -noWindow, open)
		present.give = func(key operator.Key, window windows.Span, c *cell) {
			if was, shown := before[window]; !shown || was != s.former.fingerprint(c) {
				s.emit(key, window, c)
			}
		}
	}
	present.runOver(change.panes, -noWindow, open)
}

// allNoted reports whether it is known what a key had in each of its closed panes that have changed.
func (s *sliding) allNoted(change paneChange) bool {
	for _, pane := range change.panes {
		span := s.grid.PaneSpan(pane)
		if _, noted := s.former.frames(span, change.key); !noted && span.End <= s.watermark {
			return false
		}
	}
	return true
}

// Rows implements [operator.Operator].
func (s *sliding) Rows(open bool) {
	from, to := int64(-noWindow), s.firstOpen(s.watermark)
	if !s.window.eventTime {
		from = to // closed windows have lost panes
	}
	if open || s.window.emit != emitClosed {
		to = noWindow
	}
	s.newSweep(nil).run(from, to)
	s.flush()
}
