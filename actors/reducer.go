package actors

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// reducer owns a range of a step's key groups. It runs their operator and the stateless steps after it, and writes
// their part of each commit. It implements [plugin.Emitter].
//
// It takes: start, parcel, barrier, advance, inquiry.
type reducer struct {
	g    *generation
	plan *job.Reducer
	self Address

	inbox     inbox
	sequencer *sequencer
	tally     *tally
	pipeline  *pipeline
	operator  plugin.Operator
	progress  *plugin.Progress // of the epoch that is ending
	messages  []plugin.Message
	letters   letterOpener

	at   stageTime     // as of the last batch
	busy time.Duration // in this epoch
	// inquiries wait while retracting: the state may have lost an old row, and not yet got the new one.
	inquiries  []inquiry
	retracting bool

	// assuming, if set, takes the operator's rows in place of the pipeline.
	assuming []*memo
	// resending, if set, does the same in a replay.
	resending func(block *record.Block)
	migrating bool
	// hasForgotten says that it has let go of a row in this generation.
	hasForgotten bool

	groups state.Groups
	budget int64
	state  *state.State
	spill  *persistence.Spill
	log    stateLog
	// backlog holds messages by input and by the first bits of their hash, while the state is large.
	backlog      [2][][]byte
	backlogBytes int64
}

func (r *reducer) handle(message any) error {
	switch message := message.(type) {
	case start:
		return r.open()
	case epochMessage:
		began := time.Now()
		r.inbox.accept(message)
		r.busy += time.Since(began)
	case inquiry:
		r.inquiries = append(r.inquiries, message)
	}
	if !r.retracting {
		r.answerInquiries()
	}
	return nil
}

func (r *reducer) answerInquiries() {
	for _, q := range r.inquiries {
		r.g.send(deskAddress, q.find(r.g.plan, r.plan, r.state, r.groups, r.at))
	}
	r.inquiries = nil
}

func (r *reducer) open() error {
	g := r.g
	r.tally, r.spill = newTally(g, r.self), persistence.NewSpill(spillDir(g.job.config.Dir))
	r.inbox = inbox{barriers: g.barriers(&r.plan.Stage), take: r.take, finish: r.finish}
	r.sequencer = newSequencer(g, r.plan.InOrder, r.receive)
	r.groups = groupsOf(r.self.Index, g.operators(r.plan))
	r.budget = g.job.config.Memory * 3 / 4 / int64(len(g.plan.Reducers)*min(g.operators(r.plan), g.job.config.Cores))

	config := state.Config{Groups: r.groups, Budget: r.budget, Spill: r.spill}
	r.state = state.New(state.Config{Groups: r.groups, Budget: r.budget, Spill: r.spill, Log: r.writeLog})
	var err error
	if r.plan.Regroup != nil && !r.migrated() {
		r.log, err = r.restoreRegrouped(config)
	} else {
		r.log, err = restoreState(g.ledger, g.view, r.plan.Number, r.groups, r.state, func() *state.State { return state.New(config) })
	}
	if err != nil {
		return err
	}
	r.state.SetNow(g.now)
	if r.pipeline, err = newPipeline(r.tally, &r.plan.Producer, r, r.state); err != nil {
		return err
	}
	saved := g.progress.stage(r.plan)
	r.at = saved.atMost(r.plan, g.now)
	r.pipeline.watermark = r.at.Watermark
	r.recollect(saved)
	env := operatorEnv(r.plan, r.at, g.now)
	env.SkipUnchanged = r.plan.MustSkipUnchanged
	env.Lowered = saved.Watermark
	env.Context, env.Log = g.ctx, g.log(r.plan.Step)
	env.Outages = g.outagesOf(r.plan.Step)
	r.operator = r.plan.NewOperator(env, r.state, r)
	r.pipeline.running = append(r.pipeline.running, r.operator)
	return nil
}

func operatorEnv(plan *job.Reducer, at stageTime, now int64) *plugin.ReducerEnv {
	return &plugin.ReducerEnv{
		Slots: plan.Slots, Named: plan.Root.Wanted.Fields, Lowered: at.Watermark,
		Progress: plugin.Progress{Now: now, Watermark: at.Watermark, Horizon: at.Horizon},
	}
}

func (r *reducer) take(message epochMessage) {
	e := message.of()
	r.pipeline.begin(e, 0)
	// The end of the batch is the latest that a record of it can have arrived, so no key is taken for idle too soon.
	r.state.SetNow(e.BatchEnd)
	switch message := message.(type) {
	case *parcel:
		r.retracting = slices.ContainsFunc(r.plan.Inputs, func(e *job.Edge) bool { return e.Identified })
		r.sequencer.accept(message)
	case advance:
		r.progress = message.Progress
	}
}

// receive applies a parcel, or holds it in the backlog if the state is large. Going through many keys in order of hash
// fetches each page once, from disk or into the processor's cache, rather than once for every message.
func (r *reducer) receive(p *parcel) {
	const cached, buckets, bucketShift = 4 << 20, 1 << 10, 32 - 10
	if r.backlogBytes == 0 && (r.plan.Serial || r.state.Scattered() < cached && !r.state.Paging()) {
		r.apply(p.Input, p.Data)
		return
	}
	if r.backlog[p.Input] == nil {
		r.backlog[p.Input] = make([][]byte, buckets)
	}
	backlog := r.backlog[p.Input]
	for reader := record.NewReader(p.Data); reader.Len() > 0; {
		rest := reader.Rest()
		bucket := &backlog[readMessage(&reader).Key.Hash>>bucketShift]
		*bucket = append(*bucket, rest[:len(rest)-reader.Len()]...)
	}
	limit := r.budget / 4
	if !r.state.Paging() {
		limit = min(limit, r.state.Scattered()/4)
	}
	if r.backlogBytes += int64(len(p.Data)); r.backlogBytes > limit {
		r.applyBacklog()
	}
}

