package reducers

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/windows"
)

const rigSecond = int64(time.Second)

// rig stands in for the engine around one step. It applies the step's output to a table, and checks the emitter's rules.
type rig struct {
	tb        testing.TB
	plan      keyed.ReducerPlan
	routers   [2]keyed.Router
	states    []*state.State
	operators []keyed.Operator
	storage   *state.MemoryStorage
	restarts  int
	progress  keyed.Progress
	serial    bool  // there is one operator, whatever restart is asked for
	memory    int64 // for the operators of the next restart

	block  *record.Block
	arena  []byte
	queues [][]keyed.Message
	order  keyed.Order

	table    map[string]rigOutput
	inBatch  map[string]bool
	passed   []rigOutput // rows with no identity
	letters  []string
	filtered int
	emitted  int
	floor    int64
	// counting only counts the output, for benchmarks; listing takes it for that of Rows.
	counting bool
	listing  *[]string
}

type rigOutput struct {
	text string
	time int64
}

// rigRow is a record, or with an id a reducer's row.
type rigRow struct {
	id      string
	start   int64
	time    int64
	fields  []record.Field
	removed bool
}

func rigFields(pairs ...any) (fields []record.Field) {
	for pair := range slices.Chunk(pairs, 2) {
		v, _ := pair[1].(record.Value)
		switch given := pair[1].(type) {
		case nil:
			v = record.Null()
		case int:
			v = record.Int(int64(given))
		case string:
			v = record.Text(given)
		}
		fields = append(fields, record.Field{Name: pair[0].(string), Value: v})
	}
	return fields
}

func (r rigRow) get(name string) record.Value { return record.Object(r.fields).Get(name) }

// rigText spells a row, with its time unless that is 0.
func rigText(t int64, fields ...[]record.Field) string {
	text := string(record.Object(slices.Concat(fields...)).AppendJSON(nil, time.UTC))
	if t != 0 {
		text += fmt.Sprintf(" at %v", time.Duration(t))
	}
	return text
}

func rigWindowFields(window windows.Span) []record.Field {
	return rigFields(windows.StartField, record.Time(window.Start), windows.EndField, record.Time(window.End))
}

// rigWindows returns the windows of a time by plain arithmetic.
func rigWindows(t int64, over Over, every time.Duration) (spans []windows.Span) {
	if over == All {
		return []windows.Span{{}}
	}
	if every == 0 {
		every = time.Duration(over)
	}
	// Windows with gaps between them end at the multiples of every, and others start there.
	var lead int64
	if every > time.Duration(over) {
		lead = int64(over)
	}
	for start := t - (t+lead)%int64(every); start+int64(over) > t; start -= int64(every) {
		spans = append(spans, windows.Span{Start: start, End: start + int64(over)})
	}
	return spans
}

func rigPlanner(input, second spi.Stream) *spi.Planner {
	return &spi.Planner{Zone: time.UTC, Batch: time.Second, Input: input, Second: second}
}

func newRig(tb testing.TB, step keyed.Reducer, p *spi.Planner) *rig {
	tb.Helper()
	plan, err := step.PlanReducer(p)
	if err != nil {
		tb.Fatal(err)
	}
	r := &rig{tb: tb, plan: plan, table: map[string]rigOutput{}, inBatch: map[string]bool{}, floor: math.MinInt64}
	r.progress = keyed.Progress{Watermark: math.MinInt64, Expiry: math.MinInt64}
	r.restart(1)
	return r
}

// restart commits, and starts again from the storage alone with another number of operators.
func (r *rig) restart(operators int) {
	for _, s := range r.states {
		s.Commit()
	}
	if r.serial {
		operators = 1
	}
	if r.storage == nil {
		r.storage = state.NewMemoryStorage()
	}
	r.storage.Collect()
	env := &keyed.ReducerEnv{Progress: r.progress, Memory: r.memory}
	for slot := range r.plan.Parts {
		env.Slots = append(env.Slots, slot)
	}
	r.states, r.operators, r.queues = nil, nil, make([][]keyed.Message, operators)
	r.restarts++
	for _, groups := range state.EvenRanges(operators) {
		config := state.Config{Groups: groups, Reader: r.storage, Writer: r.storage}
		if r.restarts%2 == 0 {
			config.Budget = 2 << 10 // So little that operators work on evicted state.
		}
		s, err := state.Open(config)
		if err != nil {
			r.tb.Fatal(err)
		}
		s.SetNow(r.progress.Now)
		r.states, r.operators = append(r.states, s), append(r.operators, r.plan.NewOperator(env, s, rigEmitter{r, s}))
	}
	for input := range r.routers {
		r.routers[input] = r.plan.NewRouter(env, input)
	}
}

// shake sometimes restarts, and may leave the operators no memory outside their state.
func (r *rig) shake(random *rand.Rand) {
	if random.IntN(6) == 0 {
		r.memory = 1 - r.memory
		r.restart(1 + random.IntN(3))
	}
}

