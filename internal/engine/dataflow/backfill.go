package dataflow

import (
	"bytes"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/retraction"
	"github.com/weir/weir/record"
)

// An edit takes effect in a generation's first epoch, which has no input, and so in one commit. For each edge that is
// new or edited:
//
//  1. The edge's retraction cache is made to hold all that the edge has sent.
//  2. The reducer's current rows go down the new steps. That is the backfill.
//  3. The cache passes on only the difference, and is then cut back to what the new plan needs.
//
// The rows of an edge that is gone are taken back by a [retraction.Withdrawal].

// openCaches opens the caches that the edges need, for good or for an edit, and fills those that a path can fill.
func (r *Reducer) openCaches(saved checkpoint.Watermarks) error {
	for _, e := range r.pipeline.edges {
		if retraction.IsNeeded(e.Edge, r.env.Plan) {
			e.openCache(r.state)
		}
	}
	for _, e := range r.lastingEdges() {
		e.edit = retraction.NewEdit(e.Edge, r.env.Plan, r.env.Saved)
		if e.edit.NeedsOldRows() {
			if e.cache == nil {
				e.openCache(r.state)
			}
			e.cache.BeginEdit(e.edit)
		}
		// A lowered watermark opens windows again whose rows have been sent.
		lacksRows := e.cache != nil && (e.cache.KeepsAll() || r.watermarks.Close < saved.Close)
		if lacksRows && e.edit.Before.Path != nil {
			if err := r.retrace(e, saved); err != nil {
				return err
			}
		}
	}
	return nil
}

// lastingEdges returns the edges whose rows a later run may have to replace or remove.
func (r *Reducer) lastingEdges() []*edge {
	var edges []*edge
	for _, e := range r.pipeline.edges {
		if e.Identified && !r.env.Plan.Once {
			edges = append(edges, e)
		}
	}
	return edges
}

func (r *Reducer) retrace(e *edge, saved checkpoint.Watermarks) error {
	trace, err := r.env.Plan.Retrace(e.edit.Before.Path)
	if err != nil {
		return err
	}
	if err := e.cache.Retrace(r.env.Context, trace, saved); err != nil {
		return err
	}
	if r.env.Progress.Unemitted {
		// The state may be ahead of what was sent.
		e.cache.DoubtAll()
	}
	return nil
}

// backfill brings each edge that is new or edited up to date. A reducer that is about to emit is itself new, and will
// give all its rows anyway.
func (r *Reducer) backfill(willEmit bool) {
	edges := r.lastingEdges()
	r.estimateSent(edges)
	var stale []*edge
	for _, e := range edges {
		if !e.edit.NeedsBackfill() {
			continue
		}
		stale = append(stale, e)
		if e.Sink != nil && e.cache != nil {
			e.cache.DoubtEdited(e.edit)
		}
	}
	if !willEmit && len(stale) > 0 {
		r.sendRows(false, r.towards(stale))
	}
	r.endEdits(edges)
}

// estimateSent fills the caches of the edges for which nothing tells what they have sent. Open windows count, since a
// drain may have emitted them.
func (r *Reducer) estimateSent(edges []*edge) {
	var edited, unchanged []*edge
	for _, e := range edges {
		switch {
		case e.cache == nil || !e.edit.LacksOldRows():
		case e.edit.NeedsBackfill():
			edited = append(edited, e)
		default:
			unchanged = append(unchanged, e)
		}
	}
	if len(edited) > 0 {
		r.listRows(true, job.RowsTo(func(block *record.Block) {
			for _, e := range edited {
				e.cache.Assume(block)
			}
		}).Emit)
	}
	if len(unchanged) > 0 {
		// The steps are the same, so running them again shows what was sent.
		how := r.towards(unchanged)
		how.muted = true
		r.recorder.Uncounted(func() { r.sendRows(true, how) })
	}
	for _, e := range append(edited, unchanged...) {
		if e.Sink != nil {
			e.cache.DoubtAll()
		}
	}
}

// towards returns the traversal that leads only to some edges. Other steps have had the rows, and would make their dead
// letters again.
func (r *Reducer) towards(edges []*edge) traversal {
	route := map[*node]bool{}
	for _, e := range edges {
		for _, n := range r.pipeline.root.pathTo(e.To().Handle) {
			route[n] = true
		}
	}
	return r.pipeline.along(route)
}

func (r *Reducer) sendRows(open bool, how traversal) {
	r.listRows(open, func(block *record.Block) { r.pipeline.pushAs(how, block) })
}

// endEdits stores how the edges are now, and drops the sent rows that they no longer need.
func (r *Reducer) endEdits(edges []*edge) {
	var kept []*retraction.Cache
	for _, e := range edges {
		change := checkpoint.Set(e.edit.Key(), e.edit.After)
		if !bytes.Equal(change.Value, r.env.Saved.Get(change.Key).Value) {
			r.recorder.Change(change)
		}
		if !retraction.IsNeeded(e.Edge, r.env.Plan) {
			e.cache = nil
			continue
		}
		e.cache.EndEdit()
		kept = append(kept, e.cache)
	}
	retraction.DropOthers(r.state, kept)
}
