package formats

import (
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

var errManyLines = errors.New("this is more than one line")

// logCursor is a cursor for the formats of logs, which have one record a line and skip blank lines.
type logCursor struct {
	cursor
	valid bool // all of the chunk is UTF-8
}

func (c *logCursor) Start(data, _ []byte) { c.StartLines(data) }

func (c *logCursor) StartLines(data []byte) {
	c.start(data)
	c.valid = utf8.Valid(data)
}

// trimLogLine takes off white space, and the byte-order mark that a line has where files were joined.
func trimLogLine(line string) string { return strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")) }

// check refuses a line that is not text, or is several lines that end with CR. Loggers escape a CR in a value.
func (c *logCursor) check(line string) error {
	if !c.valid && !utf8.ValidString(line) {
		return errEncoding
	}
	if strings.Contains(line, "\r") {
		return errManyLines
	}
	return nil
}

// rowReader reads the records of a format whose fields are fixed.
type rowReader interface {
	// nextRow reads the record at the cursor and moves past it, even if it is invalid. It returns no row for a blank.
	nextRow() ([]record.Value, error)
}

// fill returns the next block of a format whose fields are fixed.
func (c *cursor) fill(fields []string, reader rowReader, reject rejectFunc) *record.Block {
	room, rows := c.open(fields), 0
	for rows < room && c.at < len(c.text) {
		start := c.at
		row, err := reader.nextRow()
		if err != nil {
			c.refuse(reject, start, c.at, err)
		} else if row != nil {
			for i, value := range row {
				c.block.Columns[i][rows] = value
			}
			c.starts[rows] = start
			rows++
		}
	}
	return c.close(rows)
}

// closingQuote returns the place of the first quote that no backslash escapes, or -1.
func closingQuote(text string) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return -1
}

// stampReader reads the times of a log by the first of its layouts that fits.
type stampReader struct {
	parsers []*timetext.Parser
	// Neighbouring lines mostly share their time, and all share their layout.
	lastStamp  []byte
	lastTime   record.Value
	lastParser int
}

func newStampReader(zone *time.Location, layouts ...string) stampReader {
	var r stampReader
	for _, layout := range layouts {
		parser, err := timetext.NewParser(layout, zone)
		if err != nil {
			panic(err) // the layouts are constants
		}
		r.parsers = append(r.parsers, parser)
	}
	return r
}

// forget is for a time with no year, which may mean another once the clock has moved on.
func (r *stampReader) forget() { r.lastStamp = r.lastStamp[:0] }

func (r *stampReader) read(stamp string) (record.Value, bool) {
	if stamp != "" && stamp == string(r.lastStamp) {
		return r.lastTime, true
	}
	if !strings.Contains(stamp, ":") { // a date or a number alone
		return record.Value{}, false
	}
	for tried := range r.parsers {
		parser := (r.lastParser + tried) % len(r.parsers)
		if nanos, err := r.parsers[parser].Parse(record.Text(stamp)); err == nil {
			r.lastStamp = append(r.lastStamp[:0], stamp...)
			r.lastTime, r.lastParser = record.Time(nanos), parser
			return r.lastTime, true
		}
	}
	return record.Value{}, false
}
