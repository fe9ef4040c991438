package dataflow

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
)

// GroupsOf returns the key groups of each of a reducer's operators.
func (env *Env) GroupsOf(r *job.Reducer) []state.Groups {
	if operators := r.Operators(env.Cores); operators != len(env.Owners) {
		return state.EvenRanges(operators)
	}
	return env.Owners
}

// openState reads nothing but manifests, unless the state is of an earlier format.
func (r *Reducer) openState(previous *state.State) (err error) {
	var regroup checkpoint.Regroup
	if r.plan.Regroup != nil && !r.isMigrated() {
		regroup = r.regroup
	}
	saved := r.env.Saved.State(r.plan.Number)
	config := state.Config{Groups: r.groups, Budget: r.budget, Writer: stateWriter{r.recorder, r.plan.Number}}
	r.state, err = saved.Open(config, regroup)
	if err != nil {
		return err
	}
	r.recorder.Change(saved.Superseded(r.groups)...)
	if previous != nil {
		r.state.Inherit(previous)
	}
	r.state.SetNow(r.env.Start)
	return nil
}

// stateWriter implements [state.Writer].
type stateWriter struct {
	*epoch.Recorder
	reducer int
}

func (w stateWriter) Put(m state.Manifest) { w.Change(checkpoint.PutManifest(w.reducer, m)) }

func (w stateWriter) Delete(m state.Manifest) { w.Change(checkpoint.DeleteManifest(w.reducer, m)) }
