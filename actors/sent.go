package actors

import (
	"cmp"
	"context"
	"encoding/binary"
	"log/slog"
	"math"
	"slices"
	"sort"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// sentRows holds, in a reducer's state, what its rows last became at the end of one edge.
//
// An entry is a number, and then a block for each row. The number says how many slots a later reducer had, or is [sure]
// or [doubted] for a sink. Entries are kept in tables by time, so that those which can no longer change go at once. Where
// the reducer drops a window or a pane as a whole, the table is that very span, so no entry outlives its row.
type sentRows struct {
	state  *state.State
	plan   *plugin.ReducerPlan
	name   string
	tables []plugin.TableID // by End, then Start
	// coarse has the tables in which format 1 kept such entries, which hold several windows each.
	coarse []plugin.TableID
}

// A sink may not have a doubted row just so, and therefore gets its next version even if that is the same.
const (
	sure = iota
	doubted
)

// The names of the tables start with one of these. The second is for those of [plugin.ReducerPlan.SpanOf].
const (
	memoPrefix      = "@sent "
	exactMemoPrefix = memoPrefix + "in "
)

func openSentRows(s *state.State, plan *plugin.ReducerPlan, to, input int) sentRows {
	rows := sentRows{state: s, plan: plan, name: memoPrefix + edgeName(to, input)}
	if plan.SpanOf != nil {
		rows.coarse = s.Tables(rows.name)
		rows.name = exactMemoPrefix + edgeName(to, input)
	}
	rows.tables = s.Tables(rows.name)
	return rows
}

func (s *sentRows) tableOf(block *record.Block, row int) plugin.TableID {
	if block.Times == nil {
		return plugin.TableID{Name: s.name, End: math.MaxInt64}
	}
	if s.plan.SpanOf == nil {
		return s.stretchOf(block.Times[row])
	}
	start, end := s.plan.SpanOf(block, row)
	return plugin.TableID{Name: s.name, Start: start, End: end}
}

// stretchOf is the table of a row that the reducer will forget by its identity.
func (s *sentRows) stretchOf(time int64) plugin.TableID {
	width := int64(1 << 30) // about a second
	if s.plan.Output.Time == plugin.EventTime {
		width = 1 << 38 // about five minutes, since a replay can span years
	}
	start := time &^ (width - 1)
	return plugin.TableID{Name: s.name, Start: start, End: start + width}
}

// refine moves a row's entry from a coarse table to its own. Format 1 may have given the row a time that is later by as
// much as the reducer's delay.
func (s *sentRows) refine(own plugin.TableID, id string, time int64) {
	first := sort.Search(len(s.coarse), func(i int) bool { return s.coarse[i].End > time })
	for _, table := range s.coarse[first:] {
		if table.Start > time+int64(s.plan.Delay) {
			return
		}
		if entry := s.get(table, id); entry != nil {
			s.put(own, id, entry)
			s.state.Table(table).Delete(s.key(id))
			return
		}
	}
}

// key keeps a row's entry with the state that the row comes from.
func (s *sentRows) key(id string) plugin.Key { return plugin.KeyIn(s.plan.RowGroup(id), id) }

func (s *sentRows) search(id plugin.TableID) (int, bool) {
	return slices.BinarySearchFunc(s.tables, id, func(a, b plugin.TableID) int {
		return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start))
	})
}

func (s *sentRows) get(table plugin.TableID, id string) (entry []byte) {
	if found := s.state.Find(table); found != nil {
		entry, _ = found.Get(s.key(id))
	}
	return entry
}

func (s *sentRows) put(table plugin.TableID, id string, entry []byte) {
	if at, found := s.search(table); !found {
		s.tables = slices.Insert(s.tables, at, table)
	}
	s.state.Table(table).Put(s.key(id), entry)
}

// putRow stores one of a block's rows, which is all that its reducer's row has become.
func (s *sentRows) putRow(block *record.Block, row int) {
	var one record.Block
	one.Take(block, []int32{int32(row)})
	s.put(s.tableOf(block, row), block.IDs[row], record.AppendBlock(binary.AppendUvarint(nil, sure), &one))
}

func (s *sentRows) forget(table plugin.TableID, id string) {
	found := s.state.Find(table)
	if found == nil {
		return
	}
	found.Delete(s.key(id))
	if found.Len() == 0 {
		at, _ := s.search(table)
		s.tables = slices.Delete(s.tables, at, at+1)
		s.state.Drop(table)
	}
}

// forgetBefore drops the entries of rows that are all earlier than floor.
func (s *sentRows) forgetBefore(floor int64) {
	for _, tables := range []*[]plugin.TableID{&s.tables, &s.coarse} {
		for len(*tables) > 0 && (*tables)[0].End <= floor {
			s.state.Drop((*tables)[0])
			*tables = (*tables)[1:]
		}
	}
}

