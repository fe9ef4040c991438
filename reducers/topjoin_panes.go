package reducers

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// rowEnvelopes makes the envelopes of a router that sends each row by itself.
type rowEnvelopes struct {
	finder  paneFinder
	numbers []int32
	letter  []byte
}

func (r *rowEnvelopes) read(in *record.Block) {
	r.finder.reset()
	r.numbers = r.finder.find(in)
}

// of returns a row's envelope, which has a letter if the row may be late or if one is asked for.
func (r *rowEnvelopes) of(row int, out operator.Shuffle, withLetter bool) envelope {
	var e envelope
	if r.numbers != nil {
		pane := r.finder.known[r.numbers[row]]
		e.span, withLetter = pane.Span, withLetter || pane.earliestEnd <= out.Horizon()
	}
	if withLetter {
		r.letter = out.AppendLetter(r.letter[:0], row)
		e.letter = r.letter
	}
	return e
}

// rowPanes is panes that have a second table each, of row lists, and the windows that lie over them.
type rowPanes struct {
	*panes
	// watermark is that of the last batch.
	watermark int64
	scratch   []byte
	// lists is the table of lists that was last used.
	lists     operator.Table
	listsPane windows.Span
}

const (
	rowKeysTable  = "keys"
	rowListsTable = "rows"
	// A window has this table once any of its rows have been emitted, if its step needs to know.
	rowsShownTable = "shown"
)

func openRowPanes(state operator.State, out operator.Emitter, window windowing, progress operator.Progress) *rowPanes {
	p := &rowPanes{panes: openPanes(state, out, rowKeysTable, window), watermark: progress.Watermark}
	if window.kind == windowSliding {
		p.reach = func(span windows.Span) windows.Span {
			pane := window.grid.Pane(span.Start)
			first, last := window.grid.WindowSpan(window.grid.First(pane)), window.grid.WindowSpan(window.grid.Last(pane))
			return windows.Span{Start: first.Start, End: last.End}
		}
	}
	p.onDrop = func(pane windows.Span) {
		state.Drop(tableID(rowListsTable, pane))
		p.lists = nil
		for _, window := range p.windowsOver(pane) {
			state.Drop(tableID(rowsShownTable, window))
		}
	}
	return p
}

// attach tells a list where its rows are.
func (p *rowPanes) attach(list *rowList, pane windows.Span, owner operator.Key) {
	if p.lists == nil || pane != p.listsPane {
		p.lists, p.listsPane = p.state.Table(tableID(rowListsTable, pane)), pane
	}
	list.table, list.owner, list.scratch = p.lists, owner, &p.scratch
}

// stored returns a key's entry in a pane, which need not exist.
func (p *rowPanes) stored(pane windows.Span, key operator.Key) (value []byte) {
	table := p.lastTable
	if table == nil || pane != p.last {
		table = p.state.Find(tableID(p.name, pane))
	}
	if table != nil {
		value, _ = table.Get(key)
	}
	return value
}

// takeChanged returns a pane's marked keys, and unmarks them.
func (p *rowPanes) takeChanged(pane windows.Span) (keys []operator.Key) {
	table := p.table(pane)
	var texts []byte
	for key := range table.Marked() {
		texts = append(texts, key.Text...)
		keys = append(keys, operator.Key{Text: record.View(texts[len(texts)-len(key.Text):]), Hash: key.Hash})
	}
	table.Unmark()
	return keys
}

// windowsOver returns the windows that hold a pane, but for those that have lost another.
func (p *rowPanes) windowsOver(span windows.Span) []windows.Span {
	if p.window.kind != windowSliding {
		return []windows.Span{span}
	}
	pane := p.window.grid.Pane(span.Start)
	return p.appendWindows(nil, p.window.grid.First(pane), p.window.grid.Last(pane))
}

func (p *rowPanes) appendWindows(dst []windows.Span, first, last int64) []windows.Span {
	for ; first <= last; first += p.window.grid.Slide() {
		if window := p.window.grid.WindowSpan(first); !p.dropped.overlaps(window) {
			dst = append(dst, window)
		}
	}
	return dst
}

// windowsEnding returns the windows that hold any pane, and end after one time and at or before another.
func (p *rowPanes) windowsEnding(after, upTo int64) (ending []windows.Span) {
	if p.window.kind != windowSliding {
		return slices.Clone(p.ending(after, upTo))
	}
	grid := p.window.grid
	next, last := grid.FirstOpen(after), grid.FirstOpen(upTo)-grid.Slide()
	for _, span := range p.ending(grid.WindowSpan(next).Start, upTo) {
		pane := grid.Pane(span.Start)
		ending = p.appendWindows(ending, max(next, grid.First(pane)), min(last, grid.Last(pane)))
		next = max(next, grid.Last(pane)+grid.Slide())
	}
	return ending
}

// allWindows returns the windows that have not been dropped.
func (p *rowPanes) allWindows() []windows.Span {
	// In arrival time a closed window is dropped at once, though later ones still need some of its panes.
	if p.window.kind == windowSliding && !p.window.eventTime {
		return p.windowsEnding(p.watermark, math.MaxInt64)
	}
	return p.windowsEnding(math.MinInt64, math.MaxInt64)
}

func (p *rowPanes) panesOf(window windows.Span) []windows.Span {
	if p.window.kind != windowSliding {
		return []windows.Span{window}
	}
	return p.ending(window.Start, window.End)
}

// eachKey calls visit for each key of a window, with the panes that have it. visit must not write to those.
func (p *rowPanes) eachKey(window windows.Span, visit func(key operator.Key, panes []windows.Span)) {
	spans := p.panesOf(window)
	if len(spans) == 1 {
		for key := range p.table(spans[0]).All() {
			visit(key, spans)
		}
		return
	}
	var keys []operator.Key
	holders := map[operator.Key][]windows.Span{}
	for _, pane := range spans {
		for key := range p.table(pane).All() {
			if holders[key] == nil {
				keys = append(keys, key)
			}
			holders[key] = append(holders[key], pane)
		}
	}
	for _, key := range keys {
		visit(key, holders[key])
	}
}
