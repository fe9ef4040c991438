package actors

import (
	"cmp"
	"context"
	"encoding/binary"
	"log/slog"
	"math"
	"slices"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// sentRows holds, in a reducer's state, what its rows last became at the end of one edge.
//
// An entry is a number, and then a block for each row. The number says how many slots a later reducer had, or is [sure]
// or [doubted] for a sink. Entries are kept in tables by row time, so that those which can no longer change go at once.
type sentRows struct {
	state  *state.State
	plan   *plugin.ReducerPlan
	name   string
	width  int64
	tables []plugin.TableID // by End
}

// A sink may not have a doubted row just so, and therefore gets its next version even if that is the same.
const (
	sure = iota
	doubted
)

const memoPrefix = "@sent "

func openSentRows(s *state.State, plan *plugin.ReducerPlan, to, input int) sentRows {
	rows := sentRows{state: s, plan: plan, name: memoPrefix + edgeName(to, input), width: 1 << 30} // about a second
	if plan.Output.Time == plugin.EventTime {
		rows.width = 1 << 38 // about five minutes, since a replay can span years
	}
	rows.tables = s.Tables(rows.name)
	return rows
}

func (s *sentRows) tableOf(times []int64, row int) plugin.TableID {
	if times == nil {
		return plugin.TableID{Name: s.name, End: math.MaxInt64}
	}
	start := times[row] &^ (s.width - 1)
	return plugin.TableID{Name: s.name, Start: start, End: start + s.width}
}

// key keeps a row's entry with the state that the row comes from.
func (s *sentRows) key(id string) plugin.Key { return plugin.KeyIn(s.plan.RowGroup(id), id) }

func (s *sentRows) search(id plugin.TableID) (int, bool) {
	return slices.BinarySearchFunc(s.tables, id, func(a, b plugin.TableID) int { return cmp.Compare(a.End, b.End) })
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
	s.put(s.tableOf(block.Times, row), block.IDs[row], record.AppendBlock(binary.AppendUvarint(nil, sure), &one))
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
	for len(s.tables) > 0 && s.tables[0].End <= floor {
		s.state.Drop(s.tables[0])
		s.tables = s.tables[1:]
	}
}

// doubt marks every entry of an edge to a sink as [doubted].
func (s *sentRows) doubt() {
	var changed []byte
	for _, id := range s.tables {
		table := s.state.Table(id)
		for key, entry := range table.All() {
			changed = append(append(changed[:0], doubted), entry[1:]...)
			table.Put(key, changed)
		}
	}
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

// eachRow calls visit for every row that was sent. Their memory lasts until release is called.
func (s *sentRows) eachRow(release func(), visit func(one *record.Block)) {
	var held []byte
	var one record.Block
	for _, id := range s.tables {
		for _, entry := range s.state.Table(id).All() {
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
