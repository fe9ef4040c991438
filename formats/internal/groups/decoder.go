// Package groups reads files whose rows come in groups that can each be found and read alone.
package groups

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Source is an open file. Damage may make its methods panic, as a library's decoders do.
type Source interface {
	// Fields names the values that Row gives.
	Fields() []string
	// Columns returns the types of all the file's columns, wanted or not.
	Columns() []schema.Type
	// Group starts on the group at a place, where 0 is the first, and returns its size and the place of the next. It
	// returns [io.EOF] past the last, and a [*framing.SkippedRows] for a group that it can pass over but not read.
	Group(place int64) (rows, next int64, err error)
	// Row reads the group's next row. An error costs the rest of the group.
	Row(values []record.Value) error
}

// Open opens a file, given the maker of its values and a test for the fields that are wanted.
type Open func(*io.SectionReader, *Values, Choice) (Source, error)

// Describer returns a function that gives a file's columns.
func Describer(open Open) func(*io.SectionReader) ([]schema.Type, error) {
	return func(file *io.SectionReader) (_ []schema.Type, err error) {
		defer asDamage(&err)
		source, err := open(file, new(Values), Choice{})
		if err != nil {
			return nil, err
		}
		return source.Columns(), nil
	}
}

// Plan checks the options that all such formats share.
func Plan(p *spi.Planner, o spi.ReadOptions, open Open) (spi.OpenFile, error) {
	problems := []error{o.RefuseCells(o.Format + " files describe their own columns; leave this out")}
	zone := cmp.Or(p.Zone, time.UTC)
	return func(file *io.SectionReader, projection spi.Projection, saved []byte) (_ spi.FileDecoder, err error) {
		defer asDamage(&err)
		d := &decoder{values: &Values{zone: zone, limit: int(o.MaxRecord)}}
		if file.Size() == 0 {
			return nil, framing.ErrCutShort
		}
		if d.source, err = open(file, d.values, Choice(projection)); err != nil {
			return nil, err
		}
		d.row = make([]record.Value, len(d.source.Fields()))
		if state := record.NewReader(saved); saved != nil {
			d.place, d.done = state.Varint(), state.Varint()
		}
		return d, nil
	}, errors.Join(problems...)
}

// Choice picks the fields that a job needs.
type Choice spi.Projection

// Of returns whether each of a file's fields is wanted. If the job names one that the file lacks, all are, so that the
// user can be shown the nearest.
func (c Choice) Of(fields []string) ([]bool, error) {
	places := make(map[string]int, len(fields))
	for i, name := range fields {
		if places[name] = i; len(places) <= i {
			return nil, fmt.Errorf("two of its columns are called %q", name)
		}
	}
	wanted, all := make([]bool, len(fields)), c.All
	for _, name := range c.Fields {
		if i, ok := places[name]; ok {
			wanted[i] = true
		} else if !slices.ContainsFunc(c.Fields, func(outer string) bool { return record.Inside(name, outer) }) {
			all = true
		}
	}
	if all {
		return slices.Repeat([]bool{true}, len(fields)), nil
	}
	return wanted, nil
}

func asDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is damaged (%v)", cause)
	}
}

type decoder struct {
	source Source
	values *Values
	block  record.Block
	row    []record.Value

	// place is the current group's, of whose rows done have been given or skipped.
	place, done int64
	open        bool
	rows, next  int64
	// skipped is reported after the rows before it.
	skipped *framing.SkippedRows
}

// Types implements [spi.TypedDecoder].
func (d *decoder) Types() map[string]string {
	types := map[string]string{}
	for _, column := range d.source.Columns() {
		if !column.Untyped {
			types[column.Name] = schema.ForCopy(column)
		}
	}
	return types
}

func (d *decoder) Next() (*record.Block, error) {
	for {
		if skipped := d.skipped; skipped != nil {
			d.skipped, d.done = nil, d.done+skipped.Rows
			return nil, skipped
		}
		if d.open && d.done >= d.rows {
			d.open, d.place, d.done = false, d.next, 0
		}
		if !d.open {
			if err := d.openGroup(); err != nil {
				return nil, err
			}
			continue
		}
		if err := d.fill(); err != nil {
			d.skipped = &framing.SkippedRows{Rows: d.rows - d.done, Reason: err}
		}
		if d.block.Len > 0 {
			return &d.block, nil
		}
	}
}

func (d *decoder) openGroup() (err error) {
	defer asDamage(&err)
	var skipped *framing.SkippedRows
	if d.rows, d.next, err = d.source.Group(d.place); errors.As(err, &skipped) {
		d.place, d.done = d.next, 0
	}
	if d.open = err == nil; d.open && d.done < d.rows {
		if err := d.passOver(d.done); err != nil {
			d.skipped = &framing.SkippedRows{Rows: d.rows - d.done, Reason: err}
		}
	}
	return err
}

func (d *decoder) passOver(rows int64) (err error) {
	defer asDamage(&err)
	for ; rows > 0 && err == nil; rows-- {
		d.values.reset()
		err = d.source.Row(d.row)
	}
	return err
}

func (d *decoder) fill() (err error) {
	defer asDamage(&err)
	d.block.Reset(d.source.Fields())
	d.values.reset()
	for size := 0; d.done < d.rows && d.block.Len < record.BlockRows && size < spi.ChunkBytes; d.done++ {
		d.values.size = 0
		if err := d.source.Row(d.row); err != nil {
			return err
		}
		if size += d.values.size; d.values.TooLong() {
			d.skipped = &framing.SkippedRows{Rows: 1, Reason: fmt.Errorf("the row is longer than `max_record`, %d bytes", d.values.limit)}
			return nil
		}
		d.block.Append(d.row...)
	}
	return nil
}

func (d *decoder) Save() []byte {
	return binary.AppendVarint(binary.AppendVarint(nil, d.place), d.done)
}
