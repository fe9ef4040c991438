package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/datadir"
	"github.com/weir/weir/persistence"
)

// followJobs takes up the jobs that have no owner and fall to this node, and lets go of work that is over.
func (n *Node) followJobs() {
	defer n.endWork(func(*work) bool { return true })
	declined := map[string]string{} // the last run of each job that this node cannot take part in
	for n.ctx.Err() == nil {
		view := n.cluster.View()
		for _, e := range entriesIn(view) {
			if lacked := e.lackedBy(n.cluster.Self()); lacked == "" {
				n.consider(e.able(view), e)
			} else if e.Stopped && e.unrunnable(view) {
				n.consider(view, e) // only to record the stop
			} else if declined[e.Name] != e.Run && !e.ended() {
				declined[e.Name] = e.Run
				n.options.Log.Warn("this node takes none of the job's work, because it has no "+lacked, "job", e.Name)
			}
		}
		// Work may have begun since that view.
		n.endWork(func(w *work) bool { return w.over(entryIn(n.cluster.View(), w.job.Name)) })
		n.forgetRemoved()
		select {
		case <-view.Outdated:
		case <-n.woken:
		case <-n.ctx.Done():
		}
	}
}

func (n *Node) wake() {
	select {
	case n.woken <- struct{}{}:
	default:
	}
}

func (n *Node) consider(view cluster.View, e entry) {
	n.mu.Lock()
	defer n.mu.Unlock()
	owner, owned := e.liveOwner(view)
	mine := owned && owner.Name == n.Name()
	_, joined := view.Members[n.Name()]
	if !joined || n.leaving || e.ended() || n.leading[e.Name] != nil || !mine && (owned || preferredNode(view, e.Home, e.Name) != n.Name()) {
		return
	}
	l := &leadership{peers: peers{node: n}, job: e.jobRecord, owner: e.owner, revision: e.ownerRevision}
	l.leaving, l.leave = context.WithCancel(context.Background())
	n.leading[e.Name] = l
	n.tasks.Go(func() {
		if err := l.run(); err != nil && n.ctx.Err() == nil {
			n.options.Log.Debug("not coordinating", "job", e.Name, "cause", err)
			time.Sleep(100 * time.Millisecond)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.leading, e.Name)
		n.wake()
	})
}

// leadership is this node's ownership of one run of a job. It implements [actors.Leader].
//
// Leases only decide when to try for it. It is safe because the owner's record and the store's head both change by
// compare-and-set, and the record is written again between reading the head and the first commit on top of it.
type leadership struct {
	peers
	job     jobRecord
	running atomic.Pointer[actors.Job]
	// replayed is set when a run that is only for a replay has done it.
	replayed atomic.Pointer[int64]
	leaving  context.Context
	leave    context.CancelFunc

	mu       sync.Mutex
	owner    ownership
	revision uint64
}

// update writes the owner's record, unless another node has.
func (l *leadership) update(edit func(o *ownership)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.owner
	edit(&next)
	next.Stamp = rand.Text()
	revision, err := l.node.cluster.Write(l.node.ctx, ownerKey(l.job.Name), next, l.revision)
	if errors.Is(err, cluster.ErrChanged) {
		return persistence.ErrFenced
	}
	if err == nil {
		l.owner, l.revision = next, revision
	}
	return err
}

func (l *leadership) record() ownership {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owner
}

func (l *leadership) run() error {
	// A view that is catching up may pair an old job record with a newer owner's record, and an old run would redo its
	// resets.
	if now, err := l.node.entry(l.node.ctx, l.job.Name); err != nil || now.Run != l.job.Run {
		return cmp.Or(err, persistence.ErrFenced)
	}
	self := l.node.cluster.Self()
	if err := l.update(func(o *ownership) { o.Node, o.Incarnation = self.Name, self.Incarnation }); err != nil {
		return err
	}
	log := l.node.options.Log.With("job", l.job.Name)
	log.Info("coordinating")
	status, err := l.coordinate()
	for _, passing := range []error{actors.ErrAborted, persistence.ErrFenced, persistence.ErrUnavailable} {
		if errors.Is(err, passing) {
			return err
		}
	}
	if errors.Is(err, persistence.ErrDamaged) && l.node.checkStillUsed(l.node.ctx, l.job) != nil {
		err = actors.ErrLeft
	}
	var ended *ending
	if !errors.Is(err, actors.ErrLeft) {
		if err != nil {
			status.State, status.Error = "failed", err.Error()
		}
		ended = &ending{l.job.Run, status, datadir.ExitCode(status, err), l.replayed.Load()}
	}
	// What a node made of a job that it had lost is no news.
	err = l.update(func(o *ownership) { o.Node, o.Incarnation, o.Placement, o.Ended = "", "", actors.Placement{}, ended })
	switch {
	case err != nil || ended == nil:
		return err
	case status.Error != "":
		log.Error("failed", "cause", status.Error)
	default:
		log.Info(status.State)
	}
	// A run that was replaced has written on since its output was erased.
	if entryIn(l.node.cluster.View(), l.job.Name).Run != l.job.Run {
		return l.node.cluster.EraseOutput(l.node.ctx, l.job.State, l.job.Run)
	}
	return nil
}

