package reducers

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/udaf"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/reducers/internal/aggregate"
)

func init() {
	keyed.RegisterReducer[Count]("count", "Counts records by key.")
	keyed.RegisterReducer[Sum]("sum", "Adds up a field by key, exactly.")
	keyed.RegisterReducer[Stddev]("stddev", "Gives the standard deviation of a field as a sample, by key.")
	keyed.RegisterReducer[Min]("min", "Gives the least number or time in a field, by key.")
	keyed.RegisterReducer[Max]("max", "Gives the greatest number or time in a field, by key.")
	keyed.RegisterReducer[Avg]("avg", "Gives the mean of a field, by key.")
	keyed.RegisterReducer[Distinct]("distinct", "Counts the different values of a field exactly, by key.")
	keyed.RegisterReducer[First]("first", "Gives the first value of a field, or the first record, by key.")
	keyed.RegisterReducer[Last]("last", "Gives the last value of a field, or the last record, by key.")
	keyed.RegisterReducer[Collect]("collect", "Gathers the values of a field in a list, by key.")
	keyed.RegisterReducer[Aggregate]("aggregate", "Computes several aggregates of any expressions at once, by key.")

	udaf.Plan = planUserDefined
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

// PlanReducer implements [keyed.Reducer].
func (s *Count) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return aggregate.PlanCount(p, s.grouping(s.By), s.As)
}

// PlanReducer implements [keyed.Reducer].
func (s *Sum) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "sum")
}

// PlanReducer implements [keyed.Reducer].
func (s *Min) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "min")
}

// PlanReducer implements [keyed.Reducer].
func (s *Max) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "max")
}

// PlanReducer implements [keyed.Reducer].
func (s *Avg) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "avg")
}

// PlanReducer implements [keyed.Reducer].
func (s *Stddev) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "stddev")
}

// PlanReducer implements [keyed.Reducer].
func (s *Distinct) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "distinct")
}

// PlanReducer implements [keyed.Reducer].
func (s *First) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "first")
}

// PlanReducer implements [keyed.Reducer].
func (s *Last) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "last")
}

// PlanReducer implements [keyed.Reducer].
func (s *Collect) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return s.plan(p, "collect")
}

// PlanReducer implements [keyed.Reducer].
func (s *Aggregate) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return aggregate.PlanCalls(p, s.grouping(s.By), s.Into)
}

func (m *Measure) plan(p *spi.Planner, function string) (keyed.ReducerPlan, error) {
	return aggregate.PlanOne(p, m.grouping(m.By), function, m.Of, m.As)
}

// planUserDefined is [udaf.Plan].
func planUserDefined(p *spi.Planner, measure any, function udaf.Function) (keyed.ReducerPlan, error) {
	m := measure.(Measure)
	return aggregate.PlanCustom(p, m.grouping(m.By), function, m.Of, m.As)
}

func (w Window) grouping(by []string) aggregate.Grouping {
	return aggregate.Grouping{By: by, Window: w.options()}
}
