// Package status says how a job is doing. The job's actors tell a [Tracker] what they see, and the commands, the API and
// the metrics read the [Status] that it puts together.
package status

import (
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/plugin/spi"
)

// Status is how a job is doing, as of its last commit. Counts cover the life of its state.
type Status struct {
	Name string `json:"name"`
	// State is running, stopped, finished or failed.
	State string `json:"state"`
	Error string `json:"error,omitempty"`
	// Batch counts the batches that have ended, and Interval is the length of one in seconds.
	Batch    uint64  `json:"batch"`
	Interval float64 `json:"interval_seconds"`
	// LastBatch is the last that this node has seen end, and ProcessingSeconds the sum of all their processing times.
	LastBatch         Batch   `json:"last_batch,omitzero"`
	ProcessingSeconds float64 `json:"processing_seconds,omitempty"`
	// Paused says why no input is being read, if that is so.
	Paused string `json:"paused,omitempty"`
	// Storage has the outages of what holds the job's state, if it has had any.
	Storage []StorageHealth `json:"storage,omitempty"`
	// Waiting says that none of its steps is running, because a node or its coordinator is missing.
	Waiting bool `json:"waiting,omitempty"`
	// Stale is set while the figures are not current.
	Stale *Stale `json:"stale,omitempty"`
	// RateSeconds is the time that the steps' rates cover, and Bottleneck names a step that was busy for nearly all of it.
	RateSeconds float64      `json:"rate_seconds,omitempty"`
	Bottleneck  string       `json:"bottleneck,omitempty"`
	Warnings    []string     `json:"warnings,omitempty"`
	DeadLetters int64        `json:"dead_letters"`
	Steps       []StepStatus `json:"steps"`
	// Run covers this run alone.
	Run RunStatus `json:"run"`
}

// RunStatus is what one run has done.
type RunStatus struct {
	Read    int64 `json:"read"`
	Written int64 `json:"written"`
	Dead    int64 `json:"dead"`
	// FirstDead describes its first few dead letters.
	FirstDead []string `json:"first_dead,omitempty"`
}

// StepStatus is one step's part of a [Status].
type StepStatus struct {
	Step string   `json:"step"`
	Kind spi.Kind `json:"kind"`
	// Inputs names the steps that feed it.
	Inputs []string `json:"inputs,omitempty"`
	// Target is a receiver's source or a sink's destination, and Promise what that holds after a crash.
	Target  string      `json:"target,omitempty"`
	Promise spi.Promise `json:"promise,omitempty"`
	// HasResults says that the step has rows which can be looked up, and Final that they are what the job gives.
	HasResults bool `json:"has_results,omitempty"`
	Final      bool `json:"final,omitempty"`
	checkpoint.Counts
	// Used is the rest of its balance: what it has passed on, taken into its state, or written. Waiting is what a sink
	// has yet to write. In is the sum of these two, Filtered and Dead.
	Used    int64 `json:"used"`
	Waiting int64 `json:"waiting,omitempty"`
	// Keys is the number of entries in a reducer's state, and StateBytes their size.
	Keys       int64 `json:"keys,omitempty"`
	StateBytes int64 `json:"state_bytes,omitempty"`
	// Watermark is where a `time` step stands.
	Watermark time.Time `json:"watermark,omitzero"`
	// Backlog is the size of a sink's output that it has not yet made durable.
	Backlog int64 `json:"backlog_bytes,omitempty"`
	// Outside says that the step depends on something outside the job, so that its Health tells something.
	Outside bool `json:"outside,omitempty"`
	Health
	Flow
	// Rate is missing until a batch has ended, and while the job is not running.
	Rate *Rate `json:"rate,omitempty"`
}

// Flow is how a step is keeping up in this run. It does not wait for commits.
type Flow struct {
	// ReadBytes is how much a receiver has read. Unread is its lag in records, and UnreadBytes in bytes, where it can tell.
	ReadBytes   int64 `json:"read_bytes,omitempty"`
	Unread      int64 `json:"unread,omitempty"`
	UnreadBytes int64 `json:"unread_bytes,omitempty"`
	// HeldSeconds is how long back-pressure has kept a receiver from reading.
	HeldSeconds float64 `json:"held_seconds,omitempty"`
	// BusySeconds is how long a sink has been writing, or each of a reducer's actors working.
	BusySeconds float64 `json:"busy_seconds,omitempty"`
	// Sent is how many rows a sink's destination has taken, durable or not, and SentBy its BusySeconds at the last.
	Sent   int64   `json:"sent,omitempty"`
	SentBy float64 `json:"-" cbor:"sent_by"`
}

func (f Flow) plus(other Flow) Flow {
	return Flow{
		ReadBytes:   f.ReadBytes + other.ReadBytes,
		Unread:      f.Unread + other.Unread,
		UnreadBytes: f.UnreadBytes + other.UnreadBytes,
		HeldSeconds: f.HeldSeconds + other.HeldSeconds,
		BusySeconds: f.BusySeconds + other.BusySeconds,
		Sent:        f.Sent + other.Sent,
		SentBy:      f.SentBy + other.SentBy,
	}
}

// The values of [Status.State].
const (
	running  = "running"
	stopped  = "stopped"
	finished = "finished"
	failed   = "failed"
)
