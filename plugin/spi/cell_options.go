package spi

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// Mark is an option that is one character, or "none". Its zero value stands for the option's default.
type Mark string

// UnmarshalText takes empty text for none, as other tools spell it.
func (m *Mark) UnmarshalText(text []byte) error {
	*m = Mark(cmp.Or(string(text), "none"))
	return nil
}

// RefuseCells returns a problem with this reason for each option that is given and is only for csv and tsv.
func (o ReadOptions) RefuseCells(reason string) error {
	return refuseGiven(reason, map[string]bool{
		"columns": len(o.Columns) > 0, "separator": o.Separator != "", "decimal": o.Decimal != "",
		"quote": o.Quote != "", "escape": o.Escape != "", "null": len(o.Null) > 0,
	})
}

// RefuseCells returns a problem with this reason for each option that is given and says how cells are spelled.
// Columns is not among them, since formats with a schema have a use for it.
func (o WriteOptions) RefuseCells(reason string) error {
	return refuseGiven(reason, map[string]bool{
		"separator": o.Separator != "", "decimal": o.Decimal != "",
		"quote": o.Quote != "", "escape": o.Escape != "", "null": o.Null != "",
	})
}

func refuseGiven(reason string, given map[string]bool) error {
	var problems []error
	for _, option := range slices.Sorted(maps.Keys(given)) {
		if given[option] {
			problems = append(problems, BadOption(option, "%s", reason))
		}
	}
	return errors.Join(problems...)
}
