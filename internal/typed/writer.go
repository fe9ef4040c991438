package typed

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/weir/weir/record"
)

// Writer gathers in a block the structs that are made from the rows of another.
type Writer struct {
	columns []column
	source  *Scratch
	// from has room for as many rows as each column.
	from  []int32
	rows  int
	block record.Block

	// Of the input row in hand.
	row   int32
	first int
	err   error
}

type column struct {
	values          []record.Value
	offset          uintptr
	isText, isInt64 bool
	member          *member
}

// NewWriter returns a writer for one goroutine, and the function that adds a row to it. source is what decodes its input.
func (c *Codec[T]) NewWriter(source *Scratch) (*Writer, func(T)) {
	w := &Writer{source: source}
	w.block.Reset(c.Fields())
	for i, m := range c.members {
		w.columns = append(w.columns, column{nil, m.offset, m.coder == scalars[reflect.String], isInt64(m.coder), &c.members[i]})
	}
	slot := new(T)
	return w, func(row T) {
		*slot = row
		w.add(unsafe.Pointer(slot))
	}
}

func (w *Writer) add(from unsafe.Pointer) {
	row := w.rows
	if row == len(w.from) {
		w.grow()
	}
	for i := range w.columns {
		switch c := &w.columns[i]; {
		case c.isInt64:
			c.values[row] = record.Int(*(*int64)(unsafe.Add(from, c.offset)))
		case c.isText && w.source.holds(*(*string)(unsafe.Add(from, c.offset))):
			c.values[row] = record.Text(*(*string)(unsafe.Add(from, c.offset)))
		default:
			var err error
			if c.values[row], err = c.member.encode(unsafe.Add(from, c.offset)); err != nil {
				w.err = fmt.Errorf("%s: %w", c.member.name, err)
				return
			}
		}
	}
	w.from[row], w.rows = w.row, row+1
}

func (w *Writer) grow() {
	more := w.rows + record.BlockRows
	w.from = slices.Grow(w.from, more)[:w.rows+more]
	for i := range w.columns {
		w.columns[i].values = slices.Grow(w.columns[i].values, more)[:w.rows+more]
	}
}

// Begin says which input row the next rows come from.
func (w *Writer) Begin(row int) { w.row, w.first, w.err = int32(row), w.rows, nil }

// Err says why a row since Begin was not added.
func (w *Writer) Err() error { return w.err }

// Undo drops the rows since Begin.
func (w *Writer) Undo() { w.rows = w.first }

// Len returns the number of rows.
func (w *Writer) Len() int { return w.rows }

// Take empties the writer, and returns its rows with the input row of each. They are valid until a row is added.
func (w *Writer) Take() (block *record.Block, from []int32) {
	for i, c := range w.columns {
		w.block.Columns[i] = c.values[:w.rows]
	}
	w.block.Len, w.rows = w.rows, 0
	return &w.block, w.from[:w.block.Len]
}
