package reducers

import (
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/windows"
)

// sweep moves a sliding window forward over the panes, and emits the rows of each position.
type sweep struct {
	*sliding
	only    *plugin.Key // the one key to follow, or nil for all
	sliders []*slider
	byKey   map[string]*slider
	held    windows.Span // the panes within this are in the sliders
}

func (s *sliding) newSweep(only *plugin.Key) *sweep {
	return &sweep{sliding: s, only: only, held: windows.Span{Start: math.MinInt64, End: math.MinInt64}}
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

func (s *sweep) moveTo(window windows.Span) {
	for _, pane := range s.panes.ending(max(s.held.End, window.Start), window.End) {
		table := s.panes.table(pane)
		if s.only != nil {
			s.push(*s.only, pane, table)
			continue
		}
		for key, frames := range table.All() {
			s.slider(key).push(s.cellStore, pane.Start, frames)
		}
	}
	s.held = window
	whole := !s.panes.dropped.overlaps(window)
	s.sliders = slices.DeleteFunc(s.sliders, func(one *slider) bool {
		if !one.evict(s.cellStore, window.Start) {
			delete(s.byKey, one.key.Text)
			return true
		}
		if whole {
			one.load(s.scratch)
			s.emit(one.key, window, s.scratch)
		}
		return false
	})
}

func (s *sweep) push(key plugin.Key, pane windows.Span, table plugin.Table) {
	if frames, found := table.Get(key); found {
		s.slider(key).push(s.cellStore, pane.Start, frames)
	}
}

func (s *sweep) slider(key plugin.Key) *slider {
	one := s.byKey[key.Text]
	if one == nil {
		if s.byKey == nil {
			s.byKey = map[string]*slider{}
		}
		one = &slider{key: plugin.Key{Text: strings.Clone(key.Text), Hash: key.Hash}}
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

// slider is a queue of one key's frames that gives their merge in constant time, and never subtracts. It is two
// stacks: new frames go on the back, which keeps their running merge, and old ones leave from the front, in which each
// has the merge of itself and those after it. When the front runs out, the back is turned into one.
//
//	front  [a+b+c] [b+c] [c]      back  d e, with d+e      the window is (a+b+c) + (d+e)
type slider struct {
	key         plugin.Key
	front, back frameRun
	next        int    // the front's frames leave from its end, and so many are left
	backMerged  []byte // the merge of the back
}

// frameRun holds frames end to end, so that a slider allocates nothing once it is warm.
type frameRun struct {
	bytes []byte
	items []frameItem
}

type frameItem struct {
	pane int64 // its start
	// The item stands for bytes[from:to]. In the front, those may be shared with the item before.
	from, to int
}

func (s *slider) push(cells *cellStore, pane int64, frames []byte) {
	from := len(s.back.bytes)
	s.back.bytes = append(s.back.bytes, frames...)
	s.back.items = append(s.back.items, frameItem{pane, from, len(s.back.bytes)})
	if mergeable(s.backMerged, frames) {
		cells.scratch.load(s.backMerged, frames)
		s.backMerged = cells.scratch.appendFrame(s.backMerged[:0])
	} else {
		s.backMerged = append(s.backMerged, frames...)
	}
}

// evict takes out the panes that start before a time, and reports whether any are left.
func (s *slider) evict(cells *cellStore, start int64) bool {
	for {
		if s.next == 0 {
			if len(s.back.items) == 0 || s.back.items[0].pane >= start {
				return len(s.back.items) > 0
			}
			s.turn(cells)
		}
		if s.front.items[s.next-1].pane >= start {
			return true
		}
		s.next--
	}
}

// turn makes the front from the back. A large merge, such as a set of distinct values, is written out only each time
// it has doubled; the items between are that merge and their own frames, which keeps memory in proportion to the panes.
func (s *slider) turn(cells *cellStore) {
	front, from := frameRun{s.front.bytes[:0], s.front.items[:0]}, 0
	for _, item := range slices.Backward(s.back.items) {
		frames, end := s.back.bytes[item.from:item.to], len(front.bytes)
		if mergeable(front.bytes[from:], frames) {
			cells.scratch.load(front.bytes[from:], frames)
			front.bytes, from = cells.scratch.appendFrame(front.bytes), end
		} else {
			front.bytes = append(front.bytes, frames...)
		}
		front.items = append(front.items, frameItem{item.pane, from, len(front.bytes)})
	}
	s.front, s.next = front, len(front.items)
	s.back, s.backMerged = frameRun{s.back.bytes[:0], s.back.items[:0]}, s.backMerged[:0]
}

func (s *slider) load(into *cell) {
	var older []byte
	if s.next > 0 {
		item := s.front.items[s.next-1]
		older = s.front.bytes[item.from:item.to]
	}
	into.load(older, s.backMerged)
}
