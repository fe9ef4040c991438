// Package formats holds the built-in text formats: lines, json, csv, tsv, excel, access_log, logfmt and syslog.
// Importing it registers them. It promises no Go API to other modules.
package formats

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// deletedField marks a removed row in a log.
const deletedField = "_deleted"

func init() {
	for _, format := range []plugin.Format{
		{Name: "lines", Extension: "txt", Columnless: true, PlanReading: planLinesReading, PlanWriting: planLinesWriting},
		{Name: "json", Extension: "json", Columnless: true, PlanReading: planJSONReading, PlanWriting: planJSONWriting},
		{Name: "csv", Extension: "csv", PlanReading: planCSVReading, PlanWriting: planCSVWriting},
		{Name: "tsv", Extension: "tsv", PlanReading: planCSVReading, PlanWriting: planCSVWriting},
		{Name: "excel", Extension: "csv", PlanWriting: planExcelWriting},
		{Name: "access_log", Extension: "log", PlanReading: planAccessLogReading},
		{Name: "logfmt", Extension: "log", Columnless: true, PlanReading: planLogfmtReading, PlanWriting: planLogfmtWriting},
		{Name: "syslog", Extension: "log", PlanReading: planSyslogReading},
	} {
		plugin.Default.AddFormat(format)
	}
}

// rejectFunc is what a decoder calls for a record that it cannot read.
type rejectFunc = func(line int, raw []byte, reason error)

var errEncoding = errors.New("the bytes are not valid text; set `encoding` to the one that they are in, such as gbk or latin1")

const zeroBytesHint = "it has zero bytes, so `encoding` may need to be utf-16le"

// refuseCellsToRead reports the options that only formats with cells have a use for.
func refuseCellsToRead(o plugin.ReadOptions) error { return o.RefuseCells(onlyForCells + o.Format) }

// refuseCellsToWrite is refuseCellsToRead for a sink.
func refuseCellsToWrite(o plugin.WriteOptions) error {
	err := o.RefuseCells(onlyForCells + o.Format)
	if len(o.Columns) > 0 {
		err = errors.Join(plugin.BadOption("columns", "%s", onlyForCells+o.Format), err)
	}
	return err
}

const onlyForCells = "it is for csv and tsv, and the format is "

// cursor is what all decoders share: a place in a chunk, the block being filled, and the way back to line numbers.
type cursor struct {
	data    []byte
	text    string // data again
	at      int
	lineEnd byte
	block   record.Block
	starts  []int // where each row of the block is in data

	countedTo, counted int
}

func (c *cursor) start(data []byte) {
	c.data, c.text, c.at, c.lineEnd, c.countedTo, c.counted = data, record.View(data), 0, '\n', 0, 0
}

// open makes room for a block whose rows are then set in place, and returns how many fit.
func (c *cursor) open(fields []string) int {
	const mostValues = 64 * record.BlockRows // so that very wide records do not take a thousand times their size
	rows := min(record.BlockRows, max(1, mostValues/max(1, len(fields))), len(c.data)-c.at)
	c.block.Reset(fields)
	for i, column := range c.block.Columns {
		c.block.Columns[i] = slices.Grow(column, rows)[:rows]
	}
	c.starts = slices.Grow(c.starts[:0], rows)[:rows]
	return rows
}

// close returns the block's first rows, or nil for none.
func (c *cursor) close(rows int) *record.Block {
	if rows == 0 {
		return nil
	}
	for i, column := range c.block.Columns {
		c.block.Columns[i] = column[:rows]
	}
	c.block.Len = rows
	return &c.block
}

// Line returns the number of lines before a row of the last block.
func (c *cursor) Line(row int) int { return c.linesBefore(c.starts[row]) }

// Raw returns the bytes from a row of the last block up to the next.
func (c *cursor) Raw(row int) []byte {
	if row+1 < c.block.Len {
		return c.data[c.starts[row]:c.starts[row+1]]
	}
	return c.data[c.starts[row]:c.at]
}

func (c *cursor) linesBefore(offset int) int {
	if offset >= c.countedTo {
		c.counted += bytes.Count(c.data[c.countedTo:offset], []byte{c.lineEnd})
	} else {
		c.counted -= bytes.Count(c.data[offset:c.countedTo], []byte{c.lineEnd})
	}
	c.countedTo = offset
	return c.counted
}

// lineAt returns the line that starts at an offset, without its end, and where the next one starts.
func (c *cursor) lineAt(offset int) (line string, next int) {
	line, next = c.text[offset:], len(c.text)
	if end := strings.IndexByte(line, '\n'); end >= 0 {
		line, next = line[:end], offset+end+1
	}
	return strings.TrimSuffix(line, "\r"), next
}

// refuse rejects data[start:end]. Bytes in another encoding are the cause of whatever else is wrong with them.
func (c *cursor) refuse(reject rejectFunc, start, end int, reason error) {
	raw := bytes.TrimRight(c.data[start:end], "\r\n")
	if !utf8.Valid(raw) {
		reason = errEncoding
	} else if bytes.IndexByte(raw, 0) >= 0 {
		reason = fmt.Errorf("%w; %s", reason, zeroBytesHint)
	} else if c.lineEnd == '\n' && bytes.Count(raw, []byte("\r")) > bytes.Count(raw, []byte("\r\n")) {
		reason = fmt.Errorf("%w; it holds a bare CR, and lines here end with LF or CRLF", reason)
	}
	reject(c.linesBefore(start), raw, reason)
}
