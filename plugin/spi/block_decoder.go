package spi

import "github.com/weir/weir/record"

// BlockDecoder reads chunks whose Data is blocks from [record.AppendBlock]. It serves input that is rows already, such
// as a query's result. Each row counts as a line.
type BlockDecoder struct {
	rest   []byte
	block  record.Block
	before int // rows of earlier blocks
}

// BlockReading is the reading of a receiver whose chunks suit a [BlockDecoder].
func BlockReading() *Reading {
	newDecoder := func(Projection) Decoder { return new(BlockDecoder) }
	return &Reading{Decoding: Decoding{NewDecoder: newDecoder, Typed: true}, Types: new(InputTypes)}
}

// Start implements [Decoder].
func (d *BlockDecoder) Start(data, _ []byte) {
	d.rest = data
	d.before = 0
	d.block.Len = 0
}

// Next implements [Decoder].
func (d *BlockDecoder) Next(reject func(line int, raw []byte, reason error)) *record.Block {
	d.before += d.block.Len
	d.block.Len = 0
	for len(d.rest) > 0 {
		r := record.NewReader(d.rest)
		r.Block(&d.block)
		d.rest = r.Rest()
		if r.Err() != nil {
			reject(d.before, nil, r.Err())
		} else if d.block.Len > 0 {
			return &d.block
		}
	}
	return nil
}

// Record implements [Decoder].
func (d *BlockDecoder) Record(row int) (record.Value, int) {
	return d.block.Record(row), d.before + row
}
