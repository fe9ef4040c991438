// Package aggregates holds the built-in aggregate functions, such as sum and quantile. It knows nothing of keys or
// windows.
//
// A new function is a [keyed.Accumulator] in a file of its own, and a line in the table below.
package aggregates

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/record"
)

// functions is in the order in which errors list them.
var functions = []Function{
	{Name: "count", new: newCount, Result: Integer},
	{Name: "sum", new: newSum, Result: Total},
	{Name: "avg", new: newAvg, Result: Float},
	{Name: "stddev", new: newStddev, Result: Float},
	{Name: "min", new: least.newExtreme, Result: OneOfTheValues},
	{Name: "max", new: greatest.newExtreme, Result: OneOfTheValues},
	{Name: "min_by", new: least.newExtremeBy, TakesPair: true},
	{Name: "max_by", new: greatest.newExtremeBy, TakesPair: true},
	{Name: "distinct", new: newDistinct, Result: Integer},
	{Name: "first", new: least.newFirstOrLast, Result: OneOfTheValues, TakesRecords: true, NeedsOrder: true},
	{Name: "last", new: greatest.newFirstOrLast, Result: OneOfTheValues, TakesRecords: true, NeedsOrder: true},
	{Name: "collect", new: newCollect, Result: List, TakesRecords: true},
	{Name: "quantile", new: newQuantile, Result: Float, check: checkQuantile},
	{Name: "approx_distinct", new: newApproxDistinct, Result: Integer},
}

// otherNames has what to write for the aggregates of other systems.
var otherNames = map[string]string{
	"mean": "avg(x)", "average": "avg(x)", "median": "quantile(x, 0.5)", "percentile": "quantile(x, 0.99)",
	"percentile_approx": "quantile(x, 0.99)", "approx_percentile": "quantile(x, 0.99)",
	"approx_quantile": "quantile(x, 0.99)",
	"std":             "stddev(x)", "stdev": "stddev(x)", "stddev_samp": "stddev(x)", "count_if": "count(condition)",
	"count_distinct": "distinct(x)", "nunique": "distinct(x)", "approx_count_distinct": "approx_distinct(x)",
	"arg_min": "min_by(x, order)", "arg_max": "max_by(x, order)", "collect_list": "collect(x)",
	"array_agg": "collect(x)", "list": "collect(x)", "first_value": "first(x)", "last_value": "last(x)",
	"stddev_pop": "", "collect_set": "",
}

// Function is what a planner needs to know of an aggregate function.
type Function struct {
	Name   string
	Result Result
	// TakesPair is true if the function has two arguments that are not constant. It gets them as one list.
	TakesPair bool
	// TakesRecords is true if a call with no argument takes whole records.
	TakesRecords bool
	// NeedsOrder is true if the function has no meaning for a reducer's rows, which come in no order.
	NeedsOrder bool

	new func(Options) keyed.Aggregate
	// check is nil for a function that takes no parameters.
	check func(parameters []record.Value) error
}

// Result is what is known of a function's result before the job runs. Sinks choose their columns' types by it.
type Result uint8

// The kinds of result.
const (
	Unknown Result = iota
	Integer
	Float
	// Total is a number with as many decimal places as the values.
	Total
	// OneOfTheValues is one of the values that the function was given.
	OneOfTheValues
	List
)

// Options say how a function is used.
type Options struct {
	// Parameters are the constants that follow the value in its call.
	Parameters []record.Value
	// Retracts asks for accumulators that accept retractions.
	Retracts bool
	// Zone is that of ISO 8601 text with no offset.
	Zone *time.Location
}

// Names lists the functions.
func Names() (names []string) {
	for _, f := range functions {
		names = append(names, f.Name)
	}
	return names
}

// Find returns the function that has a name, or the zero Function.
func Find(name string) Function {
	for _, f := range functions {
		if f.Name == name {
			return f
		}
	}
	return Function{}
}

var errNoOrder = errors.New("first and last cannot follow a step whose rows are replaced; use min, max or top")

// New returns the aggregate of the function that has a name.
func New(name string, o Options) (keyed.Aggregate, error) {
	f := Find(name)
	var err error
	switch {
	case f.new == nil:
		err = fmt.Errorf("there is no aggregate %q%s", name, suggest.SuggestSame(name, Names(), otherNames))
	case f.check != nil:
		err = f.check(o.Parameters)
	case len(o.Parameters) > 0:
		err = fmt.Errorf("%s takes one argument, and was given %d", name, len(o.Parameters)+1)
	}
	if err == nil && f.NeedsOrder && o.Retracts {
		err = errNoOrder
	}
	if err != nil {
		return keyed.Aggregate{}, err
	}
	return f.new(o), nil
}

// decode returns the value that [record.AppendValue] wrote, which shares the memory of encoded.
func decode(encoded []byte) record.Value {
	r := record.NewReader(encoded)
	return r.Value()
}
