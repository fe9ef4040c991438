package deadletter

import (
	"encoding/base64"
	"iter"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/record"
)

// Replay is a stored dead letter, placed in the plan that is to replay it. The handles in its ReplayInfo are those that
// the steps have now.
type Replay struct {
	ReplayInfo
	Scope
	// Letter is the dead letter as it is stored.
	Letter record.Value
	// RefusedBy is the handle that the refusing step had then, and Target is the handle that it has now.
	RefusedBy, Target string
	// From is the producer that feeds the record in again. It is nil if the letter cannot be replayed.
	From *job.Producer
}

// Replays loops over the dead letters under some keys of a checkpoint. It panics for [fault.Guard] if it cannot.
func Replays(saved *checkpoint.Checkpoint, keys []string, plan *job.Plan) iter.Seq[*Replay] {
	return func(yield func(*Replay) bool) {
		for _, key := range keys {
			data, err := saved.Segment(saved.Get(key).Segment, nil)
			fault.Must(err)
			for r := record.NewReader(data); r.Len() > 0; {
				if !yield(newReplay(r.Value(), plan)) {
					return
				}
			}
		}
	}
}

func newReplay(letter record.Value, plan *job.Plan) *Replay {
	r := &Replay{
		ReplayInfo: replayInfoOf(letter),
		Scope:      decodeScope(text(letter, scopeMember)),
		Letter:     letter,
		RefusedBy:  text(letter, stepMember),
	}
	r.followRenames(plan)
	if !r.isLate(plan) {
		r.findProducer(plan)
	}
	return r
}

// Record returns the record that was refused.
func (r *Replay) Record() record.Value { return r.Letter.Get(recordMember) }

// Block returns the record as a block of one row.
func (r *Replay) Block() *record.Block { return r.block(r.Record()) }

// Input returns the bytes of a letter that [Unreadable] made.
func (r *Replay) Input() []byte {
	if encoded, isBinary := r.Letter.Get(bytesMember).AsText(); isBinary {
		raw, _ := base64.StdEncoding.DecodeString(encoded) // The segment has passed its checksum.
		return raw
	}
	return []byte(text(r.Letter, recordMember))
}

// PathKey is equal for letters that take the same path through their producer's steps.
type PathKey struct{ after, target, scope string }

// PathKey lets the path of many letters be worked out once.
func (r *Replay) PathKey() PathKey {
	return PathKey{after: r.After, target: r.Target, scope: text(r.Letter, scopeMember)}
}

func (r *Replay) followRenames(plan *job.Plan) {
	producer := handleOf(plan, r.producer, r.Producer)
	r.Target = handleOf(plan, r.refuser, r.RefusedBy)
	switch r.After {
	case r.Producer:
		r.After = producer
	case r.RefusedBy:
		r.After = r.Target
	}
	r.Producer = producer
}

// handleOf returns the handle of the step that has some saved state now, or else the former handle.
func handleOf(plan *job.Plan, number int, former string) string {
	for _, step := range plan.Steps {
		if step.Number == number && number != 0 {
			return step.Handle
		}
	}
	return former
}

// isLate reports whether the reducer that has dropped the record's window still has the same state.
func (r *Replay) isLate(plan *job.Plan) bool {
	dropper, wasDropped := r.Letter.Get(droppedMember).AsInt()
	isDropper := func(reducer *job.Reducer) bool { return reducer.Number == int(dropper) }
	return wasDropped && slices.ContainsFunc(plan.Reducers, isDropper)
}

func (r *Replay) findProducer(plan *job.Plan) {
	for _, reducer := range plan.Reducers {
		if reducer.Handle == r.Producer && reducer.Output.Identified == (r.RowID != "") {
			r.From = &reducer.Producer
		}
	}
	for _, receiver := range plan.Receivers {
		if receiver.Handle == r.Producer && r.RowID == "" && r.hasColumnsFor(receiver) {
			r.From = &receiver.Producer
		}
	}
	for _, sink := range plan.Sinks {
		if sink.Handle == r.After {
			r.findInputOf(sink)
		}
	}
}

// findInputOf finds the edge by which a row came to the sink that refused it. An edge whose tag the row's ID has wins
// over one with no tag.
func (r *Replay) findInputOf(sink *job.Sink) {
	for _, edge := range sink.Inputs {
		fits := edge.Identified == (r.ID != "") && strings.HasSuffix(r.ID, edge.Tag)
		if fits && (r.From == nil || edge.Tag != "") {
			added := len(edge.Tag) + job.SplitIDBytes*edge.Splits
			r.From = edge.From
			r.RowID = r.ID[:max(0, len(r.ID)-added)]
		}
	}
}

// hasColumnsFor reports whether the record has every column that the job now reads. A replay would take a column that
// was skipped for null.
func (r *Replay) hasColumnsFor(receiver *job.Receiver) bool {
	columns := r.Letter.Get(columnsMember)
	if columns.IsMissing() {
		return true
	}
	wasSkipped := func(field string) bool {
		return !slices.ContainsFunc(columns.Items(), func(column record.Value) bool {
			name, _ := column.AsText()
			return name == field
		})
	}
	return skipsColumns(receiver) && !slices.ContainsFunc(receiver.Projection.Fields, wasSkipped)
}
