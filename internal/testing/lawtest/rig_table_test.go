package lawtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func init() { spi.Register[tableOptions]("table", "Applies rows to a test's table in memory.") }

type tableOptions struct {
	Name string `weir:"name,main,required" doc:"The rig and the table."`
}

func (o *tableOptions) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	r, name := findRig(o.Name)
	planned := *p
	open := func(_ context.Context, env *spi.SinkEnv) (spi.Writer, error) {
		return &tableWriter{
			table: r.table(name), hiccup: &r.hiccup, edited: &r.edited,
			planned: &planned, instance: env.Instance, lag: int(r.sinkLag.Load()),
		}, nil
	}
	return spi.SinkPlan{Destination: name, Promise: spi.ExactlyOnce, Table: true, Open: open}, nil
}

// table is a destination that applies each delivery once, and notes where the engine breaks the contract of sinks.
type table struct {
	mu         sync.Mutex
	identified map[string]change
	plain      []string
	// history has every change in order, with a minus before a removal.
	history  []string
	breaches []string
	// unannounced says that a row was removed where the plan allows that only for one that fails a step.
	unannounced bool
	// foreign has the identities of rows that the job's state does not hold. It may write over them, but not remove them.
	foreign map[string]bool
	// repeated has the rows that came again unchanged.
	repeated []string

	instance string
	applied  map[uint64][]change
	last     uint64
	batch    batch
}

type change struct {
	id, json string
	removed  bool
	// inUTC is the row as it is in any zone, which an edit may change before a delivery comes again.
	inUTC string
	// times has the row's time and its window's start, if it has them.
	times [2]int64
}

func (c change) same(other change) bool {
	return c.id == other.id && c.inUTC == other.inUTC && c.removed == other.removed
}

// batch is what has come since a batch began.
type batch struct {
	time   int64
	ids    map[string]bool
	hasPut bool
}

func (t *table) rows() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var rows []string
	for _, c := range t.identified {
		rows = append(rows, c.json)
	}
	slices.Sort(rows)
	return append(rows, t.plain...)
}

// disown takes all rows out of sight, as those of another job. If guarded, it is a breach to remove one.
func (t *table) disown(guarded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.foreign == nil || !guarded {
		t.foreign = map[string]bool{}
	}
	for id := range t.identified {
		t.foreign[id] = guarded
	}
	t.identified, t.plain = map[string]change{}, nil
}

// unguard lets the job remove the rows of another.
func (t *table) unguard() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.foreign)
}

// takeRepeated returns the rows that have come again unchanged since the last call.
func (t *table) takeRepeated() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	repeated := t.repeated
	t.repeated = nil
	return repeated
}

func (t *table) changes() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.history)
}

func (t *table) breach(when bool, format string, args ...any) {
	if when && len(t.breaches) < 3 {
		t.breaches = append(t.breaches, fmt.Sprintf(format, args...))
	}
}

type tableWriter struct {
	*table
	hiccup   *fault
	edited   *atomic.Bool
	planned  *spi.Planner
	instance string
	// lag is how many deliveries the writer takes before it calls them durable, so that a kill repeats them.
	lag, waiting int
	durable      uint64
}

func (w *tableWriter) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.table.instance != w.instance {
		w.table.instance, w.applied, w.batch = w.instance, map[uint64][]change{}, batch{}
	}
	changes := w.read(d)
	if earlier, repeated := w.applied[d.Sequence]; len(changes) == 0 {
		w.breach(d.Sequence > w.last, "a delivery with no rows has the new sequence %d", d.Sequence)
	} else if repeated {
		w.breach(!slices.EqualFunc(earlier, changes, change.same), "sequence %d came again with other rows", d.Sequence)
	} else {
		w.breach(d.Sequence < w.last, "sequence %d came after %d", d.Sequence, w.last)
		w.applied[d.Sequence], w.last = changes, d.Sequence
		w.apply(d, changes)
	}
	if w.waiting++; w.waiting > w.lag || d.Flush {
		w.durable, w.waiting = d.Sequence, 0
	}
	return spi.Receipt{Durable: w.durable}, w.hiccup.strike()
}

func (w *tableWriter) read(d *spi.Delivery) (changes []change) {
	input := w.planned.Input
	for _, b := range d.Blocks {
		// After an edit, a block may be of the job as it was.
		if !w.edited.Load() {
			timed := input.Time == spi.EventTime || input.Time == spi.ArrivalTime
			w.breach(b.Times == nil && timed, "a block has no times")
			w.breach(b.Starts == nil && input.Windowed, "a block of windowed rows has no starts")
			w.breach(b.IDs != nil && !input.Identified, "rows have identities, which the plan did not announce")
		}
		for i := range b.Len {
			c := change{json: string(b.Record(i).AppendJSON(nil, w.planned.Zone)), removed: b.Removed}
			c.inUTC = string(b.Record(i).AppendJSON(nil, time.UTC))
			for k, times := range [][]int64{b.Times, b.Starts} {
				if times != nil {
					c.times[k] = times[i]
				}
			}
			if b.IDs != nil {
				c.id = fmt.Sprintf("%q", b.IDs[i])
			}
			changes = append(changes, c)
		}
	}
	return changes
}

func (w *tableWriter) apply(d *spi.Delivery, changes []change) {
	if w.batch.time != d.Time {
		w.batch = batch{time: d.Time, ids: map[string]bool{}}
	}
	for _, c := range changes {
		w.breach(w.batch.ids[c.id], "an identity came twice in a batch: %s", c.json)
		w.batch.ids[c.id] = c.id != ""
		switch {
		case c.removed:
			w.breach(w.planned.Once, "a batch job removed %s", c.json)
			w.unannounced = w.unannounced || !w.planned.Input.Removes
			w.breach(w.batch.hasPut, "the removal of %s came after another row of its batch", c.json)
			w.breach(w.foreign[c.id], "a row was removed that the job's state did not hold: %s", c.json)
			delete(w.identified, c.id)
			c.json = "-" + c.json
		case c.id == "":
			w.plain = append(w.plain, c.json)
		default:
			if w.identified[c.id] == c {
				w.repeated = append(w.repeated, c.json)
			}
			delete(w.foreign, c.id)
			w.identified[c.id], w.batch.hasPut = c, true
		}
		w.history = append(w.history, c.json)
	}
	if d.EndsBatch {
		w.batch = batch{}
	}
}

func (*tableWriter) Close() error { return nil }
