package windows

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// Assigner finds the pane of each record, for one router. It numbers the panes that it meets, so that a router can
// group records by a small integer. For sessions, a pane is a session bucket.
type Assigner struct {
	spec    *Spec
	panes   []Pane // by number
	numbers map[Span]int32
	recent  [2]int32 // the last two panes, because records near an edge take turns between them

	// These describe the last block.
	byRow       []int32
	earliestEnd int64
	hasGaps     bool

	provenance []byte
}

// Pane is a pane that an [Assigner] has met.
type Pane struct {
	Span
	// earliestEnd is the end of the first window that a record in the pane can belong to.
	earliestEnd int64
	// isGap is true for the time between two tumbling windows.
	isGap bool
}

// MayBeDropped reports whether an operator with this expiry watermark may have dropped one of the pane's windows.
func (p *Pane) MayBeDropped(expiry int64) bool { return p.earliestEnd <= expiry }

// NewAssigner returns an assigner that has met no pane.
func (s *Spec) NewAssigner() Assigner { return Assigner{spec: s} }

// Assign returns the number of each row's pane, valid until the next call. It returns nil for the global window.
func (a *Assigner) Assign(in *record.Block) []int32 {
	a.earliestEnd = math.MaxInt64
	a.hasGaps = false
	if a.spec.Kind == Global {
		return nil
	}
	a.byRow = slices.Grow(a.byRow[:0], in.Len)[:in.Len]
	inherited := a.spec.Kind == Inherited
	var current Span
	for row, t := range in.Times {
		if inherited {
			if span := (Span{in.Starts[row], t + 1}); span != current {
				current = a.switchTo(a.number(span, span.End))
			}
		} else if !current.Has(t) {
			current = a.switchTo(a.paneAt(t))
		}
		a.byRow[row] = a.recent[0]
	}
	return a.byRow
}

// Pane returns the pane that has a number.
func (a *Assigner) Pane(number int32) *Pane { return &a.panes[number] }

// HasGaps reports whether any row of the last block is in no window.
func (a *Assigner) HasGaps() bool { return a.hasGaps }

// InGap reports whether a row of the last block is in no window.
func (a *Assigner) InGap(row int) bool { return a.hasGaps && a.panes[a.byRow[row]].isGap }

// AnyMayBeDropped reports whether [Pane.MayBeDropped] holds for any row of the last block.
func (a *Assigner) AnyMayBeDropped(expiry int64) bool { return a.earliestEnd <= expiry }

// Envelope returns the envelope for a row of the last block, valid until the next call. It has a provenance if the
// row's window may have been dropped, or if the caller says that the operator may refuse the row.
func (a *Assigner) Envelope(row int, out keyed.Shuffle, mayRefuse bool) Envelope {
	var e Envelope
	if a.byRow != nil {
		pane := &a.panes[a.byRow[row]]
		e.Span = pane.Span
		mayRefuse = mayRefuse || pane.MayBeDropped(out.Expiry())
	}
	if mayRefuse {
		a.provenance = out.AppendProvenance(a.provenance[:0], row)
		e.Provenance = a.provenance
	}
	return e
}

// Reset forgets the panes and their numbers.
func (a *Assigner) Reset() {
	if len(a.panes) > 0 {
		a.panes = a.panes[:0]
		a.numbers = nil
	}
}

// switchTo makes a pane the most recent one, and returns its span.
func (a *Assigner) switchTo(number int32) Span {
	if number != a.recent[0] {
		a.recent = [2]int32{number, a.recent[0]}
	}
	pane := &a.panes[number]
	a.earliestEnd = min(a.earliestEnd, pane.earliestEnd)
	a.hasGaps = a.hasGaps || pane.isGap
	return pane.Span
}

// paneAt returns the number of the pane that holds t.
func (a *Assigner) paneAt(t int64) int32 {
	for _, number := range a.recent {
		if int(number) < len(a.panes) && a.panes[number].Has(t) {
			return number
		}
	}
	grid := a.spec.grid
	switch a.spec.Kind {
	case Session:
		bucket := a.spec.sessionBucket(t)
		return a.number(bucket, bucket.Start)
	case Tumbling:
		span, isGap := grid.Around(t)
		number := a.number(span, span.End)
		a.panes[number].isGap = isGap
		return number
	default:
		pane := grid.Pane(t)
		return a.number(grid.PaneSpan(pane), grid.WindowSpan(grid.First(pane)).End)
	}
}

// number returns a pane's number, and gives it one if it is new.
func (a *Assigner) number(span Span, earliestEnd int64) int32 {
	if number, known := a.numbers[span]; known {
		return number
	}
	if a.numbers == nil {
		a.numbers = map[Span]int32{}
	}
	number := int32(len(a.panes))
	a.numbers[span] = number
	a.panes = append(a.panes, Pane{Span: span, earliestEnd: earliestEnd})
	return number
}
