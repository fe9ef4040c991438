package reducers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/aggregates"
)

func init() {
	operator.RegisterReducer[Count]("count", "Counts records by key.")
	operator.RegisterReducer[Sum]("sum", "Adds up a field by key, exactly.")
	operator.RegisterReducer[Stddev]("stddev", "Gives the standard deviation of a field as a sample, by key.")
	operator.RegisterReducer[Min]("min", "Gives the least number or time in a field, by key.")
	operator.RegisterReducer[Max]("max", "Gives the greatest number or time in a field, by key.")
	operator.RegisterReducer[Avg]("avg", "Gives the mean of a field, by key.")
	operator.RegisterReducer[Distinct]("distinct", "Counts the different values of a field exactly, by key.")
	operator.RegisterReducer[First]("first", "Gives the first value of a field, or the first record, by key.")
	operator.RegisterReducer[Last]("last", "Gives the last value of a field, or the last record, by key.")
	operator.RegisterReducer[Collect]("collect", "Gathers the values of a field in a list, by key.")
	operator.RegisterReducer[Aggregate]("aggregate", "Computes several aggregates of any expressions at once, by key.")
}

// Count is the `count` step.
type Count struct {
	By []string `weir:"by,main" doc:"The fields that make the key."`
	As string   `weir:"as" default:"count" doc:"The name of the result."`
	Window
}

// Measure holds the options of the steps that compute one aggregate of one field.
type Measure struct {
	Of string   `weir:"of,main" doc:"The field whose values are taken."`
	By []string `weir:"by" doc:"The fields that make the key."`
	As string   `weir:"as" doc:"The name of the result; by default the step's."`
	Window
}

// The steps that compute one aggregate of one field.
type (
	// Sum is the `sum` step.
	Sum struct{ Measure }
	// Min is the `min` step.
	Min struct{ Measure }
	// Max is the `max` step.
	Max struct{ Measure }
	// Avg is the `avg` step.
	Avg struct{ Measure }
	// Stddev is the `stddev` step.
	Stddev struct{ Measure }
	// Distinct is the `distinct` step.
	Distinct struct{ Measure }
	// First is the `first` step.
	First struct{ Measure }
	// Last is the `last` step.
	Last struct{ Measure }
	// Collect is the `collect` step.
	Collect struct{ Measure }
)

// Aggregate is the `aggregate` step.
type Aggregate struct {
	Into spi.Assignments `weir:"into,required" doc:"A name and a call for each result, such as errors: count(status >= 500)."`
	By   []string        `weir:"by" doc:"The fields that make the key."`
	Window
}

// PlanReducer implements [operator.Reducer].
func (s *Sum) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) { return s.planOne(p, "sum") }

// PlanReducer implements [operator.Reducer].
func (s *Min) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) { return s.planOne(p, "min") }

// PlanReducer implements [operator.Reducer].
func (s *Max) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) { return s.planOne(p, "max") }

// PlanReducer implements [operator.Reducer].
func (s *Avg) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) { return s.planOne(p, "avg") }

// PlanReducer implements [operator.Reducer].
func (s *Stddev) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	return s.planOne(p, "stddev")
}

// PlanReducer implements [operator.Reducer].
func (s *Distinct) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	return s.planOne(p, "distinct")
}

// PlanReducer implements [operator.Reducer].
func (s *First) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	return s.planOne(p, "first")
}

// PlanReducer implements [operator.Reducer].
func (s *Last) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	return s.planOne(p, "last")
}

// PlanReducer implements [operator.Reducer].
func (s *Collect) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	return s.planOne(p, "collect")
}

// PlanReducer implements [operator.Reducer].
func (s *Count) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	a := &aggregation{by: s.By, zeroWhenQuiet: len(s.By) == 0}
	return a.plan(p, s.Window, a.add(p, "as", s.As, expr.Call{Name: "count"}))
}

func (m *Measure) planOne(p *spi.Planner, function string) (operator.ReducerPlan, error) {
	a := &aggregation{by: m.By}
	var arguments []*expr.Program
	switch {
	case m.Of != "":
		arguments = append(arguments, expr.Field(m.Of))
	case !takesRecords(function):
		return operator.ReducerPlan{}, spi.BadOption("of", "it is required: the field to take the %s of", function)
	default:
		a.wholeRecord = m.As == ""
	}
	return a.plan(p, m.Window, a.add(p, "of", cmp.Or(m.As, function), expr.Call{Name: function, Arguments: arguments}))
}

