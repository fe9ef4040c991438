package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
)

// Input in a spool is on one node's disk, and no commit tells of it. So that none is dropped or left behind in silence,
// a node that leaves says what it has, and an edit asks each node that has had a spool.

const (
	methodUnread = "unread"
	// spoolPatience is how long a node has to tell whether its spools are read, before they count as unread.
	spoolPatience = 3 * time.Second
)

// unreadSpools returns the numbers of a job's steps whose spools on this node hold input that is not committed.
func (n *Node) unreadSpools(j jobRecord) []int {
	numbers := (spool.Folder{Dir: n.jobDir(j)}).Steps()
	if len(numbers) == 0 || !n.cluster.InTouch() {
		return numbers
	}
	ctx, cancel := context.WithTimeout(context.Background(), spoolPatience)
	defer cancel()
	store := n.cluster.Store(ctx, j.State, nil)
	defer store.Close()
	snapshot, err := inspect.OpenSnapshot(store, n.jobDir(j), n.Name())
	if err != nil {
		return numbers
	}
	return slices.DeleteFunc(numbers, func(number int) bool { return !snapshot.HasUnreadSpool(number) })
}

// announceStranded has this node's last record name the spools in which it leaves input. Its jobs must have ended.
func (n *Node) announceStranded() {
	var keys []string
	for _, e := range entriesIn(n.cluster.View()) {
		for _, number := range n.unreadSpools(e.jobRecord) {
			keys = append(keys, e.spoolKey(number))
			if e.ended() && n.cluster.InTouch() {
				n.options.Log.Warn("input waits in this node's spool until the job runs again with this node", "job", e.Name)
			}
		}
	}
	n.cluster.Describe(func(self *cluster.Member) { self.Stranded = keys })
}

// holders returns the nodes on which a step's spool has unread input, or may have.
func (n *Node) holders(ctx context.Context, j jobRecord, number int) []string {
	view, key := n.cluster.View(), j.spoolKey(number)
	return slices.DeleteFunc(entryIn(view, j.Name).owner.Spools[key], func(node string) bool {
		member, alive := view.Members[node]
		if !alive {
			return !isAwayWith(view, node, key)
		}
		ctx, cancel := context.WithTimeout(ctx, spoolPatience)
		defer cancel()
		unread, err := cluster.Call[[]int](ctx, n.cluster, member, methodUnread, jobRecord{Name: j.Name, State: j.State})
		return err == nil && !slices.Contains(unread, number)
	})
}

// previewEdit is [actors.Preview] with the spools of all nodes. It returns a warning for each that a reset discards.
func (n *Node) previewEdit(ctx context.Context, j jobRecord, plan *job.Plan, saved job.Saved) ([]string, error) {
	edit, err := plan.Preview(saved, j.Reset)
	if err != nil {
		return nil, err
	}
	var warnings []string
	for i, step := range saved.Steps {
		if slices.ContainsFunc(edit.Saved.Steps, func(kept job.SavedStep) bool { return kept.Number == step.Number }) {
			continue
		}
		if nodes := n.holders(ctx, j, step.Number); len(nodes) > 0 {
			saved.Steps[i].Holds = true
			warnings = append(warnings, fmt.Sprintf("the reset discards any input that still waits in the spool of "+
				"step %s on node %s", step.Handle, strings.Join(nodes, " and on node ")))
		}
	}
	_, err = plan.Preview(saved, j.Reset)
	return warnings, err
}

// checkSpools refuses a run that deletes a listener whose spool has got input since the edit was accepted.
func (l *leadership) checkSpools(plan *job.Plan) error {
	n, j := l.node, l.job
	if len(l.record().Spools) == 0 {
		return nil
	}
	err := n.readState(n.ctx, j, func(snapshot *inspect.Snapshot) error {
		if snapshot.Run() == j.Run {
			return nil // the edit has been made
		}
		_, err := n.previewEdit(n.ctx, j, plan, snapshot.Saved())
		return err
	})
	if errors.Is(err, control.ErrConflict) {
		return actors.ErrLeft // the job has another state by now
	}
	return err
}

func (o ownership) spoolWarnings(view cluster.View) (warnings []string) {
	for key, nodes := range o.Spools {
		for _, node := range nodes {
			switch {
			case !isAwayWith(view, node, key):
			case view.Absent[node].Left:
				warnings = append(warnings, "node "+node+" has left with input in its spool, which is read when it is back")
			default:
				warnings = append(warnings, "node "+node+" was lost, and any input in its spool is read when it is back")
			}
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

// strandedInput returns an error for each job that has ended on this node with input in its spool.
func strandedInput(hosts []hosted) (err error) {
	for _, host := range hosts {
		if host.Spooling() {
			err = errors.Join(err, fmt.Errorf("job %q has input in this node's spool that could not be committed; "+
				"it is read when this node is started again with its data folder", host.job.Name))
		}
	}
	return err
}
