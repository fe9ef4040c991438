// Package lines reads and writes the lines format, and joins the lines of a `multiline` record.
package lines

import (
	"bytes"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/formats/internal/options"
	"github.com/weir/weir/formats/internal/scan"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var lineFields = []string{"line"}

// PlanReading checks the options of a receiver, and returns how to frame and decode its input.
func PlanReading(_ *spi.Planner, o spi.ReadOptions) (spi.Decoding, error) {
	lines, err := WithMultiline(spi.Decoding{
		Fields:     lineFields,
		NewFramer:  scan.NewLineFramer,
		NewDecoder: func(spi.Projection) spi.Decoder { return new(decoder) },
	}, o, lineFields[0])
	return lines, errors.Join(err, options.RefuseCellsToRead(o))
}

type decoder struct{ scan.LogCursor }

func (d *decoder) Next(reject scan.Reject) *record.Block {
	room, rows := d.OpenBlock(lineFields), 0
	column := d.Block.Columns[0]
	for rows < room && d.At < len(d.Text) {
		line, next := d.LineAt(d.At)
		if (d.Valid || utf8.ValidString(line)) && !looksLikeUTF16(line) {
			// Files that were joined end to end have byte-order marks in the middle.
			column[rows], d.Starts[rows] = record.Text(strings.TrimPrefix(line, "\uFEFF")), d.At
			rows++
		} else {
			d.Refuse(reject, d.At, next, scan.ErrEncoding)
		}
		d.At = next
	}
	return d.CloseBlock(rows)
}

// looksLikeUTF16 knows a line of UTF-16 that was cut at the byte of its LF, and may well be valid UTF-8, by how it
// starts. The zero that ends a C string and a run of them do not count.
func looksLikeUTF16(line string) bool {
	const lastAlphabet = 0x06 // the high byte of Arabic; those of Latin, Greek, Cyrillic and Hebrew are lower
	if len(line) < 3 {
		return line == "\x00"
	}
	if line[0] == 0 {
		return line[1] != 0 && line[2] <= lastAlphabet
	}
	return line[1] == 0 && line[len(line)-1] == 0
}

func (d *decoder) Record(row int) (record.Value, int) { return d.Block.Record(row), d.Line(row) }

// PlanWriting checks the options of a sink, and returns a maker of encoders.
func PlanWriting(p *spi.Planner, o spi.WriteOptions) (func() spi.Encoder, error) {
	return func() spi.Encoder { return encoder{options.Zone(p)} }, options.RefuseCellsToWrite(o)
}

var errLineBreak = errors.New("a value holds a line break, which would make two lines of one row; write json or csv")

type encoder struct{ zone *time.Location }

// Columns implements [spi.LaneEncoder].
func (encoder) Columns() []string { return nil }

func (e encoder) Append(dst []byte, block *record.Block, reject func(row int, reason error)) []byte {
	for row := range block.Len {
		start := len(dst)
		for i, column := range block.Columns {
			if i > 0 {
				dst = append(dst, ' ')
			}
			dst = column[row].AppendText(dst, e.zone)
		}
		if bytes.IndexByte(dst[start:], '\n') >= 0 {
			dst = dst[:start]
			reject(row, errLineBreak)
			continue
		}
		if block.Removed {
			dst = append(dst, " "+options.DeletedField...)
		}
		dst = append(dst, '\n')
	}
	return dst
}
