package framing

import (
	"bytes"
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// messageDecoder reads what a [Packer] wrote, a run at a time: either many lines, or one framed span. Where a
// decoder gives a record's line, messageDecoder gives the number of the record's message.
type messageDecoder struct {
	inner     spi.Decoder
	lines     spi.LineDecoder
	metaNames []string

	data, headers []byte
	run           []spanHeader
	kind          spanKind

	block       record.Block
	metaColumns [][]record.Value
}

type spanHeader struct {
	number int64
	meta   []byte
}

func (d *messageDecoder) Start(data, headers []byte) {
	d.data = data
	d.headers = headers
	d.run = d.run[:0]
}

func (d *messageDecoder) Next(reject func(line int, raw []byte, reason error)) *record.Block {
	rejectMessage := func(line int, raw []byte, reason error) { reject(d.number(line), raw, reason) }
	for len(d.run) > 0 || d.startRun() {
		if block := d.inner.Next(rejectMessage); block != nil {
			return d.withMeta(block)
		}
		d.run = d.run[:0]
	}
	return nil
}

// startRun starts the inner decoder on the next run of spans, and reports whether there is a run.
func (d *messageDecoder) startRun() bool {
	size := 0
	r := record.NewReader(d.headers)
	var dialect []byte
	d.kind = oneLine
	for r.Len() > 0 && d.kind == oneLine {
		sized := r.Uvarint()
		kind := spanKind(sized & (1<<spanKindBits - 1))
		if kind != oneLine && len(d.run) > 0 {
			break
		}
		size += int(sized >> spanKindBits)
		d.run = append(d.run, spanHeader{number: r.Varint(), meta: r.Bytes()})
		d.kind = kind
		if kind != oneLine {
			dialect = r.Bytes()
		}
		d.headers = r.Rest()
	}
	switch {
	case d.kind != oneLine:
		d.inner.Start(d.data[:size:size], dialect)
	case len(d.run) > 0:
		d.lines.StartLines(d.data[:size:size])
	}
	d.data = d.data[size:]
	return len(d.run) > 0
}

func (d *messageDecoder) number(line int) int {
	if d.kind == partOfStream {
		return int(d.run[0].number) + line
	}
	return int(d.run[min(line, len(d.run)-1)].number)
}

func (d *messageDecoder) metaOf(row int) []byte {
	if d.kind != oneLine {
		return d.run[0].meta
	}
	return d.run[d.lines.Line(row)].meta
}

func (d *messageDecoder) withMeta(block *record.Block) *record.Block {
	if len(d.metaNames) == 0 {
		return block
	}
	for i := range d.metaColumns {
		d.metaColumns[i] = d.metaColumns[i][:0]
	}
	var last []byte
	for row := range block.Len {
		// An object of headers takes memory to decode, and is mostly the same as the last.
		meta := d.metaOf(row)
		r := record.NewReader(meta)
		same := row > 0 && bytes.Equal(meta, last)
		for i, column := range d.metaColumns {
			if same {
				d.metaColumns[i] = append(column, column[row-1])
			} else {
				d.metaColumns[i] = append(column, r.Value())
			}
		}
		last = meta
	}
	d.block.Extend(block, d.metaNames, d.metaColumns)
	return &d.block
}

func (d *messageDecoder) Record(row int) (record.Value, int) {
	whole, line := d.inner.Record(row)
	if len(d.metaNames) > 0 {
		fields := slices.Clone(whole.Fields())
		for i, name := range d.metaNames {
			fields = append(fields, record.Field{Name: name, Value: d.metaColumns[i][row]})
		}
		whole = record.Object(record.Unique(fields))
	}
	return whole, d.number(line)
}
