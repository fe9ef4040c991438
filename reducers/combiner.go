package reducers

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// combiner is an aggregation's router. It sums up the records of each key and pane, and sends one frame for them all.
// Where keys hardly repeat, it sends each record's frame at once.
type combiner struct {
	*aggregation
	slots      []int
	keys       *operator.KeyReader
	evaluators []*expr.Evaluator
	panes      paneFinder
	stamped    bool // stamps have the event time
	stamp      operator.Stamp

	// For the block in hand, by row.
	times     []int64          // for the stamps
	arguments [][]record.Value // by measure; null where there is nothing to add
	skipped   []bool           // filtered, rejected or already sent; empty if none is
	numbers   []int32
	counted   int // slots that the rows count for

	// For what is held back, by the index's numbers.
	index        keyIndex
	accumulators [][]operator.Accumulator // by measure; nil for count()
	kinds        []record.Kind            // empty while every key is all text
	typed        []int64                  // beside kinds, if rows can be taken back
	extents      []windows.Span           // for sessions, the first and last time
	held         int                      // records
	capacity     int
	bypass       int // records still to be sent alone

	scratch *cell
	frame   cell // borrows accumulators, to be written
	payload []byte
	letter  []byte
}

func newCombiner(a *aggregation, env *operator.ReducerEnv) *combiner {
	const bytesPerKey, leastCapacity, mostCapacity = 96, 1 << 12, 1<<18 - 2*record.BlockRows
	c := &combiner{
		aggregation: a, slots: env.Slots, keys: operator.NewKeyReader(a.by, a.zone), panes: paneFinder{window: a.window},
		stamped:   a.window.input.Time == spi.EventTime,
		arguments: make([][]record.Value, len(a.measures)), accumulators: make([][]operator.Accumulator, len(a.measures)),
		capacity: min(max(int(env.Memory/bytesPerKey), leastCapacity), mostCapacity),
		scratch:  newScratchCell(a, env.Slots),
	}
	c.frame = cell{kinds: c.scratch.kinds, typed: c.scratch.typed, retracts: a.window.retracts, bySlot: slices.Clone(c.scratch.bySlot)}
	for _, m := range a.measures {
		var evaluator *expr.Evaluator
		if m.argument != nil {
			evaluator = m.argument.NewEvaluator()
		}
		c.evaluators = append(c.evaluators, evaluator)
	}
	return c
}

// Route implements [operator.Router].
func (c *combiner) Route(in *record.Block, out operator.Shuffle) {
	weight := int64(1)
	if in.Removed {
		weight = -1
	}
	c.skipped, c.times = c.skipped[:0], in.Times
	// A batch is cut by arrival, but its first and last still go by event time.
	if timer, ok := out.(operator.EventTimer); ok && timer.EventTimes() != nil {
		c.times = timer.EventTimes()
	}
	keys, panes := c.keys.Read(in), c.panes.find(in)
	c.counted = len(c.slots)
	if partial, ok := out.(operator.PartialRemoval); ok && partial.Slots() < c.counted {
		c.counted, c.bypass = partial.Slots(), max(c.bypass, in.Len)
	}
	for row := 0; c.panes.gaps && row < in.Len; row++ {
		if c.panes.inGap(row) {
			c.skip(in, row)
			out.Filter(row)
		}
	}
	c.evaluate(in, out)
	if horizon := out.Horizon(); c.bypass > 0 || c.panes.earliestEnd <= horizon || len(c.skipped) > 0 {
		keys, panes = c.sendSome(in, keys, panes, weight, out)
	}
	c.bypass = max(0, c.bypass-in.Len)
	c.combine(in, keys, panes, weight, out)

	// An accumulator such as a list grows with its records, not with the keys.
	const mostHeld, mostKeyBytes, bypassRounds = 1 << 21, 16 << 20, 4
	full := len(c.index.entries) >= c.capacity || len(c.index.texts) >= mostKeyBytes
	// Keys that would fit in the index repeat more often than this by the time that it is an eighth full.
	hopeless := len(c.index.entries) >= c.capacity/8 && c.held < len(c.index.entries)*33/32
	if hopeless || full && c.held < len(c.index.entries)*5/4 {
		c.bypass, full = bypassRounds*c.capacity, true
	}
	if full || c.held >= mostHeld && slices.ContainsFunc(c.measures, func(m measure) bool { return !m.countsRows }) {
		c.Flush(out)
	} else if len(c.index.entries) == 0 {
		c.panes.reset()
	}
}

