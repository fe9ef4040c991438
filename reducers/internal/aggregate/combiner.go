package aggregate

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// combiner is an aggregation's router. It aggregates the records of each key and pane, which it calls a group, and
// sends one frame for the whole group when it is flushed or full.
//
// It works on a block one column at a time: it finds keys and panes, evaluates the arguments, numbers the groups, and
// then adds to the accumulators. Two kinds of row are sent alone, at once:
//
//   - A row whose window may have been dropped, because it needs its own provenance.
//   - Every row for a while, once keys have proved to hardly repeat, because combining then costs more than it saves.
type combiner struct {
	*aggregation
	slots        []int // by measure
	keys         *keyed.KeyReader
	evaluators   []*expr.Evaluator // by measure
	assigner     windows.Assigner
	hasEventTime bool
	stamp        keyed.Stamp

	// These describe the current block, by row.
	times     []int64          // for the stamps
	arguments [][]record.Value // by measure; null where there is nothing to add
	skipped   []bool           // filtered, rejected or already sent; empty if no row is
	numbers   []int32          // the row's group, or -1 if it is skipped
	// liveSlots is how many slots the block counts for. A retraction must leave out measures that are newer than its
	// row.
	liveSlots int

	// These hold the groups, by the index's numbers.
	index        keyed.KeyIndex
	accumulators [][]keyed.Accumulator // by measure; nil for count()
	kinds        []record.Kind         // as in a cell, end to end; empty while every key is all text
	nonText      []int64               // likewise
	extents      []windows.Span        // for sessions: from the first event to just after the last
	held         int                   // records in all groups
	capacity     int                   // groups
	bypass       int                   // records still to be sent alone

	scratch    *cell // for a row that is sent alone
	borrower   cell  // borrows a group's accumulators in order to write its frame
	payload    []byte
	provenance []byte
	// prefetched keeps the compiler from dropping the loads that warm the cache.
	prefetched int64
}

func newCombiner(a *aggregation, env *keyed.ReducerEnv) *combiner {
	const (
		bytesPerGroup = 96
		leastCapacity = 1 << 12
		mostCapacity  = 1<<18 - 2*record.BlockRows
	)
	c := &combiner{
		aggregation:  a,
		slots:        env.Slots,
		keys:         keyed.NewKeyReader(a.by, a.zone),
		evaluators:   make([]*expr.Evaluator, len(a.measures)),
		assigner:     a.window.NewAssigner(),
		hasEventTime: a.window.Input.Time == spi.EventTime,
		arguments:    make([][]record.Value, len(a.measures)),
		accumulators: make([][]keyed.Accumulator, len(a.measures)),
		capacity:     min(max(int(env.Memory/bytesPerGroup), leastCapacity), mostCapacity),
		scratch:      newScratchCell(a, env.Slots),
	}
	c.borrower = *c.scratch
	c.borrower.bySlot = slices.Clone(c.scratch.bySlot)
	for i, m := range a.measures {
		if m.argument != nil {
			c.evaluators[i] = m.argument.NewEvaluator()
		}
	}
	return c
}

// Route implements [keyed.Router].
func (c *combiner) Route(in *record.Block, out keyed.Shuffle) {
	weight := int64(1)
	if in.Removed {
		weight = -1
	}
	c.startBlock(in, out)
	keys := c.keys.Read(in)
	panes := c.assigner.Assign(in)
	if c.assigner.HasGaps() {
		c.filterGaps(in, out)
	}
	c.evaluate(in, out)
	if c.bypass > 0 || c.assigner.AnyMayBeDropped(out.Expiry()) || len(c.skipped) > 0 {
		keys, panes = c.sendAlone(in, keys, panes, weight, out)
	}
	c.bypass = max(0, c.bypass-in.Len)
	c.combine(in, keys, panes, weight, out)
	c.flushIfFull(out)
}

func (c *combiner) startBlock(in *record.Block, out keyed.Shuffle) {
	c.skipped = c.skipped[:0]
	c.times = in.Times
	// A batch is cut by arrival, but its first and last still go by event time.
	if timer, ok := out.(keyed.EventTimer); ok && timer.EventTimes() != nil {
		c.times = timer.EventTimes()
	}
	c.liveSlots = len(c.slots)
	if partial, ok := out.(keyed.PartialRemoval); ok && partial.Slots() < c.liveSlots {
		c.liveSlots = partial.Slots()
		c.bypass = max(c.bypass, in.Len) // only sendAlone can leave measures out
	}
}

func (c *combiner) filterGaps(in *record.Block, out keyed.Shuffle) {
	for row := range in.Len {
		if c.assigner.InGap(row) {
			c.skip(in, row)
			out.Filter(row)
		}
	}
}

