package windows

import (
	"slices"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Kind is a way to cut time into windows.
type Kind uint8

// The kinds of window.
const (
	// Global is the one window of `over: all`. It never closes, and its span is the zero Span.
	Global Kind = iota
	// Inherited puts each input row in the window that the row already has.
	Inherited
	// Tumbling windows do not overlap. There may be gaps between them.
	Tumbling
	// Sliding windows overlap.
	Sliding
	// Session windows belong to one key, and end when the key has had no event for a gap.
	Session
)

// EmitMode says which rows each batch emits.
type EmitMode uint8

// The values of the `emit` option.
const (
	// EmitClosed emits a window when it closes, and corrections afterwards.
	EmitClosed EmitMode = iota
	// EmitChanged also emits the rows of open windows that have changed.
	EmitChanged
	// EmitAll emits every row of every open window.
	EmitAll
)

// Spec is a step's checked window options, together with what follows from the step's input.
type Spec struct {
	Kind Kind
	Emit EmitMode
	// Input is the stream that the windows are cut from.
	Input spi.Stream
	// Once is true in a batch job.
	Once bool
	// EventTime is true if records may come late.
	EventTime bool
	// Retracts is true if input rows may be retracted.
	Retracts bool
	// TTL is how long a key of the global window lives without a record, or 0 for ever.
	TTL int64
	// Computes is the window's part of [keyed.ReducerPlan.Computes]. It is stored.
	Computes string

	grid  Grid          // for tumbling and sliding windows
	gap   int64         // for sessions
	every time.Duration // from one window to the next, or 0 if that is not fixed
	keep  int64         // how long a closed window waits for late records
}

// OnGrid reports whether the windows are the step's own, and the same for every key.
func (s *Spec) OnGrid() bool { return s.Kind == Tumbling || s.Kind == Sliding }

// Grid returns the grid of windows that are [Spec.OnGrid].
func (s *Spec) Grid() Grid { return s.grid }

// Output describes rows that are identified by their window and by these fields. The caller adds the rows' fields.
func (s *Spec) Output(by []string) spi.Stream {
	return spi.Stream{
		Identified: true,
		Named:      true,
		By:         by,
		Time:       s.Clock(),
		Windowed:   s.Kind != Global,
		Every:      s.every,
		Keep:       time.Duration(s.keep),
		Removes:    !s.Once && (s.TTL > 0 || s.Kind == Session || s.Retracts),
	}
}

// Clock is the step's [keyed.ReducerPlan.Clock].
func (s *Spec) Clock() spi.TimeKind {
	switch {
	case s.Kind == Global:
		return spi.NoTime
	case s.EventTime:
		return spi.EventTime
	}
	return spi.ArrivalTime
}

// SpanOf returns the step's [keyed.ReducerPlan.SpanOf]. Sessions have none, because they are dropped one by one.
func (s *Spec) SpanOf() func(*record.Block, int) (start, end int64) {
	if s.Kind == Global || s.Kind == Session {
		return nil
	}
	return func(block *record.Block, row int) (start, end int64) {
		return block.Starts[row], block.Times[row] + 1
	}
}

// Fields returns a row's own fields followed by the window's, if it has any.
func (s *Spec) Fields(own []string) []string {
	if s.Kind == Global {
		return own
	}
	return append(slices.Clip(own), StartField, EndField)
}
