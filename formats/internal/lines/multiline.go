package lines

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/formats/internal/scan"
	"github.com/weir/weir/internal/pattern"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// WithMultiline makes a format of lines obey `multiline`. The format reads the first line of each record, and the
// lines that follow are added to one of its fields.
func WithMultiline(lines spi.Decoding, o spi.ReadOptions, field string) (spi.Decoding, error) {
	if o.Multiline == "" {
		return lines, nil
	}
	first, err := pattern.Compile(o.Multiline)
	if err != nil {
		return lines, &spi.OptionError{Option: "multiline", Err: err}
	}
	joined := lines
	joined.NewFramer = func(_ spi.Projection, saved []byte) spi.Framer {
		f := &multilineFramer{firstLines: firstLines{pattern: first}, maxRecord: int(o.MaxRecord)}
		if len(saved) == 2 && saved[0] == multilineState {
			f.skipping = skipping(saved[1])
		}
		return f
	}
	joined.NewDecoder = func(projection spi.Projection) spi.Decoder {
		inner := lines.NewDecoder(projection).(lineDecoder)
		return &multilineDecoder{firstLines: firstLines{pattern: first}, inner: inner, field: field}
	}
	return joined, nil
}

// firstLines recognises the lines that start a record.
type firstLines struct {
	pattern *pattern.Pattern
	match   []int
}

func (f *firstLines) opens(line string) bool {
	line = strings.TrimPrefix(strings.TrimSuffix(line, "\r"), "\uFEFF")
	f.match = f.pattern.Find(f.match, line, 1)
	return len(f.match) > 0
}

// multilineState starts a saved state, to tell it from that of the format's own framer. It is stored.
const multilineState = 'm'

// skipping says where in a refused record a framer stands. The numbers are stored.
type skipping byte

const (
	notSkipping skipping = iota
	skippingInLine
	skippingAtLine
)

// multilineFramer ends a record where the next starts, and so always holds the last one back.
type multilineFramer struct {
	firstLines
	maxRecord int
	skipping  skipping

	// Of the bytes that wait, so many were seen, and no line that starts before judged starts another record. Without
	// a new line end, nothing can change before there are needed bytes.
	seen, judged, needed int
}

func (*multilineFramer) Joins() bool     { return true }
func (*multilineFramer) Dialect() []byte { return nil }
func (f *multilineFramer) Save() []byte  { return []byte{multilineState, byte(f.skipping)} }

func (f *multilineFramer) Frame(data []byte, final bool) (skip, records int, err error) {
	if !final && len(data) < f.needed && bytes.IndexByte(data[f.seen:], '\n') < 0 {
		f.seen = len(data)
		return 0, 0, nil
	}
	f.seen, f.needed = len(data), f.maxRecord+1
	if f.skipping != notSkipping {
		skip = f.skipRefused(data, final)
	}
	if skip == 0 && f.skipping == notSkipping {
		records, err = f.wholeRecords(data, final)
	}
	if skip+records > 0 || err != nil {
		f.seen, f.judged, f.needed = 0, 0, 0
	}
	return skip, records, err
}

// lineOf returns the line that starts data, and whether enough of it is there to be judged.
func (f *multilineFramer) lineOf(data []byte, final bool) (line string, judged bool) {
	line, _, ended := strings.Cut(record.View(data[:min(len(data), f.maxRecord+1)]), "\n")
	return line, ended || len(line) > f.maxRecord || final && len(data) > 0
}

// wholeRecords searches backwards, so that it tries the pattern on only the last few lines of a chunk.
func (f *multilineFramer) wholeRecords(data []byte, final bool) (int, error) {
	fits := len(bytes.TrimSuffix(data, []byte{'\n'})) <= f.maxRecord
	if final && fits {
		return len(data), nil
	}
	last := bytes.LastIndexByte(data[:min(len(data), f.maxRecord+1)], '\n') + 1
	lastIsJudged := true
	for start := last; start > 0 && start >= f.judged; start = bytes.LastIndexByte(data[:start-1], '\n') + 1 {
		line, judged := f.lineOf(data[start:], final)
		if !judged {
			lastIsJudged = false
		} else if f.opens(line) {
			return start, nil
		}
	}
	if lastIsJudged && !fits {
		f.skipping = skippingInLine
		return 0, spi.ErrTooLong
	}
	f.judged, f.needed = last, last+f.maxRecord+1
	return 0, nil
}

