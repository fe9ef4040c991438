package job

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
)

// needs is what the nodes from some point on look at.
type needs struct {
	all      bool
	fields   []string
	required []Watch
	// text has the fields that are used as text, and values those that are used in any other way.
	text, values []string
}

func (n *needs) merge(other needs) {
	n.all = n.all || other.all
	n.fields, n.required = slices.Concat(n.fields, other.fields), slices.Concat(n.required, other.required)
	n.text, n.values = slices.Concat(n.text, other.text), slices.Concat(n.values, other.values)
}

func (n *needs) projection() spi.Projection {
	text := slices.DeleteFunc(slices.Clone(n.text), func(name string) bool { return slices.Contains(n.values, name) })
	return spi.Projection{All: n.all, Fields: topLevel(n.fields), Text: text}
}

// usesBefore returns the fields of a transform's input that stand behind some of its output.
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
	n.text, n.values = slices.Concat(n.text, reads.Text), slices.Concat(n.values, reads.Values())
	for _, field := range reads.Required {
		n.required = append(n.required, Watch{Step: step, Field: field})
	}
}

// project works back from the edges to find which fields each decoder must give, and where to watch for fields that no
// record has: as early as they could exist, so that a filter does not hide them.
func (p *Plan) project() {
	// A reducer may pass fields on, so its input is given the spelling of every name that is used after it.
	named := map[*Reducer]needs{}
	for _, r := range slices.Backward(p.Reducers) {
		n := p.needsOf(r.Root, named)
		named[r] = needs{fields: n.fields, text: n.text, values: n.values}
		if r.Output.Fields == nil {
			p.watch(r.Root, n.required)
		}
	}
	for _, r := range p.Receivers {
		n := p.needsOf(r.Root, named)
		r.Projection = r.Root.Wanted
		if r.Reading.Fields == nil {
			p.watch(r.Root, n.required)
		}
	}
}

func (p *Plan) needsOf(node *Node, named map[*Reducer]needs) needs {
	var n needs
	for _, next := range node.Next {
		n.merge(p.needsOf(next, named))
	}
	n.all = n.all || node.Reentry
	node.Wanted = n.projection()
	switch edge, transform := node.Edge, node.Transform; {
	case edge != nil && edge.Sink != nil:
		n.add(node.Step, spi.Reads{Required: edge.Sink.Required})
	case edge != nil:
		if n.add(node.Step, edge.Reducer.Reads[edge.Input]); n.all {
			n.merge(named[edge.Reducer])
		}
	case node.Clock != nil:
		n.add(node.Step, spi.Reads{Only: true, Required: []string{node.Clock.Field}})
	case transform != nil:
		text, values := usesBefore(transform, n.text), usesBefore(transform, n.values)
		switch {
		case transform.OnlyWrites:
			n = needs{all: node.Reentry}
		case transform.Known:
			n.fields = slices.DeleteFunc(n.fields, func(name string) bool { return slices.Contains(transform.Writes, name) })
			n.required = slices.DeleteFunc(n.required, func(w Watch) bool { return covers(transform.Writes, w.Field) })
			dropped := func(w Watch) bool { return slices.Contains(transform.Drops, w.Field) }
			p.watch(node, slices.DeleteFunc(slices.Clone(n.required), func(w Watch) bool { return !dropped(w) }))
			n.required = slices.DeleteFunc(n.required, dropped)
		default:
			p.watch(node, n.required)
			n.required = nil
		}
		n.text, n.values = text, values
		n.add(node.Step, transform.Reads)
	}
	return n
}

func (p *Plan) watch(node *Node, required []Watch) {
	for _, w := range required {
		at := slices.IndexFunc(p.Watches, func(known *Watch) bool { return known.Step == w.Step && known.Field == w.Field })
		if at < 0 {
			at, w.Index = len(p.Watches), len(p.Watches)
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
