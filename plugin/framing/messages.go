package framing

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/weir/weir/internal/charset"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// PlanMessages is [spi.ReadOptions.Plan] for a receiver whose input comes as messages, which it puts into chunks with a
// [Packer]. meta names the fields that it adds to the records of each message.
func PlanMessages(o spi.ReadOptions, p *spi.Planner, meta ...string) (*spi.Reading, error) {
	content, err := o.Plan(p)
	if err != nil {
		return nil, err
	}
	reading := &spi.Reading{
		Decoding: spi.Decoding{Fields: content.Fields, Typed: content.Typed, Warning: content.Warning},
		Options:  content.Options, Meta: meta, Messages: true, Content: content,
	}
	reading.NewDecoder = func(projection spi.Projection) spi.Decoder {
		inner := content.NewDecoder(projection)
		lines, _ := inner.(spi.LineDecoder)
		return &messageDecoder{inner: inner, lines: lines, metaNames: meta, metaColumns: make([][]record.Value, len(meta))}
	}
	return reading, nil
}

// Packer fills chunks with messages. Each is read as a small file of its own, so none can spoil the next. It is used
// by one goroutine at a time.
//
// A chunk's Dialect has a mark for each span of its Data: the span's size and kind, its number, its meta values,
// and unless it is one line, its dialect.
type Packer struct {
	// FromZero says that 0 is a message's number like any other, as it is among offsets.
	FromZero bool

	content    *spi.Reading
	projection spi.Projection
	// takesLines says that a message of one line can go into a chunk as it is.
	takesLines bool
	maxRecord  int
	meta       []byte
	piece      spi.Chunk
}

// spanKind says what a span of a chunk holds. The numbers are stored.
type spanKind uint8

const (
	oneLine       spanKind = iota // a message that needed no framer
	partOfMessage                 // framed records, which all go by the message's number
	partOfStream                  // framed records, whose lines count on from the number

	spanKindBits = 2
)

// numberZero stands for the number 0, which as a line means that there is none.
const numberZero = -1

// NewPacker returns a packer for a reading that [PlanMessages] gave.
func NewPacker(r *spi.Reading, projection spi.Projection) *Packer {
	_, encoding, _ := charset.Find(r.Options.Encoding)
	_, lines := r.Content.NewDecoder(projection).(spi.LineDecoder)
	return &Packer{
		content: r.Content, projection: projection, maxRecord: int(r.Options.MaxRecord),
		takesLines: lines && encoding == charset.UTF8 && !r.Content.Headed,
	}
}

// Add copies a message into a chunk; see [spi.Chunk.Full]. A dead letter names the message by the chunk's Source and
// number, unless that is 0. meta has a value for each of the reading's Meta.
func (p *Packer) Add(chunk *spi.Chunk, number int64, body []byte, meta ...record.Value) {
	if number == 0 && p.FromZero {
		number = numberZero
	}
	p.setMeta(meta)
	line := body
	if n := len(line); n > 0 && line[n-1] == '\n' {
		line = line[:n-1]
	}
	if p.takesLines && !p.needsFramer(line) {
		chunk.Data = append(append(chunk.Data, line...), '\n')
		p.mark(chunk, oneLine, len(line)+1, number)
		return
	}
	err := p.addFramed(chunk, partOfMessage, number, bytes.NewReader(body), nil)
	if err != nil && len(bytes.TrimSpace(body)) > 0 {
		chunk.Refused = append(chunk.Refused, spi.Refused{Line: number, Bytes: bytes.Clone(body[:min(len(body), p.maxRecord)]), Reason: err.Error()})
	}
}

// AddStream adds all of r as one message, whose dead letters go by their lines. It calls flush, if set, whenever it has
// added something; flush may empty the chunk. It returns the error of r, of flush, or of bytes that cannot be in the
// format at all. A record that r broke off in is then refused into the chunk.
func (p *Packer) AddStream(chunk *spi.Chunk, r io.Reader, flush func() error, meta ...record.Value) error {
	p.setMeta(meta)
	return p.addFramed(chunk, partOfStream, 0, r, flush)
}

func (p *Packer) setMeta(meta []record.Value) {
	p.meta = p.meta[:0]
	for _, value := range meta {
		p.meta = record.AppendValue(p.meta, value)
	}
}

