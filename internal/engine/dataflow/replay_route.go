package dataflow

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/record"
)

// replayRoute is where a dead letter's record goes in a pipeline. It goes only towards the step that refused it, since
// other branches and sinks have had it.
type replayRoute struct {
	// entry is the node that gave the record.
	entry *node
	// nodes has every node from the root that the record may pass.
	nodes map[*node]bool
}

func (r *replayRoute) add(path []*node) {
	for _, n := range path {
		r.nodes[n] = true
	}
}

// routeOf returns nil if edits have left no route that is sure to be right.
func (p *pipeline) routeOf(letter *deadletter.Replay) *replayRoute {
	key := letter.PathKey()
	if _, known := p.routes[key]; !known {
		p.routes[key] = p.findRoute(letter)
	}
	return p.routes[key]
}

func (p *pipeline) findRoute(letter *deadletter.Replay) *replayRoute {
	route := &replayRoute{entry: p.root, nodes: map[*node]bool{}}
	passed := p.root.pathTo(letter.After)
	if len(passed) > 0 {
		route.entry = passed[len(passed)-1]
	} else if letter.After != "" && letter.After != p.producer.Handle {
		return nil
	}
	route.add(passed)

	// addEdges leads the route to the edges under a node that have not had the record, and counts them.
	addEdges := func(under *node) (added int) {
		for _, e := range p.edges {
			isUnder := under == e.node || under.pathTo(e.To().Handle) != nil
			if isUnder && !slices.Contains(letter.Served, e.To().Number) {
				route.add(route.entry.pathTo(e.To().Handle))
				added++
			}
		}
		return added
	}
	owed, others := 0, 0
	for _, e := range p.edges {
		if slices.Contains(letter.Owed, e.To().Number) && route.entry.pathTo(e.To().Handle) != nil {
			owed += addEdges(e.node)
		}
	}
	// Steps that have been added or reset since are known only by where they stand.
	toRefuser := route.entry.pathTo(letter.Target)
	switch {
	case toRefuser != nil:
		others = addEdges(toRefuser[len(toRefuser)-1])
	case letter.After == "" || len(p.edges) == 1 || route.entry.Edge != nil:
		others = addEdges(route.entry)
	case owed < len(letter.Owed):
		return nil
	}
	if owed+others == 0 {
		return nil
	}
	return route
}

// resume sends a letter's record on from where it was kept.
func (p *pipeline) resume(letter *deadletter.Replay, route *replayRoute) {
	block := letter.Block()
	if edge := route.entry.Edge; edge != nil && block.IDs != nil {
		block.IDs[0] = strings.TrimSuffix(letter.ID, edge.Tag) // The edge adds its tag again.
	}
	source := func(*record.Block, int) (record.Value, string) {
		return letter.Record(), deadletter.Origin(letter.Letter)
	}
	p.enter(traversal{source: source, route: route.nodes}, route.entry, block)
}

// replayRecord feeds in a record that has no ID, if it can. The record's first passage is taken off the balance, which
// then counts it once.
func (p *pipeline) replayRecord(letter *deadletter.Replay) (replayed bool) {
	route := p.routeOf(letter)
	if route == nil {
		return false
	}
	for _, handle := range letter.Passed {
		p.recorder.Recount(handle, checkpoint.Counts{In: -1, Out: -1})
	}
	p.recorder.Recount(letter.RefusedBy, checkpoint.Counts{In: -1, Dead: -1})
	p.resume(letter, route)
	return true
}
