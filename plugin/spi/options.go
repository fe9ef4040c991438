package spi

import (
	"reflect"
	"slices"
	"strings"
)

// Option describes one field of a step's struct, from its tags:
//
//	Roll *time.Duration `weir:"roll" default:"1m" doc:"How long a file stays open."`
//
// After the name, the weir tag may list:
//
//	main      the option that `step: VALUE` sets
//	inline    the step's whole mapping, or whole list, is this option
//	required  it must be given
//	path      a relative path is resolved against the job file's folder
//	raw       $VARIABLES are left alone, as they always are in an [Expression]
//	whole     one value is one item of a list, whatever commas it holds
//	secret    it is never shown
//
// A types tag names a [Types] field beside a list of names, in which a job file may give those names types.
//
// A oneof tag lists the allowed values with commas. A default fills a field that holds its zero value, so an option
// whose zero means something is a pointer. The options of an embedded struct count as the step's own.
//
// Fields may be string, bool, int, float64, time.Duration, [Size], []string, [Expression], [Assignments], [Pairs],
// [Steps], [Branches], any type that implements [encoding.TextUnmarshaler], or a pointer to one of these. Numbers,
// durations and sizes cannot be negative.
type Option struct {
	Name, Doc, Default                               string
	OneOf                                            []string
	Main, Inline, Required, Path, Raw, Whole, Secret bool
	// Field is the struct's field, which can be set.
	Field reflect.Value
	// Types is where the types of a list's names go, or nil if the names take no types.
	Types *Types
}

// Types gives fields their types. In a list of names it is written as items of `name: type`, and alone as a mapping.
type Types []FieldType

// FieldType is a field's name with the spelling of its type, such as decimal(9,2).
type FieldType struct{ Name, Type string }

// Size is a number of bytes, written as `16MiB` or `500kB`.
type Size int64

// Expression is the source of an expression.
type Expression string

// Assignment gives a name to an expression.
type Assignment struct {
	Name  string
	Value Expression
}

// Assignments is a mapping of names to expressions, in the order written.
type Assignments []Assignment

// Pair is a field's name on each side of a join.
type Pair struct{ Left, Right string }

// Pairs is written as a list of names that are alike on both sides, or as a mapping of left names to right names.
type Pairs []Pair

// Branch is a named chain of steps that has no receiver.
type Branch struct {
	Name  string
	Steps Steps
}

// Branches is a mapping of names to steps, in the order written.
type Branches []Branch

// OptionsOf lists the options of a pointer to a step's struct, in the order declared. A step whose options are
// known only at run time lists them itself, by a method `ListOptions() []Option`.
func OptionsOf(step any) []Option {
	if lister, ok := step.(interface{ ListOptions() []Option }); ok {
		return lister.ListOptions()
	}
	value := reflect.ValueOf(step).Elem()
	var options []Option
	for _, field := range reflect.VisibleFields(value.Type()) {
		tag, tagged := field.Tag.Lookup("weir")
		if !tagged {
			continue
		}
		words := strings.Split(tag, ",")
		has := func(flag string) bool { return slices.Contains(words[1:], flag) }
		var types *Types
		if name := field.Tag.Get("types"); name != "" {
			types = value.FieldByName(name).Addr().Interface().(*Types)
		}
		options = append(options, Option{
			Name: words[0], Doc: field.Tag.Get("doc"), Default: field.Tag.Get("default"),
			OneOf: strings.FieldsFunc(field.Tag.Get("oneof"), func(r rune) bool { return r == ',' }),
			Main:  has("main"), Inline: has("inline"), Required: has("required"),
			Path: has("path"), Raw: has("raw"), Whole: has("whole"), Secret: has("secret"),
			Field: value.FieldByIndex(field.Index), Types: types,
		})
	}
	return options
}
