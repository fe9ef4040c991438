package spi

import (
	"errors"
	"fmt"
)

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

// Fatal marks an error that no retry can mend. The job then fails with the error, and keeps its state.
func Fatal(err error) error { return fatalError{err} }

// IsFatal reports whether [Fatal] marked err.
func IsFatal(err error) bool { return errors.As(err, new(fatalError)) }
