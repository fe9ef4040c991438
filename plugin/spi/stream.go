package spi

import "time"

// TimeKind says which clock a stream's rows follow.
type TimeKind uint8

// The clocks.
const (
	// ArrivalTime is the start of the batch in which a record was read.
	ArrivalTime TimeKind = iota
	// EventTime comes from a `time` step.
	EventTime
	// NoTime is the clock of running totals, which belong to no instant.
	NoTime
	// MixedTime is the clock of a union of streams that follow different kinds of clock.
	MixedTime
)

// Stream describes the records between two steps.
type Stream struct {
	// Fields lists the fields in order where the plan knows them all, and is nil where the input decides.
	Fields []string
	// Set names, where Fields is nil, the fields that steps of the job are known to have set.
	Set []string
	// Integers names the fields that always hold a whole number of 64 bits, such as counts.
	Integers []string
	// Numbers names other fields that always hold a number or null, such as sums.
	Numbers []string
	// Floats names the fields among Numbers whose values are not exact, such as averages.
	Floats []string
	// TypeOf, if set, spells the type that the input's own schema gives a field which no step has changed, or returns
	// "". TypeOf knows only the input that this process has opened, so only a running step should call it.
	TypeOf func(field string) string
	// ScaleOf, if set, returns what is proved of a field that is not among Integers. Call [Stream.Scale].
	ScaleOf func(field string) Scale
	// Typed says that all the job's input to this stream is [Decoding.Typed]. It is set only for a sink.
	Typed bool
	Time  TimeKind
	// Keep is how long a closed event-time window stays open to correction.
	Keep time.Duration
	// Identified says that rows have IDs, so that a later row may replace an earlier one. After a union with plain
	// records, only some rows have IDs.
	Identified bool
	// By names the fields that, with the window, made up the rows' identity when a reducer emitted the rows. A later
	// step may have dropped these fields.
	By []string
	// Named says that the By fields and the window are enough to tell rows apart, and that no step has changed them.
	Named bool
	// Namesake, if set, picks by their IDs the exceptions to Named: rows whose By fields one other row may have too.
	Namesake func(id string) bool
	// Every is how far one window ends after the last. It is 0 for sessions.
	Every time.Duration
	// Windowed says that every row belongs to a window: blocks have Starts.
	Windowed bool
	// Removes says that rows may be withdrawn as the job goes. Even without Removes, rows are withdrawn after an edit
	// or a reset, and when a row's new version fails a step.
	Removes bool
}
