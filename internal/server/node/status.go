package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/wait"
)

const (
	causeNoCoordinator = "its coordinator is starting, or out of reach"
	causeNoAbleNode    = "no node has all of its steps"
)

// sighting is the last status that this node has had of a run.
type sighting struct {
	run    string
	status status.Status
	// asOf is when its figures were last current.
	asOf time.Time
	// commitRead is the revision of the owner's record at which the last commit was read, if it has been.
	commitRead *uint64
}

// sightings has the last sighting of each job, for when its coordinator or JetStream cannot be asked.
type sightings struct {
	mu   sync.Mutex
	jobs map[string]sighting
}

// of returns a sighting with no steps if the node has had none of the job's present run.
func (s *sightings) of(e entry) sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seen := s.jobs[e.Name]; seen.run == e.Run {
		return seen
	}
	return sighting{run: e.Run, status: status.Status{Name: e.Name, State: "running"}}
}

func (s *sightings) put(seen sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs == nil {
		s.jobs = map[string]sighting{}
	}
	s.jobs[seen.status.Name] = seen
}

func (s *sightings) keepOnly(entries map[string]entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.jobs, func(name string, _ sighting) bool { return entries[name].Name == "" })
}

// sight makes a sighting of a status that a coordinator has just given.
func sight(e entry, status status.Status) sighting {
	seen := sighting{run: e.Run, status: status, asOf: time.Now()}
	if status.Stale != nil {
		seen.asOf = status.Stale.AsOf
	}
	return seen
}

// uncoordinated is the status of a job whose coordinator does not answer.
func (s sighting) uncoordinated(e entry, view cluster.View) status.Status {
	cause := causeNoCoordinator
	if e.unrunnable(view) {
		cause = causeNoAbleNode
	}
	status := s.status.Frozen(status.StaleSince(s.asOf, cause))
	status.Paused, status.Waiting = cause, true
	status.Warnings = nil
	return status
}

// watchJobs keeps the sightings recent while nobody asks, since an outage is when people begin to.
func (n *Node) watchJobs() {
	for wait.For(n.ctx, 5*time.Second) {
		entries := entriesIn(n.cluster.View())
		n.sightings.keepOnly(entries)
		if n.cluster.InTouch() {
			describeAll(entries, func(e entry) control.JobInfo { return n.describe(n.ctx, e) })
		}
	}
}

func (e entry) info(s status.Status) control.JobInfo {
	if s.Steps == nil {
		s.Steps = []status.StepStatus{}
	}
	info := control.JobInfo{Status: s, Mode: e.Mode, RunID: e.Run, Submitted: e.Submitted, Node: e.owner.Node}
	if e.ended() {
		info.ExitCode = &e.owner.Ended.ExitCode
	}
	return info
}

// describe asks a job's owner how it is doing.
func (n *Node) describe(ctx context.Context, e entry) control.JobInfo {
	if e.ended() {
		status := e.owner.Ended.Status
		status.Warnings = slices.Concat(status.Warnings, e.owner.spoolWarnings(n.cluster.View()))
		return e.info(status)
	}
	status, err := askStatus.of(ctx, n, e, struct{}{})
	// A status that says it has ended is not recorded yet, or is that of the run before.
	if err == nil && status.State == "running" {
		n.sightings.put(sight(e, status))
	} else {
		status = n.lastCommitted(ctx, e).uncoordinated(e, n.cluster.View())
	}
	view := n.cluster.View()
	status.Warnings = slices.Concat(status.Warnings, e.shortfalls(view), e.owner.spoolWarnings(view))
	return e.info(status)
}

// lastCommitted returns a job's last commit, or its last sighting if that is newer or the commit cannot be read.
func (n *Node) lastCommitted(ctx context.Context, e entry) sighting {
	seen := n.sightings.of(e)
	_, owned := e.liveOwner(n.cluster.View())
	// An owner that is starting shows the commit itself in a moment.
	if owned || seen.commitRead != nil && *seen.commitRead == e.ownerRevision {
		return seen
	}
	ctx, cancel := context.WithTimeout(ctx, askStatus.patience)
	defer cancel()
	// Whatever keeps the commit from being read is reported by the node that takes the job.
	_ = n.readState(ctx, e.jobRecord, func(snapshot *inspect.Snapshot) error {
		seen.commitRead = &e.ownerRevision
		plan, err := n.planFor(e, snapshot)
		if err != nil {
			return err
		}
		status, begun := snapshot.WaitingStatus(plan, e.Run)
		resetsToCome := !begun && len(e.Reset) > 0
		if !resetsToCome && status.Stale.AsOf.After(seen.asOf) {
			seen.status, seen.asOf = status, status.Stale.AsOf
		}
		return nil
	})
	n.sightings.put(seen)
	return seen
}