// start goes on from this node's part in the run, if it has one, so that its receivers keep their connections.
func (l *leadership) start(config actors.Config) (*actors.Job, error) {
	for _, w := range l.node.takeWork(func(w *work) bool { return w.job.Name == l.job.Name }) {
		if w.job.Run == l.job.Run {
			w.retire()
			return w.worker.Lead(config)
		}
		w.close()
	}
	return actors.Start(config)
}

// coordinate runs the job until it ends, is replaced, or is no longer this node's.
func (l *leadership) coordinate() (status.Status, error) {
	n, j := l.node, l.job
	unstarted := status.Status{Name: j.Name, State: "stopped"}
	if j.Stopped && j.lackedBy(n.cluster.Self()) != "" {
		return unstarted, nil
	}
	plan, err := n.planner(j)()
	if err == nil {
		err = l.checkSpools(plan)
	}
	if err != nil {
		return unstarted, err
	}
	confirm := func() error { return l.update(func(*ownership) {}) }
	store := n.cluster.Store(n.ctx, j.State, confirm).WitnessedIn(n.jobDir(j))
	defer store.Close()
	config := n.config(j, plan, store, l)
	output, endOutput := context.WithCancel(n.ctx)
	defer endOutput()
	config.Stdout = n.cluster.Output(output, j.State, j.Run, j.Mode == "follow")
	running, err := l.start(config)
	if err != nil {
		return unstarted, err
	}
	l.running.Store(running)
	if j.Replaying {
		go l.replayAndStop(running)
	}
	defer context.AfterFunc(l.leaving, running.Leave)()
	defer context.AfterFunc(n.ctx, running.Abort)()
	for {
		view := n.cluster.View()
		switch e := entryIn(view, j.Name); {
		case e.owner.Incarnation != n.cluster.Self().Incarnation || e.State != j.State:
			running.Abort()
			_ = store.Close()
		case e.Stopped || e.Run != j.Run:
			running.Stop()
		}
		select {
		case <-view.Outdated:
		case <-running.Done():
			if n.ctx.Err() != nil {
				return unstarted, actors.ErrAborted
			}
			return running.Status(), running.Wait()
		}
	}
}

// Place implements [actors.Leader].
func (l *leadership) Place(ctx context.Context, plan *job.Plan) (actors.Placement, context.Context, error) {
	view := l.job.able(l.node.cluster.View())
	placement, obstacle := place(plan, view, l.node.Name(), l.job.Home, l.record().Listeners)
	ctx, outdate := context.WithCancel(ctx)
	go func() {
		defer outdate()
		for now := view; sameWorkforce(view, now); now = l.job.able(l.node.cluster.View()) {
			select {
			case <-now.Outdated:
			case <-ctx.Done():
				return
			}
		}
	}()
	if obstacle == nil {
		placement.AssignGroups(l.record().Assigned)
		l.addSpools(ctx, &placement, plan, view)
	}
	l.setMembers(view.Members)
	// The record only informs, and the generation's own first steps fail if this did.
	_ = l.update(func(o *ownership) {
		o.Placement = placement
		if obstacle == nil {
			o.Assigned = actors.Placement{Slots: placement.Slots, Owners: placement.Owners, Homes: placement.Homes}
			o.Spools = l.spoolNodes(o.Spools, plan, placement, workforce(view))
			o.Listeners = map[string]string{}
			for _, r := range plan.Receivers {
				if r.Listen != nil {
					o.Listeners[r.Handle] = placement.Steps[r.Index]
				}
			}
		}
	})
	return placement, ctx, obstacle
}

// Launch implements [actors.Leader].
func (l *leadership) Launch(ctx context.Context, node string, a actors.Assignment) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	members := l.members.Load()
	// The job record is as this run found it, which may be under a token that a newer node has never had.
	opened, _, err := l.node.decrypted(l.job)
	if err != nil {
		return err
	}
	member := (*members)[node]
	request := launch{l.node.encrypted(opened, map[string]cluster.Member{node: member}), a, *members}
	refusal, err := cluster.Call[launchRefusal](ctx, l.node.cluster, member, methodLaunch, request)
	switch {
	case err != nil || refusal.Cause == "":
		return err
	case refusal.Passing:
		return fmt.Errorf("%w: node %s: %s", persistence.ErrUnavailable, node, refusal.Cause)
	}
	return fmt.Errorf("node %s cannot run the job: %s", node, refusal.Cause)
}
