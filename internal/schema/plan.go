package schema

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

// Deleted is the column that marks a removed row.
const Deleted = "_deleted"

// Format is what a format with a schema supplies.
type Format struct {
	NewFile func(columns []Type, zone *time.Location) File
	// Describe returns the columns of a file that anyone wrote.
	Describe func(file *io.SectionReader) ([]Type, error)
	// Adapt changes one part of a new column's type into what the format stores for it.
	Adapt func(part *Type)
}

// plan is what a job says of the files that it writes.
type plan struct {
	Format
	zone  *time.Location
	input spi.Stream
	// picked has the fields that `columns` lists, and chosen the types that it gives.
	picked []string
	chosen []Type
}

// Plan checks the options that all formats with a schema share. Each encoder that it makes starts a schema of its own.
func Plan(p *spi.Planner, o spi.WriteOptions, format Format) (func() spi.FileEncoder, error) {
	planned := &plan{Format: format, zone: cmp.Or(p.Zone, time.UTC), input: p.Input, picked: o.Columns}
	problems := []error{o.RefuseCells(o.Format + " has none; leave this out")}
	for i, name := range o.Columns {
		if name == "" || slices.Index(o.Columns, name) < i {
			problems = append(problems, spi.BadOption("columns", "%q is empty or comes twice", name))
		} else {
			problems = append(problems, checkField(name, p.Input.Fields))
		}
	}
	for _, given := range o.Types {
		if !slices.Contains(o.Columns, given.Name) {
			problems = append(problems, checkField(given.Name, p.Input.Fields))
		}
		t := Parse(given.Name, given.Type)
		problems = append(problems, checkType(t))
		t.Walk(func(part *Type) { part.Chosen = true })
		t.Walk(format.Adapt)
		planned.chosen = append(planned.chosen, t)
	}
	return func() spi.FileEncoder { return newFolder(planned).NewEncoder() }, errors.Join(problems...)
}

func checkField(name string, known []string) error {
	top, _, _ := strings.Cut(name, ".")
	if known == nil || name == Deleted || slices.Contains(known, name) || slices.Contains(known, top) {
		return nil
	}
	return spi.BadOption("columns", "the rows have no field %q%s", name, suggest.Suggest(name, known))
}

func checkType(t Type) (err error) {
	t.Walk(func(part *Type) {
		if part.Kind == Unknown {
			err = spi.BadOption("columns", "%s: %q is no type; the types are %s, decimal(P,S) with P up to %d, "+
				"array<TYPE>, map<TYPE,TYPE> and struct<NAME:TYPE,...>", t.Name, part.Spelling, plainSpellings(), MaxPrecision)
		}
	})
	return err
}

func plainSpellings() string {
	var names []string
	for _, plain := range plainTypes {
		names = append(names, plain.Spelling)
	}
	return strings.Join(names, ", ")
}

// typeOf returns the type that `columns` or the steps give a field.
func (p *plan) typeOf(name string) (t Type, known bool) {
	at := indexOf(p.chosen, name)
	switch {
	case p.input.Removes && name == Deleted:
		return Type{Name: name, Kind: Bool}, true
	case at >= 0:
		return p.chosen[at], true
	case slices.Contains(p.input.Integers, name):
		return Type{Name: name, Kind: Long}, true
	case slices.Contains(p.input.Floats, name):
		return Type{Name: name, Kind: Double, Inexact: true}, true
	}
	return Type{Name: name}, false
}

// fields returns the fields that every row is known to have, or nil.
func (p *plan) fields() []string {
	if len(p.picked) > 0 {
		return p.picked
	}
	return p.input.Fields
}
