package retraction

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/record"
)

// Edit compares how a reducer's rows have gone down an edge so far with how they go now.
type Edit struct {
	edge          *job.Edge
	Before, After checkpoint.Edge
}

// NewEdit returns the edit of an edge that carries rows with IDs. The edge may be new, or unchanged.
func NewEdit(edge *job.Edge, plan *job.Plan, saved *checkpoint.Checkpoint) *Edit {
	e := &Edit{edge: edge}
	e.Before = saved.Edge(e.Key())
	e.After = checkpoint.Edge{
		Recipe: job.HashRecipe(edge.Recipe),
		Cached: edge.Remembers,
		Zone:   plan.Zone.String(),
		Names:  edge.Names,
		Path:   edge.Path(),
	}
	if edge.Code != "" {
		e.After.Code = job.HashRecipe(edge.Code)
	}
	if edge.Sink != nil {
		e.After.Look = job.HashRecipe(edge.Sink.Look())
		e.After.Key = edge.Sink.Key
	}
	return e
}

// Key returns the key under which a checkpoint has the edge.
func (e *Edit) Key() string {
	return checkpoint.EdgeKey(e.edge.From.Number, e.edge.To().Number, e.edge.Input)
}

// NeedsBackfill reports whether the reducer's current rows must go down the edge.
func (e *Edit) NeedsBackfill() bool {
	changesCaching := e.edge.Reducer != nil && e.Before.Cached != e.After.Cached
	changesCode := e.Before.Code != e.After.Code && !e.Before.IsFormat1()
	return e.Before.Recipe != e.After.Recipe || changesCode || changesCaching || e.changesZone() || e.losesTrack()
}

// NeedsOldRows reports whether a backfill has to be compared with all that the edge has sent.
func (e *Edit) NeedsOldRows() bool {
	return e.NeedsBackfill() && !e.Before.IsNew() && (e.edge.Sink != nil || e.Before.Cached)
}

// LacksOldRows reports whether neither a cache nor a path tells what the edge has sent. That is so of edges straight
// into a reducer, and of edges to sinks in format 1.
func (e *Edit) LacksOldRows() bool {
	return !e.Before.IsNew() && !e.Before.Cached && e.Before.Path == nil
}

// losesTrack reports whether what a sink has been sent so far says nothing of what it holds.
func (e *Edit) losesTrack() bool {
	return e.Before.Resend || e.Before.IsNew() || e.Before.Look != "" && e.Before.Look != e.After.Look
}

func (e *Edit) changesZone() bool { return e.Before.Zone != "" && e.Before.Zone != e.After.Zone }

// hidesReplacement reports whether the readers of a log could not tell which old row a new one replaces. A row that has
// changed must then be removed as it was.
func (e *Edit) hidesReplacement() bool {
	sink := e.edge.Sink
	return sink != nil && sink.ByFields && !e.Before.IsFormat1() && (e.After.Names == nil || e.Before.Names == nil)
}

// fitToSink returns the removals of old rows with the key's fields under their present names, and [Removals.Former].
func (e *Edit) fitToSink(removals *record.Block) (fitted *record.Block, former bool) {
	fitted = new(*removals)
	fitted.Fields = e.Before.Renamed(removals.Fields, e.edge.Sink.Key)
	sameNames := !e.hidesReplacement() && slices.Equal(e.Before.Names, e.After.Names)
	return fitted, !e.Before.IsFormat1() && isFormer(e.edge.Sink, fitted.Fields, sameNames)
}

// isFormer reports whether removals with these fields would mean nothing in a sink's present columns. sameNames says
// that the fields which tell rows apart are as they were.
func isFormer(sink *job.Sink, fields []string, sameNames bool) bool {
	return sink.Replan != nil && !sameNames && !slices.Equal(fields, sink.Inputs[0].Fields)
}

// BeginEdit makes the cache keep all rows until [Cache.EndEdit], and treat the old ones as from before an edit.
func (c *Cache) BeginEdit(edit *Edit) {
	c.edit = edit
	c.keepsAll = true
}

// EndEdit lets go of the rows that were kept only for an edit, if there was one.
func (c *Cache) EndEdit() {
	c.edit = nil
	c.keepsAll = c.config.Edge.Remembers
	c.store.dropBefore(c.floor())
}

// KeepsAll reports whether the cache is meant to have every row that was sent.
func (c *Cache) KeepsAll() bool { return c.keepsAll }

// Retrace adds the rows of the closed windows, or all rows if there are no windows, as an earlier plan sent them.
func (c *Cache) Retrace(ctx context.Context, trace *job.Trace, at checkpoint.Watermarks) error {
	return c.store.retrace(ctx, trace, at, at.Close)
}

// Assume adds a reducer's rows as if they had gone down the edge one for one, with such of the sink's fields as they
// have.
func (c *Cache) Assume(block *record.Block) {
	edge := c.config.Edge
	sent := *block
	if edge.Fields != nil {
		sent.Fields = edge.Fields
		sent.Columns = nil
		for _, name := range edge.Fields {
			if at := slices.Index(edge.Names, name); at >= 0 {
				name = c.store.plan.Output.By[at] // A step may have renamed the key's field.
			}
			sent.Columns = append(sent.Columns, block.Column(name, new([]record.Value)))
		}
	}
	for row := range sent.Len {
		c.store.putRow(&sent, row)
	}
}

// DoubtAll has a sink get the next version of each row even if that is the same.
func (c *Cache) DoubtAll() { c.store.doubt(everyEntry) }

// DoubtEdited does that for the rows which a sink may hold in another form after an edit.
func (c *Cache) DoubtEdited(edit *Edit) {
	switch {
	case edit.losesTrack():
		c.DoubtAll()
	case edit.changesZone():
		c.store.doubt(holdsTime)
	}
}

// DropOthers drops from a reducer's state the sent rows of all edges but those of some caches.
func DropOthers(s *state.State, caches []*Cache) {
	kept := map[string]bool{}
	for _, c := range caches {
		kept[c.store.name] = true
		kept[tablePrefix+edgeName(c.config.Edge)] = true
	}
	for _, table := range s.AllTables() {
		if OwnsTable(table) && !kept[table.Name] {
			s.Drop(table)
		}
	}
}
