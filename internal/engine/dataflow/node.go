package dataflow

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// frame is a block on its way through a pipeline, linked to the blocks that it was made from.
type frame struct {
	record.Block
	// node gave the block.
	node   *node
	parent *frame
	// from has the parent's row for each row, or is nil if they are the same.
	from []int32
}

func (f *frame) parentRow(row int) int {
	if f.from == nil {
		return row
	}
	return int(f.from[row])
}

// root returns the frame of the producer's block.
func (f *frame) root() *frame {
	for f.parent != nil {
		f = f.parent
	}
	return f
}

// rootRow returns the producer's row that a row came from.
func (f *frame) rootRow(row int) int {
	for ; f.parent != nil; f = f.parent {
		row = f.parentRow(row)
	}
	return row
}

// node is a running [job.Node]. It is the [spi.Output] of its step.
type node struct {
	*job.Node
	pipeline *pipeline
	next     []*node
	// run is nil for a node that passes blocks on as they are.
	run func(in *frame)
	fieldChecks

	in  *frame
	out frame
	// accounted counts the rows of in that have been passed on or rejected. lastRow is the last that was passed on, and
	// parts is how many rows that one has been split into so far.
	accounted, lastRow, parts int

	// These are buffers for out.
	times, starts []int64
	ids           []string
	idBytes       []byte
	scratch       []record.Value
}

func newNode(p *pipeline, plan *job.Node) *node {
	return &node{Node: plan, pipeline: p, fieldChecks: newFieldChecks(plan, p.env.Saved)}
}

func (n *node) counts() *checkpoint.Counts { return n.pipeline.recorder.Count(n.Step) }

func (n *node) isOnRoute() bool { return n.pipeline.how.route == nil || n.pipeline.how.route[n] }

// pathTo returns the nodes after n that lead to a step, with the step's own.
func (n *node) pathTo(handle string) []*node {
	for _, next := range n.next {
		if next.Step.Handle == handle {
			return []*node{next}
		}
		if rest := next.pathTo(handle); rest != nil {
			return append([]*node{next}, rest...)
		}
	}
	return nil
}

// pass hands the node's output to the next nodes.
func (n *node) pass() {
	if len(n.unseen) > 0 {
		n.watchFields()
	}
	for _, next := range n.next {
		if next.isOnRoute() {
			next.receive(&n.out)
		}
	}
}

func (n *node) receive(in *frame) {
	n.in = in
	n.accounted = 0
	n.lastRow = -1
	if n.refusesHeader() {
		return
	}
	// An edge counts only the rows that it sends.
	if n.Edge == nil {
		n.counts().In += int64(in.Len)
	}
	if n.run == nil {
		n.Emit(&in.Block, nil)
		return
	}
	n.run(in)
}

// Emit implements [spi.Output].
func (n *node) Emit(block *record.Block, from []int32) {
	if block.Len == 0 {
		return
	}
	in := n.in
	n.out = frame{Block: *block, node: n, parent: in, from: from}
	n.out.Times = inherit(&n.times, in.Times, from)
	n.out.Starts = inherit(&n.starts, in.Starts, from)
	n.out.IDs = inherit(&n.ids, in.IDs, from)
	if in.IDs != nil && n.Transform != nil && n.Transform.Splits {
		n.numberParts()
	}
	n.account(block.Len, from)
	n.pass()
}

// inherit returns, for each row of a step's output, what the input has for the row that it came from.
func inherit[T any](buffer *[]T, input []T, from []int32) []T {
	if from == nil || input == nil {
		return input
	}
	*buffer = record.Gather(*buffer, input, from)
	return *buffer
}

// account counts rows as output, and the distinct rows that they came from as accounted for.
func (n *node) account(rows int, from []int32) {
	n.counts().Out += int64(rows)
	if from == nil {
		n.accounted += rows
		return
	}
	last := int32(n.lastRow)
	var distinct int32
	for _, row := range from {
		distinct += min(row-last, 1)
		last = row
	}
	n.accounted += int(distinct)
	n.lastRow = int(last)
}

// numberParts gives each part of a split row an ID of its own, which is [job.SplitIDBytes] longer.
func (n *node) numberParts() {
	inherited := n.out.IDs
	last := n.lastRow
	n.ids = slices.Grow(n.ids[:0], len(inherited))[:len(inherited)]
	n.idBytes = n.idBytes[:0]
	for row, id := range inherited {
		if source := n.out.parentRow(row); source != last {
			last = source
			n.parts = 0
		}
		start := len(n.idBytes)
		n.idBytes = append(n.idBytes, id...)
		n.idBytes = binary.BigEndian.AppendUint32(n.idBytes, uint32(n.parts))
		n.ids[row] = record.View(n.idBytes[start:])
		n.parts++
	}
	n.out.IDs = n.ids
}

// Reject implements [spi.Output].
func (n *node) Reject(row int, reason error) {
	n.accounted++
	if p := n.pipeline; !p.how.muted {
		p.recorder.DeadLetter(n.Step, reason, p.deadLetter(n.in, row))
	}
}

// transform runs a stateless step at a node.
type transform struct {
	node   *node
	mapper spi.Mapper
	zone   zoneWatch
}

func openTransform(n *node) (*transform, error) {
	env := n.pipeline.env
	mapper, err := n.Transform.New(env.Context, &spi.TransformEnv{
		Log:     env.log(n.Step),
		Wanted:  n.Wanted,
		Outages: env.Outages(n.Step),
	})
	return &transform{node: n, mapper: mapper, zone: newZoneWatch(n, n.Transform.Reads, nil)}, err
}

func (t *transform) run(in *frame) {
	n := t.node
	if len(n.Step.Shapes) > 0 {
		t.zone.look(&in.Block)
	}
	if err := t.mapper.Map(&in.Block, n); err != nil {
		panic(fmt.Errorf("%s: %w", n.Step.Handle, err))
	}
	n.counts().Filtered += int64(in.Len - n.accounted)
}
