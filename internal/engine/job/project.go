package job

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
)

// needs is what the nodes from some point of a tree onward read of a record.
type needs struct {
	// all is true if the nodes may read any field, not only those in fields.
	all    bool
	fields []string
	// required has the fields that must exist, and that no node watches for yet.
	required []Watch
	// text has the fields that are used as text, and values has the fields that are used as anything else.
	text, values []string
}

func (n *needs) merge(other needs) {
	n.all = n.all || other.all
	n.fields = slices.Concat(n.fields, other.fields)
	n.required = slices.Concat(n.required, other.required)
	n.text = slices.Concat(n.text, other.text)
	n.values = slices.Concat(n.values, other.values)
}

func (n *needs) projection() spi.Projection {
	text := slices.DeleteFunc(slices.Clone(n.text), func(name string) bool { return slices.Contains(n.values, name) })
	return spi.Projection{All: n.all, Fields: topLevel(n.fields), Text: text}
}

// usesBefore returns the fields of a transform's input that the afterReducer fields of its output come from.
func usesBefore(transform *spi.TransformPlan, names []string) (before []string) {
	for _, name := range names {
		if source, copied := transform.Copies[name]; copied {
			before = append(before, source)
		} else if source, trimmed := transform.Trims[name]; trimmed {
			before = append(before, source)
		} else if !transform.OnlyWrites && !slices.Contains(transform.Writes, name) {
			before = append(before, name)
		}
	}
	return before
}

func (n *needs) add(step *Step, reads spi.Reads) {
	n.all = n.all || !reads.Only
	n.fields = slices.Concat(n.fields, reads.Required, reads.Optional)
	n.text = slices.Concat(n.text, reads.Text)
	n.values = slices.Concat(n.values, reads.Values())
	for _, field := range reads.Required {
		n.required = append(n.required, Watch{Step: step, Field: field})
	}
}

// project works back from the edges to find which fields each decoder must give. It also decides where to watch for
// each required field: at the first node where the field could exist, so that a filter cannot hide it.
func (p *Plan) project() {
	// A reducer may pass fields on, so its input must also give every field that is named after the reducer.
	afterReducer := map[*Reducer]needs{}
	for _, r := range slices.Backward(p.Reducers) {
		n := p.needsOf(r.Root, afterReducer)
		afterReducer[r] = needs{fields: n.fields, text: n.text, values: n.values}
		if r.Output.Fields == nil {
			p.watch(r.Root, n.required)
		}
	}
	for _, r := range p.Receivers {
		n := p.needsOf(r.Root, afterReducer)
		r.Projection = r.Root.Wanted
		if r.Reading.Fields == nil {
			p.watch(r.Root, n.required)
		}
	}
}

// needsOf returns what a node and the nodes after it need of the node's input. It sets the Wanted and Watches of those
// nodes as it goes.
func (p *Plan) needsOf(node *Node, afterReducer map[*Reducer]needs) needs {
	var n needs
	for _, next := range node.Next {
		n.merge(p.needsOf(next, afterReducer))
	}
	n.all = n.all || node.Reentry // A dead letter holds the whole record.
	node.Wanted = n.projection()
	edge := node.Edge
	switch {
	case edge != nil && edge.Sink != nil:
		n.add(node.Step, spi.Reads{Required: edge.Sink.Required})
	case edge != nil:
		n.add(node.Step, edge.Reducer.Reads[edge.Input])
		if n.all {
			n.merge(afterReducer[edge.Reducer])
		}
	case node.Clock != nil:
		n.add(node.Step, spi.Reads{Only: true, Required: []string{node.Clock.Field}})
	case node.Transform != nil:
		n = p.needsBeforeTransform(node, n)
	}
	return n
}

// needsBeforeTransform turns what is needed of a transform's output into what is needed of its input. A required field
// that the input cannot vouch for is watched for at the transform's node.
func (p *Plan) needsBeforeTransform(node *Node, n needs) needs {
	transform := node.Transform
	text := usesBefore(transform, n.text)
	values := usesBefore(transform, n.values)
	switch {
	case transform.OnlyWrites:
		n = needs{all: node.Reentry}
	case transform.Known:
		isWritten := func(name string) bool { return slices.Contains(transform.Writes, name) }
		n.fields = slices.DeleteFunc(n.fields, isWritten)
		n.required = slices.DeleteFunc(n.required, func(w Watch) bool { return covers(transform.Writes, w.Field) })
		dropped := func(w Watch) bool { return slices.Contains(transform.Drops, w.Field) }
		p.watch(node, slices.DeleteFunc(slices.Clone(n.required), func(w Watch) bool { return !dropped(w) }))
		n.required = slices.DeleteFunc(n.required, dropped)
	default:
		p.watch(node, n.required)
		n.required = nil
	}
	n.text = text
	n.values = values
	n.add(node.Step, transform.Reads)
	return n
}

// watch makes a node look for the required fields. Nodes that look for the same field for the same step share a Watch.
func (p *Plan) watch(node *Node, required []Watch) {
	for _, w := range required {
		isSame := func(known *Watch) bool { return known.Step == w.Step && known.Field == w.Field }
		at := slices.IndexFunc(p.Watches, isSame)
		if at < 0 {
			at = len(p.Watches)
			w.Index = at
			p.Watches = append(p.Watches, &w)
		}
		node.Watches = append(node.Watches, p.Watches[at])
	}
}

// topLevel returns every field that could hold one of the paths: for a.b, both a.b and a.
func topLevel(paths []string) []string {
	var fields []string
	for _, path := range paths {
		for end := len(path); end > 0; end-- {
			if (end == len(path) || path[end] == '.') && !slices.Contains(fields, path[:end]) {
				fields = append(fields, path[:end])
			}
		}
	}
	return fields
}
