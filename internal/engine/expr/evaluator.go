package expr

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

// Evaluator runs a program. It is used by one goroutine at a time.
type Evaluator struct {
	program *Program
	zone    *time.Location
	times   *timetext.Parser

	block   *record.Block
	row     int
	inputs  [][]record.Value
	scratch [][]record.Value
	results []record.Value
	// err is the row's first failure. What fails gives null and evaluation goes on, so closures need not check.
	err error

	variables []record.Value
	caches    []cache
	zones     map[string]*time.Location
	// stack holds the arguments of the calls in progress.
	stack []record.Value
	// matches holds what the last pattern found.
	matches []int

	// Results point into these arenas, which are only appended to during a block. When one outgrows its memory,
	// earlier results keep the old memory alive.
	bytes   []byte
	items   []record.Value
	members []record.Field
	// rowItems and rowMembers are where the present row starts in those.
	rowItems, rowMembers int
}

// NewEvaluator returns an evaluator for one goroutine.
func (p *Program) NewEvaluator() *Evaluator {
	times, _ := timetext.NewParser("", p.zone) // the empty layout is valid
	return &Evaluator{
		program: p, zone: p.zone, times: times,
		inputs: make([][]record.Value, len(p.inputs)), scratch: make([][]record.Value, len(p.inputs)),
		variables: make([]record.Value, p.variables), caches: make([]cache, p.caches),
	}
}

// Column returns the program's value for each row of b. For a row on which the program fails, it calls fail and gives
// null. The values must not be changed, and are valid while b is and until the next call.
func (e *Evaluator) Column(b *record.Block, fail func(row int, err error)) []record.Value {
	return e.column(b, fail, false)
}

// Leading is [Evaluator.Column] for as many of the first rows as have results of a modest size, and at least one.
func (e *Evaluator) Leading(b *record.Block, fail func(row int, err error)) []record.Value {
	return e.column(b, fail, true)
}

func (e *Evaluator) column(b *record.Block, fail func(row int, err error), leading bool) []record.Value {
	root := e.program.root
	for i, in := range e.program.inputs {
		e.inputs[i] = b.Column(in.path, &e.scratch[i])
	}
	if root.isField {
		return e.inputs[0]
	}
	e.block, e.bytes, e.items, e.members = b, e.bytes[:0], e.items[:0], e.members[:0]
	e.rowItems, e.rowMembers = 0, 0
	e.results = slices.Grow(e.results[:0], b.Len)[:b.Len]
	for row := range e.results {
		e.row = row
		e.results[row] = root.eval(e)
		if err := e.err; err != nil {
			e.results[row], e.err = record.Null(), nil
			fail(row, err)
		}
		if e.held() > 0 {
			e.endRow(e.results[row])
		}
		if leading && e.isCrowded() {
			return e.results[:row+1]
		}
	}
	return e.results
}

func (e *Evaluator) fail(err error) record.Value {
	if e.err == nil {
		e.err = err
	}
	return record.Null()
}

// truth evaluates a condition.
func (e *Evaluator) truth(n *node) bool {
	holds, err := Truth(n.eval(e))
	if err != nil {
		e.fail(fmt.Errorf("%s: %w", n.label(), err))
	}
	return holds
}

// push evaluates nodes onto the stack and returns their values. The caller cuts the stack back.
func (e *Evaluator) push(nodes []*node) []record.Value {
	base := len(e.stack)
	for _, n := range nodes {
		v := n.eval(e)
		e.stack = append(e.stack, v)
	}
	return e.stack[base:]
}

// spell returns v as text: itself, or its digits or JSON.
func (e *Evaluator) spell(v record.Value) string {
	if text, ok := v.AsText(); ok {
		return text
	}
	start := len(e.bytes)
	e.bytes = v.AppendText(e.bytes, e.zone)
	return record.View(e.bytes[start:])
}

func (e *Evaluator) textFrom(start int) record.Value {
	if len(e.bytes)-start > maxText {
		e.bytes = e.bytes[:start]
		return e.fail(errLongText)
	}
	return record.Text(record.View(e.bytes[start:]))
}

func (e *Evaluator) listFrom(start int) record.Value {
	if !e.hasRoom(0) {
		return record.Null()
	}
	return record.List(e.items[start:])
}

func (e *Evaluator) list(items []record.Value) record.Value {
	if !e.reserve(len(items)) {
		return record.Null()
	}
	start := len(e.items)
	e.items = append(e.items, items...)
	return e.listFrom(start)
}

// wholeRecord returns the current row as an object.
func (e *Evaluator) wholeRecord() record.Value {
	start := len(e.members)
	for i, name := range e.block.Fields {
		if v := e.block.Columns[i][e.row]; !v.IsMissing() {
			e.members = append(e.members, record.Field{Name: name, Value: v})
		}
	}
	return record.Object(e.members[start:])
}
