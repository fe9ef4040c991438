package retraction

import (
	"slices"

	"github.com/weir/weir/record"
)

// gatherer joins the one-row blocks of entries into blocks of removals. The blocks share the entries' memory.
type gatherer struct {
	block record.Block
	take  func(removals *record.Block)
}

func (g *gatherer) add(one *record.Block) {
	b := &g.block
	fits := b.Len > 0 && slices.Equal(b.Fields, one.Fields) && len(one.Times) == min(1, len(b.Times))
	if !fits {
		g.flush()
		b.Reset(slices.Clone(one.Fields))
		b.Removed = true
	}
	for i := range b.Columns {
		b.Columns[i] = append(b.Columns[i], one.Columns[i][0])
	}
	b.Times = append(b.Times, one.Times...)
	b.Starts = append(b.Starts, one.Starts...)
	b.IDs = append(b.IDs, one.IDs...)
	b.Len++
}

func (g *gatherer) flush() {
	if g.block.Len > 0 {
		g.take(&g.block)
		g.block.Len = 0
	}
}
