package retraction

import (
	"context"
	"encoding/binary"
	"log/slog"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// WithdrawalConfig is what a [Withdrawal] needs.
type WithdrawalConfig struct {
	Plan  *job.Plan
	Sink  *job.Sink
	Saved *checkpoint.Checkpoint
	Log   *slog.Logger
	// Memory is the budget for the state that is read back.
	Memory int64
}

// Withdrawal removes from a sink the rows of the reducers that no longer feed it, because they were reset or an edit
// has put another step in between.
//
// It runs at the end of a generation's first epoch, on the state as it was committed. By then it has been shown the
// rows that the job gives now, and it leaves alone an old row that one of those replaces. The removals go into one
// commit with the deletion of the state that they were made from.
type Withdrawal struct {
	config WithdrawalConfig
	lost   []job.LostInput
	// names are the fields by which the sink knows a row. If that is nil it goes by IDs, or rows cannot be matched.
	names []string
	// current has the names of the rows that the job gives now.
	current map[xxh3.Uint128]bool
	retract func(Removals)

	block  record.Block
	values []record.Value
	key    []byte
}

// NewWithdrawal returns nil if there is nothing to remove.
func NewWithdrawal(config WithdrawalConfig) *Withdrawal {
	sink := config.Sink
	w := &Withdrawal{config: config, current: map[xxh3.Uint128]bool{}, names: sink.Key}
	if sink.ByFields {
		w.names = sink.Inputs[0].Names
	}
	for _, lost := range sink.Lost {
		if config.Saved.Has(w.edgeKey(lost)) {
			w.lost = append(w.lost, lost)
		}
	}
	if len(w.lost) == 0 {
		return nil
	}
	return w
}

func (w *Withdrawal) edgeKey(lost job.LostInput) string {
	return checkpoint.EdgeKey(lost.Reducer, w.config.Sink.Number, 0)
}

// nameOf returns a hash of what the sink knows a row by, unless the row lacks that.
func (w *Withdrawal) nameOf(block *record.Block, row int) (name xxh3.Uint128, isNamed bool) {
	if w.names == nil {
		if w.config.Sink.ByFields || block.IDs == nil {
			return name, false
		}
		return xxh3.HashString128(block.IDs[row]), true
	}
	whole := block.Record(row)
	w.values = w.values[:0]
	for _, field := range w.names {
		if !slices.Contains(block.Fields, field) && whole.Get(field).IsMissing() {
			return name, false
		}
		w.values = append(w.values, whole.Get(field))
	}
	w.values = append(w.values, whole.Get(spi.SectionField))
	w.key = record.AppendKey(w.key[:0], w.config.Plan.Zone, w.values...)
	if block.Starts != nil {
		w.key = binary.AppendVarint(w.key, block.Starts[row])
		w.key = binary.AppendVarint(w.key, block.Times[row])
	}
	return xxh3.Hash128(w.key), true
}

// Spare notes encoded blocks of rows that the job gives now.
func (w *Withdrawal) Spare(blocks []byte) {
	for r := record.NewReader(blocks); r.Len() > 0; {
		r.Block(&w.block)
		for row := range w.block.Len {
			if name, isNamed := w.nameOf(&w.block, row); isNamed {
				w.current[name] = true
			}
		}
	}
}

// Run retracts the old rows, and returns the changes that delete what was kept for that.
func (w *Withdrawal) Run(ctx context.Context, retract func(Removals)) ([]persistence.Change, error) {
	w.retract = retract
	var changes []persistence.Change
	for _, lost := range w.lost {
		if err := w.withdraw(ctx, lost); err != nil {
			return nil, err
		}
		stillRuns := slices.ContainsFunc(w.config.Plan.Reducers, func(r *job.Reducer) bool {
			return r.Number == lost.Reducer
		})
		if stillRuns {
			changes = append(changes, checkpoint.Remove(w.edgeKey(lost)))
		} else {
			changes = append(changes, w.config.Saved.RemoveUnder(checkpoint.StepPrefix(lost.Reducer))...)
		}
	}
	return changes, nil
}

// lostEdge is an edge that the job no longer has.
type lostEdge struct {
	job.LostInput
	saved checkpoint.Edge
	// trace is nil if the edge had a cache. Otherwise the rows of the windows that end by closedBy have been sent.
	trace    *job.Trace
	closedBy int64
}

func (w *Withdrawal) withdraw(ctx context.Context, input job.LostInput) error {
	saved := w.config.Saved
	edge := lostEdge{LostInput: input, saved: saved.Edge(w.edgeKey(input))}
	edge.closedBy = saved.Progress().WatermarksOf(input.Reducer).Close
	path := edge.saved.Path
	if edge.saved.IsFormat1() {
		path = input.Guess
		edge.closedBy = math.MaxInt64 // A drain may have emitted open windows.
	}
	if !edge.saved.Cached {
		if path == nil {
			w.config.Log.Warn("the rows of a step that this edit has changed stay where they are, " +
				"since the version that wrote them saved too little to name them")
			return nil
		}
		var err error
		edge.trace, err = w.config.Plan.Retrace(path)
		if err != nil {
			return err
		}
	}
	stored := saved.State(input.Reducer)
	for _, groups := range stored.Shards(w.config.Memory) {
		restored, err := stored.Open(state.Config{Groups: groups, Budget: w.config.Memory}, nil)
		if err != nil {
			return err
		}
		if err := w.withdrawShard(ctx, edge, restored); err != nil {
			return err
		}
	}
	return nil
}

func (w *Withdrawal) withdrawShard(ctx context.Context, edge lostEdge, restored *state.State) error {
	progress := w.config.Saved.Progress()
	restored.SetNow(progress.Now)
	name := checkpoint.EdgeName(w.config.Sink.Number, 0)
	if edge.trace != nil {
		sent := openStore(restored, &edge.trace.ReducerPlan, name)
		if err := sent.retrace(ctx, edge.trace, progress.WatermarksOf(edge.Reducer), edge.closedBy); err != nil {
			return err
		}
	}
	w.retractStored(edge, restored, slices.Concat(restored.Tables(tablePrefix+name), restored.Tables(spanTablePrefix+name)))
	return nil
}

func (w *Withdrawal) retractStored(edge lostEdge, restored *state.State, tables []keyed.TableID) {
	sink := w.config.Sink
	sameNames := w.names != nil && (!sink.ByFields || edge.saved.IsFormat1() ||
		edge.saved.Names != nil && slices.Equal(edge.saved.Names, w.names))
	removals := gatherer{take: func(block *record.Block) {
		w.retract(Removals{Block: block, Former: isFormer(sink, block.Fields, sameNames)})
	}}
	var one record.Block
	for _, table := range tables {
		for _, entry := range restored.Table(table).All() {
			rows, _ := readEntry(entry)
			for rows.Len() > 0 {
				rows.Block(&one)
				one.IDs[0] += edge.Tag()
				one.Fields = edge.saved.Renamed(one.Fields, sink.Key)
				if w.needsRemoval(&one, sameNames) {
					removals.add(&one)
				}
			}
		}
	}
	removals.flush()
}

func (w *Withdrawal) needsRemoval(one *record.Block, sameNames bool) bool {
	name, isNamed := w.nameOf(one, 0)
	if !isNamed {
		// A table would take the missing fields for nulls, and remove another row.
		return !w.config.Sink.Table
	}
	isReplaced := w.current[name] && (sameNames || w.names == nil)
	return !isReplaced
}
