package hive

import (
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/schema"
)

// sameName compares as Hive does.
func sameName(name string) func(string) bool {
	return func(other string) bool { return strings.EqualFold(name, other) }
}

// safeName spells a field's name with _ for anything but letters, digits and -. Hive refuses a column with a dot or a
// colon, fails to read a Parquet table whose column has a space or a bracket, and reads null where it has a comma.
func safeName(field string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' {
			return r
		}
		return '_'
	}, field)
}

// newColumnName returns the name of the column that weir makes for a field.
func newColumnName(session *hive.Session, field string) string {
	if session.Spark {
		return field
	}
	return safeName(field)
}

// holds reports whether a column of this name can be a field's.
func holds(column, field string) bool {
	return strings.EqualFold(column, field) || strings.EqualFold(column, safeName(field))
}

// place returns the index of a field's column, or -1. One with the field's own name goes first.
func (t *table) place(field string) int {
	at := slices.IndexFunc(t.columns, func(c schema.Type) bool { return strings.EqualFold(c.Name, field) })
	if at >= 0 {
		return at
	}
	safe := safeName(field)
	return slices.IndexFunc(t.columns, func(c schema.Type) bool { return strings.EqualFold(c.Name, safe) })
}