func takesRecords(function string) bool {
	return function == "first" || function == "last" || function == "collect"
}

// PlanReducer implements [operator.Reducer].
func (s *Aggregate) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	a := &aggregation{by: s.By}
	var problems []error
	for _, into := range s.Into {
		call, err := expr.ParseCall(string(into.Value), p.Zone)
		if err != nil {
			problems = append(problems, spi.BadOption("into", "%s: %w", into.Name, err))
			continue
		}
		problems = append(problems, a.add(p, "into", into.Name, call))
	}
	return a.plan(p, s.Window, errors.Join(problems...))
}

// aggregation is the plan of every step in this file.
type aggregation struct {
	by       []string
	measures []measure // each is stored once, however many results use it
	results  []result
	// wholeRecord says that the one result is a record, whose fields become the row's.
	wholeRecord   bool
	zeroWhenQuiet bool
	window        windowing
	zone          *time.Location
}

type measure struct {
	operator.Aggregate
	call string
	// argument is nil for a measure of whole records.
	argument *expr.Program
	// countsRows marks count(), which needs no work for each record.
	countsRows bool
	// columns, if set, does a router's work on the measure.
	columns Columns
}

type result struct {
	name    string
	measure int
}

func (a *aggregation) add(p *spi.Planner, option, name string, call expr.Call) error {
	function, arguments := call.Name, call.Arguments
	if (function == "first" || function == "last") && p.Input.Identified {
		return fmt.Errorf("%s() cannot follow a reducer, whose rows are replaced and come in no order; use min, max or top", function)
	}
	m := measure{countsRows: function == "count" && len(arguments) == 0}
	var spelled []string
	var parameters []record.Value
	for _, argument := range arguments {
		spelled = append(spelled, argument.Canonical())
	}
	if aggregates.TakesPair(function) {
		if len(arguments) != 2 {
			return spi.BadOption(option, "%s: %s takes a value and what to order by, as in %[2]s(page, ms)", name, function)
		}
		arguments = []*expr.Program{call.List}
	}
	for i, argument := range arguments {
		if constant, ok := argument.Constant(); i == 0 {
			m.argument = argument
		} else if ok {
			parameters = append(parameters, constant)
		} else {
			return spi.BadOption(option, "%s: argument %d of %s must be a constant", name, i+1, function)
		}
	}
	var err error
	// A batch job takes nothing back, but its collect must give the same list as any other run's.
	retracts := p.Input.Identified && (!p.Once || function == "collect")
	if m.Aggregate, err = aggregates.New(function, aggregates.Options{Parameters: parameters, Retracts: retracts, Zone: p.Zone}); err != nil {
		return spi.BadOption(option, "%s: %w", name, err)
	}
	if m.argument == nil && !m.countsRows && !takesRecords(function) {
		return spi.BadOption(option, "%s: %s needs a value to take, as in %s(amount)", name, function, function)
	}
	m.call = function + "(" + strings.Join(spelled, ", ") + ")"
	a.wholeRecord = a.wholeRecord && function != "collect"
	at := slices.IndexFunc(a.measures, func(other measure) bool { return other.call == m.call })
	if at < 0 {
		at, a.measures = len(a.measures), append(a.measures, m)
	}
	a.results = append(a.results, result{name, at})
	return nil
}

func (a *aggregation) fields() []string {
	fields := slices.Clone(a.by)
	for _, r := range a.results {
		fields = append(fields, r.name)
	}
	return a.window.fields(fields)
}

