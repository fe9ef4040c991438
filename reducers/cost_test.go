package reducers

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// meteredState counts an operator's work: the tables that it asks for, and the entries and bytes that it handles.
type meteredState struct {
	keyed.State
	work *work
}

type work struct{ tables, entries, written int }

type meteredTable struct {
	keyed.Table
	work *work
}

func (s meteredState) Table(id keyed.TableID) keyed.Table {
	s.work.tables++
	return meteredTable{s.State.Table(id), s.work}
}

func (s meteredState) Find(id keyed.TableID) keyed.Table {
	s.work.tables++
	if table := s.State.Find(id); table != nil {
		return meteredTable{table, s.work}
	}
	return nil
}

func (t meteredTable) Changed() int64 {
	t.work.tables++
	return t.Table.Changed()
}

func (t meteredTable) Get(key keyed.Key) ([]byte, bool) {
	t.work.entries++
	return t.Table.Get(key)
}

func (t meteredTable) Put(key keyed.Key, value []byte) {
	t.work.written += len(value)
	t.Table.Put(key, value)
}

func (t meteredTable) Append(key keyed.Key, tail []byte) {
	t.work.written += len(tail)
	t.Table.Append(key, tail)
}

func (t meteredTable) All() iter.Seq2[keyed.Key, []byte]    { return t.count(t.Table.All()) }
func (t meteredTable) Marked() iter.Seq2[keyed.Key, []byte] { return t.count(t.Table.Marked()) }

func (t meteredTable) count(entries iter.Seq2[keyed.Key, []byte]) iter.Seq2[keyed.Key, []byte] {
	return func(yield func(keyed.Key, []byte) bool) {
		t.work.tables++
		for key, value := range entries {
			t.work.entries++
			if !yield(key, value) {
				return
			}
		}
	}
}

// meter restarts the rig with an operator whose work is counted.
func (r *rig) meter() *work {
	w := new(work)
	newOperator := r.plan.NewOperator
	r.plan.NewOperator = func(env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
		return newOperator(env, meteredState{state, w}, out)
	}
	r.restart(1)
	return w
}

// costCase is a step that keeps closed windows.
type costCase struct {
	step   keyed.Reducer
	stream spi.Stream
}

const costHour = int64(time.Hour)

func costCases() map[string]costCase {
	events, results := rigEvents, rigWindowed
	events.Keep = time.Hour
	results.Keep = time.Hour
	results.Every = time.Minute
	tumbling := Window{Over: Over(time.Minute)}
	sliding := Window{Over: Over(3 * time.Minute), Every: time.Minute}
	sum := func(window Window) keyed.Reducer {
		return &Sum{Measure: Measure{Of: "v", By: []string{"name"}, Window: window}}
	}
	byName := spi.Pairs{{Left: "name", Right: "name"}}
	return map[string]costCase{
		"tumbling":           {sum(tumbling), events},
		"sliding":            {sum(sliding), events},
		"inherited":          {sum(Window{}), results},
		"sessions":           {sum(Window{Gap: time.Minute}), events},
		"sessions, emit all": {sum(Window{Gap: time.Minute, Emit: "all"}), events},
		"top":                {&Top{N: 1, Order: []string{"v"}, Window: tumbling}, events},
		"sliding top":        {&Top{N: 1, Order: []string{"v"}, Window: sliding}, events},
		"join over":          {&Join{By: byName, Kind: "inner", MaxRows: 1e6, Over: tumbling.Over}, events},
		"join within":        {&Join{By: byName, Kind: "inner", MaxRows: 1e6, Within: new(time.Minute)}, events},
		"key":                {&Rekey{Key: []string{"v", "window_end"}}, results},
	}
}

func (c costCase) row(hour int, name string) rigRow {
	start := int64(hour) * costHour
	row := rigRow{time: start, fields: rigFields("name", name, "v", hour, "window_end", hour)}
	if c.stream.Identified {
		row.id = fmt.Sprint(name, hour)
		row.start = start
		row.time = start + int64(time.Minute) - 1
	}
	return row
}

// batch sends rows, and ends a batch that closes every window before an hour.
func (c costCase) batch(r *rig, hour int, rows ...rigRow) {
	r.send(0, c.stream, rows...)
	watermark := int64(hour) * costHour
	r.advance(keyed.Progress{Now: r.progress.Now + rigSecond, Watermark: watermark, Expiry: watermark, MayDrop: true})
}

func (c costCase) newRig(tb testing.TB) *rig {
	r := newRig(tb, c.step, rigPlanner(c.stream, c.stream))
	r.counting = true
	return r
}

