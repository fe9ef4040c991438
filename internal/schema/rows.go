package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/record"
)

var (
	errNoFields = errors.New("the row has no fields to make columns of; name them with `columns`")
	errTooWide  = fmt.Errorf("the rows have more than %d fields, counting nested ones; name those to write in `columns`",
		mostParts)
)

// rowFitter holds blocks against a folder's schema. A block that it returns is valid until its next call.
type rowFitter struct {
	*folder
	fitter *Fitter

	view, fitted, unknown, kept record.Block
	scratch                     [][]record.Value
	mark, values                []record.Value
	// problems has each row's first problem. It stays empty while no row of the block has one.
	problems []error
	sound    []int32
}

// arrange returns the fields that are to be written, and starts on a block.
func (r *rowFitter) arrange(block *record.Block) *record.Block {
	r.fitter.Reset()
	r.values = r.values[:0]
	r.problems = r.problems[:0]
	view := empty(&r.view, block.Len)
	names := block.Fields
	if len(r.picked) > 0 {
		names = r.picked
	}
	for i, name := range names {
		switch {
		case r.input.Removes && name == Deleted:
		case len(r.picked) > 0:
			put(view, name, block.Column(name, &r.scratch[i]))
		default:
			put(view, name, block.Columns[i])
		}
	}
	// Results under --once are never removed, but may join those of a run in which they could be.
	at, marked := r.places[Deleted]
	marked = marked && r.columns[at].Kind == Bool
	if marked && (r.input.Removes || r.input.Identified) && !slices.Contains(view.Fields, Deleted) {
		r.mark = r.mark[:0]
		for range block.Len {
			r.mark = append(r.mark, record.Bool(block.Removed))
		}
		put(view, Deleted, r.mark)
	}
	return view
}

// empty makes a block one of so many rows with no fields.
func empty(block *record.Block, rows int) *record.Block {
	*block = record.Block{Len: rows, Fields: block.Fields[:0], Columns: block.Columns[:0]}
	return block
}

func put(block *record.Block, name string, column []record.Value) {
	block.Fields = append(block.Fields, name)
	block.Columns = append(block.Columns, column)
}

func (r *rowFitter) failed(row int) bool { return len(r.problems) > 0 && r.problems[row] != nil }

func (r *rowFitter) fail(row int, problem error) {
	if len(r.problems) == 0 {
		Take(&r.problems, r.view.Len)
	}
	r.problems[row] = problem
}

// sift rejects the rows that have a problem, and returns the others.
func (r *rowFitter) sift(block *record.Block, reject func(row int, reason error)) *record.Block {
	if len(r.problems) == 0 {
		return block
	}
	r.sound = r.sound[:0]
	for row, problem := range r.problems {
		if problem != nil {
			reject(row, problem)
		} else {
			r.sound = append(r.sound, int32(row))
		}
	}
	r.kept.Take(block, r.sound)
	return &r.kept
}

// fit returns the rows that fit the settled types, as a [File] takes them.
func (r *rowFitter) fit(block *record.Block, reject func(row int, reason error)) *record.Block {
	view := r.arrange(block)
	fitted := empty(&r.fitted, view.Len)
	for i, name := range view.Fields {
		if column := r.fitColumn(name, view.Columns[i]); column != nil {
			put(fitted, name, column)
		}
	}
	return r.sift(fitted, reject)
}

// fitColumn returns nil for a field that has no column.
func (r *rowFitter) fitColumn(name string, values []record.Value) []record.Value {
	at, has := r.places[name]
	if !has {
		for row, v := range values {
			if !v.IsNull() && !r.failed(row) {
				r.fail(row, r.noColumn(name, row))
			}
		}
		return nil
	}
	column := &r.columns[at]
	if column.Kind == Text && column.Size == 0 && !column.Untyped {
		return values
	}
	fitted := Take(&r.values, len(values))
	for row, v := range values {
		var err error
		fitted[row], err = r.fitter.Fit(column, v)
		if err != nil && !r.failed(row) {
			r.fail(row, r.misfit(column, row, v, err))
		}
	}
	return fitted
}

// learn shows the guess those rows that fit the types which are already known, and returns them as they came.
func (r *rowFitter) learn(block *record.Block, reject func(row int, reason error)) *record.Block {
	if block.Removed && !r.input.Removes {
		return empty(&r.fitted, 0)
	}
	view := r.arrange(block)
	if problem := r.admit(view.Fields); problem != nil {
		for row := range view.Len {
			r.fail(row, problem)
		}
		return r.sift(block, reject)
	}
	unknown := empty(&r.unknown, view.Len)
	for i, name := range view.Fields {
		if _, waits := r.undecided[name]; waits {
			put(unknown, name, view.Columns[i])
		} else {
			r.fitColumn(name, view.Columns[i])
		}
	}
	r.guess.Begin(unknown.Fields)
	for row := range unknown.Len {
		if !r.failed(row) && !r.guess.Add(unknown, row) {
			r.fail(row, errTooWide)
		}
	}
	for i, name := range unknown.Fields {
		r.tryOffer(r.offer(name), unknown.Columns[i])
	}
	return r.sift(block, reject)
}

// admit gives a block's fields columns while the schema is open, or says why none of its rows can be written.
func (r *rowFitter) admit(fields []string) error {
	if len(fields)+len(r.columns)+len(r.chosen) == 0 {
		return errNoFields
	}
	if !r.open {
		return nil
	}
	count := len(r.columns)
	for _, name := range fields {
		if _, has := r.places[name]; !has {
			count++
		}
	}
	if count > mostParts {
		return errTooWide
	}
	for _, name := range fields {
		r.add(name)
	}
	return nil
}

// tryOffer gives up the input's type for a column if a value does not fit it.
func (r *rowFitter) tryOffer(column *undecided, values []record.Value) {
	for row := 0; row < len(values) && column.offered != nil; row++ {
		if _, err := r.fitter.Fit(column.offered, values[row]); err != nil && !r.failed(row) {
			column.offered = nil
		}
	}
}
