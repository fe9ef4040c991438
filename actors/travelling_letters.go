package actors

import (
	"encoding/binary"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// A record that may fail after a shuffle takes along what its dead letter would need. Few do fail, so that is only
// copied, and is decoded and formatted when one does. The first byte says how each row is held.
const (
	// finishedLetters are values, for sources that offer nothing cheaper.
	finishedLetters = iota
	// rawLetters are a line and the input's bytes.
	rawLetters
	// rowLetters are a line, the row's values, and its event time if it has one.
	rowLetters
)

// AppendLetters implements [plugin.BlockShuffle].
func (e *edge) AppendLetters(dst []byte, rows []int32) []byte {
	var raw plugin.RawDecoder
	l, _ := e.p.records.(*lane)
	if l != nil {
		raw, _ = l.decoder.(plugin.RawDecoder)
	}
	if raw == nil {
		dst = append(dst, finishedLetters)
		for _, row := range rows {
			dst = record.AppendValue(dst, e.p.letter(&e.current, int(row)))
		}
		return dst
	}
	held := &e.current
	for held.parent != nil && !held.node.Reentry {
		held = held.parent
	}
	if held.parent == nil {
		dst = binary.AppendUvarint(record.AppendBytes(append(dst, rawLetters), l.chunk.Source), uint64(l.plan.Index))
		dst = record.AppendValue(record.AppendBytes(dst, l.chunk.Dialect), record.Object(l.chunk.Meta))
	} else {
		dst = binary.AppendUvarint(record.AppendBytes(append(dst, rowLetters), l.chunk.Source), uint64(held.node.Step.Index))
		dst = append(binary.AppendUvarint(dst, uint64(l.plan.Index)), byte(min(1, len(held.Times))))
		dst = binary.AppendUvarint(dst, uint64(len(held.Fields)))
		for _, name := range held.Fields {
			dst = record.AppendBytes(dst, name)
		}
	}
	dst = binary.AppendVarint(dst, l.chunk.Line)
	lastRoot, lastLine := -1, 0
	for _, edgeRow := range rows {
		row := int(edgeRow)
		for f := &e.current; f != held; f = f.parent {
			row = f.parentRow(row)
		}
		line := lastLine
		if root := held.rootRow(row); root != lastRoot {
			lastRoot, line = root, raw.Line(root)
		}
		dst, lastLine = binary.AppendVarint(dst, int64(line-lastLine)), line
		if held.parent == nil {
			dst = record.AppendBytes(dst, raw.Raw(row))
			continue
		}
		for _, column := range held.Columns {
			dst = record.AppendValue(dst, column[row])
		}
		if held.Times != nil {
			dst = binary.AppendVarint(dst, held.Times[row])
		}
	}
	return dst
}

// letterOpener finishes the letters of the records that do fail.
type letterOpener struct {
	decoders map[int]plugin.Decoder // by the receiver's step
}

func (o *letterOpener) open(plan *job.Plan, letters []byte, index int) (letter record.Value) {
	r := record.NewReader(letters)
	kind := r.Byte()
	if kind == finishedLetters {
		for range index + 1 {
			letter = r.Value()
		}
		return letter
	}
	source, step := r.Text(), plan.Steps[r.Uvarint()]
	if kind == rowLetters {
		resume := resumption{producer: plan.Steps[r.Uvarint()].Handle, after: step.Handle, timed: r.Byte() == 1}
		fields := make([]record.Field, r.Count())
		for i := range fields {
			fields[i].Name = r.Text()
		}
		line := r.Varint()
		for range index + 1 {
			line += r.Varint()
			for i := range fields {
				fields[i].Value = r.Value()
			}
			if resume.timed {
				resume.time = r.Varint()
			}
		}
		return newLetter(plugin.Origin(source, line), record.Object(fields), resume)
	}
	dialect, meta, line := r.Bytes(), r.Value(), r.Varint()
	var raw []byte
	for range index + 1 {
		line += r.Varint()
		raw = r.Bytes()
	}
	decoder := o.decoder(plan, step)
	// A decoder may remember its dialect, and this one is in a message's memory.
	decoder.Start(raw, append([]byte(nil), dialect...))
	if decoder.Next(func(int, []byte, error) {}) == nil {
		return unreadLetter(plugin.Origin(source, line), raw, resumption{})
	}
	whole, _ := decoder.Record(0)
	whole = (&plugin.MetaAdder{Zone: plan.Zone}).ToRecord(whole, meta.Fields())
	return newLetter(plugin.Origin(source, line), whole, resumption{producer: step.Handle, after: step.Handle})
}

func (o *letterOpener) decoder(plan *job.Plan, step *job.Step) plugin.Decoder {
	if o.decoders == nil {
		o.decoders = map[int]plugin.Decoder{}
		for _, r := range plan.Receivers {
			o.decoders[r.Index] = r.Reading.NewDecoder(r.Projection)
		}
	}
	return o.decoders[step.Index]
}
