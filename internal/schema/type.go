// Package schema gives types to the columns of files that need them, and fits rows to those types.
package schema

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/record"
)

// Kind is how the values of a column are stored. Any of them may be null.
type Kind uint8

// The kinds. Rows alone only ever lead to those up to Struct; the rest come from a schema or from the user.
const (
	// Text holds any value as its text, and a list or object as JSON.
	Text Kind = iota
	Bool
	Long
	Decimal
	Double
	// Timestamp is given a number of its units since 1970.
	Timestamp
	List
	Struct

	Int
	Float
	// Date is given a number of days since 1970.
	Date
	Binary
	// Map is given a list in which keys and values alternate.
	Map
	// Unknown is any type that weir cannot write.
	Unknown
)

const (
	// MaxPrecision is the most digits that Hive, Spark and most other readers allow a decimal.
	MaxPrecision = 38
	// WideScale is the places of a decimal whose later values are not known. No exact number has more.
	WideScale = 18
)

// Type is a column, or a part of one.
type Type struct {
	Name string
	Kind Kind
	// Precision and Scale count a decimal's digits, and those after its point. Whole is the most that a [Guess] has
	// seen before the point.
	Precision, Scale, Whole int
	// Size is the bits of an [Int], or the characters of text that has a limit.
	Size     int
	Unsigned bool
	// Unit is a timestamp's. Local says that the timestamp counts on the wall clock, and Int96 that Parquet stores it in
	// the older of its two ways.
	Unit         time.Duration
	Local, Int96 bool
	// Untyped marks a column that is text only because its first values were all null. It takes no other kind of value,
	// since readers would order and add numbers there as text.
	Untyped bool
	// Chosen says that the user or a table named this type, and so asks for values to be converted to it: a float is
	// rounded to a decimal's places, and a number is an epoch time.
	Chosen bool
	// Inexact says that the plan knows the values to be estimates, so that a double may round even a whole one.
	Inexact bool
	// Computed says that the plan knows the values to be results of arithmetic, whose fractions a double may round.
	Computed bool
	// Spelling is what [Parse] was given.
	Spelling string
	// Parts has a struct's fields, a list's item, or a map's key and value.
	Parts []Type
}

// wideDecimal is the type of numbers of which nothing more is known.
var wideDecimal = Type{Kind: Decimal, Precision: MaxPrecision, Scale: WideScale}

// DecimalOf returns the type of a stored decimal, which is [Unknown] if it is beyond those that weir writes.
func DecimalOf(precision, scale int) Type {
	if scale < 0 || precision < max(scale, 1) || precision > MaxPrecision {
		return Type{Kind: Unknown, Spelling: fmt.Sprintf("decimal(%d,%d)", precision, scale)}
	}
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// Walk visits t and then all its parts, which visit may change.
func (t *Type) Walk(visit func(*Type)) {
	visit(t)
	for i := range t.Parts {
		t.Parts[i].Walk(visit)
	}
}

// Writable reports whether t and all its parts are of kinds that weir writes.
func (t *Type) Writable() bool {
	writable := true
	t.Walk(func(part *Type) { writable = writable && part.Kind != Unknown })
	return writable
}

// named returns t as the type of a column with this name.
func (t Type) named(name string) Type {
	t.Name = name
	return t
}

// indexOf returns the place of the type with a name, or -1.
func indexOf(types []Type, name string) int {
	return slices.IndexFunc(types, func(t Type) bool { return t.Name == name })
}

// DecimalBytes returns the width of a decimal's integer.
func (t *Type) DecimalBytes() int {
	return int(math.Ceil((float64(t.Precision)*math.Log2(10) + 1) / 8))
}

// Member returns the value for a struct's i'th part from an object's fields, which are usually in the same order.
func (t *Type) Member(fields []record.Field, i int) record.Value {
	name := t.Parts[i].Name
	if i < len(fields) && fields[i].Name == name {
		return fields[i].Value
	}
	for _, field := range fields {
		if field.Name == name {
			return field.Value
		}
	}
	return record.Value{}
}
