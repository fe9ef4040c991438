package node

import (
	"encoding/json"
	"maps"
	"strings"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/internal/server/cluster"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// Each job has two records: what its users want, which any node writes for them, and what has come of it, which only
// its owner writes. The owner is the node that has its coordinator.
const (
	jobKeys   = "job."
	ownerKeys = "owner."
)

// jobRecord is a job as it was last submitted.
type jobRecord struct {
	Name string `json:"name"`
	control.Submission
	// Secrets holds the submission's Source and Variables, encrypted.
	Secrets []byte `json:"secrets,omitempty"`
	// State names the job's store, and Run this submission.
	State     string    `json:"state"`
	Run       string    `json:"run"`
	Submitted time.Time `json:"submitted"`
	// Needs lists what a node must have to run it.
	Needs []string `json:"needs"`
	// Answers stand in for a plugin program that is failing when a node plans the job.
	Answers protocol.Answers `json:"answers,omitzero"`
	// Home is the node that took the job.
	Home    string `json:"home"`
	Stopped bool   `json:"stopped,omitempty"`
	// Replaying marks a run that reads nothing, replays the dead letters and stops.
	Replaying bool `json:"replaying,omitempty"`
}

// ownership says who runs a job and where, or how its run has ended.
type ownership struct {
	// Node is empty while nobody runs the job.
	Node        string           `json:"node,omitempty"`
	Incarnation string           `json:"incarnation,omitempty"`
	Placement   actors.Placement `json:"placement"`
	// Assigned is the last placement that had slots, with only those and their key groups. It outlasts a run, since the
	// nodes keep their copies of the state.
	Assigned actors.Placement `json:"assigned,omitzero"`
	// Listeners has the node that last had each receiver with a spool, by handle.
	Listeners map[string]string `json:"listeners,omitempty"`
	// Spools has the nodes on which each spool may hold input, by [jobRecord.spoolKey].
	Spools map[string][]string `json:"spools,omitempty"`
	Ended  *ending             `json:"ended,omitempty"`
	// Stamp makes each write differ from any other.
	Stamp string `json:"stamp"`
}

type ending struct {
	Run      string        `json:"run"`
	Status   status.Status `json:"status"`
	ExitCode int           `json:"exit_code"`
	// Replayed is how many letters a run that was only for them has fed in, if it got through them all.
	Replayed *int64 `json:"replayed,omitempty"`
}

// damaged reports whether there is an ending, and the run failed on damaged state.
func (e *ending) damaged() bool {
	return e != nil && strings.Contains(e.Status.Error, persistence.ErrDamaged.Error())
}

// entry is a job's two records, with their revisions. Its Name is empty if there is no such job.
type entry struct {
	jobRecord
	owner                      ownership
	jobRevision, ownerRevision uint64
}

func jobKey(name string) string   { return jobKeys + cluster.KeyPart(name) }
func ownerKey(name string) string { return ownerKeys + cluster.KeyPart(name) }

func newEntry(wanted, owned cluster.Record) entry {
	e := entry{jobRevision: wanted.Revision, ownerRevision: owned.Revision}
	// A missing or deleted record leaves the zero value.
	_, _ = json.Unmarshal(wanted.Value, &e.jobRecord), json.Unmarshal(owned.Value, &e.owner)
	return e
}

func entryIn(view cluster.View, name string) entry {
	return newEntry(view.Records[jobKey(name)], view.Records[ownerKey(name)])
}

func entriesIn(view cluster.View) map[string]entry {
	entries := map[string]entry{}
	for key, record := range view.Records {
		if part, isJob := strings.CutPrefix(key, jobKeys); isJob && len(record.Value) > 0 {
			e := newEntry(record, view.Records[ownerKeys+part])
			entries[e.Name] = e
		}
	}
	return entries
}

func (e entry) ended() bool { return e.owner.Ended != nil && e.owner.Ended.Run == e.Run }

// liveOwner returns the owner, if that very process is alive.
func (e entry) liveOwner(view cluster.View) (cluster.Member, bool) {
	member, alive := view.Members[e.owner.Node]
	return member, alive && member.Incarnation == e.owner.Incarnation
}

// planner returns a function that plans the job.
func (n *Node) planner(j jobRecord) func() (*job.Plan, error) {
	return func() (*job.Plan, error) {
		opened, _, err := n.decrypted(j)
		if err != nil {
			return nil, err
		}
		return planOf(opened.Submission, j.Answers)
	}
}

func planOf(s control.Submission, earlier protocol.Answers) (*job.Plan, error) {
	spec, err := jobfile.Parse(s.File, []byte(s.Source), s.Dir, spi.Default, func(name string) (string, bool) {
		value, set := s.Variables[name]
		return value, set
	})
	if spec != nil {
		spec.Answers = &protocol.Answers{Given: maps.Clone(earlier.Given)}
	}
	return job.PlanLoaded(spec, err, spi.Default, control.Modes[s.Mode] == spi.Once)
}

func (n *Node) config(j jobRecord, plan *job.Plan, store *cluster.Store, peers actors.Peers) actors.Config {
	config := actors.Config{
		Plan: plan, Store: store, Cluster: peers, Dir: n.jobDir(j), Mode: control.Modes[j.Mode], Reset: j.Reset, RunID: j.Run,
		Cores: n.options.Cores, Memory: n.options.Memory, Log: n.options.Log.With("job", j.Name),
	}
	if j.Replaying {
		config.Mode, config.ReadNothing = spi.Follow, true
	}
	return config
}
