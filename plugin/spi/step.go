package spi

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
)

// Step is one step of a job, with its options filled in.
type Step struct {
	// Name is the name under which the step is registered.
	Name string
	// Options is a pointer to the step's struct.
	Options any
	// ID, if set, names the step's saved state, which otherwise goes by what the step computes.
	ID string
	// Node is where a receiver or sink runs in a cluster: a node's name, or [AnyNode]. By default, one that touches a
	// local path or port runs on the node that took the job.
	Node string
	// Line is where the step stands in its job file, and OptionLines where its options do. Both may be empty.
	Line        int
	OptionLines map[string]int
}

// AnyNode says that every node sees the same paths and addresses.
const AnyNode = "any"

// Steps is a chain of steps. An option of this type holds further steps, the first of which receives.
type Steps []Step

// Planner tells a step where it stands.
type Planner struct {
	Job   string
	Zone  *time.Location
	Batch time.Duration
	// Once says that the job runs as a batch job, in which no row is ever replaced or removed.
	Once bool
	// Input is what the step gets. It is empty for a receiver.
	Input Stream
	// Second is what the steps named by [keyed.Joiner.SecondInput] give.
	Second Stream
	// Registry has the formats and steps of this binary.
	Registry *Registry
	// Answers may be nil.
	Answers *protocol.Answers
}

// TimeKind says which clock a stream's rows follow.
type TimeKind uint8

// The clocks.
const (
	// ArrivalTime is the start of the batch in which a record was read.
	ArrivalTime TimeKind = iota
	// EventTime comes from a `time` step.
	EventTime
	// NoTime is that of running totals, which belong to no instant.
	NoTime
	// MixedTime is that of a union of streams that follow different kinds of clock.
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
	// Floats names those of Numbers whose values are not exact, such as averages.
	Floats []string
	// TypeOf, if set, spells the type that the input's own schema gives a field which no step has changed, or returns "".
	// It knows only the input that this process has opened, so it is for a running step to call.
	TypeOf func(field string) string
	// ScaleOf, if set, returns what is proved of a field that is not among Integers. Call [Stream.Scale].
	ScaleOf func(field string) Scale
	// Typed says that all the job's input to this stream is [Decoding.Typed]. It is set only for a sink.
	Typed bool
	Time  TimeKind
	// Keep is how long a closed event-time window stays open to correction.
	Keep time.Duration
	// Identified says that rows have IDs, so that a later row may replace an earlier one. After a union with plain
	// records, only some do.
	Identified bool
	// By names the fields that, with the window, made up the rows' identity when a reducer gave it. They may have been
	// selected away since.
	By []string
	// Named says that the By fields and the window are enough to tell rows apart, and that no step has changed them.
	Named bool
	// Namesake, if set, picks by their IDs the exceptions to Named: rows whose By fields one other row may have too.
	Namesake func(id string) bool
	// Every is how far one window ends after the last. It is 0 for sessions.
	Every time.Duration
	// Windowed says that every row belongs to a window: blocks have Starts.
	Windowed bool
	// Removes says that rows may be withdrawn as the job goes. Without it, they still are after an edit or a reset, and
	// when their new version fails a step.
	Removes bool
}

// Reads names the input fields that a step looks at, so that no others need be decoded. The zero value means all.
type Reads struct {
	// Only says that the step looks at no fields but those below.
	Only bool
	// Required fields are reported to the user if no record has them.
	Required []string
	// Optional fields are expected to be missing at times.
	Optional []string
	// Text names those of the fields above that the step uses only as text, and Neutral those whose spelling is all the
	// same to it, as when it only passes them on. A table's cells are not respelled as numbers for such steps.
	Text, Neutral []string
	// Zoned says that what the step makes of them depends on the job's zone.
	Zoned bool
}

// Values returns the fields that the step may use as numbers: those that are neither Text nor Neutral.
func (r Reads) Values() []string {
	return slices.DeleteFunc(slices.Concat(r.Required, r.Optional), func(field string) bool {
		return slices.Contains(r.Text, field) || slices.Contains(r.Neutral, field)
	})
}

// With returns what a step reads that reads both r and other.
func (r Reads) With(other Reads) Reads {
	values := slices.Concat(r.Values(), other.Values())
	isValue := func(field string) bool { return slices.Contains(values, field) }
	return Reads{
		Only: r.Only && other.Only, Required: slices.Concat(r.Required, other.Required), Optional: slices.Concat(r.Optional, other.Optional),
		Text:    slices.DeleteFunc(slices.Concat(r.Text, other.Text), isValue),
		Neutral: slices.DeleteFunc(slices.Concat(r.Neutral, other.Neutral), isValue),
		Zoned:   r.Zoned || other.Zoned,
	}
}

// OptionError is a problem with one option, which is then reported at that option's line. A Plan method returns
// several problems with [errors.Join].
type OptionError struct {
	Option string
	Err    error
}

func (e *OptionError) Error() string { return e.Option + ": " + e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

// BadOption returns an [OptionError] with a formatted cause.
func BadOption(option, format string, args ...any) error {
	return &OptionError{option, fmt.Errorf(format, args...)}
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// Fatal marks err as one that trying again cannot mend. The job then fails with it, keeping its state.
func Fatal(err error) error { return fatalError{err} }

// IsFatal reports whether [Fatal] marked err.
func IsFatal(err error) bool { return errors.As(err, new(fatalError)) }
