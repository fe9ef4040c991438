package hive

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// problemField is the last field of a fitted block, and no column's name. It says why a row does not fit. Such rows
// keep their place as far as the encoder, so that the file writer commits their refusal with its own.
const problemField = ""

// rowFitter turns blocks into those of a table's columns.
type rowFitter struct {
	*schema.Fitter
	table *table
	marks bool
	names []string
	// twins is nil if no partition can have one.
	twins *twins
	// onHive says that the server is not Spark's.
	onHive bool
}

// fitBlock fills out, which has a row for each of block's.
func (f *rowFitter) fitBlock(out, block *record.Block) {
	out.Reset(f.names)
	out.Len, out.Removed = block.Len, block.Removed && !f.marks
	for i := range out.Columns {
		schema.Take(&out.Columns[i], block.Len)
	}
	problems := out.Columns[len(f.table.columns)]
	if f.marks {
		at := f.table.place(schema.Deleted)
		for row := range block.Len {
			out.Columns[at][row] = record.Bool(block.Removed)
		}
	}
	for i, name := range block.Fields {
		at := f.table.place(name)
		if f.marks && name == schema.Deleted {
			continue
		}
		fit := f.Fit
		if at >= len(f.table.columns)-f.table.keyCount {
			fit = f.fitKey
		}
		for row, v := range block.Columns[i] {
			var err error
			switch {
			case v.IsNull():
			case at < 0:
				err = errors.New("the table has no such column; add one, or leave the field out with `select`")
			case !out.Columns[at][row].IsMissing():
				err = errors.New("another field goes into the same column, as one does whose name differs only in letter case")
			default:
				if v, err = fit(&f.table.columns[at], v); err == nil {
					out.Columns[at][row] = v
				}
			}
			if err != nil && problems[row].IsNull() {
				problems[row] = record.Text(fmt.Sprintf("field %.60q: %v", name, err))
			}
		}
	}
	if f.table.keyCount > 0 && !out.Removed {
		f.refusePartitions(out)
	}
}

// refusePartitions gives a problem to each row of a fitted block whose partition the table cannot have.
func (f *rowFitter) refusePartitions(out *record.Block) {
	end := len(f.table.columns)
	keys, problems := out.Columns[end-f.table.keyCount:end], out.Columns[end]
	for row := range out.Len {
		if !problems[row].IsNull() {
			continue
		}
		var err error
		if f.onHive {
			err = checkNullPartition(f.table.keys(), keys, row)
		}
		if err == nil && f.twins != nil {
			err = f.twins.admit(keys, row)
		}
		if err != nil {
			problems[row] = record.Text(err.Error())
		}
	}
}

// screen rejects the rows of fitted blocks that have a problem, and gives the rest to an encoder that takes them all.
type screen struct {
	spi.FileEncoder
	kept record.Block
	rows []int32
}

func (s *screen) Append(dst []byte, block *record.Block, _ int, reject func(row int, reason error)) ([]byte, int) {
	all, problems := block.Len, block.Columns[len(block.Columns)-1]
	// A block is only left as removed where the table has no mark for that, and the encoder then drops it.
	if !block.Removed && slices.ContainsFunc(problems, func(v record.Value) bool { return !v.IsNull() }) {
		s.rows = s.rows[:0]
		for row, problem := range problems {
			if reason, bad := problem.AsText(); bad {
				reject(row, errors.New(reason))
			} else {
				s.rows = append(s.rows, int32(row))
			}
		}
		s.kept.Take(block, s.rows)
		block = &s.kept
	}
	dst, _ = s.FileEncoder.Append(dst, block, 0, reject)
	return dst, all
}
