package lawtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/plugin"
)

func init() { plugin.Register[tableOptions]("table", "Applies rows to a test's table in memory.") }

type tableOptions struct {
	Name string `weir:"name,main,required" doc:"The rig and the table."`
}

func (o *tableOptions) PlanSink(p *plugin.Planner) (plugin.SinkPlan, error) {
	r, name := findRig(o.Name)
	planned := *p
	open := func(_ context.Context, env *plugin.SinkEnv) (plugin.Writer, error) {
		return &tableWriter{table: r.table(name), hiccup: &r.hiccup, planned: &planned, instance: env.Instance, lag: int(r.sinkLag.Load())}, nil
	}
	return plugin.SinkPlan{Destination: name, Promise: plugin.ExactlyOnce, Table: true, Open: open}, nil
}

// table is a destination that applies each delivery once, and notes where the engine breaks the contract of sinks.
type table struct {
	mu         sync.Mutex
	identified map[string]string
	plain      []string
	// history has every change in order, with a minus before a removal.
	history  []string
	breaches []string
	// unannounced says that a row was removed where the plan allows that only for one that fails a step.
	unannounced bool

	instance string
	applied  map[uint64][]change
	last     uint64
	batch    batch
}

type change struct {
	id, json string
	removed  bool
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
	return append(slices.Sorted(maps.Values(t.identified)), t.plain...)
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
	planned  *plugin.Planner
	instance string
	// lag is how many deliveries the writer takes before it calls them durable, so that a kill repeats them.
	lag, waiting int
	durable      uint64
}

func (w *tableWriter) Write(_ context.Context, d *plugin.Delivery) (plugin.Receipt, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.table.instance != w.instance {
		w.table.instance, w.applied, w.batch = w.instance, map[uint64][]change{}, batch{}
	}
	changes := w.read(d)
	if earlier, repeated := w.applied[d.Sequence]; len(changes) == 0 {
		w.breach(d.Sequence > w.last, "a delivery with no rows has the new sequence %d", d.Sequence)
	} else if repeated {
		w.breach(!slices.Equal(earlier, changes), "sequence %d came again with other rows", d.Sequence)
	} else {
		w.breach(d.Sequence < w.last, "sequence %d came after %d", d.Sequence, w.last)
		w.applied[d.Sequence], w.last = changes, d.Sequence
		w.apply(d, changes)
	}
	if w.waiting++; w.waiting > w.lag || d.Flush {
		w.durable, w.waiting = d.Sequence, 0
	}
	return plugin.Receipt{Durable: w.durable}, w.hiccup.strike()
}

func (w *tableWriter) read(d *plugin.Delivery) (changes []change) {
	input := w.planned.Input
	for _, b := range d.Blocks {
		w.breach(b.Times == nil && (input.Time == plugin.EventTime || input.Time == plugin.ArrivalTime), "a block has no times")
		w.breach(b.Starts == nil && input.Windowed, "a block of windowed rows has no starts")
		w.breach(b.IDs != nil && !input.Identified, "rows have identities, which the plan did not announce")
		for i := range b.Len {
			c := change{json: string(b.Record(i).AppendJSON(nil, w.planned.Zone)), removed: b.Removed}
			if b.IDs != nil {
				c.id = fmt.Sprintf("%q", b.IDs[i])
			}
			changes = append(changes, c)
		}
	}
	return changes
}

func (w *tableWriter) apply(d *plugin.Delivery, changes []change) {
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
			delete(w.identified, c.id)
			c.json = "-" + c.json
		case c.id == "":
			w.plain = append(w.plain, c.json)
		default:
			w.identified[c.id], w.batch.hasPut = c.json, true
		}
		w.history = append(w.history, c.json)
	}
	if d.EndsBatch {
		w.batch = batch{}
	}
}

func (*tableWriter) Close() error { return nil }
