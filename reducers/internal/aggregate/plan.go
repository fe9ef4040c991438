// Package aggregate runs the steps that compute aggregate functions by key and window: count, sum, aggregate and the
// like.
//
// The router is a combiner, which sends partial results. The operator comes from package windows, and works on this
// package's cell. The functions themselves are in internal/aggregates.
package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/aggregates"
	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/udaf"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

// Grouping says by what a step groups its records.
type Grouping struct {
	By     []string
	Window windows.Options
}

// PlanCount plans the `count` step.
func PlanCount(p *spi.Planner, g Grouping, as string) (keyed.ReducerPlan, error) {
	a := &aggregation{by: g.By, countsEmptyWindows: len(g.By) == 0}
	problem := a.addResult(p, "as", as, expr.Call{Name: "count"})
	return a.plan(p, g.Window, problem)
}

// PlanOne plans a step that computes one function of the field of. Some functions take whole records if of is empty.
func PlanOne(p *spi.Planner, g Grouping, function, of, as string) (keyed.ReducerPlan, error) {
	a := &aggregation{by: g.By}
	call := expr.Call{Name: function}
	switch f := aggregates.Find(function); {
	case of != "":
		call.Arguments = []*expr.Program{expr.Field(of)}
	case f.TakesRecords:
		a.spreadsRecord = as == "" && f.Result == aggregates.OneOfTheValues
	default:
		return keyed.ReducerPlan{}, spi.BadOption("of", "it is required: the field to take the %s of", function)
	}
	problem := a.addResult(p, "of", cmp.Or(as, function), call)
	return a.plan(p, g.Window, problem)
}

// PlanCalls plans the `aggregate` step.
func PlanCalls(p *spi.Planner, g Grouping, into spi.Assignments) (keyed.ReducerPlan, error) {
	a := &aggregation{by: g.By}
	var problems []error
	for _, assignment := range into {
		call, err := expr.ParseCall(string(assignment.Value), p.Zone)
		if err != nil {
			problems = append(problems, spi.BadOption("into", "%s: %w", assignment.Name, err))
			continue
		}
		problems = append(problems, a.addResult(p, "into", assignment.Name, call))
	}
	return a.plan(p, g.Window, errors.Join(problems...))
}

// aggregation is the plan of a step. Routers and operators share it, and do not change it.
type aggregation struct {
	by       []string
	measures []measure
	results  []result
	window   *windows.Spec
	zone     *time.Location
	// spreadsRecord is true if the one result is a record, whose fields become the row's.
	spreadsRecord bool
	// countsEmptyWindows asks for a [zeroCounter].
	countsEmptyWindows bool
}

// measure is one call of a function. It is stored once, however many results use it.
type measure struct {
	keyed.Aggregate
	// call is the canonical spelling, which names the measure's state.
	call string
	// argument is nil for count(), and for a measure of whole records.
	argument *expr.Program
	// result is unknown for a user's function, whatever its name.
	result aggregates.Result
	// countsRows is true for count(), which needs no work for each record.
	countsRows bool
	// columns, if set, does a router's work on the measure.
	columns udaf.Columns
}

// result is a field of the output.
type result struct {
	name    string
	measure int
}

// addResult adds a result, and its measure if that is new. A problem is blamed on option.
func (a *aggregation) addResult(p *spi.Planner, option, name string, call expr.Call) error {
	if aggregates.Find(call.Name).NeedsOrder && p.Input.Identified {
		return fmt.Errorf("%s() cannot follow a reducer, whose rows are replaced and come in no order; "+
			"use min, max or top", call.Name)
	}
	m, err := newMeasure(p, call)
	if err != nil {
		return spi.BadOption(option, "%s: %w", name, err)
	}
	at := slices.IndexFunc(a.measures, func(other measure) bool { return other.call == m.call })
	if at < 0 {
		at = len(a.measures)
		a.measures = append(a.measures, m)
	}
	a.results = append(a.results, result{name, at})
	return nil
}

func newMeasure(p *spi.Planner, call expr.Call) (m measure, err error) {
	function := aggregates.Find(call.Name)
	m.result = function.Result
	// A batch job has no retractions, but its lists must be in the same order as any other run's.
	options := aggregates.Options{
		Retracts: p.Input.Identified && (!p.Once || function.Result == aggregates.List),
		Zone:     p.Zone,
	}
	switch {
	case function.TakesPair && len(call.Arguments) != 2:
		return m, fmt.Errorf("%s takes a value and what to order by, as in %[1]s(page, ms)", call.Name)
	case function.TakesPair:
		m.argument = call.List
	case len(call.Arguments) == 0:
		m.countsRows = call.Name == "count"
	default:
		m.argument = call.Arguments[0]
		for i, argument := range call.Arguments[1:] {
			constant, ok := argument.Constant()
			if !ok {
				return m, fmt.Errorf("argument %d of %s must be a constant", i+2, call.Name)
			}
			options.Parameters = append(options.Parameters, constant)
		}
	}
	m.Aggregate, err = aggregates.New(call.Name, options)
	if err != nil {
		return m, err
	}
	if m.argument == nil && !m.countsRows && !function.TakesRecords {
		return m, fmt.Errorf("%s needs a value to take, as in %[1]s(amount)", call.Name)
	}
	var spelled []string
	for _, argument := range call.Arguments {
		spelled = append(spelled, argument.Canonical())
	}
	m.call = call.Name + "(" + strings.Join(spelled, ", ") + ")"
	return m, nil
}

