// Package plugin is for writing steps of your own.
//
// A plugin handles one record at a time, and leaves state, faults and scale to the engine: see [RegisterActor],
// [RegisterTransform], [RegisterReceiver] and [RegisterSink]. It is compiled into a binary whose main calls cli.Main,
// or becomes a program for the plugins folder if main calls [Serve].
//
// The built-in connectors and formats work on whole blocks of records instead, through package [spi].
package plugin

import "github.com/weir/weir/plugin/spi"

// Default is the registry that steps add themselves to when their package is imported.
var Default = spi.Default

// Option describes one field of a step's struct of options. [spi.Option] lists the tags.
type Option = spi.Option

// Size is an option that counts bytes, and is written like 16MiB.
type Size = spi.Size

// Expression is an option that holds the text of an expression.
type Expression = spi.Expression

// Assignments is an option that gives fields their expressions, in order.
type Assignments = spi.Assignments

// Pairs is an option that pairs the names of fields, such as those by which two streams are joined.
type Pairs = spi.Pairs

// Pair is one of [Pairs].
type Pair = spi.Pair

// ErrCaughtUp is how a receiver says that it has nothing to read for now.
var ErrCaughtUp = spi.ErrCaughtUp

// Fatal marks an error that no retry can mend. It fails the job, which keeps its state.
func Fatal(err error) error { return spi.Fatal(err) }

// IsFatal reports whether [Fatal] marked err.
func IsFatal(err error) bool { return spi.IsFatal(err) }

// BadOption is how a [Checker] reports the fault of one option, which is then shown with its line in the job file.
func BadOption(option, format string, args ...any) error {
	return spi.BadOption(option, format, args...)
}