func rigBlocks(stream spi.Stream, rows []rigRow) (blocks []*record.Block) {
	var b *record.Block
	for _, row := range rows {
		var names []string
		var values []record.Value
		for _, field := range row.fields {
			names, values = append(names, field.Name), append(values, field.Value)
		}
		if b == nil || b.Len == record.BlockRows || b.Removed != row.removed || !slices.Equal(b.Fields, names) || (b.IDs == nil) != (row.id == "") {
			b = new(record.Block)
			b.Reset(names)
			b.Removed, blocks = row.removed, append(blocks, b)
		}
		if b.Append(values...); row.id != "" {
			b.IDs = append(b.IDs, row.id)
		}
		if stream.Time != spi.NoTime {
			b.Times = append(b.Times, row.time)
		}
		if stream.Windowed {
			b.Starts = append(b.Starts, row.start)
		}
	}
	return blocks
}

func (r *rig) send(input int, stream spi.Stream, rows ...rigRow) {
	r.route(input, rigBlocks(stream, rows))
}

func (r *rig) route(input int, blocks []*record.Block) {
	for _, r.block = range blocks {
		r.routers[input].Route(r.block, r)
		r.routers[input].Flush(r)
		r.order.Major++
		for i, queue := range r.queues {
			r.operators[i].Apply(input, queue)
			r.queues[i] = queue[:0]
		}
		clear(r.arena) // messages do not outlive Apply
		r.arena = r.arena[:0]
	}
}

func (r *rig) Send(key keyed.Key, payload []byte) {
	r.arena = append(append(r.arena, key.Text...), payload...)
	own := r.arena[len(r.arena)-len(key.Text)-len(payload):]
	i := r.ownerOf(key)
	r.queues[i] = append(r.queues[i], keyed.Message{
		Key: keyed.Key{Text: record.View(own[:len(key.Text)]), Hash: key.Hash}, Payload: own[len(key.Text):],
	})
}

func (r *rig) Reject(row int, reason error) {
	rigEmitter{rig: r}.Reject(r.AppendProvenance(nil, row), reason)
}

func (r *rig) Filter(int)         { r.filtered++ }
func (r *rig) Expiry() int64      { return r.progress.Expiry }
func (r *rig) Order() keyed.Order { return r.order }

func (r *rig) Owner(group uint8) uint8 {
	owner := r.states[r.ownerOf(keyed.KeyIn(group, ""))]
	for first := uint8(0); ; first++ {
		if owner.Owns(keyed.KeyIn(first, "")) {
			return first
		}
	}
}

func (r *rig) ownerOf(key keyed.Key) int {
	return slices.IndexFunc(r.states, func(s *state.State) bool { return s.Owns(key) })
}

func (r *rig) AppendProvenances([]byte, []int32) []byte {
	panic("no built-in step sends several rows at once")
}

func (r *rig) AppendProvenance(dst []byte, row int) []byte {
	return codec.AppendValues(append(dst, 0), r.block.Columns, row)
}

// advance ends a batch.
func (r *rig) advance(p keyed.Progress) {
	r.progress = p
	floor := int64(math.MaxInt64)
	for i, operator := range r.operators {
		r.states[i].SetNow(p.Now)
		operator.Advance(p)
		r.states[i].Commit()
		floor = min(floor, operator.Floor())
	}
	clear(r.inBatch)
	r.floor = floor
}

// tick ends a batch at a watermark, and drops nothing.
func (r *rig) tick(watermark int64, drain bool) {
	r.advance(keyed.Progress{Now: r.progress.Now + rigSecond, Watermark: watermark, Expiry: math.MinInt64, Drain: drain})
}

// lapse ends a batch after which all that has closed may be dropped.
func (r *rig) lapse(now int64) {
	r.advance(keyed.Progress{Now: now, Watermark: now, Expiry: now, MayDrop: true})
}

func (r *rig) entries() (n int64) {
	for _, s := range r.states {
		n += s.Entries()
	}
	return n
}

