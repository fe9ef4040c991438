package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/formats/internal/scan"
	"github.com/weir/weir/formats/internal/swar"
	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

type decoder struct {
	scan.Cursor
	options    *readOptions
	projection spi.Projection
	splitter   splitter
	valid      bool // all of the chunk is UTF-8
	oneLine    bool

	encoded []byte
	dialect dialect
	header  []string // as it would stand in the input
	names   []string // of all cells
	fields  []string // of the wanted cells
	columns []int    // of each cell in the block, or -1
	asText  []bool   // for each cell, whether the job uses it only as text
	nonData nonData
}

func (d *decoder) Start(data, dialect []byte) {
	if d.names == nil || !bytes.Equal(dialect, d.encoded) {
		d.useDialect(dialect)
	}
	d.Reset(data)
	d.LineEnd, d.valid, d.oneLine = d.dialect.lineEnd, utf8.Valid(data), false
}

func (d *decoder) StartLines(data []byte) {
	d.Start(data, nil)
	d.oneLine = true
}

func (d *decoder) useDialect(encoded []byte) {
	d.encoded, d.dialect = bytes.Clone(encoded), d.options.decodeDialect(encoded)
	d.dialect.lineEnd = cmp.Or(d.dialect.lineEnd, '\n')
	if d.header, d.names = d.options.columns, d.options.columns; d.header == nil {
		d.header, d.names = d.dialect.header, fieldNames(d.dialect.header, d.projection.Fields)
	}
	d.fields, d.columns = nil, d.columns[:0]
	d.asText = d.asText[:0]
	for _, name := range d.names {
		d.asText = append(d.asText, slices.Contains(d.projection.Text, name))
		if d.projection.All || slices.Contains(d.projection.Fields, name) {
			d.columns, d.fields = append(d.columns, len(d.fields)), append(d.fields, name)
		} else {
			d.columns = append(d.columns, -1)
		}
	}
	hiddenLabel := ""
	if d.options.columns == nil && len(d.columns) > 0 && d.columns[0] < 0 {
		hiddenLabel = d.names[0]
	}
	d.nonData.reset(d.header, hiddenLabel)
}

func (d *decoder) Next(reject scan.Reject) *record.Block {
	d.splitter.rewrites = d.splitter.rewrites[:0]
	room, rows := d.OpenBlock(d.fields), 0
	plain := d.valid && len(d.header) > 0 && d.dialect.separator != 0 && !d.dialect.padded && !d.dialect.doubted &&
		d.dialect.isPlain() && !d.respells(d.dialect.separator)
	for rows < room && d.At < len(d.Data) {
		if plain {
			if rows = d.readPlainRows(rows, room); rows == room || d.At == len(d.Data) {
				break
			}
		}
		start := d.At
		d.At += d.sizeAt(start)
		cells, err := d.readRow(d.Text[start:d.At])
		if err != nil {
			d.Refuse(reject, start, d.At, err)
		}
		if cells == nil {
			continue
		}
		if d.At == len(d.Data) && d.nonData.mayBeTotals(cells) {
			d.options.warnings.warn("the row %.80q is read as data; if it holds totals, drop it with a `filter` on %q",
				strings.TrimSpace(d.Text[start:]), d.nonData.hiddenLabel)
		}
		for i, column := range d.columns {
			if column >= 0 {
				d.Block.Columns[column][rows] = d.value(i)
			}
		}
		d.Starts[rows] = start
		rows++
	}
	return d.CloseBlock(rows)
}

// value returns a cell of the row that was read last.
func (d *decoder) value(i int) record.Value {
	switch cell := d.splitter.cells[i]; {
	case len(d.splitter.nulls) > 0 && d.splitter.isNull(i):
		return record.Null()
	case d.dialect.nulls != nil:
		return record.Text(cell)
	default:
		return token.Value(cell)
	}
}

