// Package udaf lets package weir plan a reducer around a user-defined aggregate function.
//
// The planner is in reducers/internal/aggregate, which package weir may not import, and whatever package reducers
// exports is promised to users. So the two meet here.
package udaf

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Plan plans a step like `sum` around a function that is not built in. measure is a reducers.Measure, which this
// package cannot name. With no Of, the function takes whole records, and its result is a record too.
//
// Package reducers sets Plan when it is initialised, and nothing else may.
var Plan func(p *spi.Planner, measure any, function Function) (keyed.ReducerPlan, error)

// Function is an aggregate function that runs a user's code.
type Function struct {
	// Call names the saved state.
	Call string
	// Reads is what the function looks at, if it takes whole records.
	Reads spi.Reads
	// New makes an instance, for one router or operator. A router merges nothing, and gives a nil Refuse.
	New func(Refuse) Instance
}

// Instance is a function's accumulators for one router or operator.
type Instance struct {
	keyed.Aggregate
	// Columns may be nil.
	Columns Columns
}

// Columns aggregates a block at a time for one router, in place of an accumulator for each key. It gets no retractions.
type Columns interface {
	// Accept takes a block's values, which stay valid until Add has returned.
	Accept(values []record.Value, reject func(row int, reason error))
	// Add adds each row's value to the key that has the row's number. Numbers are below keys; a negative one skips the
	// row.
	Add(numbers []int32, keys int, reject func(row int, reason error))
	// Take moves what a key holds into an accumulator, which is valid until the next call.
	Take(number int) keyed.Accumulator
}

// Refuse is told of a state that an accumulator could not merge, and has left out. v is the partial result in the
// state.
type Refuse func(state []byte, v record.Value, reason error)
