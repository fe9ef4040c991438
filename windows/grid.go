package windows

import "time"

// The range of event times, which leaves room for windows of [Longest] on either side within an int64.
var (
	Earliest = time.Date(1710, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	Latest   = time.Date(2230, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
)

const (
	day  = 24 * time.Hour
	week = 7 * day
	// Longest is the longest window.
	Longest = 3660 * day
	// firstMonday is 5 January 1970.
	firstMonday = int64(4 * day)
)

// Grid cuts time into numbered panes, and lays windows over them. A window is known by the number of its first pane.
//
//	panes    |  0  |  1  |  2  |  3  |  4  |
//	windows  [------ 0 -------)                  size 3, slide 2
//	                     [------ 2 -------)
//
// Panes of up to an hour all have the same length, so a repeated hour is two of them. Longer ones follow the zone's
// wall clock, so a day is a calendar day.
type Grid struct {
	step        int64
	size, slide int64 // in panes
	origin      int64
	zone        *time.Location // nil if panes do not follow the wall clock
}

// New returns the grid of windows of length over that start every apart. If every is the longer, there are gaps
// between the windows.
func New(over, every time.Duration, zone *time.Location) Grid {
	step := over
	for rest := every; rest != 0; {
		step, rest = rest, step%rest
	}
	g := Grid{step: int64(step), size: int64(over / step), slide: int64(every / step)}
	if every%week == 0 {
		g.origin = firstMonday
	}
	if every > over {
		// As in Spark, each such window covers what led up to a multiple of every.
		g.origin -= int64(over)
	}
	if step > time.Hour || every > max(over, time.Hour) {
		g.zone = zone
	} else {
		// A fixed date keeps the grid the same in every run.
		_, offset := time.Date(2025, 1, 1, 0, 0, 0, 0, zone).Zone()
		g.origin -= int64(offset) * int64(time.Second)
	}
	return g
}

// Size is the number of panes in a window.
func (g Grid) Size() int64 { return g.size }

// Slide is the number of panes from one window to the next.
func (g Grid) Slide() int64 { return g.slide }

// Pane returns the number of the pane that holds t.
func (g Grid) Pane(t int64) int64 {
	t = min(max(t, Earliest-int64(Longest)), Latest+int64(Longest))
	if g.zone == nil {
		return floorDiv(t-g.origin, g.step)
	}
	pane := floorDiv(t+g.offset(t)-g.origin, g.step)
	// When the clock is set back over a pane's start, the earlier pane does not come again.
	if g.start(pane+1) <= t {
		pane++
	}
	return pane
}

// start returns the first instant at which the wall clock has reached the pane.
func (g Grid) start(pane int64) int64 {
	wall := pane*g.step + g.origin
	if g.zone == nil {
		return wall
	}
	for at := wall - int64(day); ; {
		reached := max(at, wall-g.offset(at))
		_, change := time.Unix(0, at).In(g.zone).ZoneBounds()
		until := change.UnixNano()
		// Past a zone's listed changes, ZoneBounds ends a leap year a day early, and so behind at.
		if until <= at {
			until = at + int64(time.Hour)
		}
		if change.IsZero() || reached < until {
			return reached
		}
		at = until
	}
}

func (g Grid) offset(t int64) int64 {
	_, seconds := time.Unix(0, t).In(g.zone).Zone()
	return int64(seconds) * int64(time.Second)
}

// PaneSpan returns the times of a pane.
func (g Grid) PaneSpan(pane int64) Span { return Span{g.start(pane), g.start(pane + 1)} }

// WindowSpan returns the times of a window.
func (g Grid) WindowSpan(window int64) Span { return Span{g.start(window), g.start(window + g.size)} }

// Around returns the window or the gap that holds t, on a grid whose windows do not overlap.
func (g Grid) Around(t int64) (span Span, isGap bool) {
	// In the second pass of a repeated hour, the wall clock may show a window that has been left behind.
	for window := g.Last(g.Pane(t)); ; window += g.slide {
		span := g.WindowSpan(window)
		if t < span.End || g.size == g.slide {
			return span, false
		}
		if next := g.start(window + g.slide); t < next {
			return Span{span.End, next}, true
		}
	}
}

// First returns the first window that holds a pane, or that follows it if it lies in a gap.
func (g Grid) First(pane int64) int64 { return g.Last(pane-g.size) + g.slide }

// Last returns the last window that holds a pane.
func (g Grid) Last(pane int64) int64 { return floorDiv(pane, g.slide) * g.slide }

// FirstOpen returns the first window that ends after a watermark.
func (g Grid) FirstOpen(watermark int64) int64 { return g.First(g.Pane(watermark)) }

func floorDiv(a, b int64) int64 {
	quotient := a / b
	if a%b < 0 {
		quotient--
	}
	return quotient
}
