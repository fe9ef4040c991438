package reducers

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// topGroup is the state of one group in one pane.
//
// Its leaders are the rows up to a boundary, and others cost one comparison. They are stored as a sorted run with a
// log of additions and removals after it, which is sorted in at the end of the batch or once it is the longer part.
// Where rows can be taken back, the leaders include a reserve and the list, with the journal, has every row, to be
// searched only when the reserve runs out.
type topGroup struct {
	*topPlan
	rowList
	// sorted and logged are the bytes of the two parts of the leaders.
	sorted, logged int64
	boundary       topEntry // empty while every row is a leader
	journal        topJournal
}

func (g *topGroup) numbers() [7]*int64 {
	return [...]*int64{&g.slots, &g.live, &g.sorted, &g.logged, &g.journal.runs, &g.journal.changes, &g.journal.limit}
}

func (g *topGroup) load(stored []byte) {
	r := record.NewReader(stored)
	for _, n := range g.numbers() {
		*n = r.Varint()
	}
	g.boundary = r.Rest()
}

func (g *topGroup) appendStored(dst []byte) []byte {
	for _, n := range g.numbers() {
		dst = binary.AppendVarint(dst, *n)
	}
	return append(dst, g.boundary...)
}

// wanted is how many leaders to keep. A reserve that grows as the root of the rows balances the cost of sorting it
// in each batch against that of searching when it has gone.
func (g *topGroup) wanted() int {
	const leastReserve = 16
	if !g.window.retracts || g.n > math.MaxInt32 {
		return g.n
	}
	return 2*g.n + leastReserve + int(math.Sqrt(float64(g.live)))
}

// leads reports whether a row belongs among the leaders.
func (g *topGroup) leads(entry topEntry) bool {
	switch {
	case len(g.boundary) == 0:
		return true
	case g.ties:
		return g.compareValues(entry, g.boundary) <= 0
	}
	order := g.compare(entry, g.boundary)
	return order < 0 || order == 0 && g.window.retracts
}

// cut sorts rows, keeps the leaders and moves the boundary up to the last of them.
func (g *topGroup) cut(entries []topEntry, wanted int) []topEntry {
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

// The first byte of each item among the stored leaders.
const (
	topAdded = iota
	topRemoved
)

// log notes a change to the leaders, for which it uses buffer.
func (g *topGroup) log(change byte, entry topEntry, buffer *[]byte) {
	*buffer = record.AppendBytes(append((*buffer)[:0], change), entry)
	g.table.Append(g.noteKey(), *buffer)
	g.logged += int64(len(*buffer))
}

// leaders appends the leaders in order. They are valid until the next write to the pane's lists.
func (g *topGroup) leaders(dst []topEntry) []topEntry {
	stored, _ := g.table.Get(g.noteKey())
	start := len(dst)
	var removed map[string]int
	for r := record.NewReader(stored); r.Len() > 0; {
		change, entry := r.Byte(), r.Bytes()
		if change == topAdded {
			dst = append(dst, entry)
			continue
		}
		if removed == nil {
			removed = map[string]int{}
		}
		removed[record.View(entry)]++
	}
	if g.logged == 0 {
		return dst
	}
	entries := slices.DeleteFunc(dst[start:], func(entry topEntry) bool {
		gone := removed[string(entry)] > 0
		if gone {
			removed[record.View(entry)]--
		}
		return gone
	})
	return dst[:start+len(g.cut(entries, g.wanted()))]
}

// best is like leaders, but searches all rows if too few are left.
func (g *topGroup) best(dst []topEntry) []topEntry {
	start := len(dst)
	dst = g.leaders(dst)
	if held := len(dst) - start; held >= g.n || int64(held) >= g.live {
		return dst
	}
	var entries []topEntry
	g.boundary = nil
	room := 2 * g.wanted()
	for _, entry := range g.between(0, g.slots) {
		if !g.leads(entry) {
			continue
		}
		if entries = append(entries, entry); len(entries) >= room {
			entries = g.cut(entries, g.wanted())
			room = 2 * len(entries)
		}
	}
	return append(dst[:start], g.cut(entries, g.wanted())...)
}

// store makes sorted entries the leaders.
func (g *topGroup) store(entries []topEntry, buffer *[]byte) {
	*buffer = (*buffer)[:0]
	for _, entry := range entries {
		*buffer = record.AppendBytes(append(*buffer, topAdded), entry)
	}
	g.boundary = bytes.Clone(g.boundary)
	g.sorted, g.logged = int64(len(*buffer)), 0
	putOrDelete(g.table, g.noteKey(), *buffer)
}

func (o *topOperator) group(pane windows.Span, key operator.Key) topGroup {
	g := topGroup{topPlan: o.topPlan}
	o.panes.attach(&g.rowList, pane, key)
	g.load(o.panes.stored(pane, key))
	return g
}
