package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
)

// Plan is a checked job. Records start at a producer (a receiver or a reducer), pass through a tree of stateless nodes
// in the actor that holds them, and leave the tree by edges to reducers and sinks.
type Plan struct {
	*Spec
	// Once is true for a batch job, which ends with its input.
	Once bool
	// Steps has every step in the order written. In the other lists, a step comes after the steps that feed it.
	Steps     []*Step
	Receivers []*Receiver
	Reducers  []*Reducer
	Sinks     []*Sink
	Clocks    []*Clock
	Watches   []*Watch

	registry *spi.Registry
}

// SinkAt returns the sink with an index into Steps.
func (p *Plan) SinkAt(step int) *Sink {
	return p.Sinks[slices.IndexFunc(p.Sinks, func(s *Sink) bool { return s.Index == step })]
}

// Step is what all steps have in common.
type Step struct {
	Index int // in Plan.Steps
	Name  string
	Kind  spi.Kind
	// Handle is how users name the step: by its id, or by its branch and name. No two steps share a handle.
	Handle string
	Line   int
	// FedBy has the handles of the steps that feed this step.
	FedBy []string
	// Node is the [spi.Step.Node] of a receiver or sink. A transform that reads a table has the Node of the table's
	// receiver, and has ReadsTable set.
	Node       string
	ReadsTable bool
	// HasTable is true for any transform with a table, even a table that every node can read.
	HasTable bool
	// Derived is true for a reducer that the author did not write, but a sink asked for in [spi.SinkPlan.Through].
	Derived bool
	// Shapes lists the later reducers whose state holds this step's work, which an edit will not redo. See [influence].
	Shapes []*Reducer

	// Number identifies the saved state of a receiver, reducer or sink. [Plan.Match] sets it.
	Number int
	id     string
	branch string
	// computes is [SavedStep.Computes], and via is [SavedStep.Via].
	computes string
	via      uint64
}

// Producer is a receiver or a reducer, seen as the start of a tree of nodes.
type Producer struct {
	*Step
	// Root passes the producer's output on as it is.
	Root *Node
	// Edges are the leaves of the tree. No two edges of a producer go to the same stage.
	Edges []*Edge
	// Sources are the receivers that the producer's records come from.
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

// Stage is where edges end: a reducer, or the outbox of a sink.
type Stage struct {
	Inputs []*Edge
	// InOrder is true if a receiver's records must be applied in the order in which they were read.
	InOrder bool
}

// Reducer is a planned reducer.
type Reducer struct {
	Producer
	Stage
	keyed.ReducerPlan
	// Clocks are the event clocks whose lowest watermark closes the reducer's windows.
	Clocks []*Clock
	// Keep is the longest time for which any of those clocks keeps a closed window.
	Keep time.Duration
	// Lag is how far the reducer's watermark is held behind that of the clocks, so that it waits for the
	// [keyed.ReducerPlan.Delay] of earlier reducers.
	Lag time.Duration
	// Slots gives each of the plan's Parts its index in the saved state. [Plan.Match] sets it.
	Slots []int
	// Serial is true if a single operator owns all key groups, and applies the messages in the order in which they come.
	// [Plan.Match] may change it.
	Serial bool
	// MustSkipUnchanged is true if an edge keeps no copy of its rows, and so relies on the reducer to leave out the
	// rows that have not changed.
	MustSkipUnchanged bool

	// path is the part of a [Path] that describes this reducer. It is nil if the reducer's edges can have no path.
	path *Path
	// zoned is true if the plan shows that the reducer's state depends on the job's time zone.
	zoned bool
}

// Sink is a planned sink.
type Sink struct {
	*Step
	Stage
	spi.SinkPlan
	// Lost lists the former inputs whose rows the sink has yet to remove. [Plan.Match] sets it.
	Lost []LostInput
	// Owner is [spi.SinkEnv.Owner]. [Plan.Match] sets it.
	Owner string
	// Given lists the fields that the sink's rows are known to have. The list is never nil.
	Given []string
	// ByFields is true if the sink is not a table, and its readers can identify a row only by the row's fields.
	ByFields bool
	// Picked is [spi.EncodingSink.Picked].
	Picked []string
	// Replan is set for a sink whose columns are fixed at planning. An edit or a failed step can remove any result, so
	// such a sink may later need other columns. Replan plans the sink again for rows with the given fields, or for its
	// own input if fields is nil. If marks is true, the new plan has a column that marks removed rows.
	Replan func(fields []string, marks bool) (spi.SinkPlan, error)
	// Marks is true if a sink that has Replan was already planned with the column that marks removed rows.
	Marks bool
}

// Look describes where the sink puts rows and which parts of them it keeps. When an edit changes the description, the
// current rows are sent again.
func (s *Sink) Look() string { return fmt.Sprintf("%q %q %q", s.computes, s.Shows, s.Picked) }

// Clock is a planned `time` step.
type Clock struct {
	*Step
	Field                       string
	Disorder, Idle, Keep, Ahead time.Duration
	NewParser                   func() *timetext.Parser
	// Parts are the producers whose records pass through the clock.
	Parts []*Producer
}

// Node is one stateless step in one producer's tree. At most one of Transform, Clock and Edge is set.
type Node struct {
	Step      *Step
	Transform *spi.TransformPlan
	Clock     *Clock
	Edge      *Edge
	Next      []*Node
	// Wanted has the fields that later nodes read.
	Wanted spi.Projection
	// Watches are the required fields to look for in the node's output.
	Watches []*Watch
	// Reentry is true if the dead letter of a later step holds the record as it left this node. A replay then feeds
	// the record in after this node.
	Reentry bool
}

// Edge leads from a producer to a stage. Exactly one of Reducer and Sink is set.
type Edge struct {
	From *Producer
	// Last is the last step before the stage, which may be the producer itself.
	Last    *Step
	Reducer *Reducer
	// Input is 1 for the second side of a join, and otherwise 0.
	Input int
	Sink  *Sink
	// Fields lists the fields of the rows that reach the stage. It is nil if the plan does not know them.
	Fields []string
	// EventTime is true if the rows have event times.
	EventTime bool
	// Identified is true if the rows have IDs. Tag is added to each ID, to keep the streams of a union apart.
	Identified bool
	Tag        string
	// Splits counts the steps along the edge that may turn one record into several.
	Splits int
	// Names lists the fields that, together with the window, tell the rows apart. It is nil if no fields do.
	Names []string
	// Remembers is true if the edge needs a retraction cache: a copy of the rows last sent for each ID, from which
	// those rows can be retracted.
	Remembers bool
	// Repeats is true if a sink also gets the rows that are emitted again unchanged.
	Repeats bool
	// Recipe describes the steps along the edge by their options. When an edit changes the recipe, the producer's
	// current rows are sent again.
	Recipe string
	// Code is like Recipe, for what options do not show: the steps' [spi.TransformPlan.Code].
	Code string

	merged  bool     // the edge is the second stream of a union
	tracing *tracing // nil if the edge can have no [Path]
	// trail has every transform since the first reducer upstream, even those before a later reducer.
	trail []passedStep
}

// To returns the step that the edge leads to.
func (e *Edge) To() *Step {
	if e.Sink != nil {
		return e.Sink.Step
	}
	return e.Reducer.Step
}

// Watch is a field that a step requires, but that the plan cannot prove to exist. The engine looks for the field in the
// input, so that it can report a field that no record has.
type Watch struct {
	Index int // in Plan.Watches
	Step  *Step
	Field string
}