// flushIfFull bounds the combiner's memory, and turns combining off for a while if it does not pay.
func (c *combiner) flushIfFull(out keyed.Shuffle) {
	const (
		mostHeld     = 1 << 21
		mostKeyBytes = 16 << 20
		bypassRounds = 4
	)
	groups := c.index.Len()
	full := groups >= c.capacity || c.index.TextBytes() >= mostKeyBytes
	// Keys that would fit in the index repeat more often than this by the time that it is an eighth full.
	hopeless := groups >= c.capacity/8 && c.held < groups*33/32
	// An accumulator such as a list grows with its records, and not with the groups.
	large := c.held >= mostHeld && slices.ContainsFunc(c.measures, func(m measure) bool { return !m.countsRows })
	switch {
	case hopeless || full && c.held < groups*5/4:
		c.bypass = bypassRounds * c.capacity
		c.Flush(out)
	case full || large:
		c.Flush(out)
	case groups == 0:
		c.assigner.Reset()
	}
}

// skip leaves a row out, and reports whether it was still in.
func (c *combiner) skip(in *record.Block, row int) bool {
	c.trackSkipped(in)
	wasIn := !c.skipped[row]
	c.skipped[row] = true
	return wasIn
}

func (c *combiner) trackSkipped(in *record.Block) {
	if len(c.skipped) == 0 {
		c.skipped = append(c.skipped, make([]bool, in.Len)...)
	}
}

// evaluate works out every measure's argument before any is added, so that a record which fails one is added to none.
func (c *combiner) evaluate(in *record.Block, out keyed.Shuffle) {
	for i := range c.measures {
		m := &c.measures[i]
		if m.countsRows || c.slots[i] >= c.liveSlots {
			continue
		}
		reject := func(row int, err error) {
			if c.skip(in, row) {
				out.Reject(row, fmt.Errorf("%s: %w", m.call, err))
			}
		}
		arguments := c.arguments[i][:0]
		switch {
		case m.argument == nil:
			for row := range in.Len {
				arguments = append(arguments, in.Record(row))
			}
		case m.columns != nil:
			arguments = c.evaluators[i].Column(in, reject) // only read, so it needs no copy
		default:
			arguments = append(arguments, c.evaluators[i].Column(in, reject)...)
		}
		if m.columns != nil {
			m.columns.Accept(arguments, reject)
		}
		for row := 0; m.Accept != nil && row < len(arguments); row++ {
			if arguments[row].IsNull() {
				continue
			}
			var err error
			arguments[row], err = m.Accept(arguments[row])
			if err != nil {
				reject(row, err)
			}
		}
		c.arguments[i] = arguments
	}
}

// sendAlone sends the rows that are not to be combined, and marks them as skipped. It returns the keys and panes of the
// rows that are left, in the same slices.
func (c *combiner) sendAlone(
	in *record.Block, keys []string, panes []int32, weight int64, out keyed.Shuffle,
) ([]string, []int32) {
	c.trackSkipped(in)
	expiry := out.Expiry()
	order := out.Order()
	left := 0
	for row, key := range keys {
		if c.skipped[row] {
			continue
		}
		var e windows.Envelope
		if panes != nil {
			pane := c.assigner.Pane(panes[row])
			e.Span = pane.Span
			if c.window.Kind == windows.Session {
				e.Span = windows.Instant(in.Times[row])
			}
			if c.window.EventTime && pane.MayBeDropped(expiry) {
				c.provenance = out.AppendProvenance(c.provenance[:0], row)
				e.Provenance = c.provenance
			}
		}
		if e.Provenance == nil && c.bypass <= 0 {
			keys[left] = key
			if panes != nil {
				panes[left] = panes[row]
			}
			left++
			continue
		}
		c.skipped[row] = true
		c.scratch.reset()
		c.scratch.rows = weight
		addKeyKinds(c.keys, row, weight, c.scratch.kinds, c.scratch.nonText)
		for i := range c.measures {
			if c.slots[i] >= c.liveSlots {
				continue
			}
			accumulator := c.scratch.bySlot[c.slots[i]]
			if c.measures[i].countsRows {
				accumulator.Add(record.Null(), weight, nil)
			} else if v := c.arguments[i][row]; !v.IsNull() {
				accumulator.Add(v, weight, c.stampOf(order, row))
			}
		}
		c.payload = c.scratch.appendFrame(e.Append(c.payload[:0]))
		out.Send(keyed.NewKey(key), c.payload)
	}
	return keys[:left], panes[:min(left, len(panes))]
}

func (c *combiner) stampOf(order keyed.Order, row int) *keyed.Stamp {
	c.stamp.Order = keyed.Order{Major: order.Major, Minor: order.Minor + uint64(row)}
	if c.hasEventTime && c.times != nil {
		c.stamp.Time = c.times[row]
	}
	return &c.stamp
}

