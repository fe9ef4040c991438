package reducers

import (
	"math"
	"strings"

	"github.com/weir/weir/plugin"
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

func openSliding(cells *cellStore, state plugin.State, progress plugin.Progress) *sliding {
	s := &sliding{paneCells: openPaneCells(cells, state, progress), grid: cells.window.grid}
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

// Advance implements [plugin.Operator].
func (s *sliding) Advance(now plugin.Progress) {
	wasOpen, open := s.firstOpen(s.watermark), s.firstOpen(now.Watermark)
	allOpen := now.Drain || s.window.emit == emitAll
	for _, change := range s.takeChanges() {
		s.emitChange(change, -noWindow, wasOpen)
		s.closing.reload(change)
		if s.window.emit == emitChanged && !allOpen {
			s.emitChange(change, open, noWindow)
		}
	}
	s.closing.run(wasOpen, open)
	if allOpen {
		s.newSweep(nil).run(open, noWindow)
	}
	s.flush()
	s.watermark = now.Watermark
	s.panes.expire(now)
}

// paneChange is a key with the panes in which it is marked, in order.
type paneChange struct {
	key   plugin.Key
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

// emitChange emits a key's row in those of the windows [from, to) that hold a changed pane.
func (s *sliding) emitChange(change paneChange, from, to int64) {
	one := s.newSweep(&change.key)
	for _, pane := range change.panes {
		end := min(to, s.grid.Last(pane)+s.grid.Slide())
		one.run(max(from, s.grid.First(pane)), end)
		from = max(from, end)
	}
}

// Rows implements [plugin.Operator].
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
