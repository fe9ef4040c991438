package actors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/internal/engine/status"
)

// Status returns how the job is doing.
func (j *Job) Status() status.Status {
	s := j.status.Status()
	if remote, isRemote := j.config.Store.(RemoteStore); isRemote {
		s = s.WithStorage(status.StorageJetStream, remote.Health())
	}
	for _, handle := range j.spools.Full() {
		s.Warnings = append(s.Warnings, "the spool of "+handle+" is full, so its senders wait")
	}
	if lead := j.arrival.lead(); lead > time.Minute {
		s.Warnings = append(s.Warnings, fmt.Sprintf(
			"the machine's clock is %s behind the job's, which runs at half speed until they meet", lead.Round(time.Second)))
	}
	return s
}

// History returns the job's recent batches, as far back as this node has coordinated it.
func (j *Job) History() status.History { return j.status.History() }

// Snapshot returns the job's last commit, which must be closed.
func (j *Job) Snapshot() *inspect.Snapshot { return inspect.SnapshotOf(j.ledger.Load, j.spoolFolder()) }

// WriteRows writes current results as JSON lines. Rows that are asked for by key come from memory, and may hold input
// that is not committed yet. All rows come from the last commit.
func (j *Job) WriteRows(ctx context.Context, w io.Writer, query inspect.Query) error {
	if len(query.Keys) > 0 {
		lines, err := j.askReducers(ctx).Lines(j.config.Plan, query)
		if err == nil {
			_, err = w.Write(lines)
		}
		if !errors.Is(err, errNoGeneration) {
			return err
		}
	}
	snapshot := j.Snapshot()
	defer snapshot.Close()
	return snapshot.WriteRows(w, j.config.Plan, query)
}

// Browse is [inspect.Asker.Browse], on the reducers' memory while they run and otherwise on the last commit.
func (j *Job) Browse(ctx context.Context, b inspect.Browsing) (inspect.Results, error) {
	results, err := j.askReducers(ctx).Browse(j.config.Plan, b)
	if !errors.Is(err, errNoGeneration) {
		return results, err
	}
	snapshot := j.Snapshot()
	defer snapshot.Close()
	return snapshot.Browse(j.config.Plan, b)
}

var errNoGeneration = errors.New("the job's actors are not running")

// askReducers sends each request to the present generation's reducer that owns its first hash.
func (j *Job) askReducers(caller context.Context) inspect.Asker {
	g := j.current.Load()
	return func(r *job.Reducer, q inspect.Request) (inspect.Result, error) {
		if g == nil {
			return inspect.Result{}, errNoGeneration
		}
		ctx, cancel := context.WithCancel(g.ctx)
		defer cancel()
		detach := context.AfterFunc(caller, cancel)
		defer detach()

		first := state.Group(state.GroupAt(q.Hashes.From))
		owner := message.ReducerAt(r, slices.IndexFunc(g.dataflow.GroupsOf(r), first.Overlaps))
		result, err := g.request(ctx, owner, q)()
		switch {
		case err == nil:
			return result.(inspect.Result), nil
		case caller.Err() != nil:
			return inspect.Result{}, caller.Err()
		}
		return inspect.Result{}, errNoGeneration
	}
}
