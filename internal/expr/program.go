// Package expr compiles expressions to closures over record values. The syntax is expr-lang's and so is the parser,
// but the rules for numbers, text and null are those of package record. It carries no promise to other modules.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// Program is a compiled expression. It never changes, so goroutines may share it.
type Program struct {
	root *node
	zone *time.Location
	// inputs has each field that is read, once. Closures find its column by its place here.
	inputs      []input
	readsRecord bool
	// variables and caches count the places that an evaluator must have.
	variables, caches int
}

type input struct {
	path     string
	required bool
}

// Compile compiles an expression in which times are read and written in zone.
func Compile(source string, zone *time.Location) (*Program, error) {
	tree, err := parse(source)
	if err != nil {
		return nil, err
	}
	return compile(tree, tree.root, zone)
}

// Field returns the program that gives the field at path, whatever characters are in it.
func Field(path string) *Program {
	c := newCompiler(nil, time.UTC)
	c.program.root = c.field(path)
	return c.program
}

// ParseCall compiles the arguments of an expression that is one call, such as `quantile(ms, 0.99)`. The name of the
// function is not looked up.
func ParseCall(source string, zone *time.Location) (name string, args []*Program, err error) {
	tree, err := parse(source)
	if err != nil {
		return "", nil, err
	}
	name, arguments, ok := asCall(tree.root)
	if !ok {
		return "", nil, errors.New("it must be one call, such as count() or sum(price * quantity)")
	}
	for _, argument := range arguments {
		arg, err := compile(tree, argument, zone)
		if err != nil {
			return "", nil, err
		}
		args = append(args, arg)
	}
	return name, args, nil
}

// Reads returns the paths of the fields that the program looks at. Those that stand only before `??` are optional.
func (p *Program) Reads() plugin.Reads {
	reads := plugin.Reads{Only: !p.readsRecord}
	for _, in := range p.inputs {
		if in.required {
			reads.Required = append(reads.Required, in.path)
		} else {
			reads.Optional = append(reads.Optional, in.path)
		}
	}
	return reads
}

// Canonical returns the expression in a spelling that does not depend on its spacing, quotes or needless brackets.
// Saved state is known by it, so it must not change between versions.
func (p *Program) Canonical() string { return p.root.text }

// Constant returns the program's value if that is the same for every record.
func (p *Program) Constant() (record.Value, bool) { return p.root.value, p.root.constant }

// Truth returns v as a condition. Null is false, and the text "true" or "false", as a CSV cell has it, is that.
func Truth(v record.Value) (bool, error) {
	if b, ok := v.AsBool(); ok || v.IsNull() {
		return b, nil
	}
	return spelledTruth(v)
}

func spelledTruth(v record.Value) (bool, error) {
	text, _ := v.AsText()
	if at := slices.Index([]string{"false", "true", "False", "True", "FALSE", "TRUE"}, text); at >= 0 {
		return at%2 == 1, nil
	}
	return false, fmt.Errorf("%s is %s, not true or false; compare it with something", v, v.Kind())
}
