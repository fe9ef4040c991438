package actors

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// withdrawal removes from a sink the rows of the reducers that no longer feed it, because they were reset or an edit has
// put another step in between. The sink's outbox does that at the end of a generation's first epoch, from the state as it
// was committed. By then it has the rows that the job gives now, and an old row that one of those replaces is left alone.
//
// The removals, and the deletion of what they were made from, are in one commit.
type withdrawal struct {
	*outbox
	lost []job.LostInput
	// names are the fields by which the sink knows a row. If that is nil it goes by IDs, or rows cannot be matched.
	names []string
	given map[xxh3.Uint128]bool

	block   record.Block
	scratch []record.Value
	buffer  []byte
}

// newWithdrawal returns nil if there is nothing to remove.
func newWithdrawal(o *outbox) *withdrawal {
	w := &withdrawal{outbox: o, given: map[xxh3.Uint128]bool{}, names: o.plan.Key}
	if o.plan.ByFields {
		w.names = o.plan.Inputs[0].Names
	}
	for _, lost := range o.plan.Lost {
		if o.g.view.Get(edgeKey(lost.Reducer, o.plan.Number, 0)).Value != nil {
			w.lost = append(w.lost, lost)
		}
	}
	if len(w.lost) == 0 {
		return nil
	}
	return w
}

// name returns what the sink knows a row by. It reports false if the row lacks that.
func (w *withdrawal) name(block *record.Block, row int) (name xxh3.Uint128, ok bool) {
	if w.names == nil {
		if w.plan.ByFields || block.IDs == nil {
			return name, false
		}
		return xxh3.HashString128(block.IDs[row]), true
	}
	whole := block.Record(row)
	w.scratch = w.scratch[:0]
	for _, field := range w.names {
		if !slices.Contains(block.Fields, field) && whole.Get(field).IsMissing() {
			return name, false
		}
		w.scratch = append(w.scratch, whole.Get(field))
	}
	w.buffer = record.AppendKey(w.buffer[:0], w.g.plan.Zone, append(w.scratch, whole.Get(plugin.SectionField))...)
	if block.Starts != nil {
		w.buffer = binary.AppendVarint(binary.AppendVarint(w.buffer, block.Starts[row]), block.Times[row])
	}
	return xxh3.Hash128(w.buffer), true
}

// spare notes the rows that the job gives now.
func (w *withdrawal) spare(blocks []byte) {
	for r := record.NewReader(blocks); r.Len() > 0; {
		r.Block(&w.block)
		for row := range w.block.Len {
			if name, ok := w.name(&w.block, row); ok {
				w.given[name] = true
			}
		}
	}
}

func (w *withdrawal) run(ended *Epoch) {
	for _, lost := range w.lost {
		key := edgeKey(lost.Reducer, w.plan.Number, 0)
		w.withdraw(ended, lost, readJSON[sentBy](w.g.view.Get(key)))
		if slices.ContainsFunc(w.g.plan.Reducers, func(r *job.Reducer) bool { return r.Number == lost.Reducer }) {
			w.tally.change(remove(key))
		} else {
			w.tally.change(removeUnder(w.g.view, stepKey(lost.Reducer, ""))...)
		}
	}
}

func (w *withdrawal) withdraw(ended *Epoch, lost job.LostInput, before sentBy) {
	at, path := w.g.progress.stageOf(lost.Reducer), before.Path
	closedBy := at.Watermark
	if before.isFormat1() {
		path, closedBy = lost.Guess, math.MaxInt64 // a drain may have emitted open windows
	}
	var trace *job.Trace
	if !before.Remembered {
		if path == nil {
			w.g.log(w.plan.Step).Warn("the rows of a step that this edit has changed stay where they are, since the version that wrote them saved too little to name them")
			return
		}
		var err error
		trace, err = w.g.plan.Retrace(path)
		must(err)
	}
	sameNames := w.names != nil && (!w.plan.ByFields || before.isFormat1() || before.Names != nil && slices.Equal(before.Names, w.names))
	removals := rowGatherer{take: func(block *record.Block) { w.send(ended, block, sameNames) }}
	for _, groups := range loggedGroups(w.g.view, lost.Reducer) {
		w.restored(lost.Reducer, groups, func(restored *state.State) {
			if !before.Remembered {
				sent := openSentRows(restored, &trace.ReducerPlan, w.plan.Number, 0)
				must(sent.retrace(w.g.ctx, trace, at, closedBy))
			}
			eachSentRow(restored, w.plan.Number, removals.flush, func(one *record.Block) {
				one.IDs[0] += lost.Tag()
				one.Fields = before.renamed(one.Fields, w.plan.Key)
				name, named := w.name(one, 0)
				replaced := named && w.given[name] && (sameNames || w.names == nil)
				// A table would take the missing fields for nulls, and remove another row.
				if !replaced && (named || !w.plan.Table) {
					removals.add(one)
				}
			})
		})
	}
}

func (w *withdrawal) restored(number int, groups state.Groups, use func(*state.State)) {
	spill := persistence.NewSpill(spillDir(w.g.job.config.Dir))
	defer spill.Close()
	restored := state.New(state.Config{Groups: groups, Budget: w.g.job.config.Memory / 4, Spill: spill})
	_, err := restoreState(w.g.ledger, w.g.view, number, groups, restored, nil)
	must(err)
	restored.SetNow(w.g.progress.Now)
	use(restored)
}

// send adds removals to the outbox.
func (w *withdrawal) send(ended *Epoch, removals *record.Block, sameNames bool) {
	if w.plan.IgnoresIDs {
		removals.IDs = nil
	}
	w.tally.count(w.plan.Step).In += int64(removals.Len)
	kind := removedRows
	if isFormer(w.plan, removals.Fields, sameNames) {
		kind = formerRows
	}
	w.add(&parcel{Epoch: ended, Input: kind, Data: record.AppendBlock(nil, removals), Rows: removals.Len})
}