func (a *aggregation) plan(p *spi.Planner, window Window, problem error) (operator.ReducerPlan, error) {
	var err error
	a.zone = p.Zone
	a.window, err = window.plan(p, p.Input)
	if err = errors.Join(problem, err); err != nil {
		return operator.ReducerPlan{}, err
	}
	plan := operator.ReducerPlan{
		Output:   a.window.output(a.by),
		Computes: fmt.Sprintf("by %q %s", a.by, a.window.computes),
		Clock:    a.window.clock(), Finds: operator.UnderKey, Keys: [2][]string{a.by},
		NewRouter: func(env *operator.ReducerEnv, _ int) operator.Router {
			return newCombiner(a, env)
		},
		NewOperator: a.newOperator, SpanOf: a.window.spanOf(), SkipsUnchanged: true, Repeats: a.window.emit == emitAll,
	}
	if !a.wholeRecord {
		plan.Output.Fields = a.fields()
	}
	for i, name := range a.fields() {
		if slices.Index(a.fields(), name) < i {
			return plan, fmt.Errorf("the result would have two fields called %q; rename one", name)
		}
	}
	for _, r := range a.results {
		call := a.measures[r.measure].call
		plan.Shows += call
		switch name, _, _ := strings.Cut(call, "("); name {
		case "count", "distinct", "approx_distinct":
			plan.Output.Integers = append(plan.Output.Integers, r.name)
		case "sum":
			plan.Output.Numbers = append(plan.Output.Numbers, r.name)
		case "avg", "stddev", "quantile":
			plan.Output.Numbers = append(plan.Output.Numbers, r.name)
			plan.Output.Floats = append(plan.Output.Floats, r.name)
		}
	}
	plan.Output.ScaleOf = func(field string) spi.Scale { return a.scaleOf(p.Input, field) }
	reads := spi.Reads{Only: true, Required: slices.Clone(a.by)}
	for _, m := range a.measures {
		plan.Parts = append(plan.Parts, m.call)
		if m.Ordered && plan.Clock != spi.EventTime && p.Input.Time == spi.EventTime && a.window.kind == windowAll {
			plan.Clock = spi.EventTime
		}
		if m.argument == nil {
			reads.Only = reads.Only && m.countsRows
			continue
		}
		reads = reads.With(m.argument.Reads())
	}
	plan.Reads[0] = reads
	return plan, nil
}

// scaleOf returns what the input proves of a key or a result.
func (a *aggregation) scaleOf(input spi.Stream, field string) spi.Scale {
	if slices.Contains(a.by, field) {
		return input.Scale(field)
	}
	at := slices.IndexFunc(a.results, func(r result) bool { return r.name == field })
	if at < 0 || a.measures[a.results[at].measure].argument == nil {
		return spi.Scale{}
	}
	m := a.measures[a.results[at].measure]
	taken := m.argument.Scale(input.Scale)
	switch function, _, _ := strings.Cut(m.call, "("); function {
	case "sum":
		return taken.Plus(taken)
	case "min", "max", "first", "last":
		return taken
	}
	return spi.Scale{}
}

func (a *aggregation) newOperator(env *operator.ReducerEnv, state operator.State, out operator.Emitter) operator.Operator {
	cells := newCellStore(a, env.Slots, out)
	var operator operator.Operator
	switch a.window.kind {
	case windowSliding:
		operator = openSliding(cells, state, env)
	case windowSession:
		return openSessions(cells, state, env.Progress)
	default:
		operator = openTumbling(cells, state, env)
	}
	onGrid := a.window.kind == windowTumbling || a.window.kind == windowSliding
	if a.zeroWhenQuiet && onGrid && !a.window.eventTime && !a.window.input.Identified && state.Owns(operator.NewKey("")) {
		return &quietCounter{Operator: operator, cells: cells, watermark: env.Progress.Now}
	}
	return operator
}

// quietCounter gives a count of 0 for a window in arrival time that ends while the job runs and has no record.
type quietCounter struct {
	operator.Operator
	cells     *cellStore
	watermark int64
}

func (q *quietCounter) Advance(now operator.Progress) {
	grid := q.cells.window.grid
	window := grid.WindowSpan(grid.FirstOpen(now.Watermark) - grid.Slide())
	due := window.End > q.watermark
	if q.cells.window.once {
		window = grid.WindowSpan(grid.FirstOpen(now.Now))
	}
	q.watermark = max(q.watermark, now.Watermark)
	q.cells.watched, q.cells.sawWatched = window, false
	q.Operator.Advance(now)
	if due && !q.cells.sawWatched {
		q.cells.scratch.reset()
		q.cells.emit(operator.NewKey(""), window, q.cells.scratch)
		q.cells.flush()
	}
}