func (p *Packer) needsFramer(line []byte) bool {
	const leastMarkByte = 0xEF // byte-order marks start with it, 0xFE or 0xFF
	return len(line) > p.maxRecord || bytes.IndexByte(line, '\n') >= 0 ||
		len(line) > 0 && (line[0] >= leastMarkByte || p.content.Framed != nil && p.content.Framed(line))
}

func (p *Packer) mark(chunk *spi.Chunk, kind spanKind, size int, number int64) {
	sized := uint64(size)<<spanKindBits | uint64(kind)
	chunk.Dialect = record.AppendBytes(binary.AppendVarint(binary.AppendUvarint(chunk.Dialect, sized), number), p.meta)
}

var errOnlyHeader = errors.New("the message holds only a header; if it is a record, name its fields in `columns`")

func (p *Packer) addFramed(chunk *spi.Chunk, kind spanKind, number int64, r io.Reader, flush func() error) error {
	cutter, err := NewCutter(p.content, p.projection, 0, nil)
	if err != nil {
		return err
	}
	if kind == partOfMessage { // as in a message of one line, which goes into the chunk as it is
		cutter.tidier = tidier{ends: endsAsWritten, keepsHoles: true}
	}
	skipped, gave := false, false
	for ended := false; err == nil; {
		p.piece.Reset()
		if ended {
			err = cutter.Finish(&p.piece)
		} else if err = cutter.Cut(r, &p.piece); err == io.EOF { //nolint:errorlint // a wrapped EOF is a break
			ended, err = true, nil
			continue
		} else if err != nil && !spi.IsFatal(err) {
			cutter.Abandon(&p.piece, "reading ended in this record: "+err.Error())
		}
		skipped = skipped || err == nil
		if !p.addPiece(chunk, kind, number) {
			continue
		}
		if gave = true; flush != nil && err == nil {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	switch {
	case spi.IsFatal(err):
		return errors.New(err.Error()) // one sender's bytes do not end the job
	case err != io.EOF: //nolint:errorlint // as above
		return err
	case skipped && !gave && p.content.Headed:
		return errOnlyHeader
	}
	return nil
}

func (p *Packer) addPiece(chunk *spi.Chunk, kind spanKind, number int64) (added bool) {
	for _, refused := range p.piece.Refused {
		if kind == partOfMessage {
			refused.Line = number
		}
		chunk.Refused = append(chunk.Refused, refused)
	}
	if len(p.piece.Data) == 0 {
		return len(p.piece.Refused) > 0
	}
	if kind == partOfStream {
		number = p.piece.Line
	}
	chunk.Data = append(chunk.Data, p.piece.Data...)
	p.mark(chunk, kind, len(p.piece.Data), number)
	chunk.Dialect = record.AppendBytes(chunk.Dialect, p.piece.Dialect)
	return true
}

// messageDecoder reads what a [Packer] wrote, a run at a time: either many lines, or one framed span. What it calls
// a record's line is the number of its message.
type messageDecoder struct {
	inner     spi.Decoder
	lines     spi.LineDecoder
	metaNames []string

	data, marks []byte
	run         []messageMark
	kind        spanKind

	block       record.Block
	metaColumns [][]record.Value
}

type messageMark struct {
	number int64
	meta   []byte
}

func (d *messageDecoder) Start(data, marks []byte) { d.data, d.marks, d.run = data, marks, d.run[:0] }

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

func (d *messageDecoder) startRun() bool {
	size, r := 0, record.NewReader(d.marks)
	var dialect []byte
	for d.kind = oneLine; r.Len() > 0 && d.kind == oneLine; d.marks = r.Rest() {
		sized := r.Uvarint()
		kind := spanKind(sized & (1<<spanKindBits - 1))
		if kind != oneLine && len(d.run) > 0 {
			break
		}
		size, d.run = size+int(sized>>spanKindBits), append(d.run, messageMark{r.Varint(), r.Bytes()})
		if d.kind = kind; kind != oneLine {
			dialect = r.Bytes()
		}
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
		r, same := record.NewReader(meta), row > 0 && bytes.Equal(meta, last)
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