// skip leaves a row out, and reports whether it was still in.
func (c *combiner) skip(in *record.Block, row int) bool {
	if len(c.skipped) == 0 {
		c.skipped = append(c.skipped, make([]bool, in.Len)...)
	}
	wasIn := !c.skipped[row]
	c.skipped[row] = true
	return wasIn
}

// evaluate works out every measure's argument, so that a record which fails one is added to none.
func (c *combiner) evaluate(in *record.Block, out operator.Shuffle) {
	for i := range c.measures {
		m := &c.measures[i]
		if m.countsRows || c.slots[i] >= c.counted {
			continue
		}
		reject := func(row int, err error) {
			if c.skip(in, row) {
				out.Reject(row, fmt.Errorf("%s: %w", m.call, err))
			}
		}
		arguments := c.arguments[i][:0]
		if m.argument == nil {
			for row := range in.Len {
				arguments = append(arguments, in.Record(row))
			}
		} else if column := c.evaluators[i].Column(in, reject); m.columns != nil {
			arguments = column // which it only reads
		} else {
			arguments = append(arguments, column...)
		}
		if m.columns != nil {
			m.columns.Accept(arguments, reject)
		}
		for row := 0; m.Accept != nil && row < len(arguments); row++ {
			if !arguments[row].IsNull() {
				var err error
				if arguments[row], err = m.Accept(arguments[row]); err != nil {
					reject(row, err)
				}
			}
		}
		c.arguments[i] = arguments
	}
}

// sendSome sends the rows that must not wait: all while combining does not pay, and those that may be for a dropped
// window, each with its letter. It returns the keys and panes of the rest, having marked the others as skipped.
func (c *combiner) sendSome(in *record.Block, keys []string, panes []int32, weight int64, out operator.Shuffle) ([]string, []int32) {
	if len(c.skipped) == 0 {
		c.skipped = append(c.skipped, make([]bool, in.Len)...)
	}
	horizon, order, kept := out.Horizon(), out.Order(), 0
	for row, key := range keys {
		if c.skipped[row] {
			continue
		}
		var e envelope
		if panes != nil {
			pane := &c.panes.known[panes[row]]
			if e.span = pane.Span; c.window.kind == windowSession {
				e.span = windows.Span{Start: in.Times[row], End: in.Times[row] + 1}
			}
			if c.window.eventTime && pane.earliestEnd <= horizon {
				c.letter = out.AppendLetter(c.letter[:0], row)
				e.letter = c.letter
			}
		}
		if e.letter == nil && c.bypass <= 0 {
			if keys[kept] = key; panes != nil {
				panes[kept] = panes[row]
			}
			kept++
			continue
		}
		c.skipped[row] = true
		c.scratch.reset()
		countKinds(c.keys, c.scratch.kinds, c.scratch.typed, row, weight)
		c.scratch.rows = weight
		for i := range c.measures {
			if c.slots[i] >= c.counted {
				continue
			}
			if accumulator := c.scratch.bySlot[c.slots[i]]; c.measures[i].countsRows {
				accumulator.Add(record.Null(), weight, nil)
			} else if v := c.arguments[i][row]; !v.IsNull() {
				accumulator.Add(v, weight, c.stampOf(order, row))
			}
		}
		c.payload = c.scratch.appendFrame(e.append(c.payload[:0]))
		out.Send(operator.NewKey(key), c.payload)
	}
	return keys[:kept], panes[:min(kept, len(panes))]
}

func (c *combiner) stampOf(order operator.Order, row int) *operator.Stamp {
	c.stamp.Order = operator.Order{Major: order.Major, Minor: order.Minor + uint64(row)}
	if c.stamped && c.times != nil {
		c.stamp.Time = c.times[row]
	}
	return &c.stamp
}

