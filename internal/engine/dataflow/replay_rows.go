package dataflow

import (
	"maps"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/record"
)

// replayCause says why a reducer's row is sent again. The zero value is for rows that are not.
type replayCause uint8

const (
	// After refusedByStep, the sinks have the row already if an edit has mended the step.
	refusedByStep replayCause = iota + 1
	// After refusedBySink, the sink lacks the row although it was sent.
	refusedBySink
)

// replay feeds in the generation's dead letters that came from this reducer's key groups. For a row with an ID it sends
// the present version, since the letter may hold one that has been replaced since.
func (r *Reducer) replay() {
	byRow := map[string][]*deadletter.Replay{}
	for letter := range deadletter.Replays(r.env.Saved, r.env.Replay, r.env.Plan) {
		hasID := letter.RowID != ""
		switch {
		case !r.owns(letter):
		case hasID && r.pipeline.routeOf(letter) != nil:
			byRow[letter.RowID] = append(byRow[letter.RowID], letter)
		case hasID || !r.pipeline.replayRecord(letter):
			r.recorder.KeepDeadLetter(letter.Letter)
		}
	}
	if len(byRow) == 0 {
		return
	}
	// Open windows count, since a drain may have emitted them.
	r.listRows(true, func(block *record.Block) {
		for row, id := range block.IDs {
			if letters := byRow[id]; letters != nil && !block.Removed {
				r.resend(block, row, letters)
				delete(byRow, id)
			}
		}
	})
	for _, letters := range byRow {
		for i, letter := range letters {
			isReplaced := slices.ContainsFunc(letters[i+1:], func(later *deadletter.Replay) bool {
				return later.ID == letter.ID && later.RefusedBy == letter.RefusedBy
			})
			r.replayGone(letter, isReplaced)
		}
	}
}

// owns reports whether a letter is this operator's to replay. Records with no ID go to the owner of the first group.
func (r *Reducer) owns(letter *deadletter.Replay) bool {
	if letter.From != &r.plan.Producer {
		return false
	}
	if letter.RowID == "" {
		return r.groups.Has(0)
	}
	return r.groups.Has(r.plan.RowGroup(letter.RowID))
}

// resend sends a row once along the routes of all its letters.
func (r *Reducer) resend(block *record.Block, row int, letters []*deadletter.Replay) {
	how := r.pipeline.along(map[*node]bool{})
	how.replay = refusedByStep
	for _, letter := range letters {
		if letter.Producer == "" {
			how.replay = refusedBySink
		}
		maps.Copy(how.route, r.pipeline.routeOf(letter).nodes)
		r.supersede(letter)
	}
	var one record.Block
	one.Take(block, []int32{int32(row)})
	r.pipeline.pushAs(how, &one)
}

// replayGone deals with the letter of a row that the state no longer has: it was removed, or its window has expired.
func (r *Reducer) replayGone(letter *deadletter.Replay, isReplaced bool) {
	floor := r.operator.Floor()
	route := r.pipeline.routeOf(letter)
	reachesReducer := slices.ContainsFunc(r.pipeline.edges, func(e *edge) bool {
		return route.nodes[e.node] && e.Reducer != nil
	})
	// The state would still have the row, had it not been removed since.
	wasRemoved := !letter.Removed && (!letter.Timed || floor != math.MinInt64 && letter.Time >= floor)
	isLastWord := letter.Removed || letter.Final && letter.Time < floor
	switch {
	case isReplaced || wasRemoved:
		r.supersede(letter)
	case isLastWord && !reachesReducer:
		r.supersede(letter)
		r.pipeline.resume(letter, route)
	default:
		r.recorder.KeepDeadLetter(letter.Letter)
	}
}

// supersede counts a row's dead version as filtered out.
func (r *Reducer) supersede(letter *deadletter.Replay) {
	r.recorder.Recount(letter.RefusedBy, checkpoint.Counts{Dead: -1, Filtered: 1})
}
