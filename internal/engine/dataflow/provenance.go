package dataflow

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// A record that may fail after a shuffle takes its provenance along: what its dead letter would need. Few records do
// fail, so the provenance is only copied, and is decoded into a dead letter when one does. It is never stored.
//
// The first byte says in which of three forms the rows are held.
const (
	// asLetters is a finished dead letter for each row. It is for sources that offer nothing cheaper.
	asLetters = iota
	// asInput is each row's line and its bytes in the input.
	asInput
	// asValues is each row's line, its values, and its event time if it has one. It is for rows that a replay could not
	// make again from the input, such as those after a split.
	asValues
)

// appendProvenance appends that of some rows of a frame.
func appendProvenance(dst []byte, p *pipeline, f *frame, rows []int32) []byte {
	in := p.how.input
	if in == nil || in.raw == nil {
		dst = append(dst, asLetters)
		for _, row := range rows {
			dst = record.AppendValue(dst, p.deadLetter(f, int(row)))
		}
		return dst
	}
	kept := f
	for kept.parent != nil && !kept.node.Reentry {
		kept = kept.parent
	}
	dst = appendProvenanceHeader(dst, in, kept)
	lastRoot, lastLine := -1, 0
	for _, edgeRow := range rows {
		row := int(edgeRow)
		for between := f; between != kept; between = between.parent {
			row = between.parentRow(row)
		}
		line := lastLine
		if root := kept.rootRow(row); root != lastRoot {
			lastRoot = root
			line = in.raw.Line(root)
		}
		dst = binary.AppendVarint(dst, int64(line-lastLine))
		lastLine = line
		if kept.parent == nil {
			dst = record.AppendBytes(dst, in.raw.Raw(row))
			continue
		}
		for _, column := range kept.Columns {
			dst = record.AppendValue(dst, column[row])
		}
		if kept.Times != nil {
			dst = binary.AppendVarint(dst, kept.Times[row])
		}
	}
	return dst
}

func appendProvenanceHeader(dst []byte, in *input, kept *frame) []byte {
	form := byte(asValues)
	if kept.parent == nil {
		form = asInput
	}
	dst = append(dst, form)
	dst = record.AppendBytes(dst, in.chunk.Source)
	dst = binary.AppendVarint(dst, in.chunk.Line)
	dst = binary.AppendUvarint(dst, uint64(in.plan.Index))
	if form == asInput {
		dst = record.AppendBytes(dst, in.chunk.Dialect)
		return record.AppendValue(dst, record.Object(in.chunk.Meta))
	}
	dst = binary.AppendUvarint(dst, uint64(kept.node.Step.Index))
	dst = append(dst, byte(min(1, len(kept.Times))))
	dst = binary.AppendUvarint(dst, uint64(len(kept.Fields)))
	for _, name := range kept.Fields {
		dst = record.AppendBytes(dst, name)
	}
	return dst
}

// provenanceReader makes the dead letters of the records that do fail.
type provenanceReader struct {
	plan *job.Plan
	// decoders goes by the receiver's step, and is nil until one is needed.
	decoders map[int]spi.Decoder
}

// origin is where the rows of one provenance were read. Each row adds to line.
type origin struct {
	receiver *job.Step
	source   string
	line     int64
}

func (o origin) String() string { return spi.Origin(o.source, o.line) }

// deadLetter returns that of one of the rows given to [appendProvenance].
func (p *provenanceReader) deadLetter(provenance []byte, index int) record.Value {
	r := record.NewReader(provenance)
	form := r.Byte()
	if form == asLetters {
		for range index {
			r.Value()
		}
		return r.Value()
	}
	var from origin
	from.source = r.Text()
	from.line = r.Varint()
	from.receiver = p.plan.Steps[r.Uvarint()]
	if form == asValues {
		return p.fromValues(&r, from, index)
	}
	return p.fromInput(&r, from, index)
}

func (p *provenanceReader) fromValues(r *record.Reader, from origin, index int) record.Value {
	info := deadletter.ReplayInfo{Producer: from.receiver.Handle}
	info.After = p.plan.Steps[r.Uvarint()].Handle
	info.Timed = r.Byte() == 1
	fields := make([]record.Field, r.Count())
	for i := range fields {
		fields[i].Name = r.Text()
	}
	for range index + 1 {
		from.line += r.Varint()
		for i := range fields {
			fields[i].Value = r.Value()
		}
		if info.Timed {
			info.Time = r.Varint()
		}
	}
	return deadletter.New(from.String(), record.Object(fields), info)
}

func (p *provenanceReader) fromInput(r *record.Reader, from origin, index int) record.Value {
	// A decoder may keep its dialect, and this one is in the memory of a batch.
	dialect := append([]byte(nil), r.Bytes()...)
	meta := r.Value()
	var raw []byte
	for range index + 1 {
		from.line += r.Varint()
		raw = r.Bytes()
	}
	decoder := p.decoder(from.receiver)
	decoder.Start(raw, dialect)
	if decoder.Next(func(int, []byte, error) {}) == nil {
		return deadletter.Unreadable(from.String(), raw, deadletter.ReplayInfo{})
	}
	whole, _ := decoder.Record(0)
	adder := framing.MetaAdder{Zone: p.plan.Zone}
	info := deadletter.ReplayInfo{Producer: from.receiver.Handle, After: from.receiver.Handle}
	return deadletter.New(from.String(), adder.ToRecord(whole, meta.Fields()), info)
}

func (p *provenanceReader) decoder(receiver *job.Step) spi.Decoder {
	if p.decoders == nil {
		p.decoders = map[int]spi.Decoder{}
		for _, r := range p.plan.Receivers {
			p.decoders[r.Index] = r.Reading.NewDecoder(r.Projection)
		}
	}
	return p.decoders[receiver.Index]
}
