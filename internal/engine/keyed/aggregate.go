package keyed

import "github.com/weir/weir/record"

// Aggregate is a way to sum up values that works in every kind of window, because parts of it can be merged.
type Aggregate struct {
	// Accept turns a value that is not null into what Add takes. It returns null to skip the value, and an error to
	// make the record a dead letter. It may be nil.
	Accept func(v record.Value) (record.Value, error)
	// Ordered says that Add looks at its stamp.
	Ordered bool
	// New makes an empty accumulator.
	New func() Accumulator
}

// Stamp places a value in time, and then in its split. Time is 0 unless the job has event time.
type Stamp struct {
	Time int64
	Order
}

// Accumulator holds an aggregate of some values. The result does not depend on the order or grouping of Add and
// Merge, but for the rounding of floats.
type Accumulator interface {
	// Add takes in a value, which it must not keep without cloning. weight is 1, or -1 to take back a value that this
	// accumulator or one that it will be merged with was given. Only an aggregate that was made for that sees -1.
	Add(v record.Value, weight int64, stamp *Stamp)
	// Merge takes in what Append wrote, which it must not keep without copying.
	Merge(state []byte)
	// Append appends the accumulator's state. No bytes at all stand for an empty one. The bytes are stored.
	Append(dst []byte) []byte
	// Result returns the aggregate. It stays valid whatever happens to the accumulator.
	Result() record.Value
	// Reset empties the accumulator.
	Reset()
}
