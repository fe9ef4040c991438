// Package aggregates holds the built-in aggregates. It carries no promise to other modules.
package aggregates

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/record"
)

// Names lists the aggregates.
func Names() []string {
	return []string{
		"count", "sum", "avg", "stddev", "min", "max", "min_by", "max_by", "distinct", "first", "last", "collect", "quantile",
		"approx_distinct",
	}
}

// otherNames has what to write for the aggregates of other systems.
var otherNames = map[string]string{
	"mean": "avg(x)", "average": "avg(x)", "median": "quantile(x, 0.5)", "percentile": "quantile(x, 0.99)",
	"percentile_approx": "quantile(x, 0.99)", "approx_percentile": "quantile(x, 0.99)", "approx_quantile": "quantile(x, 0.99)",
	"std": "stddev(x)", "stdev": "stddev(x)", "stddev_samp": "stddev(x)", "count_if": "count(condition)",
	"count_distinct": "distinct(x)", "nunique": "distinct(x)", "approx_count_distinct": "approx_distinct(x)",
	"arg_min": "min_by(x, order)", "arg_max": "max_by(x, order)", "collect_list": "collect(x)", "array_agg": "collect(x)",
	"list": "collect(x)", "first_value": "first(x)", "last_value": "last(x)", "stddev_pop": "", "collect_set": "",
}

// Options say how an aggregate is used.
type Options struct {
	// Parameters are the constants that follow the value in its call.
	Parameters []record.Value
	// Retracts asks for accumulators that can take values back.
	Retracts bool
	// Zone is that of ISO 8601 text with no offset.
	Zone *time.Location
}

// TakesPair reports whether an aggregate has two arguments that are not constant. It gets them as one list.
func TakesPair(name string) bool { return name == "min_by" || name == "max_by" }

// New returns an aggregate.
func New(name string, o Options) (operator.Aggregate, error) {
	switch {
	case !slices.Contains(Names(), name):
		return operator.Aggregate{}, fmt.Errorf("there is no aggregate %q%s", name, suggest.SuggestSame(name, Names(), otherNames))
	case name == "quantile":
		return newQuantile(o.Parameters)
	case len(o.Parameters) > 0:
		return operator.Aggregate{}, fmt.Errorf("%s takes one argument, and was given %d", name, len(o.Parameters)+1)
	}
	switch name {
	case "count":
		return operator.Aggregate{Accept: skipFalse, New: func() operator.Accumulator { return new(count) }}, nil
	case "sum", "avg":
		return newSum(name == "avg", o.Retracts), nil
	case "stddev":
		return operator.Aggregate{Accept: acceptTerm, New: func() operator.Accumulator { return new(deviation) }}, nil
	case "min":
		return newExtreme(least, o), nil
	case "max":
		return newExtreme(greatest, o), nil
	case "min_by":
		return newExtremeBy(least, o), nil
	case "max_by":
		return newExtremeBy(greatest, o), nil
	case "first":
		return newEnd(least, o.Retracts)
	case "last":
		return newEnd(greatest, o.Retracts)
	case "collect":
		return newCollect(o), nil
	}
	// A sketch cannot take a value back.
	if name == "approx_distinct" && !o.Retracts {
		return operator.Aggregate{New: func() operator.Accumulator { return new(approxDistinct) }}, nil
	}
	return operator.Aggregate{New: func() operator.Accumulator { return new(distinct) }}, nil
}

// A direction is the result of a comparison that the better value wins.
type direction int

const (
	least    direction = -1
	greatest direction = 1
)

var errNoOrder = errors.New("first and last cannot follow a step whose rows are replaced; use min, max or top")

func skipFalse(v record.Value) (record.Value, error) {
	if holds, isBool := v.AsBool(); isBool && !holds {
		return record.Null(), nil
	}
	return v, nil
}

type count int64

func (c *count) Add(_ record.Value, weight int64, _ *operator.Stamp) { *c += count(weight) }
func (c *count) Result() record.Value                                { return record.Int(int64(*c)) }
func (c *count) Reset()                                              { *c = 0 }

func (c *count) Merge(state []byte) {
	n, _ := binary.Varint(state)
	*c += count(n)
}

func (c *count) Append(dst []byte) []byte {
	if *c == 0 {
		return dst
	}
	return binary.AppendVarint(dst, int64(*c))
}

// decode returns the value that [record.AppendValue] wrote, which shares encoded.
func decode(encoded []byte) record.Value {
	r := record.NewReader(encoded)
	return r.Value()
}
