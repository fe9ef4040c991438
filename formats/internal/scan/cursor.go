// Package scan has what the decoders of text formats share: a cursor in a chunk, the framer of lines, and the reading
// of timestamps.
package scan

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

// Reject is what a decoder calls for a record that it cannot read.
type Reject = func(line int, raw []byte, reason error)

// ErrEncoding is the reason for refusing a record that is not valid text.
var ErrEncoding = errors.New("the bytes are not valid text; set `encoding` to the one that they are in, such as gbk or latin1")

// ZeroBytesHint is added to the reason for refusing a record that has zero bytes.
const ZeroBytesHint = "it has zero bytes, so `encoding` may need to be utf-16le"

// Cursor holds a decoder's offset in a chunk and the block that it is filling, and turns offsets into line numbers.
type Cursor struct {
	Data    []byte
	Text    string // data again
	At      int
	LineEnd byte
	Block   record.Block
	Starts  []int // where each row of the block is in data

	countedTo, counted int
}

// Reset moves the cursor to the start of a new chunk.
func (c *Cursor) Reset(data []byte) {
	c.Data, c.Text, c.At, c.LineEnd, c.countedTo, c.counted = data, record.View(data), 0, '\n', 0, 0
}

// OpenBlock makes room for a block whose rows are then set in place, and returns how many fit.
func (c *Cursor) OpenBlock(fields []string) int {
	const mostValues = 64 * record.BlockRows // so that very wide records do not take a thousand times their size
	rows := min(record.BlockRows, max(1, mostValues/max(1, len(fields))), len(c.Data)-c.At)
	c.Block.Reset(fields)
	for i, column := range c.Block.Columns {
		c.Block.Columns[i] = slices.Grow(column, rows)[:rows]
	}
	c.Starts = slices.Grow(c.Starts[:0], rows)[:rows]
	return rows
}

// CloseBlock returns the block's first rows, or nil for none.
func (c *Cursor) CloseBlock(rows int) *record.Block {
	if rows == 0 {
		return nil
	}
	for i, column := range c.Block.Columns {
		c.Block.Columns[i] = column[:rows]
	}
	c.Block.Len = rows
	return &c.Block
}

// Line returns the number of lines before a row of the last block.
func (c *Cursor) Line(row int) int { return c.LinesBefore(c.Starts[row]) }

// Raw returns the bytes from a row of the last block up to the next.
func (c *Cursor) Raw(row int) []byte {
	if row+1 < c.Block.Len {
		return c.Data[c.Starts[row]:c.Starts[row+1]]
	}
	return c.Data[c.Starts[row]:c.At]
}

// LinesBefore returns the number of lines that end before an offset.
func (c *Cursor) LinesBefore(offset int) int {
	if offset >= c.countedTo {
		c.counted += bytes.Count(c.Data[c.countedTo:offset], []byte{c.LineEnd})
	} else {
		c.counted -= bytes.Count(c.Data[offset:c.countedTo], []byte{c.LineEnd})
	}
	c.countedTo = offset
	return c.counted
}

// LineAt returns the line that starts at an offset, without its end, and where the next one starts.
func (c *Cursor) LineAt(offset int) (line string, next int) {
	line, next = c.Text[offset:], len(c.Text)
	if end := strings.IndexByte(line, '\n'); end >= 0 {
		line, next = line[:end], offset+end+1
	}
	return strings.TrimSuffix(line, "\r"), next
}

// Refuse rejects Data[start:end]. If the bytes are not valid text, the encoding replaces the given reason.
func (c *Cursor) Refuse(reject Reject, start, end int, reason error) {
	raw := bytes.TrimRight(c.Data[start:end], "\r\n")
	if !utf8.Valid(raw) {
		reason = ErrEncoding
	} else if bytes.IndexByte(raw, 0) >= 0 {
		reason = fmt.Errorf("%w; %s", reason, ZeroBytesHint)
	} else if c.LineEnd == '\n' && bytes.Count(raw, []byte("\r")) > bytes.Count(raw, []byte("\r\n")) {
		reason = fmt.Errorf("%w; it holds a bare CR, and lines here end with LF or CRLF", reason)
	}
	reject(c.LinesBefore(start), raw, reason)
}
