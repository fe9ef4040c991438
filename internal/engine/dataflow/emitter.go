package dataflow

import (
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/record"
)

// emitter is the [keyed.Emitter] of a running operator.
type emitter struct {
	pipeline *pipeline
	plan     *job.Reducer
	// take is where the operator's rows go.
	take       func(block *record.Block)
	provenance provenanceReader
	// hasForgotten says that the operator has let go of a row in this generation.
	hasForgotten bool
}

func newEmitter(p *pipeline) emitter {
	return emitter{pipeline: p, plan: p.producer.Reducer, take: p.push, provenance: provenanceReader{plan: p.env.Plan}}
}

// divert gives take, and not the pipeline, the rows that the operator emits during a call.
func (e *emitter) divert(take func(block *record.Block), call func()) {
	e.take = take
	call()
	e.take = e.pipeline.push
}

// Emit implements [keyed.Emitter].
func (e *emitter) Emit(block *record.Block) { e.take(block) }

// Forget implements [keyed.Emitter].
func (e *emitter) Forget(id string, time int64) {
	e.noteForgotten()
	for _, edge := range e.pipeline.edges {
		if edge.cache != nil {
			edge.cache.Forget(id, time)
		}
	}
}

// ForgetSpan implements [keyed.SpanForgetter].
func (e *emitter) ForgetSpan(start, end int64, overlapping bool) {
	e.noteForgotten()
	for _, edge := range e.pipeline.edges {
		if edge.cache != nil {
			edge.cache.ForgetSpan(start, end, overlapping)
		}
	}
}

// noteForgotten records that the reducer's sinks now have rows which its state could not give them again.
func (e *emitter) noteForgotten() {
	if e.hasForgotten {
		return
	}
	e.hasForgotten = true
	for _, edge := range e.pipeline.edges {
		if edge.Sink == nil {
			continue
		}
		if key := checkpoint.Partial.Key(edge.Sink.Number); !e.pipeline.env.Saved.Has(key) {
			e.pipeline.recorder.Change(checkpoint.Flag(key))
		}
	}
}

// Filtered implements [keyed.Emitter].
func (e *emitter) Filtered(records int) {
	e.pipeline.recorder.Count(e.plan.Step).Filtered += int64(records)
}

// Reject implements [keyed.Emitter].
func (e *emitter) Reject(provenance []byte, reason error) { e.RejectAmong(provenance, 0, reason) }

// RejectAmong implements [keyed.BlockEmitter].
func (e *emitter) RejectAmong(provenance []byte, index int, reason error) {
	e.reject(e.provenance.deadLetter(provenance, index), reason)
}

// RejectValue implements [keyed.BlockEmitter].
func (e *emitter) RejectValue(v record.Value, reason error) {
	e.reject(deadletter.New(e.plan.Handle, v, deadletter.ReplayInfo{}), reason)
}

// RejectInput implements [keyed.InputRejecter]. Any of a union's edges will do for a replay, since the record has
// passed all its steps.
func (e *emitter) RejectInput(input int, block *record.Block, reason error) {
	carriesRecords := func(edge *job.Edge) bool { return edge.Input == input && !edge.Identified }
	edge := e.plan.Inputs[slices.IndexFunc(e.plan.Inputs, carriesRecords)]
	info := deadletter.ReplayInfo{Producer: edge.From.Handle, After: edge.Last.Handle}.WithRow(block, 0)
	e.reject(deadletter.New(edge.From.Handle, block.Record(0), info), reason)
}

func (e *emitter) reject(letter record.Value, reason error) {
	e.pipeline.recorder.DeadLetter(e.plan.Step, reason, letter)
}
