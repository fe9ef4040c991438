package dataflow

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Reducer owns some of one step's key groups. It runs their operator and the stateless steps after it, and writes
// the changes to their state at the end of each epoch.
type Reducer struct {
	env      *Env
	recorder *epoch.Recorder
	plan     *job.Reducer
	groups   state.Groups
	budget   int64

	state *state.State
	// watermarks are those of the last batch.
	watermarks checkpoint.Watermarks

	operator keyed.Operator
	emitter  emitter
	pipeline *pipeline
	backlog  backlog
	messages []keyed.Message
}

// NewReducer returns one of a step's operators, which is not open yet.
func NewReducer(env *Env, recorder *epoch.Recorder, plan *job.Reducer, index int) *Reducer {
	operators := plan.Operators(env.Cores)
	r := &Reducer{
		env:      env,
		recorder: recorder,
		plan:     plan,
		groups:   env.GroupsOf(plan)[index],
		budget:   env.Memory * 3 / 4 / int64(len(env.Plan.Reducers)*min(operators, env.LocalCores)),
	}
	source := func(block *record.Block, row int) (record.Value, string) { return block.Record(row), plan.Handle }
	r.pipeline = newPipeline(env, recorder, &plan.Producer, traversal{source: source})
	r.emitter = newEmitter(r.pipeline)
	return r
}

// Open opens the state and starts the steps. previous, if set, is what the operator on the same core had in the
// generation before. The reducer must be closed even if that fails.
func (r *Reducer) Open(previous *state.State) error {
	if err := r.openState(previous); err != nil {
		return err
	}
	if err := r.pipeline.open(); err != nil {
		return err
	}
	saved := r.env.Progress.WatermarksOf(r.plan.Number)
	r.setWatermarks(saved.Capped(r.plan, r.env.Start))
	// This comes before the operator is made, since the operator of an earlier plan may tidy the state in its own way.
	if err := r.openCaches(saved); err != nil {
		return err
	}
	env := r.plan.OperatorEnv(r.watermarks.At(r.env.Start))
	env.SkipUnchanged = r.plan.MustSkipUnchanged
	env.Memory = r.budget / 4
	env.Lowered = saved.Close
	env.Context = r.env.Context
	env.Log = r.env.log(r.plan.Step)
	env.Outages = r.env.Outages(r.plan.Step)
	r.operator = r.plan.NewOperator(env, r.state, &r.emitter)
	r.pipeline.closeLater(r.operator)
	return nil
}

func (r *Reducer) setWatermarks(w checkpoint.Watermarks) {
	r.watermarks = w
	r.pipeline.watermark = w.Close
}

// State returns what the reducer holds, to be read before its next call. It is nil unless the reducer has been opened.
func (r *Reducer) State() (*state.State, checkpoint.Watermarks) { return r.state, r.watermarks }

func (r *Reducer) begin(e *epoch.Epoch) {
	r.pipeline.begin(e)
	// The end of the batch is the latest that a record of it can have arrived, so no key is taken for idle too soon.
	r.state.SetNow(e.BatchEnd)
}

// Apply takes a batch of the present epoch. Its effects are complete only at the end of the epoch.
func (r *Reducer) Apply(batch *ShuffleBatch) {
	// Beyond this size, a state no longer fits in the processor's cache.
	const cacheBytes = 4 << 20
	r.begin(batch.Epoch)
	isSmall := r.state.Scattered() < cacheBytes && !r.state.Evicts()
	if r.backlog.bytes == 0 && (r.plan.Serial || isSmall) {
		r.apply(batch.Input, batch.Data)
		return
	}
	r.backlog.add(batch.Input, batch.Data)
	limit := r.budget / 4
	if !r.state.Evicts() {
		limit = min(limit, r.state.Scattered()/4)
	}
	if r.backlog.bytes > limit {
		r.backlog.drain(r.apply, r.budget)
	}
}

func (r *Reducer) apply(input int, data []byte) {
	for reader := record.NewReader(data); reader.Len() > 0; {
		r.messages = r.messages[:0]
		for reader.Len() > 0 && len(r.messages) < record.BlockRows {
			r.messages = append(r.messages, readMessage(&reader))
		}
		r.operator.Apply(input, r.messages)
	}
}

// EndEpoch emits what is due, sends the barriers, and writes the state's changes. progress is nil unless the reducer is
// to emit. It returns the size of the state.
func (r *Reducer) EndEpoch(ended *epoch.Epoch, progress *keyed.Progress) state.Size {
	r.begin(ended)
	r.backlog.drain(r.apply, r.budget)
	if settler, defersWork := r.operator.(keyed.Settler); defersWork {
		settler.Settle()
	}
	if ended.IsFirst() {
		r.migrate()
		r.backfill(progress != nil)
		r.replay()
	}
	if progress != nil {
		r.advance(*progress)
	}
	r.pipeline.endEpoch(ended)

	r.state.Commit()
	return state.Size{Keys: r.state.Entries(), Bytes: r.state.LiveBytes()}
}

func (r *Reducer) advance(progress keyed.Progress) {
	r.setWatermarks(checkpoint.Watermarks{Close: progress.Watermark, Expiry: progress.Expiry})
	r.operator.Advance(progress)
	for _, e := range r.pipeline.edges {
		if e.cache != nil {
			e.cache.Expire(r.floor())
		}
	}
}

// floor returns a time before which no row will change again.
func (r *Reducer) floor() int64 {
	if r.plan.Output.Windowed && r.plan.Output.Time == spi.ArrivalTime {
		return max(r.operator.Floor(), r.watermarks.Close) // No record is late by arrival time.
	}
	return r.operator.Floor()
}

// listRows gives take the operator's current rows, with or without those of open windows.
func (r *Reducer) listRows(open bool, take func(block *record.Block)) {
	r.emitter.divert(take, func() { r.operator.Rows(open) })
}

// Close stops the steps.
func (r *Reducer) Close() { r.pipeline.close() }