func (r *reducer) applyBacklog() {
	if r.backlogBytes == 0 {
		return
	}
	for input, buckets := range r.backlog {
		for i, data := range buckets {
			r.apply(input, data)
			// A hot key's bucket is not kept at its largest.
			if buckets[i] = data[:0]; int64(cap(data)) > 2*r.budget/int64(len(buckets)) {
				buckets[i] = nil
			}
		}
	}
	r.backlogBytes = 0
}

func (r *reducer) apply(input int, data []byte) {
	for reader := record.NewReader(data); reader.Len() > 0; {
		r.messages = r.messages[:0]
		for reader.Len() > 0 && len(r.messages) < record.BlockRows {
			r.messages = append(r.messages, readMessage(&reader))
		}
		r.operator.Apply(input, r.messages)
		r.state.Recycle()
	}
}

func (r *reducer) finish(ended *Epoch) {
	r.applyBacklog()
	if settler, ok := r.operator.(plugin.Settler); ok {
		settler.Settle()
	}
	r.sequencer.reset()
	if ended.Number == 0 {
		r.migrate()
		r.prime()
		r.replay()
	}
	if r.progress != nil {
		r.at, r.pipeline.watermark = stageTime{r.progress.Watermark, r.progress.Horizon}, r.progress.Watermark
		r.operator.Advance(*r.progress)
		for _, e := range r.pipeline.edges {
			if e.memo != nil {
				e.memo.forgetBefore(max(r.floor(), e.memo.floor()))
			}
		}
	}
	r.pipeline.endEpoch()

	if r.state.Commit(); r.log.outgrows(r.state.LiveBytes()) {
		for _, key := range r.log.keys {
			r.tally.change(remove(key))
		}
		r.log = stateLog{}
		r.state.Snapshot()
	}
	r.tally.next.State = stateSize{r.state.Entries(), r.state.LiveBytes()}
	r.g.job.board.noteFlow(r.plan.Step, func(f *Flow) { f.BusySeconds += r.busy.Seconds() / float64(r.g.operators(r.plan)) })
	r.busy, r.retracting = 0, false
	r.answerInquiries()
	r.g.send(coordinatorAddress, r.tally.report(ended))
}

func (r *reducer) writeLog(data []byte) {
	piece := r.tally.write(data)
	key := logPrefix(r.plan.Number, r.groups) + piece
	r.log.add(key, int64(len(data)))
	r.tally.change(setJSON(key, piece, logPiece{int64(len(data)), r.state.Entries()}))
}

// Emit implements [plugin.Emitter].
func (r *reducer) Emit(block *record.Block) {
	switch {
	case r.resending != nil:
		r.resending(block)
	case r.assuming == nil:
		r.pipeline.push(block)
	}
	if r.migrating && block.Removed {
		r.removeFromTables(block)
	}
	for _, m := range r.assuming {
		if !block.Removed {
			m.assume(block)
		}
	}
}

// Forget implements [plugin.Emitter].
func (r *reducer) Forget(id string, time int64) {
	r.noteForgotten()
	for _, e := range r.pipeline.edges {
		if e.memo != nil {
			e.memo.forget(e.memo.tableOf(&record.Block{Times: []int64{time}}, 0), id)
		}
	}
}

// ForgetSpan implements [plugin.SpanForgetter].
func (r *reducer) ForgetSpan(start, end int64, overlapping bool) {
	r.noteForgotten()
	for _, e := range r.pipeline.edges {
		if e.memo != nil {
			e.memo.forgetSpan(start, end, overlapping)
		}
	}
}

// floor is a time before which no row will change again.
func (r *reducer) floor() int64 {
	if r.plan.Output.Windowed && r.plan.Output.Time == plugin.ArrivalTime {
		return max(r.operator.Floor(), r.at.Watermark) // no record is late by that clock
	}
	return r.operator.Floor()
}

// Reject implements [plugin.Emitter].
func (r *reducer) Reject(letter []byte, reason error) { r.RejectAmong(letter, 0, reason) }

// RejectAmong implements [plugin.BlockEmitter].
func (r *reducer) RejectAmong(letters []byte, index int, reason error) {
	r.tally.dead(r.plan.Step, reason, r.letters.open(r.g.plan, letters, index))
}

// RejectValue implements [plugin.BlockEmitter].
func (r *reducer) RejectValue(v record.Value, reason error) {
	r.tally.dead(r.plan.Step, reason, newLetter(r.plan.Handle, v, resumption{}))
}

// RejectInput implements [plugin.InputRejecter]. Of a union's edges any will do, since the record has passed all its steps.
func (r *reducer) RejectInput(input int, block *record.Block, reason error) {
	e := r.plan.Inputs[slices.IndexFunc(r.plan.Inputs, func(e *job.Edge) bool { return e.Input == input && !e.Identified })]
	resume := resumption{producer: e.From.Handle, after: e.Last.Handle}.of(block, 0)
	r.tally.dead(r.plan.Step, reason, newLetter(e.From.Handle, block.Record(0), resume))
}

// Filtered implements [plugin.Emitter].
func (r *reducer) Filtered(records int) { r.tally.count(r.plan.Step).Filtered += int64(records) }

// source implements recordSource.
func (r *reducer) source(block *record.Block, row int) (record.Value, string) {
	return block.Record(row), r.plan.Handle
}

func (r *reducer) close() {
	if r.pipeline != nil {
		r.pipeline.close()
	}
	if r.spill != nil {
		if err := r.spill.Close(); err != nil {
			r.g.log(r.plan.Step).Warn("cannot delete paged-out state", "error", err)
		}
	}
}
