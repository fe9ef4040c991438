// Package components finds the connected components of a stream of edges. It is a keyed actor whose output is a table,
// with a row for each vertex that is replaced when its component joins another.
//
// A graph is one key's state, which is saved whole in each batch that changes it. That suits many graphs under `by`, or
// one of some hundred thousand vertices.
package components

import (
	"fmt"

	"github.com/weir/weir/plugin"
)

func init() {
	plugin.RegisterActor[Components, Graph]("components", "Gives each vertex of a stream of edges the name of its connected component.")
}

// Components is the `components` step.
type Components struct {
	From string `weir:"from" default:"from" doc:"The field that holds one end of an edge."`
	To   string `weir:"to" default:"to" doc:"The field that holds the other."`
}

// Graph holds the components, each of which is named after one of its vertices.
type Graph struct {
	ComponentOf map[string]string
	Members     map[string][]string
}

// Reads names the only fields that need decoding.
func (s *Components) Reads() []string { return []string{s.From, s.To} }

// Receive joins the components of an edge's ends.
func (s *Components) Receive(a *plugin.Actor[Graph], r plugin.Record) error {
	from, to := r.Text(s.From), r.Text(s.To)
	if from == "" || to == "" {
		return fmt.Errorf("an edge needs both %s and %s", s.From, s.To)
	}
	g := &a.State
	if a.IsNew() {
		*g = Graph{map[string]string{}, map[string][]string{}}
	}
	place := func(vertex, component string) {
		g.ComponentOf[vertex], g.Members[component] = component, append(g.Members[component], vertex)
		a.EmitAs(vertex, plugin.Field("vertex", vertex), plugin.Field("component", component))
	}
	for _, vertex := range []string{from, to} {
		if g.ComponentOf[vertex] == "" {
			place(vertex, vertex)
		}
	}
	kept, merged := g.ComponentOf[from], g.ComponentOf[to]
	if kept == merged {
		return nil
	}
	// The smaller one is renamed, so no vertex is renamed more than log n times.
	if len(g.Members[kept]) < len(g.Members[merged]) {
		kept, merged = merged, kept
	}
	for _, vertex := range g.Members[merged] {
		place(vertex, kept)
	}
	delete(g.Members, merged)
	return nil
}
