package job

import (
	"slices"

	"github.com/weir/weir/plugin"
)

// needs is what the nodes from some point on look at.
type needs struct {
	all      bool
	fields   []string
	required []Watch
}

func (n *needs) add(step *Step, reads plugin.Reads) {
	n.all = n.all || !reads.Only
	n.fields = slices.Concat(n.fields, reads.Required, reads.Optional)
	for _, field := range reads.Required {
		n.required = append(n.required, Watch{Step: step, Field: field})
	}
}

// project works back from the edges to find which fields each decoder must give, and where to watch for fields that no
// record has: as early as they could exist, so that a filter does not hide them.
func (p *Plan) project() {
	// A reducer may pass fields on, so its input is given the spelling of every name that is used after it.
	named := map[*Reducer][]string{}
	for _, r := range slices.Backward(p.Reducers) {
		n := p.needsOf(r.Root, named)
		named[r] = n.fields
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

func (p *Plan) needsOf(node *Node, named map[*Reducer][]string) needs {
	var n needs
	for _, next := range node.Next {
		below := p.needsOf(next, named)
		n = needs{n.all || below.all, append(n.fields, below.fields...), append(n.required, below.required...)}
	}
	n.all = n.all || node.Reentry
	node.Wanted = plugin.Projection{All: n.all, Fields: topLevel(n.fields)}
	switch edge, transform := node.Edge, node.Transform; {
	case edge != nil && edge.Sink != nil:
		n.add(node.Step, plugin.Reads{Required: edge.Sink.Required})
	case edge != nil:
		if n.add(node.Step, edge.Reducer.Reads[edge.Input]); n.all {
			n.fields = append(n.fields, named[edge.Reducer]...)
		}
	case node.Clock != nil:
		n.add(node.Step, plugin.Reads{Only: true, Required: []string{node.Clock.Field}})
	case transform != nil:
		switch {
		case transform.OnlyWrites:
			n = needs{all: node.Reentry}
		case transform.Known:
			n.fields = slices.DeleteFunc(n.fields, func(name string) bool { return slices.Contains(transform.Writes, name) })
			n.required = slices.DeleteFunc(n.required, func(w Watch) bool { return covers(transform.Writes, w.Field) })
		default:
			p.watch(node, n.required)
			n.required = nil
		}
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
