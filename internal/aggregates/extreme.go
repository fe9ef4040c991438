package aggregates

import (
	"bytes"
	"container/heap"
	"fmt"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// A direction is the result of comparing the better of two values with the worse.
type direction int

const (
	least    direction = -1
	greatest direction = 1
)

func acceptComparable(v record.Value) (record.Value, error) {
	if number, ok := v.Number(); ok {
		return number, nil
	}
	if v.Ordered(time.UTC).Kind() != record.KindTime {
		return v, fmt.Errorf("%s is neither a number nor a time", v)
	}
	return v, nil
}

// newExtreme makes min or max.
func (wins direction) newExtreme(o Options) keyed.Aggregate {
	rule := &ordering{wins: wins, zone: o.Zone}
	return keyed.Aggregate{Accept: acceptComparable, New: func() keyed.Accumulator {
		if o.Retracts {
			return &retractingExtreme{multiset: multiset{tracksArrivals: true}, best: candidateHeap{ordering: rule}}
		}
		return &extreme{ordering: rule}
	}}
}

// newExtremeBy makes min_by or max_by, which take pairs of a value and what it is ordered by. They hold each pair the
// other way round, so that the order of lists picks the row, and the value itself breaks a tie.
func (wins direction) newExtremeBy(o Options) keyed.Aggregate {
	ofPairs := wins.newExtreme(o)
	return keyed.Aggregate{
		New: func() keyed.Accumulator { return &extremeBy{Accumulator: ofPairs.New()} },
		Accept: func(pair record.Value) (record.Value, error) {
			order := pair.Items()[1]
			if order.IsNull() {
				return order, nil
			}
			_, err := acceptComparable(order)
			return pair, err
		},
	}
}

type extremeBy struct {
	keyed.Accumulator
	swapped [2]record.Value
}

func (e *extremeBy) Add(pair record.Value, weight int64, stamp *keyed.Stamp) {
	e.swapped = [2]record.Value{pair.Items()[1], pair.Items()[0]}
	e.Accumulator.Add(record.List(e.swapped[:]), weight, stamp)
}

func (e *extremeBy) Result() record.Value {
	if best := e.Accumulator.Result().Items(); len(best) > 0 && !best[1].IsNull() {
		return best[1]
	}
	return record.Null()
}

// ordering says which of two values is the better. All accumulators of an aggregate share one.
type ordering struct {
	wins direction
	zone *time.Location
}

// A candidate is a value for min or max.
type candidate struct {
	size    record.Ordered
	encoded []byte
}

func (c *ordering) candidate(encoded []byte) candidate {
	return candidate{decode(encoded).Ordered(c.zone), encoded}
}

// beats breaks ties by the encoding, which puts 7 before 7.0.
func (c candidate) beats(other candidate, wins direction) bool {
	order := direction(c.size.Compare(other.size))
	return order == wins || order == 0 && bytes.Compare(c.encoded, other.encoded) < 0
}

// extreme is min or max. Integers need no encoding until the end, so the best integer is kept apart.
type extreme struct {
	*ordering
	hasWhole bool
	whole    int64
	other    candidate // none while its encoding is empty
	spare    []byte
}

func (e *extreme) Reset() {
	e.hasWhole = false
	e.other.encoded = e.other.encoded[:0]
}

func (e *extreme) Add(v record.Value, _ int64, _ *keyed.Stamp) {
	n, isInt := v.AsInt()
	switch {
	case !isInt:
		e.addOther(v)
	case !e.hasWhole || (n > e.whole) == (e.wins == greatest):
		e.hasWhole = true
		e.whole = n
	}
}

func (e *extreme) addOther(v record.Value) {
	e.spare = record.AppendValue(e.spare[:0], v)
	if c := e.candidate(e.spare); len(e.other.encoded) == 0 || c.beats(e.other, e.wins) {
		e.spare, e.other = e.other.encoded, c
	}
}

func (e *extreme) Merge(state []byte) {
	if len(state) > 0 {
		e.Add(decode(state), 1, nil)
	}
}

// wholeWins reports whether the result is the best integer.
func (e *extreme) wholeWins() bool {
	return e.hasWhole &&
		(len(e.other.encoded) == 0 || direction(e.other.size.Compare(record.Int(e.whole).Ordered(e.zone))) != e.wins)
}

func (e *extreme) Append(dst []byte) []byte {
	if e.wholeWins() {
		return record.AppendValue(dst, record.Int(e.whole))
	}
	return append(dst, e.other.encoded...)
}

func (e *extreme) Result() record.Value {
	switch {
	case e.wholeWins():
		return record.Int(e.whole)
	case len(e.other.encoded) == 0:
		return record.Null()
	}
	return decode(e.other.encoded).Clone()
}

// retractingExtreme keeps every value. A value that was retracted leaves the heap only when it comes to the top.
type retractingExtreme struct {
	multiset
	best candidateHeap
}

func (e *retractingExtreme) Reset() {
	e.multiset.Reset()
	e.best.heap = e.best.heap[:0]
}

func (e *retractingExtreme) Result() record.Value {
	for _, at := range e.arrived {
		heap.Push(&e.best, heapEntry{e.best.candidate(e.members[at].bytes), at})
	}
	e.arrived = e.arrived[:0]
	for ; len(e.best.heap) > 0; heap.Pop(&e.best) {
		if top := e.best.heap[0]; e.members[top.member].count > 0 {
			return decode(top.encoded).Clone()
		}
	}
	return record.Null()
}

type heapEntry struct {
	candidate
	member int32
}

type candidateHeap struct {
	*ordering
	heap []heapEntry
}

func (c *candidateHeap) Len() int           { return len(c.heap) }
func (c *candidateHeap) Less(i, j int) bool { return c.heap[i].beats(c.heap[j].candidate, c.wins) }
func (c *candidateHeap) Swap(i, j int)      { c.heap[i], c.heap[j] = c.heap[j], c.heap[i] }
func (c *candidateHeap) Push(entry any)     { c.heap = append(c.heap, entry.(heapEntry)) }

func (c *candidateHeap) Pop() any {
	c.heap = c.heap[:len(c.heap)-1]
	return nil
}