func TestABatchCostsTheSameHoweverManyWindowsAreKept(t *testing.T) {
	for name, c := range costCases() {
		cost := func(kept int) work {
			r := c.newRig(t)
			w := r.meter()
			r.progress.Now += 2 * costHour // The job has run for longer than `keep`.
			c.batch(r, 0)
			var rows []rigRow
			for hour := range kept {
				rows = append(rows, c.row(hour, fmt.Sprint(hour)))
			}
			c.batch(r, kept, rows...)
			*w = work{}
			for hour := kept; hour < kept+5; hour++ {
				c.batch(r, hour+1, c.row(hour, "new"))
			}
			spent := work{tables: w.tables, entries: w.entries}
			if r.entries() < int64(kept) {
				t.Errorf("%s: %d entries are left of %d windows within `keep`", name, r.entries(), kept)
			}
			r.progress.Now += 2 * costHour
			c.batch(r, kept+100)
			if r.entries() > 0 {
				t.Errorf("%s: %d entries outlive `keep`", name, r.entries())
			}
			return spent
		}
		if few, many := cost(10), cost(500); few != many {
			t.Errorf("%s: five batches cost %+v with 10 windows kept, and %+v with 500", name, few, many)
		}
	}
}

func TestWindowsCostTheSameNewestFirst(t *testing.T) {
	const hours = 300
	for name, c := range costCases() {
		cost := func(direction int) int {
			r := c.newRig(t)
			w := r.meter()
			for i := range hours {
				c.batch(r, max(hours, hours+direction*i)+1, c.row(hours+direction*i, "same"))
			}
			return w.tables + w.entries + w.written
		}
		if oldestFirst, newestFirst := cost(1), cost(-1); newestFirst > 3*oldestFirst {
			t.Errorf("%s: the work is %d oldest first, and %d newest first", name, oldestFirst, newestFirst)
		}
	}
}

func TestARestartReadsNoEntries(t *testing.T) {
	cases := costCases()
	results := cases["key"].stream
	cases["ttl"] = costCase{&Dedupe{By: []string{"name"}, TTL: time.Hour}, rigEvents}
	cases["fold"] = costCase{&Fold{By: []string{"name"}, Update: "v", As: "n", TTL: time.Hour}, rigEvents}
	cases["any key"] = costCase{&Rekey{Key: []string{"name", "v"}}, results}
	cases["newest key"] = costCase{&Rekey{Key: []string{"name"}, NewestOnly: true}, results}
	for name, c := range cases {
		r := newRig(t, c.step, rigPlanner(c.stream, c.stream))
		var rows []rigRow
		for key := range 200 {
			rows = append(rows, c.row(0, fmt.Sprint(key)))
		}
		r.send(0, c.stream, rows...)
		idle := keyed.Progress{Now: costHour / 2, Watermark: int64(time.Minute), Expiry: math.MinInt64, MayDrop: true}
		r.advance(idle)
		w := r.meter()
		r.advance(idle)
		if w.entries > 2 {
			t.Errorf("%s: a restart and a batch with nothing due read %d entries", name, w.entries)
		}
	}
}

func TestFoldWritesOnlyWhatItAppends(t *testing.T) {
	const records = 2000
	for _, update := range []spi.Expression{"append(state, v)", "v < 0 ? null : append(state ?? [], v)"} {
		r := newRig(t, &Fold{Update: update, As: "all"}, rigPlanner(rigEvents, spi.Stream{}))
		w := r.meter()
		r.send(0, rigEvents, slices.Repeat([]rigRow{{fields: rigFields("v", 7)}}, records)...)
		if w.written > 20*records {
			t.Errorf("%s: %d records wrote %d bytes", update, records, w.written)
		}
	}
}

// Late records keep some windows past their neighbours, and a sliding window keeps all of its panes.
func TestAWindowIsKeptUntilItHasGoneKeepWithoutAChange(t *testing.T) {
	for name, panes := range map[string]int64{"tumbling": 1, "sliding": 2} {
		c := costCases()[name]
		r := c.newRig(t)
		neighbour := c.row(1, "b")
		neighbour.time += int64(2 * time.Minute)
		c.batch(r, 9, c.row(0, "a"), c.row(1, "a"), neighbour, c.row(2, "a"))
		for range 3 {
			r.progress.Now += costHour * 2 / 3
			c.batch(r, 9)
			c.batch(r, 9, c.row(1, "a"))
		}
		if r.entries() != panes || len(r.letters) > 0 {
			t.Errorf("%s: got %d entries, want %d; dead letters: %q", name, r.entries(), panes, r.letters)
		}
		r.progress.Now += costHour
		if c.batch(r, 9); r.entries() > 0 {
			t.Errorf("%s: %d entries outlive `keep`", name, r.entries())
		}
	}
}

// BenchmarkOpenWindows shows the cost of a window against the order in which many are opened.
func BenchmarkOpenWindows(b *testing.B) {
	const windows = 100_000
	for name, c := range costCases() {
		for order, direction := range map[string]int{"oldest first": 1, "newest first": -1} {
			b.Run(name+"/"+order, func(b *testing.B) {
				rows := make([]rigRow, windows)
				for i := range rows {
					rows[i] = c.row(windows+direction*i, "same")
				}
				for b.Loop() {
					c.batch(c.newRig(b), 2*windows, rows...)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*windows), "ns/window")
			})
		}
	}
}