// outage returns why a node that has been part of its cluster cannot read the records now, or nil.
func (n *Node) outage() error {
	if n.cluster.InTouch() || len(n.cluster.View().Members) == 0 {
		return nil
	}
	return n.cluster.Healthy()
}

// untilOutage returns a context that ends when there is an outage, so that a read does not wait for the outage's end.
func (n *Node) untilOutage(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for n.outage() == nil && ctx.Err() == nil {
			wait.For(ctx, 100*time.Millisecond)
		}
	}()
	return ctx, cancel
}

// entryUnlessOutage reads a job's records for a page that polls, whose few connections must not all wait out an outage.
func (n *Node) entryUnlessOutage(ctx context.Context, name string) (entry, error) {
	ctx, cancel := n.untilOutage(ctx)
	defer cancel()
	e, err := n.entry(ctx, name)
	if err != nil {
		return e, cmp.Or(n.outage(), err)
	}
	return e, nil
}

// recall describes a job during an outage, from what this node last knew.
func (n *Node) recall(e entry, outage error) control.JobInfo {
	seen := n.sightings.of(e)
	if running := n.coordinated(e.Name); running != nil {
		seen = sight(e, running.Status())
		if last := seen.status.LastBatch.End; !last.IsZero() {
			seen.asOf = last
		}
		n.sightings.put(seen)
	}
	seen.status.State, seen.status.Paused = "running", outage.Error()
	if e.ended() {
		seen.status, seen.asOf = e.owner.Ended.Status, n.cluster.LastInTouch()
	}
	stale := status.StaleSince(seen.asOf, outage.Error())
	stale.OutOfTouch = true
	return e.info(seen.status.Frozen(stale))
}

// Job implements [control.Service].
func (n *Node) Job(ctx context.Context, name string) (control.JobInfo, error) {
	e, err := n.entryUnlessOutage(ctx, name)
	switch outage, known := n.outage(), entryIn(n.cluster.View(), name); {
	case err == nil:
		return n.describe(ctx, e), nil
	case outage == nil || known.Name == "":
		return control.JobInfo{}, err
	default:
		return n.recall(known, outage), nil
	}
}

// Jobs implements [control.Service].
func (n *Node) Jobs(ctx context.Context) ([]control.JobInfo, error) {
	ctx, cancel := n.untilOutage(ctx)
	defer cancel()
	view, err := n.currentView(ctx)
	switch outage, entries := n.outage(), entriesIn(view); {
	case err == nil:
		return describeAll(entries, func(e entry) control.JobInfo { return n.describe(ctx, e) }), nil
	case outage == nil:
		return nil, err
	case len(entries) == 0:
		return nil, outage
	default:
		return describeAll(entries, func(e entry) control.JobInfo { return n.recall(e, outage) }), nil
	}
}

// describeAll describes the jobs all at once, in order of their names.
func describeAll(entries map[string]entry, describe func(entry) control.JobInfo) []control.JobInfo {
	infos := make([]control.JobInfo, len(entries))
	var asking sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(entries)) {
		asking.Go(func() { infos[i] = describe(entries[name]) })
	}
	asking.Wait()
	return infos
}

// Reported implements [control.Service].
func (n *Node) Reported() (jobs []status.Status) {
	view, outage := n.cluster.View(), n.outage()
	for name, e := range entriesIn(view) {
		switch running := n.coordinated(name); {
		case outage != nil:
			// Another node may have taken the job, so its counts are left out, or a sum over nodes would double them.
			recalled := n.recall(e, outage).Status
			recalled.Steps = nil
			recalled.LastBatch = status.Batch{}
			jobs = append(jobs, recalled)
		case !n.reports(view, e):
		case e.ended():
			jobs = append(jobs, e.owner.Ended.Status)
		case running != nil:
			jobs = append(jobs, running.Status())
		default:
			jobs = append(jobs, n.sightings.of(e).uncoordinated(e, view))
		}
	}
	return jobs
}

// reports says whether a job's metrics are this node's. A job that has no coordinator falls to one node, by the view
// that all share.
func (n *Node) reports(view cluster.View, e entry) bool {
	if owner, owned := e.liveOwner(view); owned {
		return owner.Name == n.Name()
	}
	return preferredNode(view, e.Home, e.Name) == n.Name()
}
