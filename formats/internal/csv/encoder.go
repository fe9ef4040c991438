package csv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/formats/internal/options"
	"github.com/weir/weir/formats/internal/swar"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// PlanWriting checks the options of a sink, and returns a maker of encoders.
func PlanWriting(p *spi.Planner, o spi.WriteOptions) (func() spi.Encoder, error) {
	planned, err := planCSVEncoder(p, o)
	style, styleErr := planStyle(o, planned.separator, planned.zone)
	if style != nil {
		planned.spell, planned.spellName = style.appendCell, style.appendCell
		planned.emptyRow = style.emptyRow()
	}
	return planned.newEncoder, errors.Join(err, styleErr)
}

// planCSVEncoder returns an encoder of plain CSV, to be copied for each file.
func planCSVEncoder(p *spi.Planner, o spi.WriteOptions) (*encoder, error) {
	separator, err := parseSeparator(o.Separator)
	planned := &encoder{
		zone: options.Zone(p), separator: cmp.Or(separator, usualSeparator(o.Format)), header: o.Header == nil || *o.Header,
		marks: p.Input.Removes, chosen: len(o.Columns) > 0, known: p.Input.Fields, rowEnd: "\n",
	}
	for _, b := range []byte{planned.separator, '"', '\r', '\n'} {
		planned.quoted[b] = true
	}
	planned.plainInts = !strings.ContainsRune("-0123456789", rune(planned.separator))
	problems := []error{err, checkColumns(o.Columns)}
	if planned.chosen {
		planned.known = o.Columns
	}
	for _, name := range o.Columns {
		top, _, _ := strings.Cut(name, ".")
		known := p.Input.Fields
		if known != nil && name != options.DeletedField && !slices.Contains(known, name) && !slices.Contains(known, top) {
			problems = append(problems, spi.BadOption("columns", "the rows have no field %q%s", name, suggest.Suggest(name, known)))
		}
	}
	return planned, errors.Join(problems...)
}

func (e *encoder) newEncoder() spi.Encoder {
	encoder := *e
	if e.known != nil {
		encoder.setColumns(e.known)
	}
	return &encoder
}

type encoder struct {
	zone      *time.Location
	separator byte
	quoted    [256]bool // the bytes that a cell holds only within quotes
	plainInts bool      // no integer needs quotes
	header    bool      // is still to be written
	marks     bool      // there is a last column for removals
	chosen    bool      // the user named the columns, so other fields are left out on purpose
	known     []string  // the columns, where the plan has them

	// Plain CSV has none of these, and rows that end with LF.
	spell, spellName cellSpeller
	opening          string // is still to be written, before all else
	rowEnd           string
	emptyRow         string // stands for a lone empty cell, since an empty line would not be a row

	fields  []string // that the columns were made from
	names   []string
	places  map[string]bool
	columns [][]record.Value
	scratch [][]record.Value
	extra   []int // the block's fields that have no column
	text    []byte
}

func (e *encoder) setColumns(names []string) {
	e.places = map[string]bool{}
	for _, name := range names {
		name = strings.Clone(name)
		if !e.marks || name != options.DeletedField {
			e.names = append(e.names, name)
		}
		e.places[name] = true
		e.fields = append(e.fields, name)
	}
	e.columns, e.scratch = make([][]record.Value, len(e.names)), make([][]record.Value, len(e.names))
}

// Columns implements [spi.LaneEncoder].
func (e *encoder) Columns() []string { return e.fields }

func (e *encoder) Append(dst []byte, block *record.Block, reject func(row int, reason error)) []byte {
	if block.Removed && !e.marks {
		return dst
	}
	if e.places == nil {
		if len(block.Fields) == 0 {
			for row := range block.Len {
				reject(row, errors.New("the row has no fields to make columns of; name them with `columns`"))
			}
			return dst
		}
		e.setColumns(block.Fields)
	}
	e.match(block)
	if e.spell != nil {
		return e.appendSpelled(dst, block, reject)
	}
	if e.header {
		dst, e.header = e.appendHeader(dst), false
	}
	mark := strconv.FormatBool(block.Removed)
	for row := range block.Len {
		if len(e.extra) > 0 && e.rejectExtra(block, row, reject) {
			continue
		}
		start := len(dst)
		for _, column := range e.columns {
			if text, ok := column[row].AsText(); ok {
				dst = e.appendCell(dst, text)
			} else if n, ok := column[row].AsInt(); ok && e.plainInts {
				dst = strconv.AppendInt(dst, n, 10)
			} else {
				e.text = column[row].AppendText(e.text[:0], e.zone)
				dst = e.appendCell(dst, record.View(e.text))
			}
			dst = append(dst, e.separator)
		}
		dst = e.endRow(dst, start, mark)
	}
	return dst
}

