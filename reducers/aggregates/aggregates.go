// Package aggregates holds the built-in aggregates. It carries no promise to other modules.
package aggregates

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// Names lists the aggregates.
func Names() []string {
	return []string{"count", "sum", "avg", "min", "max", "distinct", "first", "last", "collect", "quantile", "approx_distinct"}
}

// New returns an aggregate. Its parameters are the constants that follow the value in its call. With retracts, its
// accumulators can take values back.
func New(name string, parameters []record.Value, retracts bool) (plugin.Aggregate, error) {
	switch {
	case !slices.Contains(Names(), name):
		return plugin.Aggregate{}, fmt.Errorf("there is no aggregate %q%s", name, plugin.Suggest(name, Names()))
	case name == "quantile":
		return newQuantile(parameters)
	case len(parameters) > 0:
		return plugin.Aggregate{}, fmt.Errorf("%s takes one argument, and was given %d", name, len(parameters)+1)
	}
	switch name {
	case "count":
		return plugin.Aggregate{Accept: skipFalse, New: func() plugin.Accumulator { return new(count) }}, nil
	case "sum", "avg":
		return newSum(name == "avg", retracts), nil
	case "min":
		return newExtreme(least, retracts), nil
	case "max":
		return newExtreme(greatest, retracts), nil
	case "first":
		return newEnd(least, retracts)
	case "last":
		return newEnd(greatest, retracts)
	case "collect":
		return newCollect(retracts), nil
	}
	// A sketch cannot take a value back.
	if name == "approx_distinct" && !retracts {
		return plugin.Aggregate{New: func() plugin.Accumulator { return new(approxDistinct) }}, nil
	}
	return plugin.Aggregate{New: func() plugin.Accumulator { return new(distinct) }}, nil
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

func (c *count) Add(_ record.Value, weight int64, _ *plugin.Stamp) { *c += count(weight) }
func (c *count) Result() record.Value                              { return record.Int(int64(*c)) }
func (c *count) Reset()                                            { *c = 0 }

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
