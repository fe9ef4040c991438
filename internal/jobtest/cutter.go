package jobtest

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// entry is text for the receiver's format to read, or an object that needs no reading.
type entry struct {
	jobfile.Item
	meta []record.Field
}

// inUTF8 returns a receiver's reading without its encoding, since a test file has its own.
func inUTF8(reading *spi.Reading, p *spi.Planner) (*spi.Reading, error) {
	own := *reading
	if own.Options.Encoding = ""; own.Messages {
		return framing.PlanMessages(own.Options, p, own.Meta...)
	}
	return &own, nil
}

// prepare turns items into what the receiver would get, and reports those that it never could.
func (in *input) prepare(items []jobfile.Item) (entries []entry) {
	reading := in.reading
	readsText, readsLines := reading.NewFramer != nil || reading.Messages, slices.Equal(reading.Fields, []string{"line"})
	for _, item := range items {
		if text, isText := item.AsText(); isText && !readsText {
			if item.Value, _ = record.ParseJSON(text); item.Kind() != record.KindObject {
				in.c.fail(item.Line, "%s gives records, not text; write a mapping of fields, such as {id: 1}", in.handle)
				continue
			}
		}
		e := entry{Item: item}
		for _, name := range reading.Meta {
			e.meta = append(e.meta, record.Field{Name: name, Value: orNull(item.Get(name))})
		}
		if item.Kind() == record.KindObject {
			fields := slices.DeleteFunc(slices.Clone(item.Fields()), func(f record.Field) bool { return slices.Contains(reading.Meta, f.Name) })
			switch e.Value = record.Object(fields); {
			case readsText && readsLines && len(fields) == 1 && fields[0].Name == "line":
				e.Value = in.text(fields[0].Value)
			case readsText && (readsLines || reading.Options.Format == "json"):
				e.Value = record.Text(string(e.AppendJSON(nil, in.c.plan.Zone)))
			default:
				e.Value = record.Object(in.asRead(fields, item.Line))
			}
		}
		entries = append(entries, e)
	}
	return entries
}

// asRead gives a record the shape of the receiver's own: all its fields if those are fixed, and text for cells.
func (in *input) asRead(fields []record.Field, line int) []record.Field {
	known, format := in.reading.Fields, in.reading.Options.Format
	for i, field := range fields {
		if known != nil && !slices.Contains(known, field.Name) {
			in.c.fail(line, "the records of %s have no field %q%s", in.handle, field.Name, suggest.Suggest(field.Name, known))
		}
		if (format == "csv" || format == "tsv" || format == "logfmt") && !field.Value.IsNull() {
			fields[i].Value = in.text(field.Value)
		}
	}
	if known == nil {
		return fields
	}
	all := make([]record.Field, len(known))
	for i, name := range known {
		all[i] = record.Field{Name: name, Value: orNull(record.Object(fields).Get(name))}
	}
	return all
}

func (in *input) text(v record.Value) record.Value {
	return record.Text(string(v.AppendText(nil, in.c.plan.Zone)))
}

func orNull(v record.Value) record.Value {
	if v.IsMissing() {
		return record.Null()
	}
	return v
}

// The first byte of a chunk's dialect says what its data is.
const (
	inFormat byte = iota
	inBlocks
)

// cutter makes chunks of entries. Their origin is the entry's place in the test file.
type cutter struct {
	reading    *spi.Reading
	projection spi.Projection
	file       string
	stream     *framing.Cutter
	chunks     []spi.Chunk
}

// add cuts an entry. After the last of a batch, nothing is held back for the rest of a record.
func (c *cutter) add(e entry, last bool) (err error) {
	text, isText := e.AsText()
	switch {
	case !isText:
		block := record.Block{Len: 1}
		for _, field := range e.Fields() {
			block.Fields, block.Columns = append(block.Fields, field.Name), append(block.Columns, []record.Value{field.Value})
		}
		c.keep(spi.Chunk{Data: record.AppendBlock(nil, &block), Line: int64(e.Line), Meta: e.meta}, inBlocks)
		return nil
	case c.reading.Messages:
		var chunk spi.Chunk
		var meta []record.Value
		for _, field := range e.meta {
			meta = append(meta, field.Value)
		}
		framing.NewPacker(c.reading, c.projection).Add(&chunk, int64(e.Line), []byte(text), meta...)
		c.keep(chunk, inFormat)
		return nil
	case c.stream == nil:
		if c.stream, err = framing.NewCutter(c.reading, c.projection, 0, nil); err != nil {
			return err
		}
	}
	line := strings.NewReader(text + "\n")
	if err = c.cutAll(e, func(chunk *spi.Chunk) error { return c.stream.Cut(line, chunk) }); err != nil || !last {
		return err
	}
	return c.cutAll(e, c.stream.Finish)
}

func (c *cutter) cutAll(e entry, cut func(*spi.Chunk) error) error {
	for {
		var chunk spi.Chunk
		if err := cut(&chunk); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		chunk.Line, chunk.Meta = int64(e.Line), e.meta
		for i := range chunk.Refused {
			chunk.Refused[i].Line = chunk.Line
		}
		c.keep(chunk, inFormat)
	}
}

func (c *cutter) keep(chunk spi.Chunk, kind byte) {
	chunk.Source, chunk.Dialect = c.file, append([]byte{kind}, chunk.Dialect...)
	c.chunks = append(c.chunks, chunk)
}

// withRecords returns a reading of the chunks that a [cutter] makes.
func withRecords(reading *spi.Reading) *spi.Reading {
	return &spi.Reading{Options: reading.Options, Meta: reading.Meta, Decoding: spi.Decoding{
		Fields: reading.Fields, Headed: reading.Headed,
		NewDecoder: func(projection spi.Projection) spi.Decoder {
			return &eitherDecoder{kinds: [...]spi.Decoder{inFormat: reading.NewDecoder(projection), inBlocks: new(spi.BlockDecoder)}}
		},
	}}
}

type eitherDecoder struct {
	spi.Decoder
	kinds [2]spi.Decoder
}

func (d *eitherDecoder) Start(data, dialect []byte) {
	d.Decoder = d.kinds[dialect[0]]
	d.Decoder.Start(data, dialect[1:])
}
