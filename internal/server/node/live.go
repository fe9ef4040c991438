package node

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/server/datadir"
)

// History implements [control.Service].
func (n *Node) History(ctx context.Context, name string) (status.History, error) {
	e, err := n.entryUnlessOutage(ctx, name)
	if err != nil {
		return status.History{}, err
	}
	history, _ := askHistory.of(ctx, n, e, struct{}{}) // with no coordinator there is none
	return history, nil
}

// planFor returns the job's plan, matched to its saved state.
func (n *Node) planFor(e entry, snapshot *inspect.Snapshot) (*job.Plan, error) {
	plan, err := n.planner(e.jobRecord)()
	if err != nil {
		return nil, err
	}
	// Only a run that has yet to start can differ from the state, by the resets that it is about to make.
	if _, err = plan.Match(snapshot.Saved(), nil); err != nil {
		_, err = plan.Preview(snapshot.Saved(), e.Reset)
	}
	return plan, err
}

// Browse implements [control.Service].
func (n *Node) Browse(ctx context.Context, name string, browsing inspect.Browsing) (inspect.Results, error) {
	return askResults.orCommit(ctx, n, name, browsing, func(e entry, snapshot *inspect.Snapshot) (inspect.Results, error) {
		plan, err := n.planFor(e, snapshot)
		if err != nil {
			return inspect.Results{}, err
		}
		return snapshot.Browse(plan, browsing)
	})
}

// WriteRows implements [control.Service].
func (n *Node) WriteRows(ctx context.Context, w io.Writer, name string, query inspect.Query) error {
	e, err := n.entry(ctx, name)
	if err != nil {
		return err
	}
	if len(query.Keys) > 0 {
		if rows, err := askRows.of(ctx, n, e, query); err == nil {
			_, err = w.Write(rows)
			return err
		}
	}
	return n.readState(ctx, e.jobRecord, func(snapshot *inspect.Snapshot) error {
		plan, err := n.planFor(e, snapshot)
		if err != nil {
			return err
		}
		return snapshot.WriteRows(w, plan, query)
	})
}

// RecentLetters implements [control.Service].
func (n *Node) RecentLetters(ctx context.Context, name string, skip, limit int) ([]json.RawMessage, error) {
	return askLetters.orCommit(ctx, n, name, letterRange{skip, limit}, func(e entry, snapshot *inspect.Snapshot) ([]json.RawMessage, error) {
		return snapshot.RecentLetters(skip, limit, datadir.ZoneOf(n.planner(e.jobRecord)))
	})
}

// WriteLetters implements [control.Service].
func (n *Node) WriteLetters(ctx context.Context, w io.Writer, name string) error {
	return n.readJob(ctx, name, func(e entry, snapshot *inspect.Snapshot) error {
		return snapshot.WriteLetters(w, datadir.ZoneOf(n.planner(e.jobRecord)))
	})
}

// Replay implements [control.Service]. A job that has ended gets a run of its own for that.
func (n *Node) Replay(ctx context.Context, name string) (status.Replayed, error) {
	for run := ""; ; {
		outdated := n.cluster.View().Outdated
		e, err := n.entry(ctx, name)
		switch {
		case err != nil:
			return status.Replayed{}, err
		case e.Mode == "once":
			return status.Replayed{}, control.ErrBatchReplay
		case run == "" && !e.ended():
			return askReplay.of(ctx, n, e, struct{}{})
		case run == "":
			if run, err = n.startReplay(ctx, e); err != nil || run == "" {
				return status.Replayed{}, err
			}
			continue
		case e.Run != run:
			return status.Replayed{}, control.Conflict("job %q was submitted again during the replay", name)
		case e.ended():
			return e.owner.Ended.replay()
		}
		select {
		case <-outdated:
		case <-ctx.Done():
			return status.Replayed{}, ctx.Err()
		}
	}
}

// startReplay starts a run that only replays, and returns its name, or none if there are no letters.
func (n *Node) startReplay(ctx context.Context, e entry) (string, error) {
	if letters, err := n.RecentLetters(ctx, e.Name, 0, 1); len(letters) == 0 {
		return "", err
	}
	j := e.jobRecord
	j.Run, j.Replaying, j.Stopped, j.Reset, j.Submitted = rand.Text(), true, false, nil, laterThan(e.Submitted)
	if _, err := n.cluster.Write(ctx, jobKey(j.Name), j, e.jobRevision); errors.Is(err, cluster.ErrChanged) {
		return "", control.Conflict("job %q was changed by another request at the same time", j.Name)
	} else if err != nil {
		return "", err
	}
	_ = n.cluster.EraseOutput(ctx, e.State, e.Run) // otherwise it goes with the job
	return j.Run, nil
}

func (l *leadership) replayAndStop(running *actors.Job) {
	if replayed, err := running.Replay(l.node.ctx); err == nil {
		l.replayed.Store(&replayed.Letters)
	}
	running.Stop()
}

func (e *ending) replay() (status.Replayed, error) {
	switch {
	case e.Status.Error != "":
		return status.Replayed{}, fmt.Errorf("the job failed during the replay: %s", e.Status.Error)
	case e.Replayed == nil:
		return status.Replayed{}, control.Conflict("the job was stopped before all its dead letters were replayed")
	}
	return status.Replayed{Letters: *e.Replayed, Left: e.Status.DeadLetters}, nil
}