// plan finishes the plan. It reports the problem of the results, if any, together with those of the window.
func (a *aggregation) plan(p *spi.Planner, window windows.Options, problem error) (keyed.ReducerPlan, error) {
	spec, err := window.Plan(p, p.Input)
	if err := errors.Join(problem, err); err != nil {
		return keyed.ReducerPlan{}, err
	}
	a.window = spec
	a.zone = p.Zone
	plan := keyed.ReducerPlan{
		Reads:          [2]spi.Reads{a.reads()},
		Keys:           [2][]string{a.by},
		Output:         a.output(),
		Computes:       fmt.Sprintf("by %q %s", a.by, spec.Computes),
		Clock:          a.clock(),
		Stamps:         a.isOrdered(),
		SkipsUnchanged: true,
		Repeats:        spec.Emit == windows.EmitAll,
		Finds:          keyed.UnderKey,
		SpanOf:         spec.SpanOf(),
		NewRouter:      func(env *keyed.ReducerEnv, _ int) keyed.Router { return newCombiner(a, env) },
		NewMerger:      func(env *keyed.ReducerEnv) keyed.Merger { return merger{newScratchCell(a, env.Slots)} },
		NewOperator:    a.newOperator,
	}
	for _, m := range a.measures {
		plan.Parts = append(plan.Parts, m.call)
	}
	for _, r := range a.results {
		plan.Shows += a.measures[r.measure].call
	}
	fields := a.fields()
	for i, name := range fields {
		if slices.Index(fields, name) < i {
			return plan, fmt.Errorf("the result would have two fields called %q; rename one", name)
		}
	}
	return plan, nil
}

func (a *aggregation) fields() []string {
	fields := slices.Clone(a.by)
	for _, r := range a.results {
		fields = append(fields, r.name)
	}
	return a.window.Fields(fields)
}

func (a *aggregation) reads() spi.Reads {
	reads := spi.Reads{Only: true, Required: slices.Clone(a.by)}
	for _, m := range a.measures {
		if m.argument != nil {
			reads = reads.With(m.argument.Reads())
		} else if !m.countsRows {
			reads.Only = false
		}
	}
	return reads
}

// isOrdered reports whether any result depends on the order of the records.
func (a *aggregation) isOrdered() bool {
	return slices.ContainsFunc(a.measures, func(m measure) bool { return m.Ordered })
}

// clock is the window's, except that first and last go by event time even in the global window.
func (a *aggregation) clock() spi.TimeKind {
	if a.isOrdered() && a.window.Kind == windows.Global && a.window.Input.Time == spi.EventTime {
		return spi.EventTime
	}
	return a.window.Clock()
}

func (a *aggregation) output() spi.Stream {
	output := a.window.Output(a.by)
	output.ScaleOf = a.scaleOf
	if !a.spreadsRecord {
		output.Fields = a.fields()
	}
	for _, r := range a.results {
		switch a.measures[r.measure].result {
		case aggregates.Integer:
			output.Integers = append(output.Integers, r.name)
		case aggregates.Total:
			output.Numbers = append(output.Numbers, r.name)
		case aggregates.Float:
			output.Numbers = append(output.Numbers, r.name)
			output.Floats = append(output.Floats, r.name)
		}
	}
	return output
}

// scaleOf returns what the input proves about the decimal places of a key or a result.
func (a *aggregation) scaleOf(field string) spi.Scale {
	input := a.window.Input
	if slices.Contains(a.by, field) {
		return input.Scale(field)
	}
	at := slices.IndexFunc(a.results, func(r result) bool { return r.name == field })
	if at < 0 {
		return spi.Scale{}
	}
	m := &a.measures[a.results[at].measure]
	if m.argument == nil {
		return spi.Scale{}
	}
	scale := m.argument.Scale(input.Scale)
	switch m.result {
	case aggregates.Total:
		return scale.Plus(scale)
	case aggregates.OneOfTheValues:
		return scale
	}
	return spi.Scale{}
}
