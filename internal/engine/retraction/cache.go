package retraction

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/record"
)

// Removals is a block of rows to take back.
type Removals struct {
	// Block is valid only during the call that gives it.
	Block *record.Block
	// Slots is how many slots the later reducer had when it got the rows.
	Slots int
	// Former says that the rows are from before an edit, and do not fit the columns that their sink has now.
	Former bool
}

// CacheConfig is what a [Cache] needs.
type CacheConfig struct {
	Edge *job.Edge
	// State is that of the reducer which the edge starts from, and Watermark says where its time stands.
	State     *state.State
	Watermark func() int64
	// Retract sends removals down the edge.
	Retract func(Removals)
}

// Cache remembers what each of a reducer's rows last became at the end of one edge: no row, one, or several. That is
// what lets stateless steps follow a reducer without ever seeing a removal.
//
// Each block that the reducer emits takes three calls:
//
//  1. [Cache.Begin] looks up the old rows. A later reducer gets them back at once to subtract, exactly as it had them,
//     even if the steps have been edited since.
//  2. [Cache.Arrive] records the new rows as they reach the edge. A sink is spared each that it has already.
//  3. [Cache.End] stores the new rows. A sink gets a removal for each old row that no new one replaces.
type Cache struct {
	config CacheConfig
	store  store
	// keepsAll says that it keeps all rows, and not just those of open windows.
	keepsAll bool
	// edit is set while an edit of the edge takes effect.
	edit *Edit
	// slots is the number with which new entries start.
	slots int

	// active is true from Begin to End. The lists go by row of the reducer's block: old and fresh have the entries, and
	// unmatched has the part of the old entry with which no new row has been compared yet.
	active                bool
	old, fresh, unmatched [][]byte

	changed      []int32
	one          record.Block
	removals     gatherer
	removalSlots int
}

// IsNeeded reports whether an edge needs a cache when no edit is under way. An edge from windows to a sink needs one
// for the open windows alone, since their state soon runs ahead of what was sent.
func IsNeeded(edge *job.Edge, plan *job.Plan) bool {
	return edge.Remembers || edge.Identified && edge.Sink != nil && edge.From.Reducer.Output.Windowed && !plan.Once
}

// OpenCache returns the cache that the state holds for an edge, which may be empty.
func OpenCache(config CacheConfig) *Cache {
	edge := config.Edge
	c := &Cache{
		config:   config,
		store:    openStore(config.State, &edge.From.Reducer.ReducerPlan, edgeName(edge)),
		keepsAll: edge.Remembers,
		slots:    certain,
	}
	if edge.Reducer != nil {
		c.slots = len(edge.Reducer.Slots)
	}
	c.removals.take = c.retract
	return c
}

func edgeName(edge *job.Edge) string { return checkpoint.EdgeName(edge.To().Number, edge.Input) }

// floor returns the earliest time of a row that is worth an entry.
func (c *Cache) floor() int64 {
	if c.keepsAll {
		return math.MinInt64
	}
	return c.config.Watermark()
}

// concerns reports whether any of a block's rows may have an entry, or is to get one.
func (c *Cache) concerns(block *record.Block) bool {
	if c.keepsAll || c.store.hasCoarse() {
		return true
	}
	earliest := c.floor()
	if _, end, found := c.store.tables.Spans().First(); found {
		earliest = min(earliest, end-1)
	}
	return slices.Max(block.Times) >= earliest
}

// Begin looks up the rows of a block that the reducer has emitted.
func (c *Cache) Begin(block *record.Block) {
	c.active = c.concerns(block)
	if !c.active {
		return
	}
	for len(c.old) < block.Len {
		c.old = append(c.old, nil)
		c.fresh = append(c.fresh, nil)
		c.unmatched = append(c.unmatched, nil)
	}
	for row, id := range block.IDs {
		table := c.store.tableOf(block, row)
		if c.store.hasCoarse() {
			c.store.refine(table, id, block.Times[row])
		}
		old := append(c.old[row][:0], c.store.get(table, id)...)
		c.old[row] = old
		c.fresh[row] = c.fresh[row][:0]
		c.unmatched[row] = nil
		if c.config.Edge.Reducer != nil {
			c.remove(old, nil)
		} else if len(old) > 0 && old[0] == certain {
			c.unmatched[row] = old[1:]
		}
	}
	c.removals.flush()
}

// IsActive reports whether the cache follows the reducer's present block, and so needs Arrive and End for it.
func (c *Cache) IsActive() bool { return c.active }

