package scan

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

// ErrManyLines is the reason for refusing a log line that holds a CR.
var ErrManyLines = errors.New("this is more than one line")

// LogCursor is a cursor for the formats of logs, which have one record a line and skip blank lines.
type LogCursor struct {
	Cursor
	Valid bool // all of the chunk is UTF-8
}

// Start implements [spi.Decoder].
func (c *LogCursor) Start(data, _ []byte) { c.StartLines(data) }

// StartLines implements [spi.LineDecoder].
func (c *LogCursor) StartLines(data []byte) {
	c.Reset(data)
	c.Valid = utf8.Valid(data)
}

// TrimLogLine takes off white space, and the byte-order mark that a line has where files were joined.
func TrimLogLine(line string) string { return strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")) }

// CheckLine refuses a line that is not text, or is several lines that end with CR. Loggers escape a CR in a value.
func (c *LogCursor) CheckLine(line string) error {
	if !c.Valid && !utf8.ValidString(line) {
		return ErrEncoding
	}
	if strings.Contains(line, "\r") {
		return ErrManyLines
	}
	return nil
}

// RowReader reads the records of a format whose fields are fixed.
type RowReader interface {
	// NextRow reads the record at the cursor and moves past it, even if it is invalid. It returns no row for a blank.
	NextRow() ([]record.Value, error)
}

// FillBlock returns the next block of a format whose fields are fixed.
func (c *Cursor) FillBlock(fields []string, reader RowReader, reject Reject) *record.Block {
	room, rows := c.OpenBlock(fields), 0
	for rows < room && c.At < len(c.Text) {
		start := c.At
		row, err := reader.NextRow()
		if err != nil {
			c.Refuse(reject, start, c.At, err)
		} else if row != nil {
			for i, value := range row {
				c.Block.Columns[i][rows] = value
			}
			c.Starts[rows] = start
			rows++
		}
	}
	return c.CloseBlock(rows)
}
