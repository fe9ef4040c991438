package schema

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// folder is the one schema of a folder's files. Readers take a folder's schema from one file, and then round, drop or
// refuse what another holds under a different type. So a column's type never changes, and comes from the first of:
//
//  1. the files that are there,
//  2. `columns`,
//  3. the plan, which knows counts and averages,
//  4. the input's own schema, if the rows of the first files fit it,
//  5. those rows, with room for later ones.
//
// The files are the only record of it, so it holds for every job that writes to the folder, and ends when they go.
type folder struct {
	*plan
	columns []Type
	places  map[string]int
	// adopted counts the columns that came from files, and mixed names those to which the files give several types.
	adopted int
	mixed   map[string]bool

	begun bool
	// open says that any field of a row becomes a column, as it does in the first files where nothing lists the fields.
	open bool
	// undecided has the columns whose types wait for Settle, and guess their values.
	undecided map[string]*undecided
	guess     *Guess
	// declared has the spellings that the input gave.
	declared map[string]string

	rows rowFitter
}

type undecided struct {
	// offered is the input's type, or nil once a value has not fitted it.
	offered *Type
	// asked is what the input said at the column's first rows.
	asked string
}

func newFolder(p *plan) *folder {
	f := &folder{
		plan: p, places: map[string]int{}, mixed: map[string]bool{},
		undecided: map[string]*undecided{}, guess: NewGuess(p.zone, nil), declared: map[string]string{},
	}
	f.rows = rowFitter{folder: f, fitter: NewFitter(p.zone), scratch: make([][]record.Value, len(p.picked))}
	return f
}

func (f *folder) NewEncoder() spi.FileEncoder { return &folderEncoder{folder: f} }

func (f *folder) Adopt(file *io.SectionReader) error {
	columns, err := f.Describe(file)
	if err != nil {
		return err
	}
	for _, column := range columns {
		at, known := f.places[column.Name]
		if !known {
			f.places[column.Name] = len(f.columns)
			f.columns = append(f.columns, column)
			continue
		}
		f.columns[at] = combine(f.columns[at], column, func(older, newer Type) Type {
			f.mixed[column.Name] = f.mixed[column.Name] || older.String() != newer.String()
			return widerOfFiles(older, newer)
		})
	}
	return nil
}

func (f *folder) Begin(inPaths []string) (warnings []string, err error) {
	f.begun = true
	f.columns = slices.DeleteFunc(f.columns, func(t Type) bool { return slices.Contains(inPaths, t.Name) })
	f.adopted = len(f.columns)
	f.index()
	for i := range f.columns {
		column := &f.columns[i]
		warnings = append(warnings, f.reconcile(column)...)
		if !column.Writable() {
			return nil, fmt.Errorf("its files have %q as %s, which weir cannot write", column.Name, column)
		}
		if column.Name == Deleted && f.input.Removes && column.Kind != Bool {
			return nil, fmt.Errorf("its files have %s as %s, and this job marks removed rows there", Deleted, column)
		}
	}
	f.open = f.adopted == 0 && f.fields() == nil
	for _, name := range f.fields() {
		f.add(name)
	}
	if !f.open {
		f.addChosen()
	}
	if f.input.Removes {
		f.add(Deleted)
	}
	return warnings, nil
}

// reconcile holds a column of the files against what the job says of it. The files win, unless they disagree.
func (f *folder) reconcile(column *Type) (warnings []string) {
	name, mixed := column.Name, f.mixed[column.Name]
	overruled := false
	if given, known := f.typeOf(name); known {
		*column = combine(*column, given, func(found, given Type) Type {
			if found.String() == given.String() {
				given.Int96 = found.Int96
				return given
			}
			if mixed {
				return given
			}
			overruled = true
			return found
		})
	}
	column.Computed = slices.Contains(f.input.Numbers, name)
	column.Inexact = slices.Contains(f.input.Floats, name)
	if at := indexOf(f.chosen, name); overruled && at >= 0 {
		warnings = append(warnings, fmt.Sprintf("`columns` gives %q the type %s, but the folder's files have %s, "+
			"which stands; for another type, %s", name, f.chosen[at], column, startAfresh))
	}
	if mixed {
		warnings = append(warnings, fmt.Sprintf("the folder's files have several types for %q, which readers may round "+
			"or refuse; new files get %s; to mend the old ones, copy the folder with a job", name, column))
	}
	return warnings
}

func (f *folder) index() {
	clear(f.places)
	for i, column := range f.columns {
		f.places[column.Name] = i
	}
}

// add gives a field a column, unless it has one.
func (f *folder) add(name string) {
	if _, has := f.places[name]; has {
		return
	}
	name = strings.Clone(name)
	column, known := f.typeOf(name)
	f.places[name] = len(f.columns)
	f.columns = append(f.columns, column)
	if !known {
		f.undecided[name] = nil
	}
}

func (f *folder) addChosen() {
	for _, column := range f.chosen {
		f.add(column.Name)
	}
}

func (f *folder) Learning() bool {
	if !f.begun {
		_, _ = f.Begin(nil) // only adopted files can be in its way
	}
	return f.open || len(f.undecided) > 0
}

func (f *folder) Declared() map[string]string { return f.declared }

func (f *folder) Recall(declared map[string]string) {
	maps.Copy(f.declared, declared)
}

// inputType returns what the input now says of a field's type.
func (f *folder) inputType(name string) string {
	if f.input.TypeOf == nil {
		return ""
	}
	return f.input.TypeOf(name)
}

// offer returns what is known of an undecided column. The input is asked at the column's first rows, since it has been
// opened by then.
func (f *folder) offer(name string) *undecided {
	column := f.undecided[name]
	if column != nil {
		return column
	}
	name = strings.Clone(name)
	column = &undecided{asked: f.inputType(name)}
	f.undecided[name] = column
	spelling := cmp.Or(column.asked, f.declared[name])
	if t := Parse(name, spelling); t.Writable() {
		t.Walk(f.Adapt)
		column.offered = &t
		f.declared[name] = spelling
	}
	return column
}

func (f *folder) Learn(block *record.Block, reject func(row int, reason error)) *record.Block {
	return f.rows.learn(block, reject)
}

func (f *folder) Settle() {
	f.addChosen()
	for name, column := range f.undecided {
		f.columns[f.places[name]] = f.decide(name, column)
	}
	if at := f.places[Deleted]; f.input.Removes && at >= f.adopted {
		f.columns = slices.Concat(f.columns[:at], f.columns[at+1:], f.columns[at:at+1])
		f.index()
	}
	f.open, f.guess = false, nil
	clear(f.undecided)
}

func (f *folder) decide(name string, column *undecided) Type {
	// The input's type is dropped if its files have turned out to disagree on it.
	if column != nil && column.offered != nil && (column.asked == "" || column.asked == f.inputType(name)) {
		return *column.offered
	}
	t := f.guess.roomy(name)
	if slices.Contains(f.input.Numbers, name) {
		if t.Untyped || t.Kind == Long {
			t = wideDecimal.named(name) // a sum stays whole only until its input has a fraction
		} else if f.guess.roundsToDouble(name) {
			t = Type{Name: name, Kind: Double}
		}
		t.Computed = true
	}
	t.Walk(f.Adapt)
	return t
}
