package spi

import (
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
)

// Step is one step of a job, with its options filled in.
type Step struct {
	// Name is the name under which the step is registered.
	Name string
	// Options is a pointer to the step's struct.
	Options any
	// ID, if set, names the step's saved state, which is otherwise known by what the step computes.
	ID string
	// Node is where a receiver or sink runs in a cluster: a node's name, or [AnyNode]. By default, a step that touches
	// a local path or port runs on the node that took the job.
	Node string
	// Line is where the step stands in its job file, and OptionLines where its options do. Both may be empty.
	Line        int
	OptionLines map[string]int
}

// AnyNode says that every node sees the same paths and addresses.
const AnyNode = "any"

// Steps is a chain of steps. An option of this type holds further steps, the first of which receives.
type Steps []Step

// Planner tells a step where it stands.
type Planner struct {
	Job   string
	Zone  *time.Location
	Batch time.Duration
	// Once says that the job runs as a batch job, in which no row is ever replaced or removed.
	Once bool
	// Input is what the step gets. It is empty for a receiver.
	Input Stream
	// Second is the second input of a step that has two, such as a join.
	Second Stream
	// Registry has the formats and steps of this binary.
	Registry *Registry
	// Answers is for the engine, which keeps in it what plugin programs have said of their options. It may be nil.
	Answers *protocol.Answers
}

// Reach says on which nodes of a cluster a step can run with the same effect.
type Reach uint8

// The reaches.
const (
	// OneNode is the reach of a step that touches a local path or port.
	OneNode Reach = iota
	// EveryNode is the reach of a step that only talks to a server elsewhere.
	EveryNode
	// Console is the reach of a sink that writes to the job's standard output.
	Console
)
