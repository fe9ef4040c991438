package dataflow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/record"
)

// fieldChecks is how a node notices that its records lack a field which the job names.
type fieldChecks struct {
	// unseen has the watches whose field no record of the node's output has had. Those in reported have been missed
	// once, which the coordinator has been told.
	unseen, reported []*job.Watch
	// columns are those that the node's input must have from a header.
	columns []string
}

func newFieldChecks(plan *job.Node, saved *checkpoint.Checkpoint) fieldChecks {
	wasSeen := func(w *job.Watch) bool { return saved.Has(checkpoint.SeenKey(w)) }
	return fieldChecks{unseen: slices.DeleteFunc(slices.Clone(plan.Watches), wasSeen)}
}

// watchFields looks in the node's output for the fields that no record has had so far.
func (n *node) watchFields() {
	isPresent := func(v record.Value) bool { return !v.IsMissing() }
	n.unseen = slices.DeleteFunc(n.unseen, func(w *job.Watch) bool {
		if slices.ContainsFunc(n.out.Column(w.Field, &n.scratch), isPresent) {
			n.pipeline.recorder.Sighting(epoch.FieldSighting{Watch: w.Index, Seen: true})
			return true
		}
		if !slices.Contains(n.reported, w) {
			n.reportMissing(w)
		}
		return false
	})
}

func (n *node) reportMissing(w *job.Watch) {
	p := n.pipeline
	n.reported = append(n.reported, w)
	headed := p.how.headed && n == p.root
	p.recorder.Sighting(epoch.FieldSighting{Watch: w.Index, Headed: headed, Others: n.fieldNames()})
	if headed {
		// The job will fail for it, and need not read a whole batch first.
		p.env.Exchange.Cut(p.epoch)
	}
}

// fieldNames lists the fields of the first record in the node's output, with those one level down.
func (n *node) fieldNames() []string {
	whole := n.out.Record(0)
	if n == n.pipeline.root {
		whole, _ = n.pipeline.how.source(&n.out.Block, 0)
	}
	var names []string
	for _, field := range whole.Fields() {
		if !field.Value.IsMissing() {
			names = append(names, strings.Clone(field.Name))
		}
		for _, inner := range field.Value.Fields() {
			names = append(names, field.Name+"."+inner.Name)
		}
	}
	return names
}

// requireColumns tells each step under a header which columns it needs, as far down as the header decides the fields.
// One file may lack a column that another had, and its rows must not pass for rows of empty cells.
func (n *node) requireColumns(above []*job.Watch) {
	for _, w := range above {
		if w.Step == n.Step {
			n.columns = append(n.columns, w.Field)
		}
	}
	if t := n.Transform; t != nil && !t.Known && !t.Uniform {
		return
	}
	for _, next := range n.next {
		next.requireColumns(slices.Concat(above, n.Watches))
	}
}

// refusesHeader makes dead letters of all the node's input, if that lacks a column which the step needs.
func (n *node) refusesHeader() bool {
	for _, column := range n.columns {
		holdsColumn := func(field string) bool { return record.Within(column, field) }
		if slices.ContainsFunc(n.in.Fields, holdsColumn) {
			continue
		}
		reason := fmt.Errorf("the header has no column %q; if it may be absent, fill it in with `set` and `??`; "+
			"if the file has no header, its first row was taken for one, and it needs `columns`", column)
		n.counts().In += int64(n.in.Len)
		for row := range n.in.Len {
			n.Reject(row, reason)
		}
		return true
	}
	return false
}
