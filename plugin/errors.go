package plugin

import (
	"errors"

	"github.com/weir/weir/plugin/spi"
)

// ErrCaughtUp is how a receiver says that it has nothing to read for now.
var ErrCaughtUp = spi.ErrCaughtUp

// Fatal marks an error that no retry can mend. It fails the job, which keeps its state.
func Fatal(err error) error { return spi.Fatal(err) }

// IsFatal reports whether [Fatal] marked err.
func IsFatal(err error) bool { return spi.IsFatal(err) }

// BadOption is how a [Checker] reports the fault of one option, so that the fault is shown with its line in the job
// file.
func BadOption(option, format string, args ...any) error {
	return spi.BadOption(option, format, args...)
}

type badRecordError struct{ error }

func (e badRecordError) Unwrap() error { return e.error }

// BadRecord marks a receiver's or a sink's error as the fault of one record, which becomes a dead letter. Any other
// error from a receiver or a sink counts as an outage, and the call is repeated later.
func BadRecord(err error) error { return badRecordError{err} }

// IsBadRecord reports whether [BadRecord] marked err.
func IsBadRecord(err error) bool { return errors.As(err, new(badRecordError)) }
