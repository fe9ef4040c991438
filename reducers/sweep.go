package reducers

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/windows"
)

// sweep moves a sliding window forward over the panes, and emits the rows of each position.
type sweep struct {
	*sliding
	only    *operator.Key // the one key to follow, or nil for all
	sliders []*slider
	byKey   map[string]*slider
	spare   []*slider    // those that the last move emptied, for the keys that the next one brings
	held    windows.Span // the panes within this are in the sliders
	// give takes each row. inPast says that the one key is followed as it was at the end of the last batch.
	give   func(key operator.Key, window windows.Span, c *cell)
	inPast bool
}

func (s *sliding) newSweep(only *operator.Key) *sweep {
	return &sweep{sliding: s, only: only, give: s.emit, held: windows.Span{Start: math.MinInt64, End: math.MinInt64}}
}

// run emits the windows [from, to), skipping stretches that have no pane. Calls must not go back.
func (s *sweep) run(from, to int64) {
	for window := from; window < to; window += s.grid.Slide() {
		if len(s.sliders) == 0 {
			ahead := s.panes.spans
			if window != -noWindow {
				ahead = s.panes.ending(max(s.held.End, s.grid.WindowSpan(window).Start), math.MaxInt64)
			}
			if len(ahead) == 0 {
				return
			}
			if window = max(window, s.grid.First(s.grid.Pane(ahead[0].Start))); window >= to {
				return
			}
		}
		s.moveTo(s.grid.WindowSpan(window))
	}
}

// runOver emits those of the windows [from, to) that hold any of some panes, which are in order.
func (s *sweep) runOver(panes []int64, from, to int64) {
	for _, pane := range panes {
		end := min(to, s.grid.Last(pane)+s.grid.Slide())
		s.run(max(from, s.grid.First(pane)), end)
		from = max(from, end)
	}
}

func (s *sweep) moveTo(window windows.Span) {
	if window.Start >= s.held.End && window.Start-s.held.End > window.End-window.Start {
		s.sliders, s.byKey = nil, nil // so far ahead that pane numbers may have wrapped
	}
	for _, pane := range s.panes.ending(max(s.held.End, window.Start), window.End) {
		table := s.panes.table(pane)
		if s.only != nil {
			s.push(*s.only, pane, table)
			continue
		}
		number := s.number(pane.Start)
		for key, frames := range table.All() {
			s.slider(key).push(s.cellStore, number, frames)
		}
	}
	clear(s.spare)
	s.held, s.spare = window, s.spare[:0]
	whole, first := !s.panes.dropped.overlaps(window), s.number(window.Start)
	s.sliders = slices.DeleteFunc(s.sliders, func(one *slider) bool {
		if !one.evict(s.cellStore, first) {
			delete(s.byKey, one.key.Text)
			s.spare = append(s.spare, one)
			return true
		}
		if whole {
			one.load(s.scratch)
			s.give(one.key, window, s.scratch)
		}
		return false
	})
}

func (s *sweep) number(t int64) paneNumber { return paneNumber(s.grid.Pane(t)) }

func (s *sweep) push(key operator.Key, pane windows.Span, table operator.Table) {
	frames, _ := table.Get(key)
	if s.inPast {
		if former, noted := s.former.frames(pane, key); noted {
			frames = former
		}
	}
	if len(frames) > 0 {
		s.slider(key).push(s.cellStore, s.number(pane.Start), frames)
	}
}

func (s *sweep) slider(key operator.Key) *slider {
	one := s.byKey[key.Text]
	if one == nil {
		if s.byKey == nil {
			s.byKey = map[string]*slider{}
		}
		if last := len(s.spare) - 1; last >= 0 {
			one, s.spare[last], s.spare = s.spare[last], nil, s.spare[:last]
		} else {
			one = &slider{}
		}
		one.key = cloneKey(key)
		s.byKey[one.key.Text], s.sliders = one, append(s.sliders, one)
	}
	return one
}

// reload reads a key's panes again if a late record has changed one that the sweep holds.
func (s *sweep) reload(change paneChange) {
	if !slices.ContainsFunc(change.panes, func(pane int64) bool { return s.held.Has(s.grid.PaneSpan(pane).Start) }) {
		return
	}
	one := s.slider(change.key)
	*one = slider{key: one.key}
	for _, pane := range s.panes.ending(s.held.Start, s.held.End) {
		s.push(change.key, pane, s.panes.table(pane))
	}
}
