package keyed

import "github.com/weir/weir/record"

// Aggregate is a way to sum up values that works in every kind of window, because partial results can be merged.
type Aggregate struct {
	// Accept turns a value that is not null into what Add takes. It returns null to skip the value, and an error to
	// make the record a dead letter. It may be nil.
	Accept func(v record.Value) (record.Value, error)
	// Ordered says that Add looks at its stamp.
	Ordered bool
	// New makes an empty accumulator.
	New func() Accumulator
}

// Stamp orders values: by time, and then by their order in the split. Time is 0 unless the job has event time.
type Stamp struct {
	Time int64
	Order
}

// Accumulator holds an aggregate of some values. The result does not depend on the order or grouping of Add and
// Merge, but for the rounding of floats.
type Accumulator interface {
	// Add takes in a value, and must clone the value to keep it. weight is 1, or -1 to retract a value. The retracted
	// value may have been added to another accumulator, with which this accumulator will be merged. Only an aggregate
	// that was made for retractions sees -1.
	Add(v record.Value, weight int64, stamp *Stamp)
	// Merge takes in what Append wrote, and must copy the bytes to keep them.
	Merge(state []byte)
	// Append appends the accumulator's state. The bytes are stored. No bytes at all mean an empty accumulator.
	Append(dst []byte) []byte
	// Result returns the aggregate. The value stays valid whatever happens to the accumulator.
	Result() record.Value
	// Reset empties the accumulator.
	Reset()
}