// appendSpelled is the end of Append for all but plain CSV.
func (e *encoder) appendSpelled(dst []byte, block *record.Block, reject func(row int, reason error)) []byte {
	dst, e.opening = append(dst, e.opening...), ""
	var headerErr error
	if e.header {
		dst, headerErr = e.appendSpelledRow(dst, e.spellName, record.Text(options.DeletedField), func(i int) record.Value {
			return record.Text(e.names[i])
		})
		e.header = headerErr != nil
	}
	for row := range block.Len {
		if headerErr != nil {
			reject(row, fmt.Errorf("in the header: %w", headerErr))
			continue
		}
		if e.rejectExtra(block, row, reject) {
			continue
		}
		var err error
		dst, err = e.appendSpelledRow(dst, e.spell, record.Bool(block.Removed), func(i int) record.Value {
			return e.columns[i][row]
		})
		if err != nil {
			reject(row, err)
		}
	}
	return dst
}

// appendSpelledRow appends a whole row or nothing.
func (e *encoder) appendSpelledRow(
	dst []byte, spell cellSpeller, mark record.Value, cell func(i int) record.Value,
) ([]byte, error) {
	start := len(dst)
	for i, name := range e.names {
		var err error
		dst, err = spell(dst, cell(i), &e.text)
		if err != nil {
			return dst[:start], fmt.Errorf("%s: %w", name, err)
		}
		dst = append(dst, e.separator)
	}
	switch {
	case e.marks:
		dst = mark.AppendText(dst, e.zone)
	case len(dst)-start <= 1:
		dst = append(dst[:start], e.emptyRow...)
	default:
		dst = dst[:len(dst)-1]
	}
	return append(dst, e.rowEnd...), nil
}

func (e *encoder) match(block *record.Block) {
	e.extra = e.extra[:0]
	if slices.Equal(block.Fields, e.names) {
		copy(e.columns, block.Columns)
		return
	}
	for i, name := range e.names {
		e.columns[i] = block.Column(name, &e.scratch[i])
	}
	for i, name := range block.Fields {
		// A removed row may have fields that an edit has since done away with.
		if !e.chosen && !e.places[name] && !block.Removed {
			e.extra = append(e.extra, i)
		}
	}
}

// rejectExtra rejects a row that has a value for which there is no column.
func (e *encoder) rejectExtra(block *record.Block, row int, reject func(row int, reason error)) bool {
	for _, i := range e.extra {
		if !block.Columns[i][row].IsNull() {
			reject(row, fmt.Errorf("there is no column for the field %q; list the fields to write in `columns`", block.Fields[i]))
			return true
		}
	}
	return false
}

func (e *encoder) appendHeader(dst []byte) []byte {
	start := len(dst)
	for _, name := range e.names {
		if strings.ContainsAny(name, commonSeparators) { // or a reader could take it for the separator
			dst = appendQuotedCell(dst, name)
		} else {
			dst = e.appendCell(dst, name)
		}
		dst = append(dst, e.separator)
	}
	return e.endRow(dst, start, options.DeletedField)
}

// endRow follows cells that each have a separator after them.
func (e *encoder) endRow(dst []byte, start int, mark string) []byte {
	switch {
	case e.marks:
		return append(append(dst, mark...), '\n')
	case len(dst)-start <= 1: // an empty line would not be a row
		return append(dst[:start], '"', '"', '\n')
	}
	dst[len(dst)-1] = '\n'
	return dst
}

func (e *encoder) appendCell(dst []byte, cell string) []byte {
	start := len(dst)
	if dst = append(dst, cell...); e.needsQuotes(dst[start:]) {
		return appendQuotedCell(dst[:start], cell)
	}
	return dst
}

func (e *encoder) needsQuotes(cell []byte) bool {
	rest := cell
	for ; len(rest) >= 8; rest = rest[8:] {
		word := swar.WordAt(rest, 0)
		if swar.BytesEqual(word, e.separator)|swar.BytesEqual(word, '"')|swar.BytesBelow(word, '\r'+1) != 0 {
			break
		}
	}
	for _, b := range rest {
		if e.quoted[b] {
			return true
		}
	}
	return len(cell) > 0 && (cell[0] == ' ' || cell[len(cell)-1] == ' ')
}

func appendQuotedCell(dst []byte, cell string) []byte {
	dst = append(dst, '"')
	for i := range len(cell) {
		if dst = append(dst, cell[i]); cell[i] == '"' {
			dst = append(dst, '"')
		}
	}
	return append(dst, '"')
}
