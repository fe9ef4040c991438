package windows

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// This file goes between panes and the windows that lie over them, for steps that put a window together from its panes
// themselves. Unless windows slide, a pane is its own window.

// WindowsOver returns the windows that hold a pane, except for those that have lost another pane to expiry.
func (p *Panes) WindowsOver(pane Span) []Span {
	if p.spec.Kind != Sliding {
		return []Span{pane}
	}
	grid := p.spec.grid
	number := grid.Pane(pane.Start)
	return p.appendWindows(nil, grid.First(number), grid.Last(number))
}

// appendWindows appends the windows from first to last, inclusive, that have lost no pane.
func (p *Panes) appendWindows(dst []Span, first, last int64) []Span {
	for number := first; number <= last; number += p.spec.grid.Slide() {
		if window := p.spec.grid.WindowSpan(number); !p.dropped.overlaps(window) {
			dst = append(dst, window)
		}
	}
	return dst
}

// WindowsEnding returns the windows that hold any pane and whose ends are in (after, upTo].
func (p *Panes) WindowsEnding(after, upTo int64) (ending []Span) {
	if p.spec.Kind != Sliding {
		return slices.Collect(p.ending(after, upTo))
	}
	grid := p.spec.grid
	next := grid.FirstOpen(after)
	last := grid.FirstOpen(upTo) - grid.Slide()
	if next > last {
		return nil
	}
	for pane := range p.ending(grid.WindowSpan(next).Start, upTo) {
		number := grid.Pane(pane.Start)
		ending = p.appendWindows(ending, max(next, grid.First(number)), min(last, grid.Last(number)))
		next = max(next, grid.Last(number)+grid.Slide())
	}
	return ending
}

// AllWindows returns the windows that have not been dropped.
func (p *Panes) AllWindows() []Span {
	// In arrival time a closed window is dropped at once, though later windows still need some of its panes.
	if p.spec.Kind == Sliding && !p.spec.EventTime {
		return p.WindowsEnding(p.watermark, math.MaxInt64)
	}
	return p.WindowsEnding(math.MinInt64, math.MaxInt64)
}

// PanesOf returns the panes that a window is made of.
func (p *Panes) PanesOf(window Span) []Span {
	if p.spec.Kind != Sliding {
		return []Span{window}
	}
	return slices.Collect(p.ending(window.Start, window.End))
}

// EachKey calls visit for each key of a window, with the panes that have the key. visit must not write to those panes.
func (p *Panes) EachKey(window Span, visit func(key keyed.Key, panes []Span)) {
	panes := p.PanesOf(window)
	if len(panes) == 1 {
		for key := range p.Table(panes[0]).All() {
			visit(key, panes)
		}
		return
	}
	if !p.eachKeyInMemory(panes, visit) {
		p.eachKeyInTable(panes, visit)
	}
}

// eachKeyInMemory visits no key, and returns false, if the index of the panes' keys would take too much memory.
func (p *Panes) eachKeyInMemory(panes []Span, visit func(key keyed.Key, panes []Span)) bool {
	const keyOverhead = 128
	var keys []keyed.Key
	panesByKey := map[keyed.Key][]Span{}
	bytes := int64(0)
	for _, pane := range panes {
		for key := range p.find(pane).All() {
			known := panesByKey[key]
			if known == nil {
				keys = append(keys, key)
				bytes += int64(keyOverhead + len(key.Text))
			}
			panesByKey[key] = append(known, pane)
			bytes += 2 * SpanBytes
			if bytes > p.memory {
				return false
			}
		}
	}
	for _, key := range keys {
		visit(key, panesByKey[key])
	}
	return true
}

// eachKeyInTable keeps that index in a table, which has for each key the positions of its panes.
func (p *Panes) eachKeyInTable(panes []Span, visit func(key keyed.Key, panes []Span)) {
	id := keyed.TableID{Name: "window keys"}
	index := p.state.Table(id)
	for i, pane := range panes {
		position := binary.AppendUvarint(nil, uint64(i))
		for key := range p.find(pane).All() {
			index.Append(key, position)
		}
	}
	var found []Span
	for key, positions := range index.All() {
		found = found[:0]
		for r := record.NewReader(positions); r.Len() > 0; {
			found = append(found, panes[r.Uvarint()])
		}
		visit(key, found)
	}
	p.state.Drop(id)
}