// Arrive records rows that have reached the edge, and returns those of them that are to be sent. sourceOf gives the row
// of the reducer's block that a row came from. With resend, a sink also gets the rows that it has been sent before.
func (c *Cache) Arrive(rows *record.Block, sourceOf func(row int) int, resend bool) []int32 {
	skipsRepeats := c.config.Edge.Sink != nil && !c.config.Edge.Repeats && !resend
	var one record.Block
	one.Reset(rows.Fields)
	one.Len = 1
	c.changed = c.changed[:0]
	for row := range rows.Len {
		for i, column := range rows.Columns {
			one.Columns[i] = column[row : row+1]
		}
		one.Times = only(rows.Times, row)
		one.Starts = only(rows.Starts, row)
		one.IDs = only(rows.IDs, row)

		source := sourceOf(row)
		entry := c.fresh[source]
		if len(entry) == 0 {
			entry = binary.AppendUvarint(entry, uint64(c.slots))
		}
		start := len(entry)
		entry = record.AppendBlock(entry, &one)
		c.fresh[source] = entry
		if !skipsRepeats || !c.wasSent(source, rows.IDs[row], entry[start:]) {
			c.changed = append(c.changed, int32(row))
		}
	}
	return c.changed
}

func only[T any](all []T, row int) []T {
	if all == nil {
		return nil
	}
	return all[row : row+1]
}

// wasSent reports whether the old entry of a source row has an encoded row. The rows that a step splits off come in the
// order of their IDs, so one pass over the entry serves them all.
func (c *Cache) wasSent(source int, id string, encoded []byte) bool {
	unmatched := &c.unmatched[source]
	for len(*unmatched) > 0 {
		if bytes.HasPrefix(*unmatched, encoded) {
			*unmatched = (*unmatched)[len(encoded):]
			return true
		}
		if c.config.Edge.Splits == 0 {
			return false
		}
		r := record.NewReader(*unmatched)
		r.Block(&c.one)
		if c.one.IDs[0] > id {
			return false
		}
		*unmatched = r.Rest()
	}
	return false
}

// End stores what the rows of the block that was given to Begin have become.
func (c *Cache) End(block *record.Block) {
	c.active = false
	floor := c.floor()
	for row, id := range block.IDs {
		old, fresh := c.old[row], c.fresh[row]
		same := bytes.Equal(old, fresh)
		if c.config.Edge.Sink != nil && !same && len(old) > 0 {
			c.remove(old, c.replaced(old, fresh))
		}
		table := c.store.tableOf(block, row)
		wanted := len(fresh) > 0 && (c.keepsAll || block.Times[row] >= floor)
		switch {
		case wanted && !same:
			c.store.put(table, id, fresh)
		case !wanted && len(old) > 0:
			c.store.delete(table, id)
		}
	}
	c.removals.flush()
}

// replaced returns, sorted, the IDs of the old rows that need no removal because a new row replaces them.
func (c *Cache) replaced(old, fresh []byte) []string {
	var ids []string
	needsRemovals := c.edit != nil && c.edit.hidesReplacement()
	rows, _ := readEntry(fresh)
	for rows.Len() > 0 {
		rest := rows.Rest()
		rows.Block(&c.one)
		encoded := rest[:len(rest)-rows.Len()]
		if !needsRemovals || bytes.Contains(old, encoded) {
			ids = append(ids, c.one.IDs[0])
		}
	}
	slices.Sort(ids)
	return ids
}

// remove queues the removal of an entry's rows, except those whose IDs are in the sorted list.
func (c *Cache) remove(entry []byte, except []string) {
	rows, slots := readEntry(entry)
	for rows.Len() > 0 {
		rows.Block(&c.one)
		if _, stays := slices.BinarySearch(except, c.one.IDs[0]); stays {
			continue
		}
		if slots != c.removalSlots {
			c.removals.flush()
			c.removalSlots = slots
		}
		c.removals.add(&c.one)
	}
}

func (c *Cache) retract(block *record.Block) {
	removals := Removals{Block: block, Slots: c.removalSlots}
	if c.edit != nil && c.config.Edge.Sink != nil {
		removals.Block, removals.Former = c.edit.fitToSink(block)
	}
	c.config.Retract(removals)
}

// Forget is [keyed.Emitter.Forget]: the row will never change again.
func (c *Cache) Forget(id string, time int64) {
	c.store.delete(c.store.tableOf(&record.Block{Times: []int64{time}}, 0), id)
}

// ForgetSpan is [keyed.SpanForgetter.ForgetSpan].
func (c *Cache) ForgetSpan(start, end int64, overlapping bool) {
	c.store.dropSpan(start, end, overlapping)
}

// Expire drops the rows that are earlier than a time, and those of closed windows if it keeps only open ones.
func (c *Cache) Expire(before int64) { c.store.dropBefore(max(before, c.floor())) }
