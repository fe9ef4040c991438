package top

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/rows"
)

// group is the state of one group in one pane. Its header is stored under its key in the pane's table: the counters,
// and then the boundary.
//
// The leaders are the rows up to the boundary, and any other row costs one comparison. They are stored in one entry, as
// a sorted run followed by a log of additions and removals. The log is sorted in at the end of the batch, or once it is
// the longer part.
//
// Without retractions, the leaders are all that is kept. With them, the leaders include a reserve, and the list
// together with the [journal] has every row. The list is searched only when the reserve runs out.
type group struct {
	*plan
	rows.List
	sortedBytes, loggedBytes int64
	boundary                 entry // empty while every row is a leader
	journal                  journal
}

// The first byte of each item among the stored leaders. The item's entry follows, as a sized value.
const (
	leaderAdded = iota
	leaderRemoved
)

// counters lists what the header stores, in order.
func (g *group) counters() [7]*int64 {
	return [...]*int64{
		&g.Slots, &g.Live, &g.sortedBytes, &g.loggedBytes, &g.journal.runs, &g.journal.changes, &g.journal.limit,
	}
}

func (g *group) readHeader(stored []byte) {
	r := record.NewReader(stored)
	for _, n := range g.counters() {
		*n = r.Varint()
	}
	g.boundary = r.Rest()
}

func (g *group) appendHeader(dst []byte) []byte {
	for _, n := range g.counters() {
		dst = binary.AppendVarint(dst, *n)
	}
	return append(dst, g.boundary...)
}

func (g *group) leadersKey() keyed.Key { return g.ExtraKey(0) }

// wanted is how many leaders to keep. A reserve that grows as the square root of the rows balances the cost of sorting
// it in each batch against the cost of searching when it has run out.
func (g *group) wanted() int {
	const leastReserve = 16
	if !g.window.Retracts || g.n > math.MaxInt32 {
		return g.n
	}
	return 2*g.n + leastReserve + int(math.Sqrt(float64(g.Live)))
}

// leads reports whether a row belongs among the leaders.
func (g *group) leads(e entry) bool {
	switch {
	case len(g.boundary) == 0:
		return true
	case g.ties:
		return g.compareSortValues(e, g.boundary) <= 0
	}
	order := g.compare(e, g.boundary)
	return order < 0 || order == 0 && g.window.Retracts
}

// trim sorts rows, moves the boundary up to the last one that is wanted, and returns those that still lead.
func (g *group) trim(entries []entry, wanted int) []entry {
	slices.SortFunc(entries, g.compare)
	if len(entries) <= wanted {
		return entries
	}
	g.boundary = entries[wanted-1]
	for wanted < len(entries) && g.leads(entries[wanted]) {
		wanted++
	}
	return entries[:wanted]
}

// log appends a change to the stored leaders.
func (g *group) log(change byte, e entry, buffer *[]byte) {
	*buffer = record.AppendBytes(append((*buffer)[:0], change), e)
	g.Table.Append(g.leadersKey(), *buffer)
	g.loggedBytes += int64(len(*buffer))
}

// leaders appends the leaders to dst, in order. They are valid until the next write to the pane's lists.
func (g *group) leaders(dst []entry) []entry {
	stored, _ := g.Table.Get(g.leadersKey())
	start := len(dst)
	var removals map[string]int
	for r := record.NewReader(stored); r.Len() > 0; {
		change := r.Byte()
		e := r.Bytes()
		if change == leaderAdded {
			dst = append(dst, e)
			continue
		}
		if removals == nil {
			removals = map[string]int{}
		}
		removals[record.View(e)]++
	}
	if g.loggedBytes == 0 {
		return dst
	}
	entries := slices.DeleteFunc(dst[start:], func(e entry) bool {
		removed := removals[string(e)] > 0
		if removed {
			removals[record.View(e)]--
		}
		return removed
	})
	entries = g.trim(entries, g.wanted())
	return dst[:start+len(entries)]
}

// best is like leaders, but searches the list if too few leaders are left.
func (g *group) best(dst []entry) []entry {
	start := len(dst)
	dst = g.leaders(dst)
	if found := len(dst) - start; found >= g.n || int64(found) >= g.Live {
		return dst
	}
	var entries []entry
	g.boundary = nil
	trimAt := 2 * g.wanted()
	for _, e := range g.Between(0, g.Slots) {
		if !g.leads(e) {
			continue
		}
		entries = append(entries, e)
		if len(entries) >= trimAt {
			entries = g.trim(entries, g.wanted())
			trimAt = 2 * len(entries)
		}
	}
	return append(dst[:start], g.trim(entries, g.wanted())...)
}

// setLeaders stores sorted entries as the leaders, with an empty log.
func (g *group) setLeaders(entries []entry, buffer *[]byte) {
	*buffer = (*buffer)[:0]
	for _, e := range entries {
		*buffer = record.AppendBytes(append(*buffer, leaderAdded), e)
	}
	g.boundary = bytes.Clone(g.boundary) // it may share the entry that is about to be overwritten
	g.sortedBytes = int64(len(*buffer))
	g.loggedBytes = 0
	keystate.PutOrDelete(g.Table, g.leadersKey(), *buffer)
}
