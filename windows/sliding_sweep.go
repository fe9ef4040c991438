package windows

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// sweep moves a sliding window forward over the panes, and emits the rows of each position. It has a [slider] for each
// key in the window, so a move costs the panes that enter and leave, and not the window's length. It never moves back.
//
// The sliders start in memory. If they outgrow the sweep's share of it, they are made again in tables.
type sweep struct {
	grid     Grid
	panes    *Panes
	previous *previousCells
	scratch  Cell
	output   cellEmitter
	// only is the one key to follow, or nil for all keys.
	only *keyed.Key
	// usesPrevious follows that key as it was at the end of the last batch.
	usesPrevious bool

	window  Span // the panes within it are in the sliders
	sliders workingCopy
	id      copyID
	// keysThatFit is how many keys were in memory when the sliders last outgrew it, or 0 while they are in memory.
	keysThatFit int
}

// cellEmitter is the part of [Output] that a sweep needs.
type cellEmitter interface {
	Emit(key keyed.Key, window Span, cell Cell)
}

// emitFunc makes a cellEmitter of a function.
type emitFunc func(key keyed.Key, window Span, cell Cell)

func (f emitFunc) Emit(key keyed.Key, window Span, cell Cell) { f(key, window, cell) }

func (s *sliding) newSweep(only *keyed.Key) *sweep {
	return &sweep{
		grid:     s.grid,
		panes:    s.panes,
		previous: &s.previous,
		scratch:  s.Scratch,
		output:   s.Output,
		only:     only,
		window:   Span{math.MinInt64, math.MinInt64},
		sliders:  &memoryCopy{scratch: s.Scratch},
		id:       passingCopy,
	}
}

// run emits the windows [from, to), and jumps over those that have no pane.
func (s *sweep) run(from, to int64) {
	for window := from; window < to; window += s.grid.Slide() {
		if s.sliders.keys() == 0 {
			window = s.skipEmpty(window)
			if window >= to {
				return
			}
		}
		s.moveTo(s.grid.WindowSpan(window))
	}
}

// skipEmpty returns the first window from this one on that has a pane which the sweep has not taken in, or noWindow.
func (s *sweep) skipEmpty(window int64) int64 {
	after := int64(math.MinInt64)
	if window != -noWindow {
		after = max(s.window.End, s.grid.WindowSpan(window).Start)
	}
	for pane := range s.panes.ending(after, math.MaxInt64) {
		return max(window, s.grid.First(s.grid.Pane(pane.Start)))
	}
	return noWindow
}

// runOnce is run for a sweep that is not used again.
func (s *sweep) runOnce(from, to int64) {
	s.run(from, to)
	s.sliders.discard()
}

// runOver emits those of the windows [from, to) that hold any of some panes, whose numbers are in order.
func (s *sweep) runOver(panes []int64, from, to int64) {
	for _, pane := range panes {
		end := min(to, s.grid.Last(pane)+s.grid.Slide())
		s.run(max(from, s.grid.First(pane)), end)
		from = max(from, end)
	}
}

// moveTo takes in the panes that enter, evicts those that leave, and emits the window's rows.
func (s *sweep) moveTo(window Span) {
	if window.Start >= s.window.End && window.Start-s.window.End > window.End-window.Start {
		// The move is so long that pane numbers may have wrapped.
		s.restartInMemory()
	}
	entering := Span{max(s.window.End, window.Start), window.End}
	if s.sliders.keys() < s.keysThatFit/4 {
		s.restartInMemory()
		entering = window
	}
	if !s.takeIn(entering) {
		s.restartInTables(window)
	}
	s.window = window

	var emit func(key keyed.Key)
	if !s.panes.dropped.overlaps(window) {
		emit = func(key keyed.Key) { s.output.Emit(key, window, s.scratch) }
	}
	s.sliders.advance(s.number(window.Start), emit)
}

// takeIn pushes the panes within a span. It gives up, and returns false, once the sliders take too much memory.
func (s *sweep) takeIn(span Span) bool {
	for pane := range s.panes.ending(span.Start, span.End) {
		table := s.panes.find(pane)
		if s.only != nil {
			s.push(*s.only, pane, table)
			continue
		}
		number := s.number(pane.Start)
		for key, frames := range table.All() {
			s.sliders.push(key, number, frames)
			if s.isTooLarge() {
				return false
			}
		}
	}
	return true
}

// isTooLarge reports whether the sliders have outgrown their memory. Two sweeps of all keys may run at one time.
func (s *sweep) isTooLarge() bool { return s.sliders.heldBytes() > s.panes.memory/2 }

func (s *sweep) restartInMemory() {
	s.sliders.discard()
	s.sliders = &memoryCopy{scratch: s.scratch}
	s.keysThatFit = 0
}

// restartInTables gives up the sliders in memory, and makes those of a window in tables.
func (s *sweep) restartInTables(window Span) {
	s.keysThatFit = s.sliders.keys()
	s.sliders = newTableCopy(s.panes.state, s.id, s.scratch)
	s.takeIn(window)
}

func (s *sweep) number(t int64) paneNumber { return paneNumber(s.grid.Pane(t)) }

// push gives a key's slider the frames that the key has in a pane, if any.
func (s *sweep) push(key keyed.Key, pane Span, table keyed.Table) {
	frames, _ := table.Get(key)
	if s.usesPrevious {
		if previous, saved := s.previous.frames(pane, key); saved {
			frames = previous
		}
	}
	if len(frames) > 0 {
		s.sliders.push(key, s.number(pane.Start), frames)
	}
}

// reload reads a key's panes again, if a late record has changed one that the sweep holds.
func (s *sweep) reload(change keyChange) {
	isHeld := func(pane int64) bool { return s.window.Has(s.grid.PaneSpan(pane).Start) }
	if !slices.ContainsFunc(change.panes, isHeld) {
		return
	}
	s.sliders.remove(change.key)
	for pane := range s.panes.ending(s.window.Start, s.window.End) {
		s.push(change.key, pane, s.panes.find(pane))
	}
	if s.isTooLarge() {
		s.forget()
	}
}

// forget empties the sweep, which then loads all of a window's panes when it next moves.
func (s *sweep) forget() {
	s.restartInMemory()
	s.window = Span{math.MinInt64, math.MinInt64}
}
