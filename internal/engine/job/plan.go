package job

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
)

// Plan is a checked job. Records start at a producer (a receiver or a reducer), pass through a tree of stateless nodes
// in the actor that has them, and leave by edges to reducers and sinks.
type Plan struct {
	*Spec
	Once bool
	// Steps has every step in the order written. Each of the other lists is in an order that records can follow.
	Steps     []*Step
	Receivers []*Receiver
	Reducers  []*Reducer
	Sinks     []*Sink
	Clocks    []*Clock
	Watches   []*Watch

	registry *spi.Registry
}

// Step is what all steps have in common.
type Step struct {
	Index int // in Plan.Steps
	Name  string
	Kind  spi.Kind
	// Handle is how users name the step: its id, or its branch and name. No two steps share one.
	Handle string
	Line   int
	// FedBy has the handles of the steps that feed it.
	FedBy []string
	// Node is the [spi.Step.Node] of a receiver or sink. For a transform that reads a table, it is that of the table's
	// receiver, and ReadsTable is set.
	Node       string
	ReadsTable bool
	// HasTable is set for any transform with a table, also one that every node can read.
	HasTable bool
	// Derived says that the step is a sink's [spi.SinkPlan.Through], which nobody wrote.
	Derived bool
	// Shapes are the later reducers whose state its work goes into, and is not done again after an edit.
	Shapes []*Reducer

	// Number names the saved state of a receiver, reducer or sink. [Plan.Match] sets it.
	Number int
	id     string
	branch string
	// computes is what a reducer's state means, a receiver's source, or a sink's destination.
	computes string
	// via is [SavedStep.Via].
	via uint64
}

// Producer is the start of a tree of nodes.
type Producer struct {
	*Step
	// Root passes the producer's output on as it is.
	Root *Node
	// Edges are the leaves of the tree. No two go to one stage.
	Edges []*Edge
	// Sources are the receivers that its records come from.
	Sources []*Receiver
	// Reducer is nil for a receiver.
	Reducer *Reducer
}

// Receiver is a planned receiver.
type Receiver struct {
	Producer
	spi.ReceiverPlan
	Projection spi.Projection
}

// Stage is the end of some edges: a reducer, or the outbox of a sink.
type Stage struct {
	Inputs []*Edge
	// InOrder says that what comes from a receiver must be applied in the order read.
	InOrder bool
}

// Reducer is a planned reducer.
type Reducer struct {
	Producer
	Stage
	keyed.ReducerPlan
	// Clocks are the event clocks whose least watermark closes its windows.
	Clocks []*Clock
	// Keep is the longest that those keep a closed window.
	Keep time.Duration
	// Lag is how far its watermark is held behind theirs, for the [keyed.ReducerPlan.Delay] of the reducers before it.
	Lag time.Duration
	// Slots numbers the plan's Parts. [Plan.Match] sets it.
	Slots []int
	// MustSkipUnchanged says that an edge relies on the plan's SkipsUnchanged.
	MustSkipUnchanged bool

	// path is where those of its edges start, and is nil if they can have none.
	path  *Path
	zoned bool
}

// Sink is a planned sink.
type Sink struct {
	*Step
	Stage
	spi.SinkPlan
	// Lost are the reducers whose rows it is yet to remove. [Plan.Match] sets it.
	Lost []LostInput
	// Owner is [spi.SinkEnv.Owner]. [Plan.Match] sets it.
	Owner string
	// Given lists the fields that its rows are known to have. It is never nil.
	Given []string
	// ByFields says that it is no table, and that its readers know a row only by its fields.
	ByFields bool
	// Picked is [spi.EncodingSink.Picked].
	Picked []string
	// Replan, if set, plans it again, for its own input or for rows of these fields, and with or without a column that
	// marks removed rows. It is for a sink whose columns are fixed when it is planned, since an edit or a failed step can
	// remove any result.
	Replan func(fields []string, marks bool) (spi.SinkPlan, error)
	// Marks says that the plan of such a sink has that column already.
	Marks bool
}

// Look spells out where the sink puts rows and what it keeps of them. When it changes, the current rows are sent again.
func (s *Sink) Look() string { return fmt.Sprintf("%q %q %q", s.computes, s.Shows, s.Picked) }

// Clock is a planned `time` step.
type Clock struct {
	*Step
	Field                       string
	Disorder, Idle, Keep, Ahead time.Duration
	NewParser                   func() *timetext.Parser
	// Parts are the producers whose records pass through it.
	Parts []*Producer
}

// Node is one stateless step on the way from one producer. At most one of Transform, Clock and Edge is set.
type Node struct {
	Step      *Step
	Transform *spi.TransformPlan
	Clock     *Clock
	Edge      *Edge
	Next      []*Node
	// Wanted is what the nodes after this one look at.
	Wanted spi.Projection
	// Watches are fields to look out for in the node's output.
	Watches []*Watch
	// Reentry says that a dead letter of a later step holds the record as it left this node.
	Reentry bool
}

// Edge leads from a producer to a stage. One of Reducer and Sink is set.
type Edge struct {
	From *Producer
	// Last is the step that gives the edge its rows, which may be the producer.
	Last    *Step
	Reducer *Reducer
	Input   int
	Sink    *Sink
	// Fields are those of the rows that get here, if the plan knows them.
	Fields []string
	// EventTime says that rows get here with event times.
	EventTime bool
	// Identified says that rows get here with IDs, to which Tag is added to keep the streams of a union apart.
	Identified bool
	Tag        string
	// Splits is the number of steps along the edge that may make several records of one.
	Splits int
	merged bool // it has come in by a union
	// Names are the fields that, with the window, tell the rows apart. It is nil if no fields do.
	Names []string
	// Remembers says that the rows last sent for each identity are kept, because they may have to be taken back.
	Remembers bool
	tracing   *tracing
	// Repeats says that a sink also gets the rows that are emitted again unchanged.
	Repeats bool
	// Recipe spells out the steps along the edge. When it changes, the producer's current rows are sent again.
	Recipe string
	// Code does the same for what options do not show: the steps' [spi.TransformPlan.Code].
	Code string
	// trail has the transforms since the first reducer on the way, also those before later ones.
	trail []passedStep
}

// To returns the step that the edge leads to.
func (e *Edge) To() *Step {
	if e.Sink != nil {
		return e.Sink.Step
	}
	return e.Reducer.Step
}

// Watch is a field that a step needs and that only the input can show to exist.
type Watch struct {
	Index int // in Plan.Watches
	Step  *Step
	Field string
}
