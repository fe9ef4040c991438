package aggregate

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/windows"
)

// noKey is the key of a step that has no `by`.
var noKey = keyed.NewKey("")

// zeroCounter wraps the operator of a count that has no key, in arrival time. It emits 0 for a window that ends while
// the job runs and has no record, which the operator would never see.
type zeroCounter struct {
	keyed.Operator
	window    *windows.Spec
	output    *windowWatcher
	zero      windows.Cell
	watermark int64
}

// Advance implements [keyed.Operator].
func (z *zeroCounter) Advance(now keyed.Progress) {
	grid := z.window.Grid()
	window := grid.WindowSpan(grid.FirstOpen(now.Watermark) - grid.Slide())
	hasJustClosed := window.End > z.watermark
	if z.window.Once {
		// A batch job's watermark is the end of time, so its one window is found by the clock.
		window = grid.WindowSpan(grid.FirstOpen(now.Now))
	}
	z.watermark = max(z.watermark, now.Watermark)
	z.output.watch(window)
	z.Operator.Advance(now)
	if hasJustClosed && !z.output.hadRow {
		z.output.Emit(noKey, window, z.zero)
		z.output.Flush()
	}
}

// windowWatcher is an output that notices whether one window gets a row.
type windowWatcher struct {
	windows.Output
	window windows.Span
	hadRow bool
}

func (w *windowWatcher) watch(window windows.Span) {
	w.window = window
	w.hadRow = false
}

// Emit implements [windows.Output].
func (w *windowWatcher) Emit(key keyed.Key, window windows.Span, c windows.Cell) {
	w.hadRow = w.hadRow || window == w.window
	w.Output.Emit(key, window, c)
}
