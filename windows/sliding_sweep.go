package windows

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
)

// sweep moves a sliding window forward over the panes, and emits the rows of each position. It has a [slider] for each
// key in the window, so a move costs the panes that enter and leave, and not the window's length. It never moves back.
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
	sliders []*slider
	byKey   map[string]*slider
	spare   []*slider // emptied by the last move, for the keys that the next move brings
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
	}
}

// run emits the windows [from, to), and jumps over those that have no pane.
func (s *sweep) run(from, to int64) {
	for window := from; window < to; window += s.grid.Slide() {
		if len(s.sliders) == 0 {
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
		s.sliders = nil
		s.byKey = nil
	}
	for pane := range s.panes.ending(max(s.window.End, window.Start), window.End) {
		table := s.panes.find(pane)
		if s.only != nil {
			s.push(*s.only, pane, table)
			continue
		}
		number := s.number(pane.Start)
		for key, frames := range table.All() {
			s.slider(key).push(s.scratch, number, frames)
		}
	}
	s.window = window
	clear(s.spare)
	s.spare = s.spare[:0]

	hasAllPanes := !s.panes.dropped.overlaps(window)
	first := s.number(window.Start)
	s.sliders = slices.DeleteFunc(s.sliders, func(queue *slider) bool {
		if !queue.evict(s.scratch, first) {
			delete(s.byKey, queue.key.Text)
			s.spare = append(s.spare, queue)
			return true
		}
		if hasAllPanes {
			queue.load(s.scratch)
			s.output.Emit(queue.key, window, s.scratch)
		}
		return false
	})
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
		s.slider(key).push(s.scratch, s.number(pane.Start), frames)
	}
}

// slider returns a key's slider, and makes one if the key has none.
func (s *sweep) slider(key keyed.Key) *slider {
	queue := s.byKey[key.Text]
	if queue != nil {
		return queue
	}
	if last := len(s.spare) - 1; last >= 0 {
		queue = s.spare[last]
		s.spare[last] = nil
		s.spare = s.spare[:last]
	} else {
		queue = &slider{}
	}
	queue.key = keystate.CloneKey(key)
	if s.byKey == nil {
		s.byKey = map[string]*slider{}
	}
	s.byKey[queue.key.Text] = queue
	s.sliders = append(s.sliders, queue)
	return queue
}

// reload reads a key's panes again, if a late record has changed one that the sweep holds.
func (s *sweep) reload(change keyChange) {
	isHeld := func(pane int64) bool { return s.window.Has(s.grid.PaneSpan(pane).Start) }
	if !slices.ContainsFunc(change.panes, isHeld) {
		return
	}
	queue := s.slider(change.key)
	*queue = slider{key: queue.key}
	for pane := range s.panes.ending(s.window.Start, s.window.End) {
		s.push(change.key, pane, s.panes.find(pane))
	}
}
