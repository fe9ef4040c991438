package reducers

import (
	"math"
	"slices"

	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// paneFinder numbers the panes that a combiner has met. For sessions, a pane is a stretch so short that all of a key's
// events in it share a session.
type paneFinder struct {
	window  windowing
	known   []knownPane
	numbers map[windows.Span]int32
	recent  [2]int32 // records near an edge take turns between two panes
	rows    []int32
	// earliestEnd is the least among the last block's panes.
	earliestEnd int64
	// gaps says that some of them lie between windows.
	gaps bool
}

type knownPane struct {
	windows.Span
	// earliestEnd is the end of the first window that a record in the pane can belong to.
	earliestEnd int64
	// gap says that it is the time between two windows, whose records are in none.
	gap bool
}

// find returns the number of each row's pane, or nil for `over: all`.
func (f *paneFinder) find(in *record.Block) []int32 {
	f.earliestEnd, f.gaps = math.MaxInt64, false
	if f.window.kind == windowAll {
		return nil
	}
	f.rows = slices.Grow(f.rows[:0], in.Len)[:in.Len]
	var current knownPane
	for row, t := range in.Times {
		if f.window.kind == windowInherited {
			if span := (windows.Span{Start: in.Starts[row], End: t + 1}); span != current.Span {
				current = f.turnTo(f.number(span, span.End))
			}
		} else if !current.Has(t) {
			current = f.turnTo(f.numberAt(t))
		}
		f.rows[row] = f.recent[0]
	}
	return f.rows
}

// inGap reports whether a row of the last block is in no window.
func (f *paneFinder) inGap(row int) bool { return f.gaps && f.known[f.rows[row]].gap }

func (f *paneFinder) turnTo(number int32) knownPane {
	if number != f.recent[0] {
		f.recent = [2]int32{number, f.recent[0]}
	}
	f.earliestEnd = min(f.earliestEnd, f.known[number].earliestEnd)
	f.gaps = f.gaps || f.known[number].gap
	return f.known[number]
}

func (f *paneFinder) numberAt(t int64) int32 {
	for _, number := range f.recent {
		if int(number) < len(f.known) && f.known[number].Has(t) {
			return number
		}
	}
	if f.window.kind == windowSession {
		span := f.window.stretch(t)
		return f.number(span, span.Start)
	}
	grid := f.window.grid
	if f.window.kind == windowTumbling {
		span, gap := grid.Around(t)
		number := f.number(span, span.End)
		f.known[number].gap = gap
		return number
	}
	pane := grid.Pane(t)
	return f.number(grid.PaneSpan(pane), grid.WindowSpan(grid.First(pane)).End)
}

func (f *paneFinder) number(span windows.Span, earliestEnd int64) int32 {
	number, known := f.numbers[span]
	if !known {
		if f.numbers == nil {
			f.numbers = map[windows.Span]int32{}
		}
		number = int32(len(f.known))
		f.numbers[span], f.known = number, append(f.known, knownPane{Span: span, earliestEnd: earliestEnd})
	}
	return number
}

func (f *paneFinder) reset() {
	if len(f.known) > 0 {
		f.known, f.numbers = f.known[:0], nil
	}
}