// readPlainRows reads rows until one needs a closer look: it has a quote or the wrong number of cells, or starts as
// an empty row, a header or a total would.
func (d *decoder) readPlainRows(rows, room int) int {
	data, text, columns := d.Data, d.Text, d.Block.Columns
	separator, lineEnd := d.dialect.separator, d.LineEnd
	separators, last := swar.LowBits*uint64(separator), len(d.columns)-1
	for ; rows < room && d.At < len(data); rows++ {
		at := d.At
		if first := data[at]; first <= ' ' || first == separator || first == "\uFEFF"[0] {
			return rows
		}
		for i, column := range d.columns {
			end := at
			for {
				word := swar.WordAt(data, end)
				stops := swar.BytesBelow(word^separators, 1) | swar.BytesEqual(word, '"') | swar.BytesBelow(word, '\r'+1)
				if stops != 0 {
					end += swar.FirstByte(stops)
					break
				}
				end += 8
			}
			cell := text[at:end]
			if i == last && end+1 < len(data) && data[end] == '\r' && data[end+1] == '\n' && lineEnd == '\n' {
				end++
			}
			if end == len(data) || i < last && data[end] != separator || i == last && data[end] != lineEnd ||
				i == 0 && d.nonData.mayStart(data[at], len(cell)) && isAmong(d.nonData.words, cell) {
				return rows
			}
			if column >= 0 {
				columns[column][rows] = token.Value(cell)
			}
			at = end + 1
		}
		d.Starts[rows], d.At = d.At, at
	}
	return rows
}

func (d *decoder) sizeAt(start int) int {
	if d.oneLine {
		_, next := d.LineAt(start)
		return next - start
	}
	var extent extent
	text := d.Text[start:min(len(d.Text), start+d.options.maxRecord+1)]
	return extent.find(text, &d.dialect, len(d.names), true, len(text) > d.options.maxRecord)
}

// readRow returns a cell for each name, or none for a row that is skipped or invalid.
func (d *decoder) readRow(row string) ([]string, error) {
	if !d.valid && !utf8.ValidString(row) {
		return nil, scan.ErrEncoding
	}
	row = d.dialect.trimLineEnd(row)
	dialect := d.dialect
	if dialect.separator == 0 {
		var err error
		if dialect.separator, _, err = d.options.separatorOfRow(row, &d.splitter); err != nil {
			return nil, err
		}
	}
	cells, err := d.splitter.split(strings.TrimPrefix(row, "\uFEFF"), &dialect)
	switch {
	case dialect.doubted && d.options.columns == nil && !allBlank([]string{row}):
		return nil, errNoHeader
	case err != nil:
		return nil, err
	case !d.oneLine && (d.isEmptyRow(row, cells) || d.nonData.repeatsHeader(cells)):
		return nil, nil
	}
	if err := d.nonData.check(cells); err != nil && !d.oneLine {
		return nil, err
	}
	if !fitsWidth(cells, len(d.names)) {
		return nil, d.wrongWidth(len(cells), dialect.separator)
	}
	if err := checkStrayQuotes(row, &dialect, len(d.names)); err != nil {
		return nil, err
	}
	if !d.respells(dialect.separator) {
		return cells, nil
	}
	for i, column := range d.columns {
		if cells[i] == "" || d.asText[i] {
			continue
		}
		if number, err := d.splitter.plainNumber(cells[i], d.options.decimal); err == nil {
			cells[i] = number
		} else if column >= 0 {
			return nil, fmt.Errorf("%s: %w", d.names[i], err)
		}
	}
	return cells, nil
}

// isEmptyRow reports whether a row only leaves space. Where null has a spelling of its own, empty cells are values.
func (d *decoder) isEmptyRow(row string, cells []string) bool {
	if d.dialect.nulls != nil {
		return row == "" && len(d.names) > 1
	}
	return allBlank(cells) && (len(d.names) > 1 || row == "" || !d.dialect.isQuote(row[0]))
}

func (d *decoder) respells(separator byte) bool {
	return separator == ';' || d.options.decimal != ""
}

func (d *decoder) wrongWidth(cells int, separator byte) error {
	source, advice := "the header", "check the row and `separator`"
	if d.options.columns != nil {
		source = "`columns`"
	}
	if cells > len(d.names) {
		advice = fmt.Sprintf("a cell that holds %q needs quotes", separator)
	}
	return fmt.Errorf("%s has %d cells and this row has %d; %s", source, len(d.names), cells, advice)
}

func (d *decoder) Record(row int) (record.Value, int) {
	start := d.Starts[row]
	cells, _ := d.readRow(d.Text[start : start+d.sizeAt(start)])
	fields := make([]record.Field, min(len(cells), len(d.names)))
	for i := range fields {
		fields[i] = record.Field{Name: d.names[i], Value: d.value(i)}
	}
	return record.Object(fields), d.Line(row)
}
