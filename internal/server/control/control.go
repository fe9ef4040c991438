// Package control says what the HTTP API can ask of a process that runs jobs, be it a node or `weir run`.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

// Service is what any node of a cluster can do for all of it, and what a job that runs alone can do for itself.
type Service interface {
	// Healthy returns nil while this node is in touch with its cluster.
	Healthy() error
	// Submit starts a job or updates it, and returns once that is recorded. A bad job or a refused edit gives
	// [job.Problems], and the running version goes on.
	Submit(ctx context.Context, s Submission) (JobInfo, error)
	// Jobs lists the jobs by name.
	Jobs(ctx context.Context) ([]JobInfo, error)
	Job(ctx context.Context, name string) (JobInfo, error)
	// Nodes lists the live nodes by name.
	Nodes(ctx context.Context) ([]NodeInfo, error)
	// Stop returns when the job has ended. Its state is kept, and submitting it again resumes it.
	Stop(ctx context.Context, name string) (JobInfo, error)
	// Remove stops the job and deletes it with its state.
	Remove(ctx context.Context, name string) error

	// FollowOutput gives take each write of a run's standard output, from as far back as is kept, and returns when that
	// run has ended and all is given.
	FollowOutput(ctx context.Context, name, run string, take func(Output) error) error
	// Reported lists the jobs whose metrics this node gives, and no other does. It asks nobody.
	Reported() []status.Status
	// History is empty for a job that is not running.
	History(ctx context.Context, name string) (status.History, error)
	// Browse reads a running job's memory, and otherwise its last commit.
	Browse(ctx context.Context, name string, browsing inspect.Browsing) (inspect.Results, error)
	// RecentLetters gives dead letters, newest first.
	RecentLetters(ctx context.Context, name string, skip, limit int) ([]json.RawMessage, error)
	// Replay feeds a job's dead letters in again, and returns when that is committed.
	Replay(ctx context.Context, name string) (status.Replayed, error)
	// Saved, WriteRows, WriteLetters and WriteBackup read the job's last commit, but for rows that a running job is asked
	// for by key.
	Saved(ctx context.Context, name string) (job.Saved, error)
	WriteRows(ctx context.Context, w io.Writer, name string, query inspect.Query) error
	WriteLetters(ctx context.Context, w io.Writer, name string) error
	WriteBackup(ctx context.Context, w io.Writer, name string) error
	// Upload stores a backup, and returns what to put in [Submission.Restore].
	Upload(ctx context.Context, backup io.Reader) (string, error)
}

// What errors of a [Service] may wrap. Any other is the cluster's own trouble, and the call may be tried again.
var (
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the request does not fit the jobs that there are.
	ErrConflict = errors.New("conflict")
	// ErrBadRequest means that something other than the job file is wrong with the request.
	ErrBadRequest = errors.New("bad request")
)

// described is one of the service's errors in words of its own.
type described struct {
	kind error
	text string
}

func (d described) Error() string { return d.text }
func (d described) Unwrap() error { return d.kind }

// Conflict makes an [ErrConflict].
func Conflict(format string, args ...any) error {
	return described{ErrConflict, fmt.Sprintf(format, args...)}
}

// BadRequest makes an [ErrBadRequest].
func BadRequest(format string, args ...any) error {
	return described{ErrBadRequest, fmt.Sprintf(format, args...)}
}

// NoSuchJob makes an [ErrNotFound] that offers the nearest of the names that there are.
func NoSuchJob(name string, names []string) error {
	return described{ErrNotFound, fmt.Sprintf("there is no job %q%s", name, suggest.Suggest(name, names))}
}

// ErrBatchReplay refuses to replay the letters of a batch job.
var ErrBatchReplay = Conflict("a batch job keeps no state to replay its dead letters into; mend the cause and run it again")

// Modes has the modes by their names in the API.
var Modes = map[string]spi.Mode{"follow": spi.Follow, "drain": spi.Drain, "once": spi.Once}

// Submission is a job as a client sends it.
type Submission struct {
	Source    string            `json:"source" doc:"The text of the job file."`
	File      string            `json:"file,omitempty" doc:"The job file's name as messages should show it; job.yaml by default."`
	Dir       string            `json:"dir,omitempty" doc:"The absolute folder of the job file, against which its relative paths are resolved; by default the node's working folder."`
	Variables map[string]string `json:"variables,omitempty" doc:"The values of the job file's variables. The node's own environment is never used."`
	Mode      string            `json:"mode,omitempty" enum:"follow,drain,once" doc:"How far the job reads; follow by default."`
	Reset     []string          `json:"reset,omitempty" doc:"Steps whose saved state is discarded, or all, or dead-letters."`
	Restore   string            `json:"restore,omitempty" doc:"The id of an uploaded backup, from which a job that has no state starts."`
	RequestID string            `json:"request_id,omitempty" doc:"Any text that no other submission has. If the job's last submission had it, the answer is that run's status, and nothing starts again."`
}

// JobInfo is a job's status, and how it was started. It holds nothing of the job's source or variables.
type JobInfo struct {
	status.Status
	Mode      string    `json:"mode" enum:"follow,drain,once"`
	RunID     string    `json:"run_id" doc:"Names the job's last submission."`
	Submitted time.Time `json:"submitted"`
	Node      string    `json:"node,omitempty" doc:"The node that coordinates the job."`
	ExitCode  *int      `json:"exit_code,omitempty" doc:"Once the job has ended, what weir run would have exited with."`
}

// Output is one write to a run's standard output, which holds whole rows.
type Output struct {
	// Position grows from write to write, and is the same on every node. Previous is the position of the write before,
	// or 0 if there is none or it is no longer kept.
	Position, Previous uint64
	Text               []byte
}

// NodeInfo describes a node.
type NodeInfo struct {
	Name      string   `json:"name"`
	Cores     int      `json:"cores"`
	KeyGroups int      `json:"key_groups" doc:"How many key groups the node owns, over all running jobs."`
	Jobs      []string `json:"jobs" doc:"The jobs that it coordinates."`
	Leaving   bool     `json:"leaving,omitempty"`
}

// Networked is a [Service] that is a node of a cluster.
type Networked interface {
	Traffic() Traffic
}

// Traffic is what a node has sent and received since its start.
type Traffic struct {
	// PutBytes and FetchedBytes are of the segments that went to and came from JetStream, by kind of segment.
	PutBytes, FetchedBytes map[string]int64
	// The rest counts the messages between this node's actors and those of other nodes.
	SentBytes, SentMessages         int64
	ReceivedBytes, ReceivedMessages int64
}
