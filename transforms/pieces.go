package transforms

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// pieceRoom is a block and as many words as [addWords] finds between two looks at whether the block is full.
const pieceRoom = record.BlockRows + windowBytes

// pieces makes a record of each piece of a field, and emits them a block at a time.
type pieces struct {
	field, as string

	count  int
	values [pieceRoom]record.Value
	from   [pieceRoom]int32

	in  *record.Block
	out spi.Output
	// sources has the input column of each output column, or -1 for that of the pieces.
	sources  []int
	gathered [][]record.Value
	scratch  []record.Value
	matches  []int
	block    record.Block
}

// planPieces describes a step that puts the pieces of field, named as, in its place.
func planPieces(field, as string) spi.TransformPlan {
	plan := spi.TransformPlan{
		Reads: spi.Reads{Only: true, Required: []string{field}}, Writes: []string{as}, Known: true, Splits: true,
	}
	if field != as {
		plan.Drops = []string{field}
	}
	return plan
}

// start begins on a block, and returns the values to cut up. The caller ends with flush.
func (p *pieces) start(in *record.Block, out spi.Output) []record.Value {
	p.in, p.out, p.count = in, out, 0
	p.sources, p.block.Fields = p.sources[:0], p.block.Fields[:0]
	for i, name := range in.Fields {
		switch name {
		case p.field:
			p.sources, p.block.Fields = append(p.sources, -1), append(p.block.Fields, p.as)
		case p.as:
		default:
			p.sources, p.block.Fields = append(p.sources, i), append(p.block.Fields, name)
		}
	}
	if !slices.Contains(p.sources, -1) {
		p.sources, p.block.Fields = append(p.sources, -1), append(p.block.Fields, p.as)
	}
	for len(p.gathered) < len(p.sources) {
		p.gathered = append(p.gathered, nil)
	}
	return in.Column(p.field, &p.scratch)
}

func (p *pieces) add(v record.Value, row int) {
	p.values[p.count], p.from[p.count] = v, int32(row)
	if p.count++; p.count >= record.BlockRows {
		p.flush()
	}
}

func (p *pieces) flush() {
	if p.count == 0 {
		return
	}
	from := p.from[:p.count]
	p.block = record.Block{Len: p.count, Fields: p.block.Fields, Columns: p.block.Columns[:0]}
	for i, source := range p.sources {
		column := p.values[:p.count]
		if source >= 0 {
			p.gathered[i] = record.Gather(p.gathered[i], p.in.Columns[source], from)
			column = p.gathered[i]
		}
		p.block.Columns = append(p.block.Columns, column)
	}
	p.count = 0
	p.out.Emit(&p.block, from)
}