// combine takes in the rows that are not skipped, whose keys and panes are given.
func (c *combiner) combine(in *record.Block, keys []string, panes []int32, weight int64, out operator.Shuffle) {
	if len(keys) == 0 {
		return
	}
	c.held += len(keys)
	before, order := len(c.index.entries), out.Order()
	c.numbers = slices.Grow(c.numbers[:0], in.Len)[:in.Len]
	c.index.count(keys, panes, weight, c.numbers)
	for row, from := in.Len-1, len(keys); len(c.skipped) > 0 && row >= 0; row-- {
		if c.skipped[row] {
			c.numbers[row] = -1
		} else {
			from--
			c.numbers[row] = c.numbers[from]
		}
	}
	for i := range c.measures {
		m := &c.measures[i]
		if m.countsRows {
			continue
		}
		if m.columns != nil {
			m.columns.Add(c.numbers, len(c.index.entries), out.Reject)
			continue
		}
		for len(c.accumulators[i]) < len(c.index.entries) {
			c.accumulators[i] = append(c.accumulators[i], m.New())
		}
		accumulators, arguments, stamp := c.accumulators[i], c.arguments[i], &c.stamp
		c.index.touched += warm(accumulators, c.numbers)
		for row, number := range c.numbers {
			if number >= 0 && !arguments[row].IsNull() {
				if m.Ordered {
					stamp = c.stampOf(order, row)
				}
				accumulators[number].Add(arguments[row], weight, stamp)
			}
		}
	}
	if !c.keys.AllText || len(c.kinds) > 0 {
		c.noteKinds(before, weight)
	}
	if c.window.kind == windowSession {
		c.noteExtents(in.Times)
	}
}

// warm loads the first byte of each numbered accumulator. These loads overlap, whereas those of the calls that follow
// would each wait for memory in turn.
func warm(accumulators []operator.Accumulator, numbers []int32) (sum int64) {
	type iface struct{ _, value *byte }
	for _, number := range numbers {
		sum += int64(*(*iface)(unsafe.Pointer(&accumulators[max(number, 0)])).value)
	}
	return sum
}

// noteKinds is given the number of keys that were held before this block.
func (c *combiner) noteKinds(before int, weight int64) {
	width := len(c.by)
	for len(c.kinds) < before*width {
		c.kinds = append(c.kinds, record.KindText)
	}
	c.kinds = append(c.kinds, make([]record.Kind, len(c.index.entries)*width-len(c.kinds))...)
	counts := len(c.frame.typed)
	c.typed = append(c.typed, make([]int64, len(c.index.entries)*counts-len(c.typed))...)
	for row, number := range c.numbers {
		if number >= 0 {
			countKinds(c.keys, c.kinds[int(number)*width:], c.typed[int(number)*counts:], row, weight)
		}
	}
}

func (c *combiner) noteExtents(times []int64) {
	for row, number := range c.numbers {
		switch t := times[row]; {
		case int(number) == len(c.extents):
			c.extents = append(c.extents, windows.Span{Start: t, End: t + 1})
		case number >= 0:
			c.extents[number] = windows.Span{Start: min(c.extents[number].Start, t), End: max(c.extents[number].End, t+1)}
		}
	}
}

// Flush implements [operator.Router].
func (c *combiner) Flush(out operator.Shuffle) {
	for number := range c.index.entries {
		slot := c.index.slot(number)
		c.frame.rows = slot.rows
		for i := range c.frame.kinds {
			if c.frame.kinds[i] = record.KindText; len(c.kinds) > 0 {
				c.frame.kinds[i] = c.kinds[number*len(c.by)+i]
			}
		}
		if clear(c.frame.typed); len(c.typed) > 0 {
			copy(c.frame.typed, c.typed[number*len(c.by):])
		}
		for i := range c.measures {
			if c.measures[i].countsRows {
				c.frame.bySlot[c.slots[i]].Reset()
				c.frame.bySlot[c.slots[i]].Add(record.Null(), slot.rows, nil)
			} else if columns := c.measures[i].columns; columns != nil {
				c.frame.bySlot[c.slots[i]] = columns.Take(number)
			} else {
				c.frame.bySlot[c.slots[i]] = c.accumulators[i][number]
			}
		}
		var e envelope
		switch c.window.kind {
		case windowAll:
		case windowSession:
			e.span = c.extents[number]
		default:
			e.span = c.panes.known[slot.pane].Span
		}
		c.payload = c.frame.appendFrame(e.append(c.payload[:0]))
		out.Send(operator.NewKey(c.index.text(number)), c.payload)
		for _, accumulator := range c.frame.bySlot {
			accumulator.Reset()
		}
	}
	c.index.reset()
	c.panes.reset()
	c.kinds, c.typed, c.extents, c.held = c.kinds[:0], c.typed[:0], c.extents[:0], 0
}