// combine adds the rows that are not skipped to their groups. keys and panes have only those rows.
func (c *combiner) combine(in *record.Block, keys []string, panes []int32, weight int64, out keyed.Shuffle) {
	if len(keys) == 0 {
		return
	}
	c.held += len(keys)
	groupsBefore := c.index.Len()
	c.numbers = slices.Grow(c.numbers[:0], in.Len)[:in.Len]
	c.index.Count(keys, panes, weight, c.numbers)
	if len(c.skipped) > 0 {
		c.spreadNumbers(len(keys))
	}
	order := out.Order()
	for i := range c.measures {
		switch m := &c.measures[i]; {
		case m.countsRows: // the index has counted them
		case m.columns != nil:
			m.columns.Add(c.numbers, c.index.Len(), out.Reject)
		default:
			c.accumulate(i, weight, order)
		}
	}
	if !c.keys.AllText || len(c.kinds) > 0 {
		c.trackKinds(groupsBefore, weight)
	}
	if c.window.Kind == windows.Session {
		c.trackExtents(in.Times)
	}
}

// spreadNumbers moves the first count numbers, which leave out the skipped rows, to their rows' places.
func (c *combiner) spreadNumbers(count int) {
	for row := len(c.numbers) - 1; row >= 0; row-- {
		if c.skipped[row] {
			c.numbers[row] = -1
		} else {
			count--
			c.numbers[row] = c.numbers[count]
		}
	}
}

// accumulate adds the block's arguments of measure i to the groups' accumulators.
func (c *combiner) accumulate(i int, weight int64, order keyed.Order) {
	m := &c.measures[i]
	for len(c.accumulators[i]) < c.index.Len() {
		c.accumulators[i] = append(c.accumulators[i], m.New())
	}
	accumulators, arguments := c.accumulators[i], c.arguments[i]
	c.prefetched += prefetch(accumulators, c.numbers)
	stamp := &c.stamp
	for row, number := range c.numbers {
		if number >= 0 && !arguments[row].IsNull() {
			if m.Ordered {
				stamp = c.stampOf(order, row)
			}
			accumulators[number].Add(arguments[row], weight, stamp)
		}
	}
}

// prefetch loads the first byte of each numbered accumulator. These loads overlap, whereas those of the calls that
// follow would each wait for memory in turn.
func prefetch(accumulators []keyed.Accumulator, numbers []int32) (sum int64) {
	type iface struct{ _, value *byte }
	for _, number := range numbers {
		sum += int64(*(*iface)(unsafe.Pointer(&accumulators[max(number, 0)])).value)
	}
	return sum
}

// trackKinds takes in the kinds of the block's keys. Earlier groups that have no kinds yet were all text.
func (c *combiner) trackKinds(groupsBefore int, weight int64) {
	width := len(c.by)
	for len(c.kinds) < groupsBefore*width {
		c.kinds = append(c.kinds, record.KindText)
	}
	c.kinds = append(c.kinds, make([]record.Kind, c.index.Len()*width-len(c.kinds))...)
	counts := len(c.borrower.nonText)
	c.nonText = append(c.nonText, make([]int64, c.index.Len()*counts-len(c.nonText))...)
	for row, number := range c.numbers {
		if number >= 0 {
			addKeyKinds(c.keys, row, weight, c.kinds[int(number)*width:], c.nonText[int(number)*counts:])
		}
	}
}

func (c *combiner) trackExtents(times []int64) {
	for row, number := range c.numbers {
		switch event := windows.Instant(times[row]); {
		case int(number) == len(c.extents):
			c.extents = append(c.extents, event)
		case number >= 0:
			c.extents[number] = c.extents[number].Cover(event)
		}
	}
}

// Flush implements [keyed.Router].
func (c *combiner) Flush(out keyed.Shuffle) {
	for number := range c.index.Len() {
		pane, rows := c.index.Group(number)
		var e windows.Envelope
		switch c.window.Kind {
		case windows.Global:
		case windows.Session:
			e.Span = c.extents[number]
		default:
			e.Span = c.assigner.Pane(pane).Span
		}
		c.borrow(number, rows)
		c.payload = c.borrower.appendFrame(e.Append(c.payload[:0]))
		out.Send(keyed.NewKey(c.index.Text(number)), c.payload)
		for _, accumulator := range c.borrower.bySlot {
			accumulator.Reset()
		}
	}
	c.index.Reset()
	c.assigner.Reset()
	c.kinds = c.kinds[:0]
	c.nonText = c.nonText[:0]
	c.extents = c.extents[:0]
	c.held = 0
}

// borrow makes the borrower the cell of a group that has count rows.
func (c *combiner) borrow(number int, count int64) {
	b := &c.borrower
	b.rows = count
	for i := range b.kinds {
		b.kinds[i] = record.KindText
		if len(c.kinds) > 0 {
			b.kinds[i] = c.kinds[number*len(c.by)+i]
		}
	}
	clear(b.nonText)
	if len(c.nonText) > 0 {
		copy(b.nonText, c.nonText[number*len(c.by):])
	}
	for i := range c.measures {
		slot := c.slots[i]
		switch m := &c.measures[i]; {
		case m.countsRows:
			b.bySlot[slot].Reset()
			b.bySlot[slot].Add(record.Null(), count, nil)
		case m.columns != nil:
			b.bySlot[slot] = m.columns.Take(number)
		default:
			b.bySlot[slot] = c.accumulators[i][number]
		}
	}
}
