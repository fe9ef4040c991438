package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// Deleted is the column that marks a removed row.
const Deleted = "_deleted"

// groupBytes is how much of a file's rows is held at a time. The first so many decide its types.
const groupBytes = 8 << 20

// File is one file of a format, whose columns are fixed. Each method appends whatever bytes are ready.
type File interface {
	// Append adds rows, given as values for each column, all of which fit its type.
	Append(dst []byte, columns [][]record.Value, rows int) []byte
	// Flush ends a group of rows, and holds on to none.
	Flush(dst []byte) []byte
	// Close follows Flush, ends the file, and returns the first error of any call.
	Close(dst []byte) ([]byte, error)
}

// Plan checks the options that all formats with a schema share, and returns a maker of encoders that find their types
// from the rows.
func Plan(p *plugin.Planner, o plugin.WriteOptions, newFile func(columns []Type, zone *time.Location) File) (func() plugin.FileEncoder, error) {
	problems := []error{o.RefuseCells(o.Format + " has none; leave this out")}
	known := p.Input.Fields
	for i, name := range o.Columns {
		top, _, _ := strings.Cut(name, ".")
		if name == "" || slices.Index(o.Columns, name) < i {
			problems = append(problems, plugin.BadOption("columns", "%q is empty or comes twice", name))
		} else if known != nil && name != Deleted && !slices.Contains(known, name) && !slices.Contains(known, top) {
			problems = append(problems, plugin.BadOption("columns", "the rows have no field %q%s", name, plugin.Suggest(name, known)))
		}
	}
	zone, marks := cmp.Or(p.Zone, time.UTC), p.Input.Removes
	return func() plugin.FileEncoder {
		return &encoder{
			newFile: func(columns []Type) File { return newFile(columns, zone) },
			zone:    zone, marks: marks, chosen: o.Columns, scratch: make([][]record.Value, len(o.Columns)),
			guess: NewGuess(zone, nil),
		}
	}, errors.Join(problems...)
}

// Fixed returns an encoder for blocks whose values all fit these columns. It leaves out any other field.
func Fixed(columns []Type, newFile func(columns []Type) File) plugin.FileEncoder {
	return &encoder{newFile: newFile, columns: columns}
}

// encoder holds a group of rows at a time. Until it writes the first of a file, the file's types can still widen.
type encoder struct {
	newFile func(columns []Type) File
	zone    *time.Location
	marks   bool
	chosen  []string
	// guess is nil where the columns are fixed. It outlives a file, so that the next starts as wide as this one ended.
	guess *Guess

	columns []Type
	file    File
	held    []byte

	view    record.Block
	scratch [][]record.Value
	mark    []record.Value
}

var (
	errNoFields = errors.New("the row has no fields to make columns of; name them with `columns`")
	errTooWide  = fmt.Errorf("the row has more than %d fields, counting nested ones; name those to write in `columns`", mostParts)
)

func (e *encoder) Append(dst []byte, block *record.Block, from int, reject func(row int, reason error)) ([]byte, int) {
	if block.Removed && !e.marks || from == block.Len {
		return dst, block.Len
	}
	view := e.arrange(block)
	start, end := from, block.Len
	if e.guess != nil {
		start, end = e.admit(view, from, reject)
	}
	if start < end {
		for i := range view.Columns {
			view.Columns[i] = view.Columns[i][start:end]
		}
		view.Len = end - start
		if e.held = record.AppendBlock(e.held, view); len(e.held) >= groupBytes {
			dst = e.Spill(dst)
		}
	}
	return dst, end
}

// arrange returns the columns that are to be written.
func (e *encoder) arrange(block *record.Block) *record.Block {
	view := &e.view
	view.Len, view.Fields, view.Columns = block.Len, view.Fields[:0], view.Columns[:0]
	names := block.Fields
	if len(e.chosen) > 0 {
		names = e.chosen
	}
	for i, name := range names {
		switch {
		case e.marks && name == Deleted:
			continue
		case len(e.chosen) > 0:
			view.Columns = append(view.Columns, block.Column(name, &e.scratch[i]))
		default:
			view.Columns = append(view.Columns, block.Columns[i])
		}
		view.Fields = append(view.Fields, name)
	}
	if e.marks {
		e.mark = e.mark[:0]
		for range block.Len {
			e.mark = append(e.mark, record.Bool(block.Removed))
		}
		view.Fields, view.Columns = append(view.Fields, Deleted), append(view.Columns, e.mark)
	}
	return view
}

// admit returns the run of rows that this file takes. It has rejected those before them.
func (e *encoder) admit(view *record.Block, from int, reject func(row int, reason error)) (start, end int) {
	start = from
	fresh := false
	e.guess.Begin(view.Fields)
	for row := from; row < view.Len; {
		changed := e.guess.Add(view, row)
		switch {
		case len(view.Fields) == 0 && e.guess.parts == 0:
			reject(row, errNoFields)
			row, start = row+1, row+1
		case changed && e.file != nil, e.guess.Full() && (row > start || len(e.held) > 0 || e.file != nil):
			return start, row
		case e.guess.Full():
			if fresh {
				reject(row, errTooWide)
				row, start = row+1, row+1
			}
			e.guess, fresh = NewGuess(e.zone, view.Fields), true
		default:
			row++
		}
	}
	return start, view.Len
}

func (e *encoder) Held() int { return len(e.held) }

func (e *encoder) Spill(dst []byte) []byte {
	if len(e.held) == 0 {
		return dst
	}
	if e.file == nil {
		if e.guess != nil {
			e.columns = e.guess.Columns()
		}
		if at := slices.IndexFunc(e.columns, func(t Type) bool { return t.Name == Deleted }); e.marks && at >= 0 {
			e.columns = slices.Concat(e.columns[:at], e.columns[at+1:], e.columns[at:at+1])
		}
		e.file = e.newFile(e.columns)
	}
	places := make(map[string]int, len(e.columns))
	for i, column := range e.columns {
		places[column.Name] = i
	}
	var block record.Block
	var nulls []record.Value
	columns := make([][]record.Value, len(e.columns))
	for r := record.NewReader(e.held); r.Len() > 0; {
		if r.Block(&block); len(nulls) < block.Len {
			nulls = make([]record.Value, block.Len)
		}
		for i := range columns {
			columns[i] = nulls[:block.Len]
		}
		for i, name := range block.Fields {
			if at, ok := places[name]; ok {
				columns[at] = block.Columns[i]
			}
		}
		dst = e.file.Append(dst, columns, block.Len)
	}
	e.held = nil
	return e.file.Flush(dst)
}

func (e *encoder) Finish(dst []byte) ([]byte, error) {
	dst = e.Spill(dst)
	file := e.file
	if e.file = nil; file == nil {
		return dst, nil
	}
	return file.Close(dst)
}
