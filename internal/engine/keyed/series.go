package keyed

import (
	"iter"
	"math"

	"github.com/google/btree"
)

// treeDegree makes a node of a tree about a kilobyte.
const treeDegree = 32

// bounds is a [TableID] without its name, and so without a pointer for the garbage collector to follow.
type bounds struct{ start, end int64 }

func (b bounds) less(other bounds) bool {
	return b.end < other.end || b.end == other.end && b.start < other.start
}

// SpanSet is a set of spans of time, in order of end and then of start. A call takes logarithmic time, in whatever
// order the spans come. The set must not be changed during a loop over it.
type SpanSet struct{ tree *btree.BTreeG[bounds] }

// NewSpanSet returns an empty set.
func NewSpanSet() SpanSet { return SpanSet{btree.NewG(treeDegree, bounds.less)} }

// Add adds a span, unless the set has it.
func (s SpanSet) Add(start, end int64) { s.tree.ReplaceOrInsert(bounds{start, end}) }

// Remove removes a span, if the set has it.
func (s SpanSet) Remove(start, end int64) { s.tree.Delete(bounds{start, end}) }

// Len returns the number of spans.
func (s SpanSet) Len() int { return s.tree.Len() }

// Clone returns a copy, which shares the set's memory until either changes.
func (s SpanSet) Clone() SpanSet { return SpanSet{s.tree.Clone()} }

// First returns the span that ends first.
func (s SpanSet) First() (start, end int64, found bool) {
	first, found := s.tree.Min()
	return first.start, first.end, found
}

// Last returns the last span that ends at or before a time.
func (s SpanSet) Last(upTo int64) (start, end int64, found bool) {
	s.tree.DescendLessOrEqual(bounds{math.MaxInt64, upTo}, func(last bounds) bool {
		start = last.start
		end = last.end
		found = true
		return false
	})
	return start, end, found
}

// Ending loops over the start and end of each span whose end is in (after, upTo].
func (s SpanSet) Ending(after, upTo int64) iter.Seq2[int64, int64] {
	return func(yield func(start, end int64) bool) {
		if after >= upTo {
			return
		}
		s.tree.AscendGreaterOrEqual(bounds{math.MinInt64, after + 1}, func(b bounds) bool {
			return b.end <= upTo && yield(b.start, b.end)
		})
	}
}

// Series is the tables of one name, in order of time. While a series is in use, its tables must be made and dropped
// through the series alone.
type Series struct {
	state State
	name  string
	spans SpanSet
}

// OpenSeries returns the series of the tables that have a name.
func OpenSeries(state State, name string) *Series {
	s := &Series{state: state, name: name, spans: NewSpanSet()}
	for _, id := range state.Tables(name) {
		s.spans.Add(id.Start, id.End)
	}
	return s
}

// Spans returns the spans of the tables. The caller must not change the set.
func (s *Series) Spans() SpanSet { return s.spans }

// Find returns a span's table, or nil if there is none.
func (s *Series) Find(start, end int64) Table { return s.state.Find(TableID{s.name, start, end}) }

// Table returns a span's table, and makes the table if need be.
func (s *Series) Table(start, end int64) Table {
	if table := s.Find(start, end); table != nil {
		return table
	}
	s.spans.Add(start, end)
	return s.state.Table(TableID{s.name, start, end})
}

// Drop drops a span's table, if there is one.
func (s *Series) Drop(start, end int64) {
	s.spans.Remove(start, end)
	s.state.Drop(TableID{s.name, start, end})
}
