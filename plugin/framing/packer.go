package framing

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/weir/weir/internal/charset"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// PlanMessages is [spi.ReadOptions.Plan] for a receiver whose input comes as messages, and is put into chunks by a
// [Packer]. meta names the fields that the receiver adds to the records of each message.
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
		return &messageDecoder{
			inner: inner, lines: lines, metaNames: meta, metaColumns: make([][]record.Value, len(meta)),
		}
	}
	return reading, nil
}

// Packer fills chunks with messages. Each message is read as a small file of its own, so that a bad message cannot
// spoil the next. A Packer is used by one goroutine at a time.
//
// The chunk's Data is a series of spans, each of which holds a message or a part of a message. The chunk's Dialect has
// a header for each span: the span's size and kind, the message's number and meta values, and, unless the span is a
// single line, the framer's dialect.
type Packer struct {
	// FromZero says that 0 is a message's number like any other, as it is among offsets.
	FromZero bool

	content    *spi.Reading
	projection spi.Projection
	// takesLines says that a message of one line can go into a chunk as it is.
	takesLines bool
	maxRecord  int
	meta       []byte
	// framed takes what a cutter makes of a message.
	framed spi.Chunk
}

// spanKind says what a span of a chunk holds. The numbers are stored.
type spanKind uint8

const (
	oneLine       spanKind = iota // a message that needed no framer
	partOfMessage                 // framed records, which all go by the message's number
	partOfStream                  // framed records, whose lines count on from the number

	spanKindBits = 2
)

// numberZero stands for the message number 0, because a line of 0 means that there is no number.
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
// number, unless the number is 0. meta has a value for each of the reading's Meta.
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
		p.appendHeader(chunk, oneLine, len(line)+1, number)
		return
	}
	err := p.addFramed(chunk, partOfMessage, number, bytes.NewReader(body), nil)
	if err != nil && len(bytes.TrimSpace(body)) > 0 {
		start := bytes.Clone(body[:min(len(body), p.maxRecord)])
		chunk.Refused = append(chunk.Refused, spi.Refused{Line: number, Bytes: start, Reason: err.Error()})
	}
}

// AddStream adds all of r as one message, whose dead letters are named by their line numbers. It calls flush, if set,
// whenever it has added something; flush may empty the chunk. It returns the error of r, of flush, or of bytes that
// cannot be in the format at all. If r fails in the middle of a record, that record is refused into the chunk.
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

func (p *Packer) appendHeader(chunk *spi.Chunk, kind spanKind, size int, number int64) {
	sized := uint64(size)<<spanKindBits | uint64(kind)
	chunk.Dialect = binary.AppendUvarint(chunk.Dialect, sized)
	chunk.Dialect = binary.AppendVarint(chunk.Dialect, number)
	chunk.Dialect = record.AppendBytes(chunk.Dialect, p.meta)
}

var errOnlyHeader = errors.New("the message holds only a header; if it is a record, name its fields in `columns`")

// addFramed cuts r into records as if it were a file, and adds a span for each run of records.
func (p *Packer) addFramed(chunk *spi.Chunk, kind spanKind, number int64, r io.Reader, flush func() error) error {
	cutter, err := NewCutter(p.content, p.projection, 0, nil)
	if err != nil {
		return err
	}
	if kind == partOfMessage {
		// A message of one line goes into the chunk untidied, and a longer message must be treated alike.
		cutter.tidier = tidier{ends: endsAsWritten, keepsHoles: true}
	}
	var skipped, gave bool
	for ended := false; err == nil; {
		p.framed.Reset()
		if ended {
			err = cutter.Finish(&p.framed)
		} else {
			err = cutter.Cut(r, &p.framed)
			if err == io.EOF { //nolint:errorlint // a wrapped EOF is a break
				ended = true
				err = nil
				continue
			}
			if err != nil && !spi.IsFatal(err) {
				cutter.Abandon(&p.framed, "reading ended in this record: "+err.Error())
			}
		}
		skipped = skipped || err == nil
		added := p.addSpan(chunk, kind, number)
		if !added {
			continue
		}
		gave = true
		if flush != nil && err == nil {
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

// addSpan copies the records and refusals of p.framed into the chunk, and reports whether there were any.
func (p *Packer) addSpan(chunk *spi.Chunk, kind spanKind, number int64) (added bool) {
	for _, refused := range p.framed.Refused {
		if kind == partOfMessage {
			refused.Line = number
		}
		chunk.Refused = append(chunk.Refused, refused)
	}
	if len(p.framed.Data) == 0 {
		return len(p.framed.Refused) > 0
	}
	if kind == partOfStream {
		number = p.framed.Line
	}
	chunk.Data = append(chunk.Data, p.framed.Data...)
	p.appendHeader(chunk, kind, len(p.framed.Data), number)
	chunk.Dialect = record.AppendBytes(chunk.Dialect, p.framed.Dialect)
	return true
}
