package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
)

// question is something that only the node that coordinates a running job can answer, and that any node can put to it.
type question[In, Out any] struct {
	method string
	// patience is how long an answer may take, or 0 for as long as that node has the job.
	patience time.Duration
	answer   func(ctx context.Context, running *actors.Job, in In) (Out, error)
}

type letterRange struct{ Skip, Limit int }

var (
	askStatus = question[struct{}, status.Status]{"status", 2 * time.Second,
		func(_ context.Context, running *actors.Job, _ struct{}) (status.Status, error) {
			return running.Status(), nil
		}}
	askHistory = question[struct{}, status.History]{"history", 2 * time.Second,
		func(_ context.Context, running *actors.Job, _ struct{}) (status.History, error) {
			return running.History(), nil
		}}
	askResults = question[inspect.Browsing, inspect.Results]{"results", time.Minute,
		func(ctx context.Context, running *actors.Job, b inspect.Browsing) (inspect.Results, error) {
			return running.Browse(ctx, b)
		}}
	askRows = question[inspect.Query, []byte]{"rows", time.Minute,
		func(ctx context.Context, running *actors.Job, query inspect.Query) ([]byte, error) {
			var rows bytes.Buffer
			err := running.WriteRows(ctx, &rows, query)
			return rows.Bytes(), err
		}}
	askLetters = question[letterRange, []json.RawMessage]{"letters", time.Minute,
		func(_ context.Context, running *actors.Job, r letterRange) ([]json.RawMessage, error) {
			snapshot := running.Snapshot()
			defer snapshot.Close()
			return snapshot.RecentLetters(r.Skip, r.Limit, running.Plan().Zone)
		}}
	askReplay = question[struct{}, status.Replayed]{"replay", 0,
		func(ctx context.Context, running *actors.Job, _ struct{}) (status.Replayed, error) {
			return running.Replay(ctx)
		}}
)

func (n *Node) serveQuestions() error {
	return errors.Join(askStatus.serve(n), askHistory.serve(n), askResults.serve(n), askRows.serve(n), askLetters.serve(n), askReplay.serve(n))
}

type asked[In any] struct {
	Job string
	In  In
}

type answered[Out any] struct {
	Out   Out
	Error string
	// Refused says that the question was at fault.
	Refused bool
}

var errNoCoordinator = errors.New("the job's coordinator is starting, or out of reach")

// coordinated returns the job of that name if this node has its coordinator, and otherwise nil.
func (n *Node) coordinated(name string) *actors.Job {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.leading[name]; l != nil {
		return l.running.Load()
	}
	return nil
}

func (q question[In, Out]) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if q.patience == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, q.patience)
}

func (q question[In, Out]) here(ctx context.Context, n *Node, a asked[In]) answered[Out] {
	running := n.coordinated(a.Job)
	if running == nil {
		return answered[Out]{Error: errNoCoordinator.Error()}
	}
	out, err := q.answer(ctx, running, a.In)
	if err != nil {
		return answered[Out]{Error: err.Error(), Refused: errors.Is(err, inspect.ErrNoResults)}
	}
	return answered[Out]{Out: out}
}

func (q question[In, Out]) serve(n *Node) error {
	return cluster.Serve(n.cluster, q.method, func(a asked[In]) answered[Out] {
		ctx, cancel := q.bounded(context.Background())
		defer cancel()
		return q.here(ctx, n, a)
	})
}

// of puts the question to a job's coordinator.
func (q question[In, Out]) of(ctx context.Context, n *Node, e entry, in In) (out Out, err error) {
	owner, alive := e.liveOwner(n.cluster.View())
	if !alive || e.ended() {
		return out, errNoCoordinator
	}
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	var a answered[Out]
	if owner.Name == n.Name() {
		a = q.here(ctx, n, asked[In]{e.Name, in})
	} else {
		go n.whenGone(ctx, owner, cancel)
		if a, err = cluster.Call[answered[Out]](ctx, n.cluster, owner, q.method, asked[In]{e.Name, in}); errors.Is(err, context.Canceled) {
			err = fmt.Errorf("node %s, which coordinated the job, has gone", owner.Name)
		}
	}
	switch {
	case a.Refused:
		err = control.BadRequest("%s", a.Error)
	case a.Error != "":
		err = errors.New(a.Error)
	}
	return a.Out, err
}

// whenGone calls then once a node has left the cluster, or ctx has ended.
func (n *Node) whenGone(ctx context.Context, member cluster.Member, then func()) {
	defer then()
	for view := n.cluster.View(); view.Members[member.Name].Incarnation == member.Incarnation && ctx.Err() == nil; view = n.cluster.View() {
		select {
		case <-view.Outdated:
		case <-ctx.Done():
		}
	}
}

// orCommit puts the question to a job's coordinator. If there is none, or its answer is too large for a message, it
// reads the last commit instead.
func (q question[In, Out]) orCommit(ctx context.Context, n *Node, name string, in In, read func(entry, *inspect.Snapshot) (Out, error)) (out Out, err error) {
	e, err := n.entryUnlessOutage(ctx, name)
	if err != nil {
		return out, err
	}
	if out, err = q.of(ctx, n, e, in); err == nil || errors.Is(err, control.ErrBadRequest) || ctx.Err() != nil {
		return out, cmp.Or(ctx.Err(), err)
	}
	key := fmt.Sprintf("%s %s %#v", e.Run, q.method, in)
	if known, found := n.answers.get(key); found {
		return out, json.Unmarshal(known, &out)
	}
	err = n.readState(ctx, e.jobRecord, func(snapshot *inspect.Snapshot) (err error) {
		out, err = read(e, snapshot)
		return err
	})
	if data, unfit := json.Marshal(out); err == nil && unfit == nil && e.ended() {
		n.answers.put(key, data)
	}
	return out, err
}

// answers keeps an open dashboard from reading a stopped job's state at every poll. A run that has ended never commits
// again, so nothing here goes out of date.
type answers struct {
	mu    sync.Mutex
	known map[string][]byte
	bytes int
}

func (a *answers) get(key string) ([]byte, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	data, found := a.known[key]
	return data, found
}

func (a *answers) put(key string, data []byte) {
	const mostBytes = 8 << 20
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes += len(key) + len(data); a.known == nil || a.bytes > mostBytes {
		a.known, a.bytes = map[string][]byte{}, len(key)+len(data)
	}
	a.known[key] = data
}
