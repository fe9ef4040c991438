package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Set]("set", "Adds or replaces fields with the values of expressions.") }

// Set is the `set` step.
type Set struct {
	Fields spi.Assignments `weir:"fields,inline,required" doc:"Each field's name and expression, which sees the fields set before it."`
}

// PlanTransform implements [spi.Transform].
func (s *Set) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	if len(s.Fields) == 0 {
		return spi.TransformPlan{}, errors.New("there is nothing to set; write `field: expression`")
	}
	plan := spi.TransformPlan{Reads: spi.Reads{Only: true}, Known: true, KeepsAll: true, Pure: true, Trims: map[string]string{}}
	programs := make([]*expr.Program, len(s.Fields))
	var problems []error
	for i, field := range s.Fields {
		var err error
		if programs[i], err = expr.Compile(string(field.Value), p.Zone); err != nil {
			problems = append(problems, &spi.OptionError{Option: field.Name, Err: err})
			continue
		}
		reads := programs[i].Reads()
		if path, ok := programs[i].Trimmed(); ok {
			reads.Text, plan.Trims[field.Name] = []string{path}, path
		}
		// A trimmed field that this expression takes for a number is one in the input too.
		for _, name := range reads.Values() {
			if path, ok := plan.Trims[name]; ok {
				reads.Optional = append(reads.Optional, path)
			}
		}
		addInputReads(&plan.Reads, reads, plan.Writes)
		plan.Pure = plan.Pure && !programs[i].Volatile()
		plan.Writes = appendNewName(plan.Writes, field.Name)
		if programs[i].Fractional() {
			plan.Numbers = append(plan.Numbers, field.Name)
		}
	}
	plan.ScaleOf = func(field string) spi.Scale { return s.scaleAfter(programs, p.Input, field) }
	plan.New = func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
		m := &setMapper{}
		for i, program := range programs {
			m.assignments = append(m.assignments, assignment{name: s.Fields[i].Name, value: program.NewEvaluator()})
		}
		return m, nil
	}
	return plan, errors.Join(problems...)
}

// scaleAfter returns what is proved of a field once the first assignments have run, whose programs are given.
func (s *Set) scaleAfter(programs []*expr.Program, input spi.Stream, field string) spi.Scale {
	for i, program := range slices.Backward(programs) {
		switch name := s.Fields[i].Name; {
		case name == field:
			return program.Scale(func(path string) spi.Scale { return s.scaleAfter(programs[:i], input, path) })
		case record.Inside(field, name):
			return spi.Scale{}
		}
	}
	return input.Scale(field)
}

// addInputReads adds to all what one expression reads of the step's input, rather than of the fields already written.
func addInputReads(all *spi.Reads, one spi.Reads, written []string) {
	both := all.With(one)
	all.Only, all.Text, all.Neutral = both.Only, both.Text, both.Neutral
	all.Zoned = both.Zoned
	for i, path := range slices.Concat(one.Required, one.Optional) {
		insideWritten := slices.ContainsFunc(written, func(name string) bool { return record.Inside(path, name) })
		switch {
		case slices.Contains(written, path):
		case i < len(one.Required) && !insideWritten:
			all.Required = appendNewName(all.Required, path)
		default:
			all.Optional = appendNewName(all.Optional, path)
		}
	}
	all.Optional = slices.DeleteFunc(all.Optional, func(path string) bool { return slices.Contains(all.Required, path) })
}

func appendNewName(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

type assignment struct {
	name    string
	value   *expr.Evaluator
	scratch []record.Value
}

type setMapper struct {
	assignments []assignment
	block       record.Block
	// failures has each row's first error. It stays empty while no row of the block has failed.
	failures []error
	sound    rowSubset
}

func (m *setMapper) Map(in *record.Block, out spi.Output) error {
	size := m.try(in, out)
	if size == in.Len {
		return nil
	}
	// The results are large, so a few rows at a time go on to the later steps.
	part := partOutput{Output: out}
	for part.first < in.Len {
		size = min(size, in.Len-part.first)
		fitting := m.try(part.cut(in, size), &part)
		if fitting == size {
			part.first += size
			fitting *= 2
		}
		size = fitting
	}
	return nil
}

// try handles a whole block and returns its length, or does nothing and returns how many of its rows would fit.
func (m *setMapper) try(in *record.Block, out spi.Output) (fitting int) {
	shareColumns(&m.block, in)
	m.failures = m.failures[:0]
	for i := range m.assignments {
		a := &m.assignments[i]
		column := a.value.Leading(&m.block, func(row int, err error) {
			if len(m.failures) == 0 {
				m.failures = append(m.failures, make([]error, in.Len)...)
			}
			if m.failures[row] == nil {
				m.failures[row] = fmt.Errorf("cannot set %s: %w", a.name, err)
			}
		})
		if len(column) < in.Len {
			return len(column)
		}
		putColumn(&m.block, a.name, nullForMissing(column, &a.scratch))
	}
	if len(m.failures) == 0 {
		out.Emit(&m.block, nil)
		return in.Len
	}
	for row, err := range m.failures {
		if err != nil {
			out.Reject(row, err)
		} else {
			m.sound.keep(row)
		}
	}
	m.sound.emit(&m.block, out)
	return in.Len
}

// partOutput is the output for a run of a block's rows, which starts at first.
type partOutput struct {
	spi.Output
	first int
}

func (p *partOutput) cut(whole *record.Block, rows int) *record.Block {
	part := &record.Block{Len: rows, Fields: whole.Fields}
	for _, column := range whole.Columns {
		part.Columns = append(part.Columns, column[p.first:p.first+rows])
	}
	return part
}

// Emit implements [spi.Output].
func (p *partOutput) Emit(block *record.Block, from []int32) {
	rows := make([]int32, block.Len)
	for i := range rows {
		rows[i] = int32(p.first + i)
		if from != nil {
			rows[i] = int32(p.first) + from[i]
		}
	}
	p.Output.Emit(block, rows)
}

// Reject implements [spi.Output].
func (p *partOutput) Reject(row int, reason error) { p.Output.Reject(p.first+row, reason) }
