package formats

import (
	"bytes"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

var lineFields = []string{"line"}

func planLinesReading(_ *plugin.Planner, o plugin.ReadOptions) (plugin.Decoding, error) {
	lines, err := withMultiline(plugin.Decoding{
		Fields:     lineFields,
		NewFramer:  newLineFramer,
		NewDecoder: func(plugin.Projection) plugin.Decoder { return new(linesDecoder) },
	}, o, lineFields[0])
	return lines, errors.Join(err, refuseCellsToRead(o))
}

// lineFramer ends a record at each LF.
type lineFramer struct{ searched int }

func newLineFramer(plugin.Projection, []byte) plugin.Framer { return new(lineFramer) }

func (f *lineFramer) Frame(data []byte, final bool) (skip, records int, err error) {
	from := f.searched
	f.searched = 0
	if final {
		return 0, len(data), nil
	}
	if end := bytes.LastIndexByte(data[from:], '\n'); end >= 0 {
		return 0, from + end + 1, nil
	}
	f.searched = len(data)
	return 0, 0, nil
}

func (*lineFramer) Joins() bool     { return false }
func (*lineFramer) Dialect() []byte { return nil }
func (*lineFramer) Save() []byte    { return nil }

type linesDecoder struct{ logCursor }

func (d *linesDecoder) Next(reject rejectFunc) *record.Block {
	room, rows := d.open(lineFields), 0
	column := d.block.Columns[0]
	for rows < room && d.at < len(d.text) {
		line, next := d.lineAt(d.at)
		if (d.valid || utf8.ValidString(line)) && !looksLikeUTF16(line) {
			// Files that were joined end to end have byte-order marks in the middle.
			column[rows], d.starts[rows] = record.Text(strings.TrimPrefix(line, "\uFEFF")), d.at
			rows++
		} else {
			d.refuse(reject, d.at, next, errEncoding)
		}
		d.at = next
	}
	return d.close(rows)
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

func (d *linesDecoder) Record(row int) (record.Value, int) { return d.block.Record(row), d.Line(row) }

func planLinesWriting(p *plugin.Planner, o plugin.WriteOptions) (func() plugin.Encoder, error) {
	return func() plugin.Encoder { return linesEncoder{zoneOf(p)} }, refuseCellsToWrite(o)
}

func zoneOf(p *plugin.Planner) *time.Location {
	if p.Zone == nil {
		return time.UTC
	}
	return p.Zone
}

var errLineBreak = errors.New("a value holds a line break, which would make two lines of one row; write json or csv")

type linesEncoder struct{ zone *time.Location }

func (e linesEncoder) Append(dst []byte, block *record.Block, reject func(row int, reason error)) []byte {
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
			dst = append(dst, " "+deletedField...)
		}
		dst = append(dst, '\n')
	}
	return dst
}
