// Package expr compiles expressions to closures over record values. The syntax is expr-lang's and so is the parser,
// but the rules for numbers, text and null are those of package record.
package expr

import (
	"errors"
	"fmt"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Program is a compiled expression. It never changes, so goroutines may share it.
type Program struct {
	root *node
	zone *time.Location
	// inputs has each field that is read, once. Closures find its column by its place here.
	inputs      []input
	readsRecord bool
	// zoned says that a function goes by the job's zone, and volatile that one may give another result each time.
	zoned, volatile bool
	// variables and caches count the places that an evaluator must have.
	variables, caches int
}

type input struct {
	path     string
	required bool
	// uses counts the places where the field stands, by what is done with it there.
	uses [3]int
}

type use uint8

const (
	usedAsValue use = iota
	usedAsText
	usedNeutrally
)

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

// Call is a call whose arguments are compiled, and whose function has not been looked up.
type Call struct {
	Name      string
	Arguments []*Program
	// List gives all the arguments as one list.
	List *Program
}

// ParseCall compiles an expression that is one call, such as `quantile(ms, 0.99)`.
func ParseCall(source string, zone *time.Location) (Call, error) {
	tree, err := parse(source)
	if err != nil {
		return Call{}, err
	}
	name, arguments, ok := asCall(tree.root)
	if !ok {
		return Call{}, errors.New("it must be one call, such as count() or sum(price * quantity)")
	}
	parsed := Call{Name: name}
	for _, argument := range arguments {
		program, err := compile(tree, argument, zone)
		if err != nil {
			return Call{}, err
		}
		parsed.Arguments = append(parsed.Arguments, program)
	}
	parsed.List, err = compile(tree, &ast.ArrayNode{Nodes: arguments}, zone)
	return parsed, err
}

// Reads returns the paths of the fields that the program looks at. Those that stand only before `??` are optional.
func (p *Program) Reads() spi.Reads {
	reads := spi.Reads{Only: !p.readsRecord, Zoned: p.zoned}
	for _, in := range p.inputs {
		if in.required {
			reads.Required = append(reads.Required, in.path)
		} else {
			reads.Optional = append(reads.Optional, in.path)
		}
		switch {
		case in.uses[usedAsValue] > 0:
		case in.uses[usedAsText] > 0:
			reads.Text = append(reads.Text, in.path)
		default:
			reads.Neutral = append(reads.Neutral, in.path)
		}
	}
	return reads
}

// Volatile reports whether the same record may give another result, as with `now()`.
func (p *Program) Volatile() bool { return p.volatile }

// Canonical returns the expression in a spelling that does not depend on its spacing, quotes or needless brackets.
// Saved state is known by it, so it must not change between versions.
func (p *Program) Canonical() string { return p.root.text }

// Constant returns the program's value if that is the same for every record.
func (p *Program) Constant() (record.Value, bool) { return p.root.value, p.root.constant }

// Fractional reports whether the result is a number or null that may have a fraction even where the fields have none, as
// with `a / b` and `a * 1.1`.
func (p *Program) Fractional() bool { return p.root.fractional }

// Trimmed returns the path of the field whose trimmed text is the program's result, if that is all that it reads.
func (p *Program) Trimmed() (path string, ok bool) {
	if !p.root.trimmed || len(p.inputs) != 1 || len(p.root.passes) != 1 {
		return "", false
	}
	return p.inputs[0].path, true
}

// Truth returns v as a condition. Null is false, and text that spells a boolean, as a CSV cell does, is that.
func Truth(v record.Value) (bool, error) {
	if b, ok := v.AsBool(); ok || v.IsNull() {
		return b, nil
	}
	return spelledTruth(v)
}

func spelledTruth(v record.Value) (bool, error) {
	if b, ok := v.Boolean(); ok {
		return b, nil
	}
	return false, fmt.Errorf("%s is %s, not true or false; compare it with something", v, v.Kind())
}
