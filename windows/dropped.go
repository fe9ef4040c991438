package windows

import (
	"slices"
	"sort"

	"github.com/weir/weir/internal/engine/keyed"
)

const (
	droppedTable = "dropped"
	// Past this many spans, the oldest two are joined, together with the time between them.
	mostDroppedSpans = 256
)

// droppedSpans is the times whose state has been dropped, so that a record for them would give a wrong row. Times that
// never had a record are not among them. Each span is stored as the ID of an empty table.
type droppedSpans struct {
	state keyed.State
	spans []Span // in order; no two touch
}

// openDroppedSpans also joins the stored spans, which may overlap after a rescale.
func openDroppedSpans(state keyed.State) *droppedSpans {
	d := &droppedSpans{state: state}
	for _, id := range state.Tables(droppedTable) {
		d.add(Span{id.Start, id.End})
	}
	for _, id := range state.Tables(droppedTable) {
		if !slices.Contains(d.spans, Span{id.Start, id.End}) {
			state.Drop(id)
		}
	}
	return d
}

func (d *droppedSpans) overlaps(span Span) bool {
	i := sort.Search(len(d.spans), func(i int) bool { return d.spans[i].End > span.Start })
	return i < len(d.spans) && d.spans[i].Start < span.End
}

// add joins a span with all those that it touches.
func (d *droppedSpans) add(span Span) {
	from := sort.Search(len(d.spans), func(i int) bool { return d.spans[i].End >= span.Start })
	to := from
	for ; to < len(d.spans) && d.spans[to].Start <= span.End; to++ {
		touching := d.spans[to]
		if touching.Start <= span.Start && span.End <= touching.End {
			return
		}
		span = span.Cover(touching)
		d.state.Drop(touching.Table(droppedTable))
	}
	d.spans = slices.Replace(d.spans, from, to, span)
	d.state.Table(span.Table(droppedTable))
	if len(d.spans) > mostDroppedSpans {
		d.add(d.spans[0].Cover(d.spans[1]))
	}
}
