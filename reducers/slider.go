package reducers

import (
	"slices"

	"github.com/weir/weir/internal/engine/operator"
)

// slider is a queue of one key's frames that gives their merge in constant time, and never subtracts. It is two
// stacks: new frames go on the back, which keeps their running merge, and old ones leave from the front, in which each
// has the merge of itself and those after it. When the front runs out, the back is turned into one.
//
//	front  [a+b+c] [b+c] [c]      back  d e, with d+e      the window is (a+b+c) + (d+e)
type slider struct {
	key         operator.Key
	front, back frameRun
	next        int    // the front's frames leave from its end, and so many are left
	backMerged  []byte // the merge of the back
}

// frameRun holds frames end to end, so that a slider allocates nothing once it is warm.
type frameRun struct {
	bytes []byte
	items []frameItem
}

// paneNumber is the low bits of a pane's number, which are enough to order the panes of one window and the next.
type paneNumber uint32

func (n paneNumber) before(other paneNumber) bool { return int32(n-other) < 0 }

type frameItem struct {
	pane paneNumber
	// The item stands for bytes[from:to]. In the front, those may be shared with the item before.
	from, to uint32
}

func (s *slider) push(cells *cellStore, pane paneNumber, frames []byte) {
	from := len(s.back.bytes)
	s.back.bytes = append(s.back.bytes, frames...)
	s.back.items = append(s.back.items, frameItem{pane, uint32(from), uint32(len(s.back.bytes))})
	if len(s.backMerged) > 0 && mergeable(s.backMerged, frames) {
		cells.scratch.load(s.backMerged, frames)
		s.backMerged = cells.scratch.appendFrame(s.backMerged[:0])
	} else {
		s.backMerged = append(s.backMerged, frames...)
	}
}

// evict takes out the panes before the first of a window, and reports whether any are left.
func (s *slider) evict(cells *cellStore, first paneNumber) bool {
	for {
		if s.next == 0 {
			if len(s.back.items) == 0 || !s.back.items[0].pane.before(first) {
				return len(s.back.items) > 0
			}
			s.turn(cells)
		}
		if !s.front.items[s.next-1].pane.before(first) {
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
		if end > 0 && mergeable(front.bytes[from:], frames) {
			cells.scratch.load(front.bytes[from:], frames)
			front.bytes, from = cells.scratch.appendFrame(front.bytes), end
		} else {
			front.bytes = append(front.bytes, frames...)
		}
		front.items = append(front.items, frameItem{item.pane, uint32(from), uint32(len(front.bytes))})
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