func (r *rig) expectSame(what string, got, want []string) {
	r.tb.Helper()
	if got, want := slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		r.tb.Fatalf("%s:\n%s\nwant:\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// expect checks what is left of applying all output in order.
func (r *rig) expect(want ...string) {
	r.tb.Helper()
	var got []string
	for row := range maps.Values(r.table) {
		got = append(got, row.text)
	}
	r.expectSame("the output leaves", got, want)
}

// expectRows checks what Rows gives.
func (r *rig) expectRows(open bool, want []string) {
	r.tb.Helper()
	var got []string
	r.listing = &got
	for _, operator := range r.operators {
		operator.Rows(open)
	}
	r.listing = nil
	r.expectSame("Rows gives", got, want)
}

type rigEmitter struct {
	*rig
	state *state.State
}

func (e rigEmitter) Forget(string, int64) {}
func (e rigEmitter) Filtered(records int) { e.filtered += records }

func (e rigEmitter) Reject(letter []byte, reason error) {
	e.letters = append(e.letters, fmt.Sprintf("%s: %v", record.List(codec.ReadValues(nil, letter[1:])), reason))
}

func (e rigEmitter) Emit(b *record.Block) {
	if e.emitted += b.Len; e.counting {
		return
	}
	out := e.plan.Output
	if (b.Times != nil) != (out.Time != spi.NoTime) || (b.IDs != nil) != out.Identified || b.Removed && !out.Removes ||
		!b.Removed && ((b.Starts != nil) != out.Windowed || out.Fields != nil && !slices.Equal(b.Fields, out.Fields)) {
		e.tb.Fatalf("the block %+v is not as the plan promises: %+v", b, out)
	}
	for row := range b.Len {
		var output rigOutput
		if b.Times != nil {
			output.time = b.Times[row]
		}
		if !b.Removed {
			output.text = rigText(output.time, b.Record(row).Fields())
		}
		switch {
		case e.listing != nil:
			*e.listing = append(*e.listing, output.text)
		case b.IDs == nil:
			e.passed = append(e.passed, output)
		default:
			e.apply(strings.Clone(b.IDs[row]), output)
		}
	}
}

func (e rigEmitter) apply(id string, output rigOutput) {
	was, known := e.table[id]
	switch {
	case e.inBatch[id]:
		e.tb.Fatalf("%q is emitted twice in a batch: %s", id, output.text)
	case !e.state.Owns(keyed.KeyIn(e.plan.RowGroup(id), "")):
		e.tb.Fatalf("%q does not start with its key group", id)
	case known && (was.time != output.time || was.time < e.floor && e.plan.Output.Removes):
		e.tb.Fatalf("%s changes its time to %d, or changes below the floor %d", was.text, output.time, e.floor)
	}
	if e.inBatch[id], e.table[id] = true, output; output.text == "" {
		delete(e.table, id)
	}
}

// rigSource makes random input, and knows what is left of it.
type rigSource struct {
	stream spi.Stream
	random *rand.Rand
	// fields makes a row's fields, given its name.
	fields func(name string) []record.Field
	live   []rigRow
}

// next returns some changes with times up to now, many of them late.
func (s *rigSource) next(now int64, names int) (rows []rigRow) {
	for range s.random.IntN(1 + names/2) {
		name := fmt.Sprint("n", s.random.IntN(names))
		row := rigRow{time: now - s.random.Int64N(16)*rigSecond/2, fields: s.fields(name)}
		if !s.stream.Identified {
			rows, s.live = append(rows, row), append(s.live, row)
			continue
		}
		id := append([]byte{keyed.NewKey(name).Group()}, name...)
		if s.stream.Windowed {
			window := rigWindows(row.time, Over(2*time.Second), 0)[0]
			row.start, row.time, id = window.Start, window.End-1, window.Append(id)
		}
		row.id = string(id)
		if at := slices.IndexFunc(s.live, func(old rigRow) bool { return old.id == row.id }); at >= 0 {
			old := s.live[at]
			old.removed = true
			if rows, s.live = append(rows, old), slices.Delete(s.live, at, at+1); s.random.IntN(2) == 0 {
				continue
			}
		}
		rows, s.live = append(rows, row), append(s.live, row)
	}
	return rows
}

var (
	rigEvents   = spi.Stream{Time: spi.EventTime}
	rigWindowed = spi.Stream{Time: spi.EventTime, Identified: true, Named: true, Removes: true, Windowed: true, By: []string{"name"}}
	rigTotals   = spi.Stream{Time: spi.NoTime, Identified: true, Named: true, Removes: true, By: []string{"name"}}
)

func rigExpectRefusal(t *testing.T, step keyed.Reducer, p *spi.Planner, option, cause string) {
	t.Helper()
	_, err := step.PlanReducer(p)
	bad := new(spi.OptionError)
	if errors.As(err, &bad); err == nil || bad.Option != option || !strings.Contains(err.Error(), cause) {
		t.Errorf("%+v: got %v, want a problem with %q that says %q", step, err, option, cause)
	}
}

// rigBenchmark sends batches of the same blocks, and reports the time for each record.
func rigBenchmark(b *testing.B, r *rig, endBatch func(), inputs ...[]*record.Block) {
	r.counting = true
	records := 0
	for b.Loop() {
		for input, blocks := range inputs {
			r.route(input, blocks)
			for _, block := range blocks {
				records += block.Len
			}
		}
		endBatch()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(records), "ns/record")
}

func rigManyRecords(n, keys int) []*record.Block {
	random, rows := rand.New(rand.NewPCG(1, 1)), make([]rigRow, n)
	for i := range rows {
		rows[i] = rigRow{time: int64(i), fields: rigFields("k", fmt.Sprint("key", i%keys), "v", random.IntN(1e6))}
	}
	return rigBlocks(rigEvents, rows)
}
