package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/weir/weir/record"
)

const startAfresh = "move the folder's files away or write to another folder"

var errEmptyName = errors.New("a field's name is empty, so `columns` cannot add it to the folder's files; " +
	"to leave it out, list the other fields in `columns`")

// noColumn returns the reason for a row that has a value under a name which the folder lacks.
func (r *rowFitter) noColumn(name string, row int) error {
	if name == "" {
		return errEmptyName
	}
	line, retypes := r.advise(row)
	return fmt.Errorf("the folder's files have no column %.60q; %s", name, remedy(line, retypes))
}

// misfit returns the reason for a row whose value a column cannot hold.
func (r *rowFitter) misfit(column *Type, row int, v record.Value, cause error) error {
	line, retypes := r.advise(row)
	if column.Untyped {
		cause = fmt.Errorf("%w, which the column got because its first values were all null", cause)
	}
	advice := remedy(line, retypes)
	if r.roundsIfChosen(*column, v) {
		advice += fmt.Sprintf("; or, to keep the files and round such numbers, give it the type %s in `columns`", column)
	}
	return fmt.Errorf("column %.60q: %w; %s", column.Name, cause, advice)
}

// roundsIfChosen reports whether a column would take a number, rounded, if `columns` named the type that it has.
func (r *rowFitter) roundsIfChosen(column Type, v record.Value) bool {
	if !column.isNumber() || v.Kind() != record.KindNumber {
		return false
	}
	column.Chosen = true
	_, err := r.fitter.Fit(&column, v)
	return err == nil
}

func remedy(line string, retypes bool) string {
	if retypes {
		return fmt.Sprintf("give the step `%s`, and since a folder keeps its types, %s", line, startAfresh)
	}
	return fmt.Sprintf("to have it in later files, give the step `%s`", line)
}

// advise returns the `columns` under which a row of the view would fit, and whether that changes a type in the folder.
func (r *rowFitter) advise(row int) (line string, retypes bool) {
	types := slices.Clone(r.chosen)
	for i, name := range r.view.Fields {
		v := r.view.Columns[i][row]
		if _, waits := r.undecided[name]; waits || v.IsNull() || name == "" {
			continue
		}
		var needed Type
		if at, has := r.places[name]; !has {
			needed = r.guessOf(v)
		} else if _, err := r.fitter.Fit(&r.columns[at], v); err != nil {
			var changed bool
			needed = r.widen(r.columns[at], v, &changed)
			retypes = retypes || changed && !r.mixed[name] // where the files disagree, `columns` decides
		} else {
			continue
		}
		if at := indexOf(types, name); at >= 0 {
			types[at] = needed.named(name)
		} else {
			types = append(types, needed.named(name))
		}
	}
	return columnsLine(r.picked, types), retypes
}

func (r *rowFitter) guessOf(v record.Value) Type {
	guess := NewGuess(r.zone, []string{""})
	guess.Add(&record.Block{Len: 1, Columns: [][]record.Value{{v}}}, 0)
	return guess.roomy("")
}

// widen returns the nearest type to t that holds a value, and notes whether it did more than add fields to structs.
func (r *rowFitter) widen(t Type, v record.Value, retypes *bool) Type {
	t.Parts = slices.Clone(t.Parts)
	switch {
	case t.Kind == List && v.Kind() == record.KindList:
		for _, item := range v.Items() {
			t.Parts[0] = r.widen(t.Parts[0], item, retypes)
		}
	case t.Kind == Map && v.Kind() == record.KindObject:
		for _, field := range v.Fields() {
			t.Parts[0] = r.widen(t.Parts[0], record.Text(field.Name), retypes)
			t.Parts[1] = r.widen(t.Parts[1], field.Value, retypes)
		}
	case t.Kind == Struct && v.Kind() == record.KindObject:
		for _, field := range v.Fields() {
			if at := indexOf(t.Parts, field.Name); at >= 0 {
				t.Parts[at] = r.widen(t.Parts[at], field.Value, retypes)
			} else if !field.Value.IsNull() && len(t.Parts) <= mostMembers {
				t.Parts = append(t.Parts, r.guessOf(field.Value).named(field.Name))
			}
		}
	default:
		if _, err := r.fitter.Fit(&t, v); err != nil {
			*retypes = true
			return r.widenPlain(t, v).named(t.Name)
		}
	}
	return t
}

// doubled has the kind with twice the bits.
var doubled = map[Kind]Kind{Int: Long, Float: Double}

func (r *rowFitter) widenPlain(t Type, v record.Value) Type {
	if number, ok := v.Number(); ok && t.isNumber() {
		if kind, has := doubled[t.Kind]; has {
			if _, err := r.fitter.Fit(&Type{Kind: kind}, v); err == nil {
				return Type{Kind: kind}
			}
		}
		if text, isText := v.AsText(); !isText || !isCode(text) {
			return r.guessOf(number)
		}
	}
	needed := r.guessOf(v)
	if t.Untyped || needed.Kind == Timestamp && (t.Kind == Timestamp || t.Kind == Date) {
		return needed
	}
	return Type{Kind: Text}
}

// columnsLine spells the option as a job file has it.
func columnsLine(picked []string, types []Type) string {
	typed := func(t Type) string { return quoteForYAML(t.Name) + ": " + quoteForYAML(t.String()) }
	var items []string
	if len(picked) == 0 {
		for _, t := range types {
			items = append(items, typed(t))
		}
		return "columns: {" + strings.Join(items, ", ") + "}"
	}
	for _, name := range picked {
		if at := indexOf(types, name); at >= 0 {
			items = append(items, typed(types[at]))
		} else {
			items = append(items, quoteForYAML(name))
		}
	}
	return "columns: [" + strings.Join(items, ", ") + "]"
}

var plainYAML = regexp.MustCompile(`^[A-Za-z_][\w.<>-]*$`)

// quoteForYAML prefers single quotes. The log and `weir dead` put a backslash before a double quote, and the line must
// work as it is copied from there.
func quoteForYAML(text string) string {
	switch {
	case plainYAML.MatchString(text):
		return text
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return strconv.Quote(text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