// skipRefused returns how many bytes are known to belong to the record that was too long.
func (f *multilineFramer) skipRefused(data []byte, final bool) int {
	for at := 0; ; {
		if f.skipping == skippingAtLine {
			line, judged := f.lineOf(data[at:], final)
			if !judged {
				return at
			}
			if f.opens(line) {
				f.skipping = notSkipping
				return at
			}
		}
		end := bytes.IndexByte(data[at:], '\n')
		if end < 0 {
			f.skipping = skippingInLine
			return len(data)
		}
		at, f.skipping = at+end+1, skippingAtLine
	}
}

type lineDecoder interface {
	spi.Decoder
	spi.LineDecoder
}

// multilineDecoder has the format's own decoder read the first lines of a block's worth of records at a time.
type multilineDecoder struct {
	scan.Cursor
	firstLines
	inner lineDecoder
	field string

	// heads has the first lines, and spans has the records that they start.
	heads  []byte
	spans  []recordSpan
	joined []byte
	rows   *record.Block
}

// recordSpan is where a record starts in the chunk, where its second line does, and where it ends.
type recordSpan struct{ start, rest, end int }

func (d *multilineDecoder) Start(data, _ []byte) {
	d.Reset(data)
	d.spans = d.spans[:0]
}

func (d *multilineDecoder) Next(reject scan.Reject) *record.Block {
	rejectHead := func(head int, _ []byte, reason error) {
		span := d.spans[head]
		reject(d.LinesBefore(span.start), bytes.TrimRight(d.Data[span.start:span.end], "\r\n"), reason)
	}
	for len(d.spans) > 0 || d.findRecords(reject) {
		if d.rows = d.inner.Next(rejectHead); d.rows != nil {
			d.addFurtherLines()
			return d.rows
		}
		d.spans = d.spans[:0]
	}
	return nil
}

// findRecords starts the inner decoder on the next records, and reports whether there are any.
func (d *multilineDecoder) findRecords(reject scan.Reject) bool {
	d.heads = d.heads[:0]
	for len(d.spans) < record.BlockRows && d.At < len(d.Text) {
		span := d.nextRecord()
		if !utf8.Valid(d.Data[span.rest:span.end]) {
			d.Refuse(reject, span.start, span.end, scan.ErrEncoding)
			continue
		}
		d.heads = append(append(d.heads, bytes.TrimSuffix(d.Data[span.start:span.rest], []byte{'\n'})...), '\n')
		d.spans = append(d.spans, span)
	}
	d.inner.StartLines(d.heads)
	return len(d.spans) > 0
}

func (d *multilineDecoder) nextRecord() recordSpan {
	head, rest := d.LineAt(d.At)
	span := recordSpan{d.At, rest, rest}
	// Formats other than lines skip a blank line, and would skip with it whatever had been joined to it.
	alone := d.field != lineFields[0] && scan.TrimLogLine(head) == ""
	for !alone && span.end < len(d.Text) {
		line, next := d.LineAt(span.end)
		if d.opens(line) {
			break
		}
		span.end = next
	}
	d.At = span.end
	return span
}

func (d *multilineDecoder) addFurtherLines() {
	d.joined = d.joined[:0]
	column := d.rows.Columns[slices.Index(d.rows.Fields, d.field)]
	for row := range d.rows.Len {
		span := d.spans[d.inner.Line(row)]
		if span.rest == span.end {
			continue
		}
		held := len(d.joined)
		head, _ := column[row].AsText()
		d.joined = append(d.joined, head...)
		for at := span.rest; at < span.end; {
			var line string
			line, at = d.LineAt(at)
			d.joined = append(append(d.joined, '\n'), line...)
		}
		column[row] = record.Text(record.View(d.joined[held:]))
	}
}

// Line implements [spi.Liner].
func (d *multilineDecoder) Line(row int) int { return d.LinesBefore(d.spans[d.inner.Line(row)].start) }

// Raw implements [spi.RawDecoder].
func (d *multilineDecoder) Raw(row int) []byte {
	span := d.spans[d.inner.Line(row)]
	return d.Data[span.start:span.end]
}

func (d *multilineDecoder) Record(row int) (record.Value, int) {
	return d.rows.Record(row), d.Line(row)
}
