package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

// flow is what the builder knows of a stream at one point of the job.
type flow struct {
	spi.Stream
	// ends has one end for each producer that feeds the stream. There are several after a union.
	ends   []end
	clocks []*Clock
	// lag is how far rows may be behind the watermark of the clocks without being late.
	lag time.Duration
	// finished is true if the last step was a sink or a fork.
	finished bool
	// broken is true if an earlier step has a problem, so that nothing is known of the stream.
	broken bool
}

func anyBroken(flows []flow) bool {
	return slices.ContainsFunc(flows, func(f flow) bool { return f.broken })
}

// end is the node of one producer's tree to which a flow's next step is attached. An end becomes an [Edge] when the
// flow reaches a stage, and the fields without a comment mean what they mean there.
type end struct {
	producer *Producer
	node     *Node
	// altered is true if the rows have passed through a transform since the producer.
	altered bool
	// influences has what each earlier step has decided about the records.
	influences []influence

	eventTime  bool
	identified bool
	merged     bool
	splits     int
	recipe     string
	code       string
	tracing    *tracing
	trail      []passedStep
}

// lastStep returns the step whose output is at the end.
func (e *end) lastStep() *Step { return cmp.Or(e.node.Step, e.producer.Step) }

// feed adds the end's last step to the [Step.FedBy] of another step.
func (e *end) feed(to *Step) {
	if from := e.lastStep().Handle; !slices.Contains(to.FedBy, from) {
		to.FedBy = append(to.FedBy, from)
	}
}

// extend puts a copy of node at each end of the flow.
func (f flow) extend(node Node, step spi.Step) flow {
	f.ends = slices.Clone(f.ends)
	for i := range f.ends {
		e := &f.ends[i]
		next := node
		e.node.Next = append(e.node.Next, &next)
		e.feed(node.Step)
		e.node = &next
		e.recipe += recipe(step)
	}
	return f
}

// namesRows reports whether a field is part of the rows' identity: a key, or a bound of the window.
func (f flow) namesRows(field string) bool {
	return slices.Contains(f.By, field) || f.Windowed && windows.IsField(field)
}

// identityIncludes reports whether all the fields are part of the rows' identity, and so cannot change in a row.
func (f flow) identityIncludes(fields []string) bool {
	return f.Named && !slices.ContainsFunc(fields, func(field string) bool { return !f.namesRows(field) })
}

// names returns the [Edge.Names] of an edge that leaves the flow.
func (f flow) names() []string {
	lacks := func(name string) bool { return f.Fields != nil && !covers(f.Fields, name) }
	if !f.Identified || !f.Named || slices.ContainsFunc(f.By, lacks) {
		return nil
	}
	return append([]string{}, f.By...)
}