// forgetSpan is [plugin.SpanForgetter.ForgetSpan].
func (s *sentRows) forgetSpan(start, end int64, overlapping bool) {
	from, found := s.search(plugin.TableID{Start: start, End: end})
	to := from
	if overlapping {
		from = sort.Search(len(s.tables), func(i int) bool { return s.tables[i].End > start })
		to = from + sort.Search(len(s.tables)-from, func(i int) bool { return s.tables[from+i].Start >= end })
	} else if found {
		to++
	}
	for _, id := range s.tables[from:to] {
		s.state.Drop(id)
	}
	// The oldest go first, so it is cheaper to move those before the gap.
	copy(s.tables[to-from:], s.tables[:from])
	s.tables = s.tables[to-from:]
}

// doubt marks every entry of an edge to a sink as [doubted].
func (s *sentRows) doubt() { s.doubtIf(func([]byte) bool { return true }) }

func (s *sentRows) doubtIf(isDoubtful func(entry []byte) bool) {
	var changed []byte
	for _, id := range slices.Concat(s.coarse, s.tables) {
		table := s.state.Table(id)
		for key, entry := range table.All() {
			if isDoubtful(entry) {
				changed = append(append(changed[:0], doubted), entry[1:]...)
				table.Put(key, changed)
			}
		}
	}
}

// hasTime reports whether any of an entry's rows holds a time, which another zone writes differently.
func hasTime(entry []byte) bool {
	var one record.Block
	r := record.NewReader(entry)
	for r.Uvarint(); r.Len() > 0; {
		if r.Block(&one); holdsTime(one.Record(0)) {
			return true
		}
	}
	return false
}

// retrace adds the rows that an edge did not remember, by running the steps that it had over the reducer's state.
// Rows of the windows that end after closedBy are left out.
func (s *sentRows) retrace(ctx context.Context, trace *job.Trace, at stageTime, closedBy int64) error {
	last := &tracer{take: func(block *record.Block) {
		for row := range block.Len {
			if !trace.Output.Windowed || block.Times[row] < closedBy {
				s.putRow(block, row)
			}
		}
	}}
	first := last
	for _, step := range slices.Backward(trace.Steps) {
		mapper, err := step.New(ctx, &plugin.TransformEnv{Log: slog.New(slog.DiscardHandler), Wanted: plugin.Projection{All: true}})
		if err != nil {
			return err
		}
		out := &tracedOutput{next: first}
		first = &tracer{take: func(block *record.Block) {
			out.in = block
			must(mapper.Map(block, out))
		}}
	}
	progress := plugin.Progress{Now: s.state.Now(), Watermark: at.Watermark, Horizon: at.Horizon}
	env := &plugin.ReducerEnv{Slots: trace.Slots, Progress: progress, Lowered: at.Watermark}
	trace.NewOperator(env, s.state, first).Rows(true)
	return nil
}

// tracer is a [plugin.Emitter] that only wants the rows.
type tracer struct {
	onlyRows
	take func(block *record.Block)
}

func (t *tracer) Emit(block *record.Block) {
	if !block.Removed && block.Len > 0 {
		t.take(block)
	}
}

// tracedOutput is the [plugin.Output] of a step that is retraced, and so splits no row.
type tracedOutput struct {
	in   *record.Block
	next *tracer
}

func (o *tracedOutput) Emit(block *record.Block, from []int32) {
	out := *block
	out.Times = follow(new([]int64), o.in.Times, from)
	out.Starts = follow(new([]int64), o.in.Starts, from)
	out.IDs = follow(new([]string), o.in.IDs, from)
	o.next.Emit(&out)
}

// Reject does nothing, since the row failed in the same way when it was to be sent.
func (*tracedOutput) Reject(int, error) {}

// rowGatherer joins the one-row blocks of entries into blocks of removals. They share the entries' memory.
type rowGatherer struct {
	record.Block
	take func(removals *record.Block)
}

func (g *rowGatherer) add(one *record.Block) {
	if g.Len == 0 || !slices.Equal(g.Fields, one.Fields) || len(one.Times) != min(1, len(g.Times)) {
		g.flush()
		g.Reset(slices.Clone(one.Fields))
		g.Removed = true
	}
	for i := range g.Columns {
		g.Columns[i] = append(g.Columns[i], one.Columns[i][0])
	}
	g.Times = append(g.Times, one.Times...)
	g.Starts = append(g.Starts, one.Starts...)
	g.IDs = append(g.IDs, one.IDs...)
	g.Len++
}

func (g *rowGatherer) flush() {
	if g.Len > 0 {
		g.take(&g.Block)
		g.Len = 0
	}
}

// eachSentRow calls visit for every row that a sink has of a reducer. Their memory lasts until release is called.
func eachSentRow(s *state.State, sink int, release func(), visit func(one *record.Block)) {
	var held []byte
	var one record.Block
	for _, id := range slices.Concat(s.Tables(memoPrefix+edgeName(sink, 0)), s.Tables(exactMemoPrefix+edgeName(sink, 0))) {
		for _, entry := range s.Table(id).All() {
			if len(held) >= deliveryBytes {
				release()
				held = held[:0]
			}
			// A table's memory may be paged out before that.
			held = append(held, entry...)
			r := record.NewReader(held[len(held)-len(entry):])
			for r.Uvarint(); r.Len() > 0; {
				r.Block(&one)
				visit(&one)
			}
		}
	}
	release()
}
