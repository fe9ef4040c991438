package windows

import (
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// slider is a queue of one key's frames that gives their merge in constant time, and never subtracts. It is two
// stacks: new frames go on the back, which keeps their running merge, and old ones leave from the front, in which each
// has the merge of itself and those after it. When the front runs out, the back is flipped to make a new front.
//
//	front  [a+b+c] [b+c] [c]      back  d e, with d+e      the window is (a+b+c) + (d+e)
type slider struct {
	key         keyed.Key
	front, back frameStack
	inFront     int    // how many of the front's items are left; they leave from its end
	backMerged  []byte // the merge of the back
}

// frameStack holds frames end to end, so that a slider allocates nothing once it is warm.
type frameStack struct {
	bytes []byte
	items []frameItem
}

func (s *frameStack) push(pane paneNumber, frames []byte) {
	from := len(s.bytes)
	s.bytes = append(s.bytes, frames...)
	s.items = append(s.items, frameItem{pane, uint32(from), uint32(len(s.bytes))})
}

type frameItem struct {
	pane paneNumber
	// The item stands for bytes[from:to]. In the front, those bytes may be shared with the item before.
	from, to uint32
}

const frameItemBytes = 12

// paneNumber is the low bits of a pane's number, which are enough to order the panes of one window and the next.
type paneNumber uint32

func (n paneNumber) before(other paneNumber) bool { return int32(n-other) < 0 }

func (s *slider) push(scratch Cell, pane paneNumber, frames []byte) {
	s.back.push(pane, frames)
	if len(s.backMerged) > 0 && worthCombining(s.backMerged, frames) {
		s.backMerged = scratch.Combine(s.backMerged[:0], s.backMerged, frames)
	} else {
		s.backMerged = append(s.backMerged, frames...)
	}
}

// evict takes out the panes before the first of a window, and reports whether any are left.
func (s *slider) evict(scratch Cell, first paneNumber) bool {
	for {
		if s.inFront == 0 {
			if len(s.back.items) == 0 || !s.back.items[0].pane.before(first) {
				return len(s.back.items) > 0
			}
			s.flip(scratch)
		}
		if !s.front.items[s.inFront-1].pane.before(first) {
			return true
		}
		s.inFront--
	}
}

// flip makes the front from the back. A large merge, such as a set of distinct values, is written out only each time
// it has doubled. The items in between are that merge and their own frames, so memory stays in proportion to the panes.
func (s *slider) flip(scratch Cell) {
	front := frameStack{s.front.bytes[:0], s.front.items[:0]}
	from := 0
	for _, item := range slices.Backward(s.back.items) {
		frames := s.back.bytes[item.from:item.to]
		end := len(front.bytes)
		if end > 0 && worthCombining(front.bytes[from:], frames) {
			front.bytes = scratch.Combine(front.bytes, front.bytes[from:], frames)
			from = end
		} else {
			front.bytes = append(front.bytes, frames...)
		}
		front.items = append(front.items, frameItem{item.pane, uint32(from), uint32(len(front.bytes))})
	}
	s.front = front
	s.inFront = len(front.items)
	s.back = frameStack{s.back.bytes[:0], s.back.items[:0]}
	s.backMerged = s.backMerged[:0]
}

// heldBytes returns the size of the slider's buffers.
func (s *slider) heldBytes() int {
	items := cap(s.front.items) + cap(s.back.items)
	return items*frameItemBytes + cap(s.front.bytes) + cap(s.back.bytes) + cap(s.backMerged)
}

// load makes a cell the merge of the whole queue.
func (s *slider) load(into Cell) {
	var older []byte
	if s.inFront > 0 {
		item := s.front.items[s.inFront-1]
		older = s.front.bytes[item.from:item.to]
	}
	into.Load(older, s.backMerged)
}
